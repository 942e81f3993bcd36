package stress_test

import (
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

// No Flux runs here. The test makes the write by which Flux adds its finalizer to a new HelmRelease.
func TestFenceThatFluxDropsIsAddedAgain(t *testing.T) {
	e := cluster.Parallel(t)
	flux.InstallCRDs(e)
	e.Apply(flux.Manifest("web"))
	teardown := e.StartUnmoor("delete", flux.Ref("web"), "--yes")
	fenced := func() bool { return chart.Fenced(e, flux.Ref("web")) }
	teardown.Await("the fence", fenced)

	e.Patch(flux.Ref("web"), "metadata: {finalizers: [finalizers.fluxcd.io]}")

	teardown.Await("the fence again", fenced)
	teardown.Kill()
}
