package waiting

import (
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/wait"
)

// not-gone-yet: a held object and a slow first list.
func TestNotGoneYet(t *testing.T) {
	e := cluster.Parallel(t)
	hold(e, "a")
	answer := make(chan struct{})
	slow := intercept(e, "/configmaps", func(_ http.ResponseWriter, r *http.Request) bool {
		select {
		case <-answer:
		case <-r.Context().Done():
		}
		return false
	})
	wanted := slices.Concat(configMaps(e, "a"), objects(e, "", "Secret", "b"))

	p := start(slow, wait.Deleted, wanted)
	p.sees("b", wait.Absent, "")
	p.timesOut("ConfigMap " + e.Namespace + "/a is in an unknown state")

	p = start(slow, wait.Deleted, wanted)
	p.sees("b", wait.Absent, "")
	close(answer)
	p.sees("a", wait.Present, finalizer)
	if got := p.timesOut("a still exists: terminating, held by the finalizer " + finalizer).Objects[0]; !slices.Equal(got.Finalizers, []string{finalizer}) {
		t.Errorf("got %+v", got)
	}

	p = start(e, wait.Deleted, wanted)
	p.sees("a", wait.Present, finalizer)
	e.Patch("cm/a", noFinalizer)
	p.succeeds()
	e.Absent("cm/a")
}

// already-gone: success at once, for one list a kind and namespace.
func TestAlreadyGone(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.ConfigMap("a"))
	e.Delete("cm/a")
	p := start(e, wait.Deleted, slices.Concat(
		configMaps(e, "a", "b", "c", "a"),
		configMaps(e.In("no-such-namespace"), "a", "b"),
		objects(e, "apps", "Deployment", "web"),
		objects(e, "rbac.authorization.k8s.io", "ClusterRole", "no-such-role"),
	))
	if result := p.succeeds(); len(result.Objects) != 8 || result.Objects[6].Object.Name != "web" || result.Objects[6].Presence != wait.Absent {
		t.Errorf("got %+v", result)
	}
	if got := p.requests(); !maps.Equal(got, map[string]int{"list": 4}) {
		t.Errorf("want four lists and nothing else, got %v", got)
	}
}

// hook-vanishes: a Job with a TTL of 0 yields its real outcome, even if it is gone before the wait begins.
func TestHookVanishes(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(job("good", true, cluster.RunUntilTold) + job("bad", true, cluster.RunUntilTold) + job("killed", true, cluster.RunUntilTold))
	hooks := objects(e, "batch", "Job", "good", "bad", "killed")
	watched := start(e, wait.Hooks, slices.Clone(hooks))
	for i, hook := range hooks {
		watched.sees(hook.Name, wait.Present, "not complete")
		created := e.Get("job/" + hook.Name)
		hooks[i].UID, hooks[i].ResourceVersion = created.GetUID(), created.GetResourceVersion()
	}
	e.FinishPods("app=good", 0)
	e.FinishPods("app=bad", 1)
	e.Delete("job/killed")
	e.AwaitAbsent("job/good", "job/bad", "job/killed")

	for name, p := range map[string]*pending{"watched": watched, "replayed": start(e, wait.Hooks, hooks)} {
		result := p.fails("bad failed: condition Failed=True (BackoffLimitExceeded)", "killed failed: deleted before it was seen to finish")
		if !result.Objects[0].Met {
			t.Errorf("%s: got %+v", name, result.Objects[0])
		}
	}
	start(e, wait.Jobs, hooks[:1]).succeeds()

	hooks[0].ResourceVersion = ""
	start(e, wait.Hooks, hooks[:1]).fails("its outcome is unknown")
}

// odd-status: neither a hang nor early success.
func TestOddStatus(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(widgetCRD(widgetGroup) +
		widget(widgetGroup, "digits", `observedGeneration: "1"`) +
		widget(widgetGroup, "hash", `observedGeneration: 5d8f7c`) +
		widget(widgetGroup, "stale", `observedGeneration: 0, conditions: [{type: Ready, status: "True"}]`) +
		widget(widgetGroup, "stale-digits", `observedGeneration: "0"`))
	p := start(e, wait.Ready, objects(e, widgetGroup, "Widget", "digits", "hash", "stale", "stale-digits"))
	p.sees("stale", wait.Present, "latest observed generation is 0")
	// With no status subresource, this write itself makes generation 2.
	e.Patch(widgets+"/stale", `status: {observedGeneration: 2}`)
	p.sees("stale", wait.Present, "is Ready")
	p.sees("stale-digits", wait.Present, "latest observed generation is 0")
	e.Patch(widgets+"/stale-digits", `status: {observedGeneration: "2"}`)
	p.succeeds()
}

// odd-status: a CRD that is not yet there, let alone established.
func TestOddStatusOfALateCRD(t *testing.T) {
	e := cluster.Parallel(t)
	group := e.Namespace + ".example.com"
	p := start(e, wait.Ready, slices.Concat(
		objects(e, "apiextensions.k8s.io", "CustomResourceDefinition", "widgets."+group),
		objects(e, group, "Widget", "a"),
	))
	p.sees("a", wait.Absent, "the cluster has no kind Widget."+group)
	e.Apply(widgetCRD(group) + widget(group, "a", `conditions: [{type: Ready, status: "False", reason: Starting}]`))
	p.sees("a", wait.Present, "Ready=False (Starting)")
	e.Patch("widgets."+group+"/a", `status: {conditions: [{type: Ready, status: "True"}]}`)
	p.succeeds()
}

func TestRecreatedUnderTheSameName(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.ConfigMap("a"))
	old := configMaps(e, "a")
	old[0].UID = e.Get("cm/a").GetUID()

	// This wait has no watch, and its lists stand still while the object is replaced.
	var replacing atomic.Bool
	blind := intercept(e, "/configmaps", func(w http.ResponseWriter, r *http.Request) bool {
		if !isWatch(r) && !replacing.Load() {
			return false
		}
		http.Error(w, "away", http.StatusServiceUnavailable)
		return true
	})
	byName := start(blind, wait.Deleted, configMaps(e, "a"))
	byName.sees("a", wait.Present, "has not been requested")
	replacing.Store(true)
	byName.sees("a", wait.Unknown, "")
	e.Delete("cm/a")
	e.Apply(cluster.ConfigMap("a"))
	replacing.Store(false)

	for _, p := range []*pending{byName, start(e, wait.Deleted, old)} {
		if got := p.succeeds().Objects[0].Reason; got != "replaced by a new object of the same name" {
			t.Errorf("got %q", got)
		}
	}
	start(e, wait.Ready, old).fails("replaced")
	start(e, wait.Ready, configMaps(e, "a")).succeeds()
}

func TestReadyMeansAllAtOnce(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.ConfigMap("a"))
	p := start(e, wait.Ready, slices.Concat(configMaps(e, "a"), objects(e, "", "Service", "b")))
	p.sees("a", wait.Present, "exists")
	e.Delete("cm/a")
	p.sees("a", wait.Absent, "deleted")
	e.Apply(cluster.Service("b"))
	p.sees("b", wait.Present, "")
	p.timesOut("a is not ready: deleted")
}

func TestAFailureEndsTheWaitOnceTheOthersHaveSettled(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(job("bad", false, cluster.Fails) + job("slow", false, cluster.RunUntilTold))
	p := start(e, wait.Jobs, objects(e, "batch", "Job", "bad", "slow"))
	p.sees("bad", wait.Present, "BackoffLimitExceeded")
	e.FinishPods("app=slow", 0)
	if result := p.fails("bad failed"); !result.Objects[1].Met {
		t.Errorf("got %+v", result)
	}
}
