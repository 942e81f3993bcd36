// Package inuse_test proves that unmoor delete refuses what others use, deletes users before their providers, and
// empties a cluster.
package inuse_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// holder is a finalizer that nothing serves.
const holder = "example.com/hold"

func install(e *cluster.Env, release string, manifests ...string) {
	e.T.Helper()
	e.Helm("upgrade", "--install", release, e.ChartOf(manifests...), "--disable-openapi-validation").OK()
}

func remove(e *cluster.Env, args ...string) *cluster.Result {
	e.T.Helper()
	return e.Unmoor(append([]string{"delete", "--yes"}, args...)...)
}

// object returns a document with metadata and a body.
func object(apiVersion, kind, metadata, body string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {%s}\n%s\n", apiVersion, kind, metadata, body)
}

func ownedBy(e *cluster.Env, ref string) string {
	owner := e.Get(ref)
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

func ingressClass(name string) string {
	return object("networking.k8s.io/v1", "IngressClass", "name: "+name, "spec: {controller: example.com/"+name+"}")
}

func ingress(name, class string) string {
	return object("networking.k8s.io/v1", "Ingress", "name: "+name, "spec: {ingressClassName: "+class+", defaultBackend: {service: {name: web, port: {number: 80}}}}")
}

func letGo(e *cluster.Env, ref string) {
	e.T.Helper()
	e.Patch(ref, `{"metadata":{"finalizers":null}}`)
}

// whileHeld waits until a run has deleted an object that a finalizer holds. It fails unless the run then waits for it
// and has left the others alone, and lets the object go.
func whileHeld(e *cluster.Env, run *cluster.Command, held string, others ...string) {
	e.T.Helper()
	run.Await(held+" to be terminating", func() bool { live := e.Find(held); return live != nil && live.GetDeletionTimestamp() != nil })
	run.Await("the run to wait", func() bool {
		return len(run.Requests().Where(func(r *audit.Request) bool { return r.Verb == "watch" })) > 0
	})
	e.Present(others...)
	letGo(e, held)
}

// inOrder fails unless a run deleted the objects, each given as "TYPE/NAME" with the type's plural, in this order.
func inOrder(t *testing.T, run *cluster.Result, objects ...string) {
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
