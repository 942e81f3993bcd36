// Package teardown_test runs unmoor delete against a real control plane, on releases made by the real Helm.
package teardown_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

const (
	// holder is a finalizer that nothing serves.
	holder = "example.com/hold"
	// briefly is a timeout for runs that are meant to stall. It leaves a loaded machine time to get there.
	briefly = "--timeout=12s"
)

// install installs a chart of one template.
func install(e *cluster.Env, release, manifest string, flags ...string) {
	e.T.Helper()
	chart := e.ChartOf(manifest)
	e.Helm(append([]string{"upgrade", "--install", release, chart}, flags...)...).OK()
}

func remove(e *cluster.Env, args ...string) *cluster.Result {
	e.T.Helper()
	return e.Unmoor(append([]string{"delete", "--yes"}, args...)...)
}

func refused(e *cluster.Env, args ...string) *cluster.Result {
	e.T.Helper()
	return remove(e, args...).Exits(3).WroteNothing()
}

func hold(e *cluster.Env, ref string) {
	e.T.Helper()
	e.Patch(ref, `{"metadata":{"finalizers":["`+holder+`"]}}`)
}

func letGo(e *cluster.Env, ref string) {
	e.T.Helper()
	e.Patch(ref, `{"metadata":{"finalizers":null}}`)
}

func awaitTerminating(run *cluster.Command, e *cluster.Env, ref string) {
	e.T.Helper()
	run.Await(ref+" to be terminating", func() bool {
		live := e.Find(ref)
		return live != nil && live.GetDeletionTimestamp() != nil
	})
}

// inOrder fails unless the run deleted the objects, each given as "TYPE/NAME" with the type's plural, in this order.
func inOrder(run *cluster.Result, t cluster.T, objects ...string) {
	t.Helper()
	writes, last := run.Writes(), -1
	for _, object := range objects {
		resource, name, _ := strings.Cut(object, "/")
		at := writes.Index("delete", resource, name)
		if at <= last {
			t.Fatalf("want deletes in the order %v; %s is missing or early:\n%s", objects, object, writes)
		}
		last = at
	}
}

type reportedObject struct{ Kind, Namespace, Name string }

type reportedFinding struct {
	ID      string
	Objects []reportedObject
	Flags   []string
	Command string
}

type document struct {
	APIVersion, Outcome, StalledAt, Resume string
	Gone, Left, Unverified                 []reportedObject
	Staying, Notes, Refusals, Findings     []reportedFinding
	Backups                                []string
}

func decode(run *cluster.Result) document {
	var d document
	run.JSON(&d)
	return d
}

// wantListed fails unless the findings with an id list exactly these objects, each as "Kind/name".
func wantListed(t cluster.T, findings []reportedFinding, id string, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		for _, o := range f.Objects {
			if f.ID == id {
				got = append(got, o.Kind+"/"+o.Name)
			}
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("%s lists %v, want %v; all: %+v", id, got, want, findings)
	}
}

// manifest returns a document with a name, metadata to go beside it, and a body.
func manifest(apiVersion, kind, name, metadata, body string) string {
	if metadata != "" {
		metadata = ", " + metadata
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %q%s}\n%s\n", apiVersion, kind, name, metadata, body)
}

func claim(name, metadata string) string {
	return manifest("v1", "PersistentVolumeClaim", name, metadata, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
}

func clusterRole(name, metadata string) string {
	return manifest("rbac.authorization.k8s.io/v1", "ClusterRole", name, metadata, "rules: []")
}

func namespace(name, metadata string) string {
	return manifest("v1", "Namespace", name, metadata, "")
}

func statefulSet(name, whenDeleted string) string {
	return manifest("apps/v1", "StatefulSet", name, "", fmt.Sprintf(`spec:
  serviceName: %[1]s
  selector: {matchLabels: {app: %[1]s}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: %s}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: db, image: example.test/db}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`, name, whenDeleted))
}

// things is a CRD that nothing operates, in a group of the test's own.
type things struct {
	group, scope string
}

func newThings(e *cluster.Env) things { return things{e.Namespace + ".example.com", "Namespaced"} }

func (k things) crdName() string        { return "things." + k.group }
func (k things) crd() string            { return "crd/" + k.crdName() }
func (k things) ref(name string) string { return k.crdName() + "/" + name }

func (k things) definition() string {
	return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", k.crdName(), "", fmt.Sprintf(`spec:
  group: %s
  scope: %s
  names: {plural: things, singular: thing, kind: Thing}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`, k.group, k.scope))
}

func (k things) instance(name, metadata string) string {
	return manifest(k.group+"/v1", "Thing", name, metadata, "")
}

// ownedBy returns metadata that makes an object the dependent of a live one.
func ownedBy(e *cluster.Env, ref string) string {
	owner := e.Get(ref)
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}
