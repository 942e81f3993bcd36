package teardown_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
	"github.com/unmoor-dev/unmoor/test/invariants"
)

// fluxRelease makes a HelmRelease of one template, and waits until it is Ready.
func fluxRelease(e *cluster.Env, name, manifest string, spec ...string) *flux.Flux {
	fx := flux.Start(e)
	fx.Release(name, e.ChartOf(manifest), spec...)
	fx.AwaitReady(name)
	return fx
}

func TestHelmRelease(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	target := e.In(e.NewNamespace())
	fx.ReleaseFromRepository("web", e.ChartOf(cluster.Deployment("web")), "targetNamespace: "+target.Namespace)
	fx.AwaitReady("web")
	release := target.Namespace + "-web"

	// The release is named where its records are, and leads to its owner.
	remove(target, "release/"+release).Exits(1).Says("-n " + e.Namespace).WroteNothing()
	run := remove(e, "release/"+release).OK().Says("owned by HelmRelease " + e.Namespace + "/web")

	inOrder(run, t, flux.Ref("web"), "deployments.apps/web", "secrets/sh.helm.release.v1."+release+".v1")
	e.Absent(flux.Ref("web"), flux.ChartType+"/"+e.Namespace+"-web")
	target.Absent("deployment/web")
	e.WantStatuses(release, "")
}

func TestFluxSuspended(t *testing.T) {
	e := cluster.Parallel(t)
	fluxRelease(e, "web", cluster.ConfigMap("a"))
	e.Patch(flux.Ref("web"), `{"spec":{"suspend":true}}`)

	refused(e, flux.Ref("web")).Says("Someone else has suspended")
	refused(e, "namespace/"+e.Namespace).Says("Someone else has suspended")
}

func TestFluxWedgedDelete(t *testing.T) {
	e := cluster.Parallel(t)
	fluxRelease(e, "web", cluster.ConfigMap("a")+clusterRole(e.Namespace, "")).Wedge("web")

	remove(e, flux.Ref("web")).OK()

	e.Absent(flux.Ref("web"), "configmap/a", "clusterrole/"+e.Namespace)
	e.WantStatuses("web", "")
}

func TestHelmReleaseAlreadyTerminating(t *testing.T) {
	e := cluster.Parallel(t)
	fx := fluxRelease(e, "web", cluster.ConfigMap("a"))
	fx.Wedge("web")
	e.Patch(flux.Ref("web"), `{"metadata":{"finalizers":["finalizers.fluxcd.io","unmoor.dev/uninstall-fence"]}}`)
	e.Delete(flux.Ref("web"))
	e.Eventually("Flux to let go", func() bool { return len(e.Get(flux.Ref("web")).GetFinalizers()) == 1 })
	e.Present("configmap/a")

	remove(e, flux.Ref("web")).OK()

	e.Absent(flux.Ref("web"), "configmap/a")
	e.WantStatuses("web", "")
}

// Were the hold lifted at a stall, Flux would take the operator and purge the history.
func TestStalledHelmReleaseStaysHeld(t *testing.T) {
	e := cluster.Parallel(t)
	fx := fluxRelease(e, "web", cluster.ConfigMap("held")+cluster.Deployment("operator"))
	hold(e, "configmap/held")

	d := decode(remove(e, flux.Ref("web"), briefly, "-o", "json").Exits(2))

	wantListed(t, d.Findings, "owner-still-held", "HelmRelease/web")
	if live := fx.Get("web"); !live.Spec.Suspend || live.DeletionTimestamp == nil {
		t.Errorf("want it suspended and terminating, got %+v", live)
	}
	e.Present("deployment/operator")
	letGo(e, "configmap/held")
	remove(e, flux.Ref("web")).OK()
	e.Absent(flux.Ref("web"), "deployment/operator")
}

func TestHelmReleaseUninstallSettings(t *testing.T) {
	e := cluster.Parallel(t)
	fluxRelease(e, "purges", cluster.ConfigMap("a"))
	fluxRelease(e, "keeps", cluster.ConfigMap("b")+cluster.HookJob("never", "pre-delete", cluster.Fails), "uninstall: {keepHistory: true, disableHooks: true}")

	refused(e, flux.Ref("purges"), "--keep-history").Says("keepHistory")
	remove(e, flux.Ref("keeps")).OK()

	e.Absent(flux.Ref("keeps"), "configmap/b")
	e.WantStatuses("keeps", "uninstalled")
}

func TestFluxDependsOn(t *testing.T) {
	e := cluster.Parallel(t)
	fluxRelease(e, "m-base", cluster.ConfigMap("base"))
	fluxRelease(e, "z-middle", cluster.ConfigMap("middle"), "dependsOn: [{name: m-base}]")
	fluxRelease(e, "a-top", cluster.ConfigMap("top"), "dependsOn: [{name: z-middle}]")

	refused(e, flux.Ref("m-base")).Says("z-middle", "a-top", "--delete-foreign=helmrelease")

	run := remove(e, flux.Ref("m-base"), "--delete-foreign=hr").OK()
	inOrder(run, t, "configmaps/top", flux.Ref("z-middle"), "configmaps/middle", flux.Ref("m-base"), "configmaps/base")
}

