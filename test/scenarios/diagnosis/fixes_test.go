package diagnosis_test

import (
	"regexp"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestFixFinishesAnUninstall(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", simpleChart(e)).OK()
	e.KillHelm("uninstalling", "uninstall", "web")

	e.Follow("Finish", scan(e).has("release-uninstalling").Command).OK()

	e.Absent("configmap/settings")
	diagnose(e, 0, "scan", "--older-than=0")
}

func TestFixFinishesATeardownAsItWasBegun(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", e.ChartOf(cluster.ConfigMap("settings"),
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: farewell, annotations: {helm.sh/hook: post-delete}}}\n")).OK()
	e.Patch("configmap/settings", "metadata: {finalizers: [example.org/slow]}")
	first := e.StartUnmoor("delete", "release/web", "--yes", "--no-hooks", "--keep-history")
	e.AwaitTerminating("configmap/settings")
	first.Kill()
	e.Patch("configmap/settings", "metadata: {finalizers: null}")

	e.Unmoor("delete", "release/web", "--dry-run").OK().Says("[begun-with-flags]", "--no-hooks --keep-history")
	finish := e.Follow("Finish", scan(e).has("release-uninstalling").Command).OK().Omits("[begun-with-flags]")

	e.Helm("history", "web").OK().Says("uninstalled")
	if made := finish.Writes().Where(func(r *audit.Request) bool { return r.Name == "farewell" }); len(made) > 0 {
		t.Errorf("the hook has run:\n%s", made)
	}
}

func TestFixRetriesAStalledOwner(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	e.Apply(cluster.ConfigMap("gate"))
	// While the gate is there, the chart has an object that the server rejects.
	fx.Release("web", e.Chart(map[string]string{"templates/app.yaml": cluster.ConfigMap("settings") +
		`{{ if lookup "v1" "ConfigMap" .Release.Namespace "gate" }}` + "  not a key: rejected\n{{ end }}"}))
	fx.AwaitStalled("web")
	e.Delete("configmap/gate")

	e.Follow("Recover", why(e, flux.Ref("web")).has("owner-failing").Command).OK()

	fx.AwaitReady("web")
}

func TestFixFinishesAFencedOwner(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	fx.Release("web", simpleChart(e))
	fx.AwaitReady("web")
	fx.Wedge("web")
	e.Patch(flux.Ref("web"), "metadata: {finalizers: [finalizers.fluxcd.io, "+chart.Fence+"]}")
	e.Delete(flux.Ref("web"))
	e.Eventually("Flux to let go", func() bool { return len(e.Get(flux.Ref("web")).GetFinalizers()) == 1 })

	e.Follow("Delete", scan(e).has("owner-fenced").Command).OK()

	e.Absent(flux.Ref("web"), "configmap/settings")
}

func TestFixLiftsAnAbandonedHold(t *testing.T) {
	t.Parallel()
	e := cluster.Private(t) // The sweep acts on the whole cluster.
	flux.InstallCRDs(e)
	e.Apply(flux.Manifest("web"))
	e.Patch(flux.Ref("web"), "metadata: {finalizers: ["+chart.Fence+`], annotations: {unmoor.dev/hold: '{"holder": "delete", "expires": "2020-01-01T00:00:00Z"}'}}`)

	edge := e.In(e.NewNamespace())
	edge.Helm("install", "far", simpleChart(e)).OK()
	e.Apply(flux.Manifest("far", "kubeConfig: {secretRef: {name: lost}}", "releaseName: far", "targetNamespace: "+edge.Namespace, "storageNamespace: "+edge.Namespace))
	e.Patch(flux.Ref("far"), "metadata: {finalizers: ["+chart.Fence+"]}")
	sweep := scan(e).has("hold-expired", "unmoor sweep")
	e.Delete(flux.Ref("far"))

	run := e.Follow("Sweep", sweep.Command+" --timeout=10s")

	if chart.Fenced(e, flux.Ref("web")) {
		t.Error("the fence is still there")
	}
	e.Absent(flux.Ref("far"))
	remote := e.WithEnv("KUBECONFIG=" + edge.Credentials().Kubeconfig)
	remote.Kubectl("config", "rename-context", "test", "REMOTE-CLUSTER").OK()
	remote.Follow("DeleteRemote", regexp.MustCompile(`unmoor delete .*REMOTE-CLUSTER`).FindString(run.Output())).OK()
	edge.Absent("configmap/settings")
}

func TestFixKeepsWhatHoldsAnothersObjects(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", e.ChartOf(cluster.CRD("Gadget", e.Group()), cluster.ConfigMap("settings"))).OK()
	e.AwaitCondition("crd/gadgets."+e.Group(), "Established", "True")
	e.In(e.NewNamespace()).Plant("{apiVersion: " + e.Group() + "/v1, kind: Gadget, metadata: {name: theirs}}")

	e.Unmoor("delete", "release/web", "--yes").Exits(3).Says("[foreign-objects]").Follow("Keep").OK()

	e.Unmoor("delete", "release/web", "--yes").OK()
	e.Absent("configmap/settings")
}

func TestFixKeepsTheHistoryUnderFlux(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	fx.Release("web", simpleChart(e))
	fx.AwaitReady("web")
	teardown := []string{"delete", flux.Ref("web"), "--keep-history", "--yes"}

	e.Unmoor(teardown...).Exits(3).Says("[history-cannot-stay]").Follow("KeepHistory").OK()

	fx.AwaitReady("web")
	e.Unmoor(teardown...).OK()
	e.WantStatuses("web", "uninstalled")
}
