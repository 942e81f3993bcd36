package teardown_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/k3s"
)

func k3sChart(e *cluster.Env, name, manifest string, spec ...string) {
	k := k3s.Start(e)
	k.Chart(name, e.ChartOf(manifest), spec...)
	k.AwaitInstalled(name)
}

func binding(e *cluster.Env, name string) string {
	return "clusterrolebinding/helm-" + e.Namespace + "-" + name
}

func TestK3sStaleJob(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(job("helm-delete-web", "", "example.test/old", ""))
	e.AwaitCondition("job/helm-delete-web", "Complete", "True")
	k3sChart(e, "web", cluster.ConfigMap("a"))
	e.Present(binding(e, "web"))

	remove(e, k3s.Ref("web")).OK()

	e.Absent(k3s.Ref("web"), "configmap/a", binding(e, "web"), "serviceaccount/helm-web", "job/helm-install-web")
	e.WantStatuses("web", "")
}

func TestK3sNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	target := e.In(e.NewNamespace())
	k3sChart(e, "web", cluster.ConfigMap("a"), "targetNamespace: "+target.Namespace)

	remove(e, "namespace/"+e.Namespace).OK()

	e.Absent("namespace/"+e.Namespace, binding(e, "web"))
	target.Absent("configmap/a")
	target.WantStatuses("web", "")
}

// Under failurePolicy reinstall, nothing but its deletion may be written to a wedged HelmChart.
func TestK3sWedgedUnderReinstall(t *testing.T) {
	e := cluster.Parallel(t)
	k3sChart(e, "web", cluster.ConfigMap("a"))
	e.KillHelm("pending-upgrade", "upgrade", "web", e.ChartOf(cluster.ConfigMap("b")), "--force-conflicts")

	run := remove(e, k3s.Ref("web")).OK().Says("cannot be held")

	onChart := run.Writes().Where(func(r *audit.Request) bool { return strings.HasPrefix(r.Type(), "helmcharts.") })
	if len(onChart) != 1 || onChart[0].Verb != "delete" {
		t.Errorf("want one write to the HelmChart, a delete; got:\n%s", onChart)
	}
	e.Absent(k3s.Ref("web"), "configmap/a", "configmap/b", binding(e, "web"))
	e.WantStatuses("web", "")
}

func TestTypeThatTwoManagersShare(t *testing.T) {
	e := cluster.Parallel(t)
	k3s.Start(e)
	flux.Start(e)

	remove(e, "helmchart/web").Exits(1).Says(k3s.Type, flux.ChartType)
}

func TestK3sInstallJobThatStillRuns(t *testing.T) {
	e := cluster.Parallel(t)
	k3s.Start(e).Chart("web", e.ChartOf(cluster.ConfigMap("late"), cluster.HookJob("gate", "pre-install", cluster.RunUntilTold)))
	e.AwaitRunning("app=gate")

	remove(e, k3s.Ref("web"), "--assume-dead").OK()

	e.Absent(k3s.Ref("web"), "job/helm-install-web", "configmap/late")
	e.WantStatuses("web", "")
}
