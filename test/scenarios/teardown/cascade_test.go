package teardown_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestCascadeThroughTemplatedCRD(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{Widgets: map[string]operator.Spec{"own": {}}})
	op.Install("op")
	team := e.In(e.NewNamespace())
	op.Create(team, "theirs", operator.Spec{})
	team.Apply(claim("theirs", ownedBy(team, op.Ref("theirs"))))

	d := decode(refused(e, "release/op", "-o", "json"))

	wantListed(t, d.Refusals, "foreign-objects", "Widget/theirs")
	wantListed(t, d.Refusals, "data-undecided", "PersistentVolumeClaim/theirs")
	e.Unmoor("delete", "release/op", "--dry-run").Exits(3).Says("Flags needed: --delete-data or --keep-data; --delete-foreign=widget")
	refused(e, "release/op", "--delete-data", "--delete-foreign=configmap")

	remove(e, "release/op", "--delete-data", "--delete-foreign=widgets."+op.Group).OK()
	team.Absent("pvc/theirs")
	if leaked := op.Provisioned(); len(leaked) > 0 {
		t.Errorf("the operator never cleaned up %v", leaked)
	}
}

func TestCascadeThroughTemplatedNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	name := e.Namespace + "-made"
	install(e, "app", namespace(name, "")+manifest("v1", "ConfigMap", "own", "namespace: "+name, ""))
	made := e.In(name)
	made.AwaitPresent("serviceaccount/default", "configmap/kube-root-ca.crt")
	made.Apply(cluster.ConfigMap("theirs"))

	wantListed(t, decode(refused(e, "release/app", "-o", "json")).Refusals, "foreign-objects", "ConfigMap/theirs")

	made.Delete("configmap/theirs")
	remove(e, "release/app").OK()
	e.Absent("namespace/" + name)
}

// Something that arrives after the plan gets the same refusal as if it had been there.
func TestForeignObjectArrivesLate(t *testing.T) {
	e := cluster.Parallel(t)
	kind := newThings(e)
	install(e, "app", kind.definition()+cluster.ConfigMap("gate"))
	hold(e, "configmap/gate")
	run := e.StartUnmoor("delete", "release/app", "--yes")
	awaitTerminating(run, e, "configmap/gate")

	e.Apply(kind.instance("theirs", ""))
	letGo(e, "configmap/gate")

	run.Wait().Exits(2).Says("theirs", "--delete-foreign=thing")
	e.Present(kind.crd(), kind.ref("theirs"))
	e.WantStatuses("app", "uninstalling")
}

func TestChildNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	parent, child := e.Namespace+"-parent", e.Namespace+"-child"
	install(e, "tenant", namespace(parent, ""))
	e.Apply(namespace(child, ownedBy(e, "namespace/"+parent)))
	install(e.In(child), "inner", cluster.ConfigMap("a")+clusterRole(child, ""))

	refused(e, "release/tenant").Says("Release "+child+"/inner", "--delete-foreign=release")

	run := remove(e, "release/tenant", "--delete-foreign=release").OK()
	inOrder(run, t, "clusterroles.rbac.authorization.k8s.io/"+child, "secrets/sh.helm.release.v1.inner.v1", "namespaces/"+parent, "secrets/sh.helm.release.v1.tenant.v1")
	e.Absent("namespace/"+parent, "namespace/"+child, "clusterrole/"+child)
}

func TestReleaseStoredInItsOwnNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	name := e.Namespace
	install(e, "app", namespace(name, "")+cluster.ConfigMap("a"), "--take-ownership")

	refused(e, "release/app", "--keep-history").Says("cannot be kept")

	inOrder(remove(e, "release/app").OK(), t, "configmaps/a", "secrets/sh.helm.release.v1.app.v1", "namespaces/"+name)
	e.Absent("namespace/" + name)
}

func TestDependentWithAnotherOwnerStays(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("own"))
	e.Apply(cluster.ConfigMap("other"))
	e.Apply(manifest("v1", "Secret", "only", ownedBy(e, "configmap/own"), ""))
	both := ownedBy(e, "configmap/own")
	both = both[:len(both)-1] + ", " + ownedBy(e, "configmap/other")[len("ownerReferences: ["):]
	e.Apply(claim("both", both))

	remove(e, "release/app").OK()

	e.Absent("secret/only")
	e.Present("pvc/both")
}

func volumeOf(e *cluster.Env, claim string) string {
	var name string
	e.Eventually(claim+" to be bound", func() bool {
		if live := e.Find(claim); live != nil {
			phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
			name, _, _ = unstructured.NestedString(live.Object, "spec", "volumeName")
			return phase == "Bound"
		}
		return false
	})
	return "pv/" + name
}

func TestKeepData(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{
		Widgets: map[string]operator.Spec{"a": {}},
		Files:   map[string]string{"templates/data.yaml": claim("charted", "") + statefulSet("db", "Delete")},
	})
	op.Install("op")
	e.Apply(claim("owned", ownedBy(e, op.Ref("a"))))
	claims := []string{"pvc/charted", "pvc/data-db-0", "pvc/owned"}
	for _, ref := range claims {
		volumeOf(e, ref)
	}
	wantListed(t, decode(refused(e, "release/op", "-o", "json")).Refusals, "data-undecided",
		"PersistentVolumeClaim/charted", "PersistentVolumeClaim/data-db-0", "PersistentVolumeClaim/owned")

	remove(e, "release/op", "--keep-data").OK()

	e.Present(claims...)
	for _, ref := range claims {
		if owners := e.Get(ref).GetOwnerReferences(); len(owners) > 0 {
			t.Errorf("%s still has an owner, so the garbage collector will take it: %v", ref, owners)
		}
	}
	remove(e, "release/op", "--keep-data").OK().WroteNothing()
}

func TestKeepDataWhereTheNamespaceGoes(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(claim("data", ""))
	volume := volumeOf(e, "pvc/data")

	remove(e, "namespace/"+e.Namespace, "--keep-data").OK().Says(volume[len("pv/"):])

	e.Absent("namespace/" + e.Namespace)
	e.Present(volume)
	if policy, _, _ := unstructured.NestedString(e.Get(volume).Object, "spec", "persistentVolumeReclaimPolicy"); policy != "Retain" {
		t.Errorf("the reclaim policy is %s", policy)
	}
}

func TestProtectedNamespaces(t *testing.T) {
	e := cluster.Parallel(t)
	for _, name := range []string{"default", "kube-system", "kube-public"} {
		refused(e, "namespace/"+name, "--delete-foreign", "--delete-data", "--run-hooks").Says("never deleted")
	}
}
