package controller_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func startController(e *cluster.Env, flags ...string) *cluster.Command {
	return e.StartUnmoor(append([]string{"controller", "--older-than=0s", "--metrics-bind-address=0", "--health-probe-bind-address=0"}, flags...)...)
}

// drain starts a controller that cannot read a HelmRelease, so that every hold is left to the drain, and sends it
// SIGTERM. The fault applies from the drain's listing on.
func (s scene) drain(f fault, flags ...string) *cluster.Command {
	s.T.Helper()
	var signalled, draining atomic.Bool
	run := startController(s.alone(func(w http.ResponseWriter, r *http.Request) bool {
		if signalled.Load() && isListing(r) {
			draining.Store(true)
		}
		if draining.Load() {
			return f != nil && f(w, r)
		}
		return isAbout(r, http.MethodGet, "") && hang(r)
	}), flags...)
	run.AwaitOutput(`"Watching"`)
	signalled.Store(true)
	run.Signal(syscall.SIGTERM)
	return run
}

func errorLines(run *cluster.Result) []string {
	return slices.DeleteFunc(strings.Split(run.Stderr, "\n"), func(line string) bool {
		return !strings.Contains(line, `"level":"ERROR"`) || !strings.Contains(line, "drain")
	})
}

func drainRepairHolds(s scene) {
	for _, name := range []string{"guard", "both", "command", "repair"} {
		s.owner(name)
	}
	s.stand("guard")
	s.stand("both")
	s.hold("both", hold.Controller, time.Hour)
	s.hold("command", hold.Command("delete"), time.Hour)
	s.Check(s.hold("repair", hold.Controller, time.Hour).Release(s.Ctx))
	s.hold("repair", hold.Controller, time.Hour)
	s.repairing("shared")
	s.alsoSuspend("shared")

	var writes atomic.Int32
	run := s.drain(func(w http.ResponseWriter, r *http.Request) bool {
		return isAbout(r, http.MethodPatch, "repair") && writes.Add(1) == 1 && forbid(w)
	}, "--leader-elect").Wait().OK().Says(`"Drained"`).Omits("never led")
	s.expectMarks(map[string]string{"guard": "fence", "both": "fence", "command": held, "repair": "", "shared": "suspension"})

	// client-go records an Event of its own about the Lease, which may come after it.
	all := run.Writes().Where(func(r *audit.Request) bool { return r.Resource != "events" })
	if last := all[len(all)-1]; last.Resource != "leases" || s.Get("lease/unmoor").Object["spec"].(map[string]any)["holderIdentity"] != "" {
		s.T.Errorf("want the Lease given up last, got:\n%s", all)
	}
	var counts []int32
	for _, event := range chart.Events(s.Env, "SuspensionLifted") {
		if event.InvolvedObject.Name == "repair" {
			counts = append(counts, event.Count)
		}
	}
	if !slices.Equal(counts, []int32{2}) {
		s.T.Errorf("want two lifts folded into one Event, got the counts %v", counts)
	}
}

func drainAfterReconcilers(s scene) {
	s.install("web")
	s.Helm("upgrade", "web", s.chart).OK()
	s.wedgeTwice("web")
	s.owner("web")
	var signalled, delayed atomic.Bool
	listed := make(chan struct{}, 1)
	run := startController(s.alone(func(_ http.ResponseWriter, r *http.Request) bool {
		switch {
		case !signalled.Load():
		case isListing(r):
			listed <- struct{}{}
		case isAbout(r, http.MethodPatch, "web") && !delayed.Swap(true):
			select {
			case <-listed:
				s.T.Errorf("the drain began while a reconciler was still writing")
			case <-time.After(time.Second):
			}
		}
		return false
	}))
	s.awaitMarks("web", held)
	run.Await("the wait for Flux", func() bool {
		return len(run.Requests().Where(func(r *audit.Request) bool { return r.Verb == "get" && r.Name == "web" })) >= 2
	})
	signalled.Store(true)
	run.Signal(syscall.SIGTERM)
	run.Wait().OK().Says(`"Drained"`)
	s.expectMarks(map[string]string{"web": ""})
}

