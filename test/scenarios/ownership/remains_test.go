package ownership_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
)

func TestPodsLeft(t *testing.T) {
	t.Parallel()
	unlabelled := cluster.Deployment("web", cluster.NeverTerminates)
	labelled := strings.ReplaceAll(unlabelled, "{app: web}", "{app: web, app.kubernetes.io/instance: web}")
	awaitOnlyPod := func(e *cluster.Env, pod string) {
		e.AwaitTerminating(pod)
		e.Eventually("the ReplicaSet to go", func() bool { return len(e.List("replicasets", "")) == 0 })
	}

	for name, c := range map[string]struct{ chart, keepHistory string }{
		"known by its label":        {labelled, "false"},
		"known by its owner's name": {unlabelled, "true"},
	} {
		scenario(t, "controller, "+name, func(e *cluster.Env) {
			fluxRelease(e, c.chart, "uninstall: {keepHistory: "+c.keepHistory+"}")
			pod := "pod/" + e.AwaitRunning("app=web")[0].Name
			// With a finalizer of the test's, the controller comes to look only once the Pod is all that is left.
			hold(e, "deployment/web")
			unmoor := deleteGuarded(e)
			e.AwaitTerminating("deployment/web")
			e.Kubectl("delete", "replicasets", "--all", "--wait=false").OK()
			awaitOnlyPod(e, pod)
			since := time.Now()
			letGo(e, "deployment/web")

			awaitLook(e, unmoor, since)

			if !chart.Fenced(e, helmRelease) {
				e.T.Fatalf("the fence came off while %s was there", pod)
			}
			e.Kubectl("delete", pod, "--force", "--wait=false").OK()
			wantLifted(e, confirmed)
		})

		scenario(t, "delete and wait, "+name, func(e *cluster.Env) {
			install(e, "web", c.chart)
			pod := e.AwaitRunning("app=web")[0].Name
			e.Helm("uninstall", "web", "--keep-history="+c.keepHistory).OK()
			awaitOnlyPod(e, "pod/"+pod)

			waiting := e.StartUnmoor("wait", "--for", "deleted", "release/web", briefly, "-o", "json")
			remove(e, stuck, "release/web", "--ignore-not-found", briefly)
			reportOf(e, waiting.Wait(), stuck).wantUnmet(ref{"Pod", e.Namespace, pod})

			e.Kubectl("delete", "pod", pod, "--force", "--wait=false").OK()
			remove(e, succeeds, "release/web", "--ignore-not-found")
		})
	}
}

// awaitLook waits until Flux has finished with the HelmRelease "web", and the controller has since dealt with it.
func awaitLook(e *cluster.Env, unmoor chart.Installation, since time.Time) {
	e.T.Helper()
	leader := string(unmoor.Leader().UID)
	e.Eventually("the controller to look at the release", func() bool {
		owner := e.Find(helmRelease)
		return owner == nil || !slices.Contains(owner.GetFinalizers(), helmv2.HelmReleaseFinalizer) &&
			slices.ContainsFunc(e.RequestsBy(leader), func(r *audit.Request) bool { return r.Namespace == e.Namespace && r.Received.After(since) })
	})
	unmoor.AwaitIdle()
}

func TestStrayWithMarks(t *testing.T) {
	t.Parallel()
	settings, stray := cluster.ConfigMap("settings"), manifest("v1", "ServiceAccount", "stray", "", "")

	for name, flag := range map[string]string{"history kept": "--keep-history", "history purged": "--keep-history=false"} {
		scenario(t, "wait and scan with the "+name, func(e *cluster.Env) {
			installWithStray(e, settings, stray)
			e.Helm("uninstall", "web", flag).OK()
			left := ref{"ServiceAccount", e.Namespace, "stray"}

			awaitGone(e, stuck, briefly).wantUnmet(left)
			found := leaks(scan(e))

			if len(found) != 1 || !found[0].names(left) {
				e.T.Fatalf("want %v as the one leak, got %+v", left, found)
			}
			e.Follow("Delete", found[0].Command).OK()
			awaitGone(e, succeeds, amply)
		})
	}

	scenario(t, "wait that began before the uninstall", func(e *cluster.Env) {
		installWithStray(e, settings, stray)
		waiting := e.StartUnmoor("wait", "--for", "deleted", "release/web", "--timeout=15s", "-o", "json")
		waiting.Await("the wait to begin", func() bool { return waiting.Requests().CountByVerb()["watch"] > 0 })

		e.Helm("uninstall", "web").OK()

		reportOf(e, waiting.Wait(), stuck).wantUnmet(ref{"ServiceAccount", e.Namespace, "stray"})
	})

	scenario(t, "controller", func(e *cluster.Env) {
		fx := fluxRelease(e, settings)
		fx.Publish("web", e.ChartOf(settings, stray, rejected))
		e.Eventually("the upgrade to fail", func() bool { return e.Statuses("web") == "deployed failed" })
		fx.Publish("web", e.ChartOf(settings, cluster.ConfigMap("later")))
		e.AwaitPresent("configmap/later")
		fx.AwaitReady("web")
		e.Delete(cluster.RecordRef("web", 2))
		e.Present("serviceaccount/stray")

		deleteGuarded(e)

		wantLifted(e, confirmed)
		e.Absent("serviceaccount/stray")
	})
}
