package gitops_test

import (
	"fmt"
	"os"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestKustomizationOfHelmReleases(t *testing.T) {
	e := cluster.Parallel(t)
	fx, op := flux.StartKustomize(e), operator.New(e, operator.Options{})
	fx.Publish("op", op.Chart)
	o := kustomization(e, "apps", flux.Manifest("op"))
	e.AwaitPresent(flux.Ref("op"))
	fx.AwaitReady("op")
	o.commit(flux.Manifest("op") + op.Widget("own", operator.Spec{}))
	e.AwaitCondition(op.Ref("own"), "Ready", "True")

	o.remove(0)

	e.Absent(o.ref, flux.Ref("op"), op.CRD, "deployment/"+operator.Name)
	e.WantStatuses("op", "")
	wantCleanedUp(e, op)
}

func TestSharedParent(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.StartKustomize(e)
	fx.Publish("ours", e.ChartOf(cluster.ConfigMap("ours")))
	fx.Publish("theirs", e.ChartOf(cluster.ConfigMap("theirs")))
	o := kustomization(e, "tenants", flux.Manifest("ours")+flux.Manifest("theirs"))
	fx.AwaitReady("ours")
	fx.AwaitReady("theirs")
	e.Planted("configmap/theirs")

	refused := remove(e, 3, flux.Ref("ours"), "--ignore-manager").has("owner-would-return", "tenants", "./apps")
	e.Follow("StopPruning", refused.Command).OK()
	o.commit(flux.Manifest("ours") + flux.Manifest("theirs") + cluster.ConfigMap("unrelated"))
	remove(e, 3, flux.Ref("ours")).Says("It will not be pruned")
	o.commit(flux.Manifest("theirs"))

	e.Present("configmap/ours")
	remove(e, 0, flux.Ref("ours"))
	e.Absent("configmap/ours")
	e.Present(flux.Ref("theirs"), o.ref)
}

func TestTenantWhoseKustomizationIsElsewhere(t *testing.T) {
	e := cluster.Parallel(t)
	fx, tenant := flux.StartKustomize(e), e.In(e.Namespace+"-tenant")
	namespace, child := "namespace/"+tenant.Namespace, flux.KustomizationRef("tenant")
	fx.Commit("tenant", tenant.Placed(cluster.Claim("data")))
	root := kustomization(e, "root", cluster.ConfigMap("other")+"---\n{apiVersion: v1, kind: Namespace, metadata: {name: "+tenant.Namespace+"}}\n"+fx.Kustomization("tenant"))
	fx.AwaitApplied("tenant")
	volume := volumeOf(tenant, "pvc/data")
	protect := func(ref string) {
		e.Kubectl("annotate", ref, "--field-manager=unmoor-advice", "kustomize.toolkit.fluxcd.io/prune=disabled").OK()
	}
	protect(namespace)

	remove(e, 3, namespace, "--keep-data").Says("name that as a target too").Omits("It will not be pruned")
	remove(e, 3, namespace, child, "--keep-data").Omits("It will not be pruned")
	protect(child)
	remove(e, 3, namespace, child, "--keep-data").Says("It will not be pruned")
	root.commit(cluster.ConfigMap("other"))

	remove(e, 0, namespace, child, "--keep-data")
	e.Present(volume, "configmap/other")
}

func TestOptOutThatFluxWouldUndo(t *testing.T) {
	e := cluster.Parallel(t)
	kustomization(e, "apps", cluster.ConfigMap("a")+cluster.ConfigMap("b"))
	e.Kubectl("annotate", "configmap/a", "kustomize.toolkit.fluxcd.io/prune=disabled").OK()

	remove(e, 3, "configmap/a").Says("In the source, add disabled").Omits("It will not be pruned")
}

func TestOwnerInNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	elsewhere := e.In(e.NewNamespace())
	kustomization(e, "apps", elsewhere.Placed(cluster.Claim("data")+cluster.ConfigMap("a")))
	volumeOf(elsewhere, "pvc/data")
	remove(e, 3, "namespace/"+e.Namespace).has("data-undecided", elsewhere.Namespace)

	remove(e, 0, "namespace/"+e.Namespace, "--keep-data")

	elsewhere.Present("pvc/data")
	elsewhere.Absent("configmap/a")
}

func TestKustomizationThatDoesNotPrune(t *testing.T) {
	t.Parallel()
	scenario(t, "is deleted alone", func(e *cluster.Env) {
		o := kustomization(e, "apps", cluster.ConfigMap("a"), "deletionPolicy: Orphan")
		e.Follow("DeleteOwnerAlone", o.remove(3).has("manager-would-leave", "Orphan").Command).OK()
		e.Present("configmap/a")
	})
	scenario(t, "cascades, to what it no longer lists too", func(e *cluster.Env) {
		o := kustomization(e, "apps", cluster.ConfigMap("a")+cluster.ConfigMap("dropped"), "prune: false")
		o.commit(cluster.ConfigMap("a"))
		o.remove(0, "--cascade")
		e.Absent("configmap/a", "configmap/dropped")
	})
}

