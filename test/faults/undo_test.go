package faults

import (
	"fmt"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

var undos = []flow{
	{"restore-release", restoreRelease},
	{"restore-namespace", restoreNamespace},
	{"restore-flux", restoreFlux},
	{"rescue-claim", rescueClaim},
	{"forget-release", forgetRelease},
	{"forget-flux", forgetFlux},
	{"forget-kustomization", forgetKustomization},
}

// restore has deleted something, and puts it back.
func (s *stage) restore(args []string, back ...string) {
	s.Unmoor(append([]string{"delete", "--yes"}, args...)...).OK()
	s.args, s.takesAll, s.restores = []string{"restore", "--last", "--yes"}, true, true
	s.check = func() {
		s.T.Helper()
		for _, ref := range back {
			if managers := fmt.Sprint(s.Get(ref).GetManagedFields()); strings.Contains(managers, "unmoor-restore") {
				s.T.Errorf("%s has not been finished: %s", ref, managers)
			}
		}
	}
}

func (s *stage) bound(claim, volume string) func() {
	return func() {
		if s.VolumeOf(claim) != volume || s.Field(volume, "spec", "persistentVolumeReclaimPolicy") != "Delete" {
			s.T.Errorf("want %s bound to %s, with the policy Delete; got %v", claim, volume, s.Get(volume))
		}
	}
}

func restoreRelease(s *stage) {
	s.helm("install", release, s.ChartOf(settings, cluster.Claim("data"), cluster.HookJob("migrate", "post-install")))
	s.VolumeOf("pvc/data")
	owner := s.Get("configmap/settings")
	s.Apply(object("v1", "Secret", fmt.Sprintf("name: made, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: settings, uid: %s}]", owner.GetUID()), ""))
	s.restore([]string{"release/" + release, "--keep-data"}, "configmap/settings", "secret/made", "pvc/data", "job/migrate")
	s.andCheck(func() { s.AwaitCondition("job/migrate", "Complete", "True") })
}

func restoreNamespace(s *stage) {
	s.Apply(cluster.Claim("data") + settings)
	volume := s.VolumeOf("pvc/data")
	s.outside = []string{volume}
	s.restore([]string{"namespace/" + s.Namespace, "--keep-data"}, "configmap/settings", "pvc/data", volume)
	s.settle = func() { s.AwaitPresent("serviceaccount/default", "configmap/kube-root-ca.crt") }
	s.andCheck(s.bound("pvc/data", volume))
}

func (s *stage) deployByFlux() *flux.Flux {
	fx := flux.Start(s.Env)
	fx.ReleaseFromRepository(release, s.ChartOf(settings))
	fx.AwaitReady(release)
	s.owner = flux.Ref(release)
	return fx
}

func restoreFlux(s *stage) {
	fx := s.deployByFlux()
	s.restore([]string{flux.Ref(release)}, "configmap/settings", flux.Ref(release))
	s.settle = func() { fx.Reconcile(release); fx.AwaitReady(release) }
	s.andCheck(func() { s.WantStatuses(release, "deployed") })
}

// rescueClaim has a claim that a finalizer holds until its volume is retained, as a Pod would until the user stops it.
func rescueClaim(s *stage) {
	s.Apply(object("v1", "PersistentVolumeClaim", "name: data, finalizers: [example.com/hold]", claimSpec))
	volume := s.VolumeOf("pvc/data")
	s.Delete("pvc/data")
	old := s.Get("pvc/data").GetUID()
	s.view = func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if claim := s.Find("pvc/data"); claim != nil && claim.GetUID() == old && s.Field(volume, "spec", "persistentVolumeReclaimPolicy") == "Retain" {
				_, _ = s.Resource("pvc").Patch(s.Ctx, "data", types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"uid":%q,"finalizers":null}}`, old), metav1.PatchOptions{})
			}
			apiServer.ServeHTTP(w, r)
		})
	}
	s.args, s.outside, s.takesAll = []string{"recover", "pvc/data", "--yes"}, []string{volume}, true
	s.check = s.bound("pvc/data", volume)
}

func (s *stage) forget(target string) {
	before := s.Get("configmap/settings").GetUID()
	s.args, s.takesAll = []string{"forget", target, "--yes"}, true
	s.check = func() {
		if s.WantStatuses(release, ""); s.Get("configmap/settings").GetUID() != before || s.owner != "" && s.Exists(s.owner) {
			s.T.Errorf("the object has been made again, or the owner is still there")
		}
	}
}

func forgetRelease(s *stage) {
	s.helm("install", release, s.ChartOf(settings))
	s.helm("upgrade", release, s.ChartOf(settings))
	s.forget("release/" + release)
}

func forgetFlux(s *stage) {
	s.deployByFlux()
	s.forget(flux.Ref(release))
}

func forgetKustomization(s *stage) {
	flux.StartKustomize(s.Env).Kustomize(release, settings)
	s.owner = flux.KustomizationRef(release)
	s.forget(s.owner)
}
