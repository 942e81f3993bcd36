package uninstalljob_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/k3s"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

// k3s-stale-job, with no guard: the controller removes the Job before k3s can believe it.
func TestK3sStaleJob(t *testing.T) {
	s := shared(t)
	s.k3s.Chart("web", s.chart)
	s.k3s.AwaitInstalled("web")
	s.staleJob(k3sLabel)
	chart.AwaitEvent(s.Env, "StaleJobRemoved")
	s.Delete(helmChart)
	s.AwaitAbsent(helmChart)
	expectUninstalled(s.Env)
}

// k3s-stale-job, while the controller is down: the fence keeps the HelmChart until it is back.
func TestK3sStaleJobThatK3sBelieved(t *testing.T) {
	s := own(t)
	uid := s.guardedChart(s.chart)
	s.unmoor.Stop()
	s.staleJob(k3sLabel)
	s.AwaitCondition("job/helm-delete-web", "Complete", "True")
	s.k3s.AwaitJobsSeen()
	s.Delete(helmChart)
	s.Eventually("k3s to finish", func() bool { return len(s.Get(helmChart).GetFinalizers()) == 1 })
	s.Present("cm/settings")

	s.unmoor.Patch("deployment/"+chart.Release, "spec: {replicas: 1}", "scale")
	s.awaitChartGone(uid)
}

// k3s-hidden-failure: Helm fails in a hook, and k3s's Job succeeds all the same.
func TestK3sHiddenFailure(t *testing.T) {
	s := shared(t)
	var runs atomic.Int32
	failsOnce := s.Program(func(context.Context, *node.Container) int {
		if runs.Add(1) == 1 {
			return 1
		}
		return 0
	})
	uid := s.guardedChart(s.chartWith(cluster.WithImage(cluster.HookJob("farewell", "pre-delete"), failsOnce)))
	s.Delete(helmChart)
	s.awaitChartGone(uid)
	chart.AwaitEvent(s.Env, "UninstallStarted")
	if runs.Load() != 2 {
		t.Errorf("the hook ran %d times, want once for k3s and once for unmoor", runs.Load())
	}
	s.Eventually("the Job to be counted", func() bool { return s.unmoor.Metric(`unmoor_uninstall_jobs_total{result="succeeded"}`) > 0 })
}

// k3s-namespace, by kubectl: k3s skips the uninstall in a namespace that is being deleted.
func TestK3sNamespace(t *testing.T) {
	s := shared(t)
	target := s.In(s.NewNamespace())
	uid := s.guardedChart(s.chart, "targetNamespace: "+target.Namespace)
	s.Delete("namespace/" + s.Namespace)
	s.awaitChartGone(uid)
	expectUninstalled(target)
}

func TestGuardedChartLeavesNothing(t *testing.T) {
	s := shared(t)
	before := s.Snapshot(s.Namespace)
	uid := s.guardedChart(s.chart)
	s.Kubectl("delete", helmChart).OK()
	s.awaitChartGone(uid)
	if !s.Poll(func() bool { return len(before.Diff(s.Snapshot(s.Namespace))) == 0 }) {
		t.Errorf("left behind: %v", before.Diff(s.Snapshot(s.Namespace)))
	}
}

func TestGuardProvokesNoReinstall(t *testing.T) {
	s := shared(t)
	s.k3s.Chart("web", s.chart, "timeout: 1s")
	s.k3s.AwaitInstalled("web")
	settings := s.Get("cm/settings").GetUID()
	s.SetStatus("web", "failed")
	chart.Label(s.Env, "namespace/"+s.Namespace, "guard")
	chart.AwaitEvent(s.Env, "NotGuarded", "failurePolicy is reinstall")
	writes := s.History().Writes().Where(func(r *audit.Request) bool {
		return strings.HasSuffix(r.User, ":"+chart.Release) && r.Namespace == s.Namespace && r.Resource != "events"
	})
	if len(writes) > 0 || s.Get("cm/settings").GetUID() != settings {
		t.Errorf("want the release untouched, and no writes:\n%s", writes)
	}

	s.SetStatus("web", "deployed")
	s.Eventually("the fence", func() bool { return chart.Fenced(s.Env, helmChart) })
}

func TestSweepProvokesNoReinstall(t *testing.T) {
	s := own(t)
	s.guardedChart(s.chart)
	s.k3s.AwaitInstalled("web")
	s.unmoor.Stop()
	s.SetStatus("web", "failed")
	s.Unmoor("sweep", "--yes").Exits(2).Says("/web: not released", "failurePolicy is reinstall")
	s.Present("cm/settings")

	s.SetStatus("web", "deployed")
	s.Unmoor("sweep", "--yes").OK().Says("HelmChart " + s.Namespace + "/web: released")
	if chart.Fenced(s.Env, helmChart) {
		t.Error("the fence is still there")
	}
}

func TestChartThatK3sDoesNotManageGetsNoUninstall(t *testing.T) {
	s := shared(t)
	victim := s.In(s.NewNamespace())
	victim.Helm("install", "web", s.chart).OK()
	s.Apply(strings.Replace(s.k3s.Manifest("web", s.chart, "targetNamespace: "+victim.Namespace),
		"metadata:", "metadata:\n  annotations: {helmcharts.cattle.io/managed-by: nobody}", 1))
	s.Patch(helmChart, "status: {jobName: helm-install-web}", "status")
	chart.Guard(s.Env, helmChart)
	s.Delete(k3s.Ref("web"))
	s.AwaitAbsent(helmChart)
	chart.AwaitEvent(s.Env, "LetGoWithoutUninstall", "cluster-admin")
	victim.Present("cm/settings")
}
