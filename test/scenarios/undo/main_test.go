// Package undo_test proves that unmoor restore puts back what other commands changed, that recover rescues a claim, and
// that forget leaves a release running.
package undo_test

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// holder is a finalizer that nothing serves.
const holder = "example.com/hold"

const setClaim = "pvc/data-db-0"

const database = `---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: example.test/db}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
`

func install(e *cluster.Env, manifests ...string) {
	e.T.Helper()
	e.Helm("upgrade", "--install", "web", e.ChartOf(manifests...), "--disable-openapi-validation").OK()
}

func yes(e *cluster.Env, args ...string) *cluster.Result {
	e.T.Helper()
	return e.Unmoor(append(args, "--yes", "--timeout=60s")...)
}

func object(apiVersion, kind, metadata, body string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {%s}\n%s\n", apiVersion, kind, metadata, body)
}

var undoLine = regexp.MustCompile(`(?m)^\$ unmoor restore (\S+)`)

func backupOf(e *cluster.Env, run *cluster.Result) string {
	e.T.Helper()
	match := undoLine.FindStringSubmatch(run.Stdout)
	if match == nil {
		e.T.Fatalf("want a restore command from %s", run)
	}
	return match[1]
}

func wantField(e *cluster.Env, ref, want string, path ...string) {
	e.T.Helper()
	if got := e.Field(ref, path...); got != want {
		e.T.Errorf("%s has %s %q, want %q", ref, strings.Join(path, "."), got, want)
	}
}

// wantBound checks that a claim has a volume again, and that the volume has its first policy and nothing of unmoor's.
func wantBound(e *cluster.Env, claim, volume string) {
	e.T.Helper()
	if got := e.VolumeOf(claim); got != volume {
		e.T.Errorf("%s is bound to %s, want %s", claim, got, volume)
	}
	wantField(e, volume, "Delete", "spec", "persistentVolumeReclaimPolicy")
	for name := range e.Get(volume).GetAnnotations() {
		if strings.HasPrefix(name, "unmoor.dev/") {
			e.T.Errorf("%s still has the annotation %s", volume, name)
		}
	}
}

// picture returns some objects without what the server assigns.
func picture(e *cluster.Env, refs ...string) map[string]any {
	all := map[string]any{}
	for _, ref := range refs {
		u := e.Get(ref)
		var owners, managers []string
		for _, owner := range u.GetOwnerReferences() {
			owners = append(owners, owner.Kind+" "+owner.Name)
		}
		for _, entry := range u.GetManagedFields() {
			if entry.Subresource == "" {
				managers = append(managers, entry.Manager+" "+string(entry.Operation))
			}
		}
		slices.Sort(managers)
		u.Object["metadata"] = []any{u.GetLabels(), u.GetAnnotations(), u.GetFinalizers(), owners, managers}
		for _, path := range []string{"status", "spec.clusterIP", "spec.clusterIPs"} {
			unstructured.RemoveNestedField(u.Object, strings.Split(path, ".")...)
		}
		all[ref] = u.Object
	}
	return all
}

func wantPicture(e *cluster.Env, before map[string]any) {
	e.T.Helper()
	for ref, now := range picture(e, slices.Collect(maps.Keys(before))...) {
		if fmt.Sprint(now) != fmt.Sprint(before[ref]) {
			e.T.Errorf("%s differs:\nbefore: %v\nafter:  %v", ref, before[ref], now)
		}
	}
}

// wantNoPodSince fails if a Job has made a Pod since a time.
func wantNoPodSince(e *cluster.Env, since time.Time, job string) {
	e.T.Helper()
	for _, r := range e.History() {
		if r.Verb == "create" && r.Resource == "pods" && r.Namespace == e.Namespace && r.Received.After(since) && bytes.Contains(r.Body, []byte(`"job-name":"`+job+`"`)) {
			e.T.Errorf("the Job %s has run again", job)
		}
	}
}
