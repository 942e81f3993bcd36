package cluster

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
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

// EditRecord changes the payload of a record, as JSON, and makes its status label agree.
func (e *Env) EditRecord(record Record, edit func(payload map[string]any)) {
	e.T.Helper()
	field := "data"
	encoded, _, _ := unstructured.NestedString(e.Get(record.Ref).Object, field, "release")
	if strings.HasPrefix(record.Ref, "secret/") {
		inner, err := base64.StdEncoding.DecodeString(encoded)
		e.Check(err)
		field, encoded = "stringData", string(inner)
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	e.Check(err)
	var payload map[string]any
	e.Check(json.NewDecoder(unzipped).Decode(&payload))
	edit(payload)
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	e.Check(json.NewEncoder(zipper).Encode(payload))
	e.Check(zipper.Close())
	status, _, _ := unstructured.NestedString(payload, "info", "status")
	e.Patch(record.Ref, fmt.Sprintf(`{"metadata": {"labels": {"status": %q}}, %q: {"release": %q}}`, status, field, base64.StdEncoding.EncodeToString(packed.Bytes())))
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
