// Package uninstalljob_test deletes guarded owners, with unmoor installed from its chart beside Flux and the real k3s
// controller. The serial tests, which Go runs first, install their own unmoor; the parallel ones then share one.
package uninstalljob_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/k3s"
)

func TestMain(m *testing.M) { cluster.Main(m) }

var (
	helmChart   = k3s.Ref("web")
	helmRelease = flux.Ref("web")
	// With no repairs, a wedged release stays so until it is deleted.
	values = []string{"uninstaller.enabled=true", "olderThan=1h"}
)

// A scene is a namespace, and a chart that has the ConfigMap "settings".
type scene struct {
	*cluster.Env
	k3s    *k3s.K3s
	fx     *flux.Flux
	unmoor chart.Installation
	chart  string
}

func newScene(t *testing.T, install func(*cluster.Env) chart.Installation) scene {
	e := cluster.Shared(t)
	s := scene{Env: e, k3s: k3s.Start(e), fx: flux.Start(e), unmoor: install(e)}
	s.chart = s.chartWith("")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.unmoor.Logs(s.Namespace))
		}
	})
	return s
}

func shared(t *testing.T) scene {
	t.Parallel()
	return newScene(t, func(e *cluster.Env) chart.Installation { return chart.Shared(e, values...) })
}

// own gives a serial test an unmoor that ends with it.
func own(t *testing.T, set ...string) scene {
	return newScene(t, func(e *cluster.Env) chart.Installation {
		unmoor := chart.Install(e, append(set, values...)...)
		t.Cleanup(unmoor.Stop)
		return unmoor
	})
}

func (s scene) chartWith(manifests string) string {
	return s.ChartOf(cluster.ConfigMap("settings") + manifests)
}

// guardedChart installs the HelmChart "web", and returns its UID.
func (s scene) guardedChart(dir string, spec ...string) types.UID {
	s.T.Helper()
	s.k3s.Chart("web", dir, spec...)
	s.k3s.AwaitInstalled("web")
	chart.Guard(s.Env, helmChart)
	uid := s.Get(helmChart).GetUID()
	s.unmoor.AwaitPresent("configmap/unmoor-grant-" + string(uid))
	return uid
}

// guardedWedge installs and wedges a HelmRelease, so that Flux will skip its uninstall, and returns its UID.
func (s scene) guardedWedge(name, dir string, spec ...string) types.UID {
	s.T.Helper()
	s.fx.Release(name, dir, spec...)
	s.fx.Wedge(name)
	chart.Guard(s.Env, flux.Ref(name))
	return s.Get(flux.Ref(name)).GetUID()
}

// asTenant returns the field that makes a HelmRelease act with every right in its namespace, and none outside.
func (s scene) asTenant() string {
	s.ServiceAccount("tenant", cluster.Everything)
	return "serviceAccountName: tenant"
}

// staleJob leaves a finished delete Job, as an earlier HelmChart "web" would have.
func (s scene) staleJob(labels string) {
	s.T.Helper()
	s.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: helm-delete-web, labels: {` + labels + `}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: helm, image: example.test/earlier}]}}}}`)
}

const k3sLabel = "helmcharts.helm.cattle.io/chart: web"

func (s scene) binding() string { return fmt.Sprintf("clusterrolebinding/helm-%s-web", s.Namespace) }

func (s scene) made(resource string, owner types.UID) []unstructured.Unstructured {
	return s.unmoor.List(resource, "unmoor.dev/owner-uid="+string(owner))
}

func (s scene) awaitCollected(owner types.UID) {
	s.T.Helper()
	s.Eventually("what was made for the owner to be collected", func() bool {
		return len(s.made("job", owner))+len(s.made("pod", owner))+len(s.made("configmap", owner)) == 0
	})
}

// expectUninstalled checks the release "web" in an Env's namespace.
func expectUninstalled(e *cluster.Env) {
	e.T.Helper()
	e.Absent("cm/settings")
	if statuses := e.Statuses("web"); statuses != "" {
		e.T.Errorf("the release still has records: %s", statuses)
	}
}

// awaitChartGone waits for the HelmChart "web" to go, and checks that it took everything with it.
func (s scene) awaitChartGone(uid types.UID) {
	s.T.Helper()
	s.AwaitAbsent(helmChart)
	expectUninstalled(s.Env)
	s.Absent(s.binding())
	s.AwaitAbsent("serviceaccount/helm-web", "job/helm-install-web", "job/helm-delete-web")
	s.awaitCollected(uid)
}

// stall makes the release's ConfigMap outlast its deletion, until the function that it returns is called.
func (s scene) stall(name string) (resume func()) {
	s.Patch("cm/"+name, "metadata: {finalizers: [example.com/hold]}")
	return func() { s.Patch("cm/"+name, "metadata: {finalizers: null}") }
}
