package controller_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	product "github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

// short is the window of a sweep that is going to use all of it.
const short = "--timeout=18s"

func (s scene) controllerDeployment(podAnnotations ...string) string {
	s.Apply(cluster.Deployment("controller", podAnnotations...))
	s.AwaitReady("app=controller", 1)
	return "--deployment=" + s.Namespace + "/controller"
}

// awaitPasses waits until a sweep has come back to a HelmRelease, and so has once decided to leave its fence.
func awaitPasses(run *cluster.Command, name string) {
	reads := func() int {
		return len(run.Requests().Where(func(r *audit.Request) bool { return r.Verb == "get" && r.Name == name }))
	}
	before := reads()
	run.Await("two more passes over "+name, func() bool { return reads() >= before+2 })
}

func sweepAll(s scene) {
	s.repairing("repair", "shared")
	s.alsoSuspend("shared")
	for _, name := range []string{"guard", "command", "doubled", "paused", "untouched"} {
		s.owner(name)
	}
	s.stand("guard")
	s.hold("command", hold.Command("delete"), time.Hour)
	s.Patch(flux.Ref("doubled"), fmt.Sprintf("metadata: {finalizers: [%s, example.com/other, %[1]s]}", chart.Fence))
	s.alsoSuspend("paused")
	s.stand("paused")

	gone := "--deployment=" + s.Namespace + "/gone"
	s.alone(nil).Unmoor("sweep", "--yes", gone).OK().Says("already gone", "/repair: released", "harness asked for too", "6 holds: 6 released").Omits("untouched")
	s.expectMarks(map[string]string{"repair": "", "guard": "", "command": "", "doubled": "", "shared": "suspension", "paused": "suspension"})
	if left := s.Get(flux.Ref("doubled")).GetFinalizers(); !slices.Equal(left, []string{"example.com/other"}) {
		s.T.Errorf("the finalizers left are %v", left)
	}
	s.alone(nil).Unmoor("sweep", "--yes", gone).OK().Says("0 holds").WroteNothing()
}

func sweepAsks(s scene) {
	s.repairing("web")
	deployment := s.controllerDeployment()
	s.alone(nil).Unmoor("sweep", deployment).Exits(3).Says("--yes").WroteNothing()
	s.alone(nil).Unmoor("sweep", deployment, "--dry-run").OK().Says(s.Namespace + "/web").WroteNothing()
}

func sweepCannotList(s scene) {
	s.repairing("web")
	s.alone(func(w http.ResponseWriter, r *http.Request) bool { return isListing(r) && forbid(w) }).
		Unmoor("sweep", "--yes", "--timeout=9s").Exits(2).Says("no hold was touched", "could not be listed").WroteNothing()

	var tries atomic.Int32
	s.alone(func(w http.ResponseWriter, r *http.Request) bool {
		return isListing(r) && tries.Add(1) == 1 && forbid(w)
	}).
		Unmoor("sweep", "--yes").OK().Says("1 released")
}

func sweepCannotScale(s scene) {
	s.repairing("web")
	s.alone(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, "/scale") && forbid(w)
	}).
		Unmoor("sweep", "--yes", "--timeout=9s", s.controllerDeployment()).Exits(2).Says("no hold was touched", "could not be stopped").WroteNothing()
	s.expectMarks(map[string]string{"web": held})
}

func sweepWaitsForPod(s scene) {
	s.repairing("web")
	run := s.alone(nil).StartUnmoor("sweep", "--yes", s.controllerDeployment(cluster.NeverTerminates))
	run.Await("two looks at the Pod", func() bool {
		return len(run.Requests().Where(func(r *audit.Request) bool { return r.Resource == "pods" })) >= 2
	})
	s.expectMarks(map[string]string{"web": held})
	s.Patch("pod/"+s.Pods("app=controller")[0].Name, "metadata: {annotations: null}")
	run.Wait().OK().Omits("may still run")
	s.expectMarks(map[string]string{"web": ""})
}

func sweepPodStays(s scene) {
	s.repairing("web", "again")
	s.owner("late")
	var listings atomic.Int32
	second, proceed := make(chan struct{}), make(chan struct{})
	run := s.alone(func(_ http.ResponseWriter, r *http.Request) bool {
		if isListing(r) && listings.Add(1) == 2 {
			close(second)
			select {
			case <-proceed:
			case <-r.Context().Done():
			}
		}
		return false
	}).StartUnmoor("sweep", "--yes", "--timeout=24s", s.controllerDeployment(cluster.NeverTerminates))
	select {
	case <-second:
	case <-run.Done():
	}
	s.stand("late")
	s.stand("again")
	close(proceed)
	run.Wait().Exits(2).Says("Pod "+s.Namespace+"/"+s.Pods("app=controller")[0].Name, "/web: released",
		"/late: not released: it was fenced during the sweep", "/again: not released")
}

