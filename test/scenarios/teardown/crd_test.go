package teardown_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestCRDIsNotTerminatingWhileAnInstanceIsHeld(t *testing.T) {
	e := cluster.Parallel(t)
	kind := newThings(e)
	e.Apply(kind.definition() + kind.instance("held", "finalizers: ["+holder+"]"))
	var others []*cluster.Env
	for range 5 {
		other := e.In(e.NewNamespace())
		other.Apply(kind.instance("a", "") + kind.instance("b", ""))
		others = append(others, other)
	}
	run := e.StartUnmoor("delete", kind.crd(), "--yes")
	awaitTerminating(run, e, kind.ref("held"))

	e.Present(kind.crd())
	others[0].Apply(kind.instance("late", ""))
	letGo(e, kind.ref("held"))

	done := run.Wait().OK().Says("InstanceDeletionCompleted")
	inOrder(done, t, kind.ref("held"), kind.ref("late"), "customresourcedefinitions.apiextensions.k8s.io/"+kind.crdName())
	e.Absent(kind.crd())
}

func TestCRDWithClusterScopedInstances(t *testing.T) {
	e := cluster.Parallel(t)
	kind := newThings(e)
	kind.scope = "Cluster"
	e.Apply(kind.definition() + kind.instance("a", ""))
	e.Apply(manifest("v1", "ConfigMap", "made", ownedBy(e, kind.ref("a")), ""))

	remove(e, kind.crd(), "--instances-only").OK()

	e.Absent(kind.ref("a"), "configmap/made")
	e.Present(kind.crd())
	remove(e, kind.crd(), "--instances-only").OK().WroteNothing()
	remove(e, kind.crd()).OK()
	e.Absent(kind.crd())
}

func TestCRDWithOneNamespaceThatForbidsDeletes(t *testing.T) {
	e := cluster.Parallel(t)
	kind := newThings(e)
	open := e.In(e.NewNamespace())
	e.Apply(kind.definition() + kind.instance("guarded", ""))
	open.Apply(kind.instance("free", ""))
	e.Webhook("guard", kind.crdName(), "DELETE", func(*admissionv1.AdmissionRequest) error { return errors.New("frozen for the audit") })

	remove(e, kind.crd()).Exits(2).Says("InstanceDeletionFailed", "frozen for the audit")

	open.Absent(kind.ref("free"))
	e.Present(kind.crd(), kind.ref("guarded"))
}

func TestCRDNeverEstablished(t *testing.T) {
	e := cluster.Parallel(t)
	kind := newThings(e)
	e.Apply(kind.definition() + kind.instance("a", ""))
	// Its kind is the first one's, so the server never accepts it. The first one's instances are not its own.
	rival := strings.NewReplacer("things.", "rivals.", "plural: things, singular: thing", "plural: rivals, singular: rival").Replace(kind.definition())
	e.WithStdin(rival).Kubectl("create", "-f", "-").OK()
	e.AwaitCondition("crd/rivals."+kind.group, "NamesAccepted", "False")

	remove(e, "crd/rivals."+kind.group).OK().Says("NeverEstablished")

	e.Absent("crd/rivals." + kind.group)
	e.Present(kind.ref("a"))
}

func TestCRDAlreadyTerminating(t *testing.T) {
	e := cluster.Parallel(t)
	kind := newThings(e)
	e.Apply(kind.definition() + kind.instance("held", "finalizers: ["+holder+"]"))
	e.Delete(kind.crd())
	e.AwaitCondition(kind.crd(), "Terminating", "True")

	remove(e, kind.crd(), briefly).Exits(2).Says(holder)

	run := e.StartUnmoor("delete", kind.crd(), "--yes")
	run.AwaitOutput("while their controllers run (1)")
	letGo(e, kind.ref("held"))
	run.Wait().OK().WroteNothing()
	e.Absent(kind.crd())
}

func TestCRDWithNoServedVersionIsUnknown(t *testing.T) {
	e := cluster.Parallel(t)
	kind := newThings(e)
	e.Apply(kind.definition() + kind.instance("hidden", ""))
	e.Apply(strings.Replace(kind.definition(), "served: true", "served: false", 1))
	e.Eventually("the kind to leave discovery", func() bool {
		return !strings.Contains(e.Kubectl("api-resources", "--api-group", kind.group).Stdout, "things")
	})

	refused(e, kind.crd()).Says("unknown, not absent")
}

func TestInstancesOnlyAsAPreDeleteHook(t *testing.T) {
	e := cluster.Parallel(t)
	example, err := os.ReadFile("../../../examples/pre-delete-hook.yaml")
	e.Check(err)
	op := operator.New(e, operator.Options{
		Widgets: map[string]operator.Spec{"own": {}},
		Files:   map[string]string{"templates/hook.yaml": strings.ReplaceAll(string(example), "example.com", e.Group())},
	})
	op.Install("op")
	op.Create(e.In(e.NewNamespace()), "theirs", operator.Spec{})

	e.Helm("uninstall", "op", "--wait").OK()

	e.Absent(op.CRD)
	if leaked := op.Provisioned(); len(leaked) > 0 {
		t.Errorf("the operator never cleaned up %v", leaked)
	}
}
