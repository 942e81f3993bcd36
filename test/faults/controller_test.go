package faults

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

var inCluster = []flow{
	{"controller-repair", controllerRepair},
	{"controller-uninstall", controllerUninstall},
	{"uninstall-job", uninstallJob},
	{"drain", drain},
	{"sweep", sweep},
}

const fence = "unmoor.dev/uninstall-fence"

var everywhere = regexp.MustCompile(`^(/api/v1|/apis/[^/]+/[^/]+)/(helmreleases|helmcharts|kustomizations|applications|secrets|configmaps|jobs)$`)

// alone makes the stage's owners and records all that there are, for commands that act on the whole cluster.
func (s *stage) alone(apiServer http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = everywhere.ReplaceAllString(r.URL.Path, "$1/namespaces/"+s.Namespace+"/$2")
		apiServer.ServeHTTP(w, r)
	})
}

// controller runs until done holds.
func (s *stage) controller(done func() bool, flags ...string) {
	s.args = append([]string{"controller", "--older-than=0s", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--drain-timeout=20s"}, flags...)
	s.view, s.done, s.window = s.alone, done, 20*time.Second
}

// marked reports whether an owner has unmoor's fence or claim.
func (s *stage) marked(ref string) bool {
	owner := s.Find(ref)
	return owner != nil && (slices.Contains(owner.GetFinalizers(), fence) || owner.GetAnnotations()["unmoor.dev/hold"] != "")
}

// mark patches a HelmRelease under unmoor's field manager, as an earlier run would have.
func (s *stage) mark(name, patch string) {
	s.T.Helper()
	_, err := s.Resource(flux.Type).Patch(s.Ctx, name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{FieldManager: "unmoor"})
	s.Check(err)
}

const addFence = `{"op": "add", "path": "/metadata/finalizers/-", "value": "` + fence + `"}`

// sourceless makes a HelmRelease that Flux has looked at, and has no chart for.
func (s *stage) sourceless(name string) {
	fx := flux.Start(s.Env)
	s.Apply(flux.Manifest(name))
	fx.Await(name, "looked at", func(r *helmv2.HelmRelease) bool { return len(r.Finalizers) > 0 && len(r.Status.Conditions) > 0 })
}

// holdLeft leaves the hold of a repair by a controller that died.
func (s *stage) holdLeft() {
	s.sourceless(release)
	s.mark(release, `[`+addFence+`, {"op": "add", "path": "/spec/suspend", "value": true}, {"op": "add", "path": "/metadata/annotations",
		"value": {"unmoor.dev/hold": "{\"holder\": \"controller\", \"expires\": \"2020-01-01T00:00:00Z\"}"}}]`)
	s.owner = flux.Ref(release)
	s.check = func() {
		if s.marked(s.owner) || flux.Start(s.Env).Get(release).Spec.Suspend {
			s.T.Errorf("the hold is still on: %q", s.last)
		}
	}
}

// abandoned leaves a guarded HelmRelease that was deleted while wedged, so that Flux skipped the uninstall.
func (s *stage) abandoned() {
	fx := flux.Start(s.Env)
	fx.Release(release, s.ChartOf(settings))
	fx.AwaitReady(release)
	s.mark(release, `[`+addFence+`]`)
	s.SetStatus(release, "uninstalling")
	fx.Reconcile(release)
	s.Delete(flux.Ref(release))
	fx.Await(release, "let go by Flux", func(r *helmv2.HelmRelease) bool { return len(r.Finalizers) == 1 })
	s.Present("configmap/settings")
	s.check = func() {
		s.Absent("configmap/settings")
		s.WantStatuses(release, "")
	}
}

func controllerRepair(s *stage) {
	s.wedgeTwice(s.underFlux())
	s.controller(func() bool { return strings.HasSuffix(s.Statuses(release), "deployed") && !s.marked(s.owner) })
}

// controllerUninstall starts a Job, which runs in a Pod and meets no fault, lifts the fence, and collects the Job.
func controllerUninstall(s *stage) {
	s.abandoned()
	s.GrantClusterWide(s.ServiceAccount("uninstaller"), cluster.Everything)
	s.Apply(object("v1", "PodTemplate", "name: uninstaller",
		"template: {spec: {serviceAccountName: uninstaller, containers: [{name: unmoor, image: example.test/unmoor}]}}"))
	s.controller(func() bool { return !s.Exists(flux.Ref(release)) && len(s.List("jobs", "")) == 0 }, "--uninstaller=uninstaller", "--unrestricted")
	s.settle = func() { s.Eventually("the Job's Pod to be collected", func() bool { return len(s.Pods("")) == 0 }) }
}

// uninstallJob runs the command of the Job's Pod.
func uninstallJob(s *stage) {
	s.abandoned()
	s.args = []string{"uninstall-job", flux.Ref(release), "--uid=" + string(s.Get(flux.Ref(release)).GetUID()), "--unrestricted"}
	s.view = s.alone
}

// drain keeps the controller's reconcilers from reading the owner, so that its hold is left to the drain.
func drain(s *stage) {
	s.holdLeft()
	s.controller(func() bool { return true })
	s.view = func(apiServer http.Handler) http.Handler {
		var draining atomic.Bool
		return s.alone(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s.terminated.Load() && strings.HasSuffix(r.URL.Path, "/helmreleases") && !r.URL.Query().Has("watch") {
				draining.Store(true)
			}
			if !draining.Load() && strings.Contains(r.URL.Path, "/helmreleases/") {
				<-r.Context().Done()
				return
			}
			apiServer.ServeHTTP(w, r)
		}))
	}
}

// sweep stops a controller, and lifts a hold and the fence of an owner that is being deleted.
func sweep(s *stage) {
	s.holdLeft()
	s.sourceless("deleted")
	s.mark("deleted", `[`+addFence+`]`)
	s.Delete(flux.Ref("deleted"))
	s.Apply(cluster.Deployment("controller"))
	s.AwaitReady("app=controller", 1)
	s.args, s.view = []string{"sweep", "--yes", "--timeout=30s", "--deployment=" + s.Namespace + "/controller"}, s.alone
	s.window = 30 * time.Second
	s.andCheck(func() { s.Absent(flux.Ref("deleted")) })
}
