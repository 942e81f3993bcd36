package controller_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

// midRepair leaves the controller waiting, under a hold on "web", for a Flux that is stopped; "db" is guarded.
func (s scene) midRepair() {
	s.T.Helper()
	s.readyTwice("web")
	s.Apply(flux.Manifest("db"))
	chart.Guard(s.Env, flux.Ref("db"))
	s.stopFlux()
	s.wedgeTwice("web")
	s.awaitMarks("web", held)
}

// installOwn installs an unmoor that cannot outlive the test, where it would work on the next one's releases.
func (s scene) installOwn(set ...string) chart.Installation {
	unmoor := chart.Install(s.Env, set...)
	s.T.Cleanup(func() {
		if unmoor.Exists("deployment/" + chart.Release) {
			unmoor.Stop()
		}
	})
	return unmoor
}

// uninstall removes the chart, and returns the sweep's log.
func uninstall(unmoor chart.Installation) string {
	unmoor.T.Helper()
	unmoor.Helm("uninstall", chart.Release).OK()
	unmoor.Present("job/unmoor-sweep")
	for _, ref := range []string{"clusterrole/", "clusterrolebinding/"} {
		unmoor.Absent(ref+unmoor.Namespace+":unmoor", ref+unmoor.Namespace+":unmoor-sweep")
	}
	return unmoor.PodLog(unmoor.Pods("app.kubernetes.io/component=sweep")[0])
}

func TestHelmUninstallAfterAGracefulStop(t *testing.T) {
	// This cluster gets Flux's CRDs only once the controller runs, and never k3s's.
	e := cluster.Private(t)
	unmoor := chart.Install(e)
	s := scene{e, flux.Start(e), e.ChartOf(cluster.ConfigMap("settings"))}
	s.midRepair()
	leader := unmoor.Leader()

	log := uninstall(unmoor)
	s.expectMarks(map[string]string{"web": "", "db": ""})
	unmoor.AwaitPodLog(leader, `"Drained"`)
	if !strings.Contains(log, "1 hold: 1 released") {
		t.Errorf("want only the guard fence left for the sweep, got:\n%s", log)
	}
	denied := s.History().Where(func(r *audit.Request) bool { return strings.Contains(r.User, unmoor.Namespace) && r.Code == 403 })
	if len(denied) > 0 {
		t.Errorf("the chart's rules fall short:\n%s", denied)
	}
}

func killForGood(unmoor chart.Installation, pod corev1.Pod) {
	unmoor.Patch("pod/"+pod.Name, "metadata: {annotations: {"+cluster.CrashLoop+"}}")
	unmoor.KillPod(pod)
}

func TestHelmUninstallAfterSIGKILL(t *testing.T) {
	s := newScene(t)
	unmoor := s.installOwn()
	s.midRepair()
	leader := unmoor.Leader()
	killForGood(unmoor, leader)
	s.expectMarks(map[string]string{"web": held, "db": "fence"})

	if log := uninstall(unmoor); !strings.Contains(log, s.Namespace+"/web: released") {
		t.Errorf("the sweep does not name the hold:\n%s", log)
	}
	s.expectMarks(map[string]string{"web": "", "db": ""})
}

func TestKillingTheLeaderLosesNothing(t *testing.T) {
	s := newScene(t)
	unmoor := s.installOwn("replicaCount=2", "leaseSeconds=6")
	unmoor.AwaitReady(chart.Selector, 2)
	s.midRepair()
	settings, leader := s.Get("cm/settings").GetUID(), unmoor.Leader()
	killForGood(unmoor, leader)
	for _, r := range s.controllerWrites() {
		if r.Resource == "secrets" && r.Actor == string(leader.UID) {
			t.Errorf("the first leader got as far as %s", r)
		}
	}
	s.fx.Scale(1)

	s.Eventually("an upgrade", func() bool { return s.Statuses("web") == "superseded superseded deployed" })
	s.fx.AwaitReady("web")
	s.awaitMarks("web", "")
	if s.Get("cm/settings").GetUID() != settings {
		t.Error("the release's object was made anew")
	}
	if edits := s.controllerWrites().Where(func(r *audit.Request) bool { return r.Resource == "secrets" }); edits[0].Actor == string(leader.UID) {
		t.Error("the other replica did not take over")
	}
	uninstall(unmoor)
}

func TestDefaultAccountWithoutTheRightToListEverything(t *testing.T) {
	s := newScene(t)
	tenant := s.ServiceAccount("tenant", cluster.Everything)
	unmoor := s.installOwn("defaultServiceAccount=tenant", "rbac.listObjects=false")
	s.ready("web")
	s.wedge("web")
	s.awaitUpgrade("web")
	edits := s.controllerWrites().Where(func(r *audit.Request) bool { return r.Resource == "secrets" })
	if len(edits) == 0 || edits[0].Impersonated != tenant.User {
		t.Errorf("want an edit as the default account, got:\n%s", edits)
	}

	// What it cannot see, it does not call gone.
	chart.Guard(s.Env, web)
	s.Delete(web)
	chart.AwaitEvent(s.Env, "LetGoWithoutUninstall", "could not be listed")
	uninstall(unmoor)
}