func TestResumeFinishesADependentThatItHadDeleted(t *testing.T) {
	e := cluster.Parallel(t)
	fluxRelease(e, "base", cluster.ConfigMap("base"))
	fluxRelease(e, "app", cluster.ConfigMap("app"), "dependsOn: [{name: base}]")
	hold(e, "configmap/app")
	first := e.StartUnmoor("delete", flux.Ref("base"), "--delete-foreign", "--yes")
	awaitTerminating(first, e, "configmap/app")
	first.Kill()
	letGo(e, "configmap/app")

	remove(e, flux.Ref("base"), "--delete-foreign").OK()

	e.Absent(flux.Ref("app"), flux.Ref("base"))
	e.WantStatuses("app", "")
}

func TestReleaseThatReturnsAsItsOwnerGoes(t *testing.T) {
	e := cluster.Parallel(t).Tolerating(invariants.RecordLast) // The object comes after the purge.
	fluxRelease(e, "web", cluster.ConfigMap("a"))
	e.Patch(flux.Ref("web"), `{"metadata":{"finalizers":["finalizers.fluxcd.io","`+holder+`"]}}`)
	run := e.StartUnmoor("delete", flux.Ref("web"), "--yes")
	run.Await("all but the foreign finalizer to go", func() bool { return len(e.Get(flux.Ref("web")).GetFinalizers()) == 1 })

	e.WrittenBy("helm-controller").Apply(manifest("v1", "ConfigMap", "a", marks("web", e.Namespace), ""))
	letGo(e, flux.Ref("web"))

	run.Wait().OK()
	e.Absent("configmap/a")
}

func TestHelmReleaseThatOrphans(t *testing.T) {
	e := cluster.Parallel(t)
	fluxRelease(e, "web", strings.ReplaceAll(cluster.Deployment("web"), "{app: web}", "{app: web, app.kubernetes.io/managed-by: Helm}"),
		"uninstall: {deletionPropagation: orphan}")
	pod := "pod/" + e.AwaitRunning("app=web")[0].Name

	remove(e, flux.Ref("web")).OK().Says("deletionPropagation")

	e.Absent("deployment/web")
	e.Present(pod)
}

func TestFluxDependsOnCycle(t *testing.T) {
	e := cluster.Parallel(t)
	fluxRelease(e, "a", cluster.ConfigMap("a"))
	fluxRelease(e, "b", cluster.ConfigMap("b"), "dependsOn: [{name: a}]")
	e.Patch(flux.Ref("a"), `{"spec":{"dependsOn":[{"name":"b"}]}}`)

	d := decode(remove(e, "hr/a", "hr/b", "-o", "json").OK())

	wantListed(t, d.Notes, "dependency-cycle", "HelmRelease/a", "HelmRelease/b")
	e.Absent("configmap/a", "configmap/b", flux.Ref("a"), flux.Ref("b"))
}

func TestNestedHelmRelease(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	fx.Publish("inner", e.ChartOf(cluster.ConfigMap("inner")))
	fluxRelease(e, "outer", cluster.ConfigMap("outer")+"---\n"+flux.Manifest("inner"))
	fx.AwaitReady("inner")

	refused(e, flux.Ref("inner")).Says("would be made again")

	inOrder(remove(e, flux.Ref("outer")).OK(), t, flux.Ref("outer"), flux.Ref("inner"), "configmaps/inner", "configmaps/outer")
	e.Absent(flux.Ref("outer"), flux.Ref("inner"))
}

func TestHelmReleaseThatPointsAtAnothersRelease(t *testing.T) {
	e := cluster.Parallel(t)
	victim := e.In(e.NewNamespace())
	install(victim, "app", cluster.ConfigMap("precious"))
	e.ServiceAccount("tenant")
	flux.Start(e).Release("mine", e.ChartOf(cluster.ConfigMap("a")),
		"serviceAccountName: tenant", "releaseName: app", "targetNamespace: "+victim.Namespace, "storageNamespace: "+victim.Namespace)

	refused(e, "namespace/"+e.Namespace).Says("nothing shows that it made them")

	// With only its history left, a witness that the tenant planted at home counts for nothing.
	victim.Helm("uninstall", "app", "--keep-history").OK()
	origin := "labels: {helm.toolkit.fluxcd.io/name: mine, helm.toolkit.fluxcd.io/namespace: " + e.Namespace + ", "
	e.Apply(manifest("v1", "ConfigMap", "planted", strings.Replace(marks("app", victim.Namespace), "labels: {", origin, 1), ""))
	refused(e, "namespace/"+e.Namespace).Says("nothing there shows that it made that release")
}

