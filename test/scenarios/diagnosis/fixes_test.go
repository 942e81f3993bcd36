package diagnosis_test

import (
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestFixFinishesAnUninstall(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", simpleChart(e)).OK()
	e.KillHelm("uninstalling", "uninstall", "web")

	paste(e, scan(e).has("release-uninstalling")).OK()

	e.Absent("configmap/settings")
	diagnose(e, 0, "scan", "--older-than=0")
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

	paste(e, why(e, flux.Ref("web")).has("owner-failing")).OK()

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

	paste(e, scan(e).has("owner-fenced")).OK()

	e.Absent(flux.Ref("web"), "configmap/settings")
}

func TestFixLiftsAnAbandonedHold(t *testing.T) {
	t.Parallel()
	e := cluster.Private(t) // The sweep acts on the whole cluster.
	flux.InstallCRDs(e)
	e.Apply(flux.Manifest("web"))
	e.Patch(flux.Ref("web"), "metadata: {finalizers: ["+chart.Fence+`], annotations: {unmoor.dev/hold: '{"holder": "delete", "expires": "2020-01-01T00:00:00Z"}'}}`)

	paste(e, scan(e).has("hold-expired", "unmoor sweep")).OK()

	if chart.Fenced(e, flux.Ref("web")) {
		t.Error("the fence is still there")
	}
}