func drainLeavesHolds(s scene) {
	s.repairing("stuck-a", "stuck-b", "web")
	var tries atomic.Int32
	run := s.drain(func(w http.ResponseWriter, r *http.Request) bool {
		return isAbout(r, http.MethodPatch, "stuck-") && tries.Add(1) > 0 && forbid(w)
	}, "--drain-timeout=6s").Wait().OK()
	lines := errorLines(run)
	if len(lines) != 1 || !strings.Contains(lines[0], "/stuck-a") || !strings.Contains(lines[0], "/stuck-b") || strings.Contains(lines[0], "/web") {
		s.T.Errorf("want one error line that names both holds, got %q", lines)
	}
	if most := int32(2 * 7); tries.Load() > most {
		s.T.Errorf("%d tries in 6 s: the passes have no pause", tries.Load())
	}
	s.expectMarks(map[string]string{"stuck-a": held, "web": ""})
}

func drainCannotList(s scene) {
	s.repairing("web")
	s.drain(func(_ http.ResponseWriter, r *http.Request) bool { return isListing(r) && hang(r) }, "--drain-timeout=4s").
		Wait().OK().Says("listing of owners went unanswered").Omits(`"Drained"`)
	s.expectMarks(map[string]string{"web": ""})
}

func drainSlowEvents(s scene) {
	s.repairing("web")
	s.drain(func(_ http.ResponseWriter, r *http.Request) bool {
		return strings.Contains(r.URL.Path, "/events") && hang(r)
	}, "--drain-timeout=4s").
		Wait().OK().Says(`"Drained"`)
	s.expectMarks(map[string]string{"web": ""})
}

func drainDeleted(s scene) {
	s.owner("guarded")
	s.stand("guarded")
	s.hold("guarded", hold.Controller, time.Hour)
	s.repairing("skipped", "uninstalled")
	s.install("skipped")
	s.Delete(flux.Ref("skipped"), flux.Ref("uninstalled"), flux.Ref("guarded"))
	run := s.drain(nil)
	awaitPasses(run, "uninstalled")
	s.awaitMarks("skipped", "fence claim")
	s.expectMarks(map[string]string{"uninstalled": "fence claim"})

	s.finish("skipped")
	s.finish("uninstalled")
	lines := errorLines(run.Wait().OK())
	if len(lines) != 1 || !strings.Contains(lines[0], "/skipped") || strings.Contains(lines[0], "/guarded") {
		s.T.Errorf("want one error line that names the release which is still there, got %q", lines)
	}
	s.expectMarks(map[string]string{"uninstalled": "gone", "skipped": "fence claim", "guarded": "fence claim"})
}

func drainNeverLed(s scene) {
	s.repairing("web")
	s.Apply("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: unmoor}, spec: {holderIdentity: another, leaseDurationSeconds: 3600}}")
	run := startController(s.alone(nil), "--leader-elect")
	run.Await("a look at the Lease", func() bool {
		return len(run.Requests().Where(func(r *audit.Request) bool { return r.Resource == "leases" })) > 0
	})
	run.Signal(syscall.SIGTERM)
	run.Wait().OK().Says("never led").Omits(`"Drained"`, "left holds", "unanswered").WroteNothing()
	s.expectMarks(map[string]string{"web": held})
}

func drainLostLease(s scene) {
	s.repairing("web")
	run := startController(s.alone(func(_ http.ResponseWriter, r *http.Request) bool {
		return isAbout(r, http.MethodGet, "") && hang(r)
	}), "--leader-elect", "--leader-elect-lease-duration=6s")
	run.AwaitOutput(`"Watching"`)

	s.Patch("lease/unmoor", "spec: {holderIdentity: another, leaseDurationSeconds: 3600}")

	run.Wait().Exits(1).Says("leader election lost").Omits(`"Drained"`, "left holds")
	s.expectMarks(map[string]string{"web": held})
}
