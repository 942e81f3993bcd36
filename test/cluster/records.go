package cluster

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A Record is one stored revision of a release, as its labels describe it.
type Record struct {
	// Ref is TYPE/NAME, for Get and its kin.
	Ref      string
	Revision int
	Status   string
}

// RecordRef is the TYPE/NAME of a revision under the Secret driver.
func RecordRef(release string, revision int) string {
	return fmt.Sprintf("secret/sh.helm.release.v1.%s.v%d", release, revision)
}

// Records returns a release's records under both storage drivers, oldest first.
func (e *Env) Records(release string) []Record {
	e.T.Helper()
	var records []Record
	for _, driver := range []string{"secret", "configmap"} {
		for _, object := range e.List(driver, "owner=helm,name="+release) {
			revision, _ := strconv.Atoi(object.GetLabels()["version"])
			records = append(records, Record{Ref: driver + "/" + object.GetName(), Revision: revision, Status: object.GetLabels()["status"]})
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.Revision, b.Revision) })
	return records
}

// Statuses returns the status of each record, oldest first and joined by spaces: "superseded deployed".
func (e *Env) Statuses(release string) string {
	e.T.Helper()
	var statuses []string
	for _, record := range e.Records(release) {
		statuses = append(statuses, record.Status)
	}
	return strings.Join(statuses, " ")
}

// WantStatuses stops the test unless Statuses returns want.
func (e *Env) WantStatuses(release, want string) {
	e.T.Helper()
	if got := e.Statuses(release); got != want {
		e.T.Fatalf("the records of %s are %q, want %q", release, got, want)
	}
}

// Payload returns the JSON in a record of either driver. It shares no code with the product.
func (e *Env) Payload(ref string) string {
	e.T.Helper()
	var stored io.Reader = strings.NewReader(e.Field(ref, "data", "release"))
	if strings.HasPrefix(ref, "secret/") {
		stored = base64.NewDecoder(base64.StdEncoding, stored)
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, stored))
	e.Check(err)
	text, err := io.ReadAll(unzipped)
	e.Check(err)
	return string(text)
}

// Pack returns a record's JSON as Helm stores it.
func Pack(payload string) string {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, _ = io.WriteString(zipper, payload) // A write to a buffer cannot fail.
	_ = zipper.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

// EditRecord changes the payload of a record, as JSON, and makes its status label agree.
func (e *Env) EditRecord(record Record, edit func(payload map[string]any)) {
	e.T.Helper()
	var payload map[string]any
	e.Check(json.Unmarshal([]byte(e.Payload(record.Ref)), &payload))
	edit(payload)
	text, err := json.Marshal(payload)
	e.Check(err)

	field := "data"
	if strings.HasPrefix(record.Ref, "secret/") {
		field = "stringData"
	}
	status, _, _ := unstructured.NestedString(payload, "info", "status")
	e.Patch(record.Ref, fmt.Sprintf(`{"metadata": {"labels": {"status": %q}}, %q: {"release": %q}}`, status, field, Pack(string(text))))
}

// SetStatus gives a release's newest record another status, in payload and label.
func (e *Env) SetStatus(release, status string) {
	e.T.Helper()
	records := e.Records(release)
	if len(records) == 0 {
		e.T.Fatalf("release %s has no record", release)
	}
	e.EditRecord(records[len(records)-1], func(payload map[string]any) {
		e.Check(unstructured.SetNestedField(payload, status, "info", "status"))
	})
}