func TestHelmReleaseElsewhereThatInstallsIntoTheNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	target := e.NewNamespace()
	fluxRelease(e, "web", cluster.ConfigMap("a")+clusterRole(target, ""), "targetNamespace: "+target)

	refused(e, "namespace/"+target).Says("HelmRelease "+e.Namespace+"/web", "--delete-foreign=helmrelease")

	remove(e, "namespace/"+target, "--delete-foreign=helmrelease").OK()
	e.Absent(flux.Ref("web"), "clusterrole/"+target, "namespace/"+target)
}

func TestFluxRemote(t *testing.T) {
	e := cluster.Parallel(t)
	far := cluster.Private(t).CreateNamespace(e.Namespace)
	kubeconfig, err := os.ReadFile(far.Kubeconfig)
	e.Check(err)
	e.Apply(manifest("v1", "Secret", "far", "", fmt.Sprintf("stringData: {value: %q}", kubeconfig)))
	install(e, "web", cluster.ConfigMap("a"))
	for _, name := range []string{"web", "lost"} {
		fluxRelease(e, name, cluster.ConfigMap(name)+claim(name, ""), "kubeConfig: {secretRef: {name: far}}")
	}

	refused(e, flux.Ref("web")).Says("remote cluster", "--delete-data or --keep-data")
	remove(e, flux.Ref("web"), "--delete-data").OK()

	far.Absent("configmap/web", "pvc/web")
	far.WantStatuses("web", "")
	e.Absent(flux.Ref("web"))
	e.WantStatuses("web", "deployed")

	t.Run("flux-remote-dead", func(t *testing.T) {
		e := e.For(t)
		e.Check(far.Stop())
		remove(e, flux.Ref("lost"), "--delete-data").Exits(2).Says("unverified, not gone").WroteNothing()
	})
}

// The namespace holds the only way to the release. TestTenantIsOffboarded has the same with an account and its binding.
func TestFluxCredentials(t *testing.T) {
	e := cluster.Parallel(t)
	far := e.In(e.NewNamespace())
	kubeconfig, err := os.ReadFile(e.As(far.User(cluster.Everything)).Credentials().Kubeconfig)
	e.Check(err)
	e.Apply(manifest("v1", "Secret", "far", "", fmt.Sprintf("stringData: {value: %q}", kubeconfig)))
	fluxRelease(e, "web", cluster.ConfigMap("a"), "kubeConfig: {secretRef: {name: far}}", "releaseName: web",
		"targetNamespace: "+far.Namespace, "storageNamespace: "+far.Namespace)

	remove(e, "namespace/"+e.Namespace).OK()

	e.Absent("namespace/" + e.Namespace)
	far.Absent("configmap/a")
	far.WantStatuses("web", "")
}

func TestTenantIsOffboarded(t *testing.T) {
	t.Parallel()
	home := cluster.Private(t)
	flux.Start(home)
	before := home.Snapshot()
	e := home.CreateNamespace("tenant")
	fx := flux.Start(e)
	e.Apply(manifest("v1", "ServiceAccount", "flux", "", ""))
	e.Apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "tenant-flux", ownedBy(e, "namespace/tenant"),
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}\nsubjects: [{kind: ServiceAccount, name: flux, namespace: tenant}]"))
	op := operator.New(e, operator.Options{Webhook: true})
	const as = "serviceAccountName: flux"
	fx.Publish("operator", op.Chart)
	fx.Publish("db", e.ChartOf(op.Widget("db", operator.Spec{Secret: "login"})+manifest("v1", "Secret", "login", "", "")+claim("data", "")))
	fluxRelease(e, "tenant", "---\n"+flux.Manifest("operator", as), as)
	fx.AwaitReady("operator")
	fx.Publish("tenant", e.ChartOf("---\n"+flux.Manifest("operator", as)+"\n---\n"+flux.Manifest("db", as, "dependsOn: [{name: operator}]")))
	e.AwaitPresent(flux.Ref("db"))
	fx.AwaitReady("db")
	fx.AwaitReady("tenant")
	op.Create(e, "loose", operator.Spec{})
	volume := volumeOf(e, "pvc/data")

	refused(home, "namespace/tenant").Says("--delete-data or --keep-data")
	d := decode(remove(home, "namespace/tenant", "--keep-data", "-o", "json").OK())

	name := strings.TrimPrefix(volume, "pv/")
	wantListed(t, d.Staying, "volumes-retained", "PersistentVolume/"+name)
	if diff := before.Diff(home.Snapshot()); !slices.Equal(diff, []string{"+ persistentvolumes " + name}) {
		t.Errorf("the cluster differs from before the tenant by %v", diff)
	}
	if leaked := op.Provisioned(); len(leaked) > 0 {
		t.Errorf("the operator never cleaned up %v", leaked)
	}
}
