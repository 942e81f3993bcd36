package controller_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

// TestStopping has a test for each rule of the drain and the sweep. Flux is stopped, and each test plays its part.
func TestStopping(t *testing.T) {
	newScene(t).stopFlux()
	// The long ones come first, since they mostly wait.
	for _, c := range []struct {
		name string
		test func(scene)
	}{
		{"sweep lets go at its last call", sweepLastCall},
		{"sweep gives each release a share", sweepShares},
		{"sweep keeps the fence of a suspension that stays", sweepStuckSuspension},
		{"sweep names a Pod that will not go", sweepPodStays},
		{"sweep touches nothing if it cannot list", sweepCannotList},
		{"sweep touches nothing if it cannot scale", sweepCannotScale},
		{"sweep lifts every hold", sweepAll},
		{"sweep waits out the Pod", sweepWaitsForPod},
		{"sweep waits for the manager and the Job", sweepWaitsForOthers},
		{"sweep suggests no delete of a successor's release", sweepSuccessor},
		{"sweep names the release that the spec no longer does", sweepRenamed},
		{"sweep asks first", sweepAsks},
		{"drain lifts repair holds before the Lease", drainRepairHolds},
		{"drain waits for the reconcilers", drainAfterReconcilers},
		{"drain names the holds left", drainLeavesHolds},
		{"drain without a listing lifts the holds it knows", drainCannotList},
		{"drain is not held up by Events", drainSlowEvents},
		{"drain keeps a deleted owner fenced", drainDeleted},
		{"drain is for a leader only", drainNeverLed},
		{"drain is not for a process that has lost the Lease", drainLostLease},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			t.Cleanup(func() {
				for _, left := range s.List(flux.Type, "") {
					s.Patch(flux.Ref(left.GetName()), "metadata: {finalizers: null}")
					if left.GetDeletionTimestamp() == nil {
						s.Delete(flux.Ref(left.GetName()))
					}
				}
			})
			c.test(s)
		})
	}
}

// A fault may answer a request itself, and reports whether it did.
type fault func(http.ResponseWriter, *http.Request) bool

// alone returns an Env whose commands take the scene's HelmReleases for all there are, and meet a fault.
func (s scene) alone(f fault) *cluster.Env {
	return s.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.URL.Path = strings.Replace(r.URL.Path, "/v2/helmreleases", "/v2/namespaces/"+s.Namespace+"/helmreleases", 1)
			if f == nil || !f(w, r) {
				apiServer.ServeHTTP(w, r)
			}
		})
	})
}

func forbid(w http.ResponseWriter) bool {
	http.Error(w, "not today", http.StatusForbidden)
	return true
}

func hang(r *http.Request) bool {
	_, _ = io.Copy(io.Discard, r.Body) // Until the body is read, the server does not notice that the client has gone.
	<-r.Context().Done()
	return true
}

func isListing(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, "/helmreleases") && r.URL.Query().Get("watch") == ""
}

func isAbout(r *http.Request, method, prefix string) bool {
	return r.Method == method && strings.Contains(r.URL.Path, "/helmreleases/"+prefix)
}

// owner makes a HelmRelease as Flux would leave it, with its finalizer.
func (s scene) owner(name string) {
	s.T.Helper()
	s.Apply(flux.Manifest(name))
	s.Patch(flux.Ref(name), "metadata: {finalizers: [finalizers.fluxcd.io]}")
}

// repairing makes HelmReleases with the controller's hold on them.
func (s scene) repairing(names ...string) {
	s.T.Helper()
	for _, name := range names {
		s.owner(name)
		s.hold(name, hold.Controller, time.Hour)
	}
}

// deleted makes a HelmRelease that is guarded and being deleted, and that Flux has yet to look at.
func (s scene) deleted(name string) {
	s.T.Helper()
	s.owner(name)
	s.stand(name)
	s.Delete(flux.Ref(name))
}

// finish plays Flux coming to the end of a deletion.
func (s scene) finish(name string) {
	s.T.Helper()
	token := s.Get(flux.Ref(name)).GetAnnotations()["reconcile.fluxcd.io/requestedAt"]
	s.Patch(flux.Ref(name), `status: {lastHandledReconcileAt: "`+token+`"}`, "status")
	s.Patch(flux.Ref(name), "metadata: {finalizers: [unmoor.dev/uninstall-fence]}")
}

func (s scene) install(release string) {
	s.T.Helper()
	s.Helm("install", release, s.ChartOf(cluster.ConfigMap(release))).OK()
}