func sweepWaitsForOthers(s scene) {
	s.deleted("web")
	uid := s.Get(web).GetUID()
	s.install("web")
	run := s.alone(nil).StartUnmoor("sweep", "--yes")
	awaitPasses(run, "web")
	s.expectMarks(map[string]string{"web": "fence"})

	s.Apply(strings.Replace(cluster.HookJob("uninstall", "none", cluster.RunUntilTold), "metadata:", fmt.Sprintf("metadata:\n  labels: {unmoor.dev/owner-uid: %s}", uid), 1))
	s.finish("web")
	awaitPasses(run, "web")
	s.expectMarks(map[string]string{"web": "fence"})

	s.Helm("uninstall", "web").OK()
	s.FinishPods("app=uninstall", 0)
	run.Wait().OK().Says("1 hold: 1 released;")
	s.Absent(web)
}

func sweepLastCall(s scene) {
	// The first in the listing is the one whose records cannot be read.
	for _, name := range []string{"a-unreadable", "b-skipped", "c-slow", "d-gone"} {
		s.deleted(name)
	}
	s.install("b-skipped")
	s.install("c-slow")
	for _, name := range []string{"a-unreadable", "b-skipped", "d-gone"} {
		s.finish(name)
	}
	var reads atomic.Int32
	run := s.alone(func(_ http.ResponseWriter, r *http.Request) bool {
		return strings.Contains(r.URL.RawQuery, "a-unreadable") && reads.Add(1) > 0 && hang(r)
	}).Unmoor("sweep", "--yes", "--timeout=24s").OK().Says(
		"/a-unreadable: released with its state unreadable", "/d-gone: released\n",
		"/b-skipped: released without an uninstall: its records are still there; to finish: unmoor delete release/b-skipped",
		"/c-slow: released without an uninstall: Flux has not finished",
		"4 holds: 1 released; 2 released without an uninstall; 1 released with its state unreadable; 0 not released")
	if reads.Load() < 2 {
		s.T.Errorf("the unreadable release was let go after %d read", reads.Load())
	}
	if deletes := run.Writes().Where(func(r *audit.Request) bool { return r.Verb == "delete" }); len(deletes) > 0 {
		s.T.Errorf("the sweep uninstalled:\n%s", deletes)
	}
	s.expectMarks(map[string]string{"a-unreadable": "gone", "b-skipped": "gone", "c-slow": "", "d-gone": "gone"})
	if events := chart.Events(s.Env, "LetGoWithoutUninstall"); len(events) != 3 {
		s.T.Errorf("%d owners have a Warning, want 3", len(events))
	}
}

func sweepShares(s scene) {
	// Enough hang to take up every worker.
	var manifests strings.Builder
	for i := range product.Parallelism {
		manifests.WriteString(strings.Replace(flux.Manifest(fmt.Sprint("hangs-", i)), "metadata:", "metadata:\n  finalizers: ["+chart.Fence+"]", 1))
	}
	s.Apply(manifests.String())
	s.repairing("last")
	s.alone(func(_ http.ResponseWriter, r *http.Request) bool {
		return isAbout(r, http.MethodGet, "hangs-") && hang(r)
	}).
		Unmoor("sweep", "--yes", short).Exits(2).Says("/last: released", "/hangs-0: not released", "32 not released")
}

func sweepStuckSuspension(s scene) {
	s.repairing("web")
	s.alone(func(w http.ResponseWriter, r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		return bytes.Contains(body, []byte("/spec/suspend")) && forbid(w)
	}).Unmoor("sweep", "--yes", "--timeout=12s").Exits(2).Says("/web: not released", "not today")
	s.expectMarks(map[string]string{"web": held})

	s.alone(nil).Unmoor("sweep", "--yes").OK()
	s.expectMarks(map[string]string{"web": ""})
}

func sweepSuccessor(s scene) {
	s.deleted("web")
	s.install("web")
	s.finish("web")
	s.Apply(flux.Manifest("successor", "releaseName: web"))
	s.Patch(flux.Ref("successor"), "status: {storageNamespace: "+s.Namespace+"}", "status")

	s.alone(nil).Unmoor("sweep", "--yes").OK().Says("/web: released: ", "/successor has it too").Omits("unmoor delete")
}

func sweepRenamed(s scene) {
	s.deleted("web")
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: left,
  labels: {app.kubernetes.io/managed-by: Helm, helm.toolkit.fluxcd.io/name: web, helm.toolkit.fluxcd.io/namespace: %s},
  annotations: {meta.helm.sh/release-name: former, meta.helm.sh/release-namespace: %[1]s}}}`, s.Namespace))
	s.finish("web")

	s.alone(nil).Unmoor("sweep", "--yes", "--as=admin", "--as-group=system:masters", "-o", "json").OK().
		Says("released without an uninstall", "unmoor delete release/former -n "+s.Namespace+" --as=admin")
}