func TestInventoryIsNotTheTruth(t *testing.T) {
	t.Parallel()
	scenario(t, "it names an object that was skipped", func(e *cluster.Env) {
		e.Plant(cluster.ConfigMap("skipped"))
		o := kustomization(e, "apps", cluster.ConfigMap("a")+annotated(cluster.ConfigMap("skipped"), "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent"))
		o.remove(0).has("not-owned", "skipped")
	})
	scenario(t, "it misses those of a failed apply", func(e *cluster.Env) {
		fx, inner := flux.StartKustomize(e), e.Namespace+"-inner"
		fx.Commit("apps", namespace(inner)+e.Placed(with(cluster.ConfigMap("bad"), "labels: {a: 'not valid'}")))
		e.Apply(fx.Kustomization("apps"))
		e.AwaitCondition(flux.KustomizationRef("apps"), "Ready", "False")
		run(e, 2, "why", flux.KustomizationRef("apps")).has("owner-failing", "ReconciliationFailed")
		e.Present("namespace/" + inner)

		remove(e, 0, flux.KustomizationRef("apps"))

		e.Absent("namespace/" + inner)
	})
	scenario(t, "an opt-out that is added in the source never reaches the object", func(e *cluster.Env) {
		o := kustomization(e, "apps", cluster.Claim("data"))
		o.commit(annotated(cluster.Claim("data"), "kustomize.toolkit.fluxcd.io/reconcile: disabled"))
		o.remove(3).has("data-undecided")
	})
	scenario(t, "a restored copy in another namespace", func(e *cluster.Env) {
		o, other := kustomization(e, "apps", cluster.ConfigMap("a")), e.In(e.NewNamespace())
		other.WrittenBy(flux.KustomizeController).Plant(with(cluster.ConfigMap("a"),
			"labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: "+e.Namespace+"}"))
		o.remove(0).has("lookalike", other.Namespace)
	})
}

func TestApplyInFlight(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.StartKustomize(e)
	o := kustomization(e, "apps", cluster.ConfigMap("a"))
	arrived, proceed := make(chan struct{}), make(chan struct{})
	signal := sync.OnceFunc(func() { close(arrived) })
	e.Webhook("slow", "secrets", "CREATE", func(request *admissionv1.AdmissionRequest) error {
		if !*request.DryRun {
			signal()
			<-proceed
		}
		return nil
	})
	fx.Commit("apps", e.Placed(cluster.ConfigMap("a")+"---\n{apiVersion: v1, kind: Secret, metadata: {name: late}}\n"))
	<-arrived
	running := e.StartUnmoor("delete", o.ref, "--yes")
	running.Await("the hold", func() bool { return chart.Fenced(e, o.ref) })
	close(proceed)

	running.Wait().OK()

	e.Absent("configmap/a", "secret/late", o.ref)
}

func TestKustomizationsAccount(t *testing.T) {
	t.Parallel()
	deploy := func(e *cluster.Env) owner {
		e.ServiceAccount("deployer", cluster.Allow("*", []string{"*"}, "get", "list", "create", "patch", "update"))
		return kustomization(e, "apps", cluster.ConfigMap("a")+cluster.Claim("data"), "serviceAccountName: deployer")
	}
	scenario(t, "is forbidden", func(e *cluster.Env) {
		o := deploy(e)
		e.Delete(o.ref)
		diagnosis := o.why(2).advisesOnlyTeardown()
		diagnosis.has("account-forbidden", "deployer")
		e.Follow("Delete", diagnosis.has("object-held").Command).Exits(3).Says("--keep-data")

		o.remove(0, "--keep-data")

		e.Absent(o.ref, "configmap/a")
		e.Present("pvc/data")
	})
	scenario(t, "is missing", func(e *cluster.Env) {
		o := deploy(e)
		e.Delete("serviceaccount/deployer", o.ref)
		e.AwaitAbsent(o.ref)
		o.why(2).has("owner-vanished", "data")
	})
}

func TestKustomizationOfAnotherCluster(t *testing.T) {
	t.Parallel()
	// The other cluster is this one, by another way.
	deploy := func(e *cluster.Env) owner {
		kubeconfig, err := os.ReadFile(e.Credentials().Kubeconfig)
		e.Check(err)
		e.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: remote}, stringData: {value: %q}}", kubeconfig))
		return kustomization(e, "apps", cluster.ConfigMap("a")+cluster.Claim("data"), "kubeConfig: {secretRef: {name: remote}}")
	}
	scenario(t, "is followed", func(e *cluster.Env) {
		o := deploy(e)
		o.remove(3).has("data-undecided", "remote cluster")
		o.remove(0, "--keep-data")
		e.Absent(o.ref, "configmap/a")
		e.Present("pvc/data")
	})
	scenario(t, "cannot be followed", func(e *cluster.Env) {
		o := deploy(e)
		e.Delete("secret/remote")
		refused := o.remove(2, "--delete-data")
		refused.WroteNothing()
		refused.has("remote-unverified")
		e.Delete(o.ref)
		o.why(2).has("kubeconfig-missing")
		waiting := e.StartUnmoor("wait", "--for", "deleted", o.ref)
		waiting.AwaitOutput("Kustomization")
		e.Patch(o.ref, "spec: {suspend: true}")
		waiting.Wait().Exits(4).Says("another cluster")
		e.Present("configmap/a", "pvc/data")
	})
}
