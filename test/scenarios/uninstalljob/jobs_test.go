package uninstalljob_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestCapFailureAndBound(t *testing.T) {
	s := own(t, "unrestricted=true", "uninstaller.maxJobs=1")
	s.guardedWedge("web", s.chart)
	resume := s.stall("settings")
	s.Delete(helmRelease)
	s.AwaitTerminating("cm/settings")

	// This HelmRelease has no source, so the release of its name is not Flux's, and its Job will refuse.
	s.Helm("install", "other", s.ChartOf(cluster.ConfigMap("other"))).OK()
	other := flux.Ref("other")
	s.Apply(flux.Manifest("other"))
	chart.Guard(s.Env, other)
	uid := s.Get(other).GetUID()
	s.Delete(other)
	s.Eventually("the controller to find no free place", func() bool {
		return len(s.RequestsBy(string(s.unmoor.Leader().UID)).Where(func(r *audit.Request) bool {
			return r.Verb == "list" && r.Resource == "jobs" && strings.Contains(r.URI, "owner-uid&limit=250")
		})) >= 4
	})
	if len(s.made("job", uid)) > 0 {
		t.Error("a second Job runs beside the first")
	}

	resume()
	s.AwaitAbsent(helmRelease)
	expectUninstalled(s.Env)
	const cause = "so Flux would have left it too"
	chart.AwaitEvent(s.Env, "UninstallJobFailed", cause)
	pods := s.unmoor.Pods("unmoor.dev/owner-uid=" + string(uid))
	if len(pods) != 1 || !strings.Contains(s.PodLog(pods[0]), cause) || !chart.Fenced(s.Env, other) {
		t.Errorf("want the fence, and one failed Pod with its log; there are %d", len(pods))
	}

	s.unmoor.Helm("upgrade", chart.Release, chart.Dir(), "--reuse-values", "--set", "fenceTimeout=1s").OK()
	s.AwaitAbsent(other)
	chart.AwaitEvent(s.Env, "LetGoWithoutUninstall", "--fence-timeout", "unmoor delete release/other", cause)
	s.Present("cm/other")
	s.awaitCollected(uid)
}

func TestForcedDeletionWhileTheJobRuns(t *testing.T) {
	s := shared(t)
	target := s
	target.Env = s.In(s.NewNamespace())
	uid := s.guardedChart(s.chart, "targetNamespace: "+target.Namespace)
	target.stall("settings")
	s.Delete("namespace/" + s.Namespace)
	target.AwaitTerminating("cm/settings")

	s.Patch(helmChart, "metadata: {finalizers: null}")
	s.awaitCollected(uid)
	s.Absent(helmChart, s.binding())
}

func TestOwnerVanishesDuringAWrite(t *testing.T) {
	s := own(t, "unrestricted=true")
	uid := s.guardedWedge("web", s.chart)
	s.unmoor.Stop()
	s.Delete(helmRelease)

	releases := s.Resource(flux.Type)
	var once sync.Once
	run := s.unmoor.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/jobs") {
				once.Do(func() {
					if _, err := releases.Patch(s.Ctx, "web", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}); err != nil {
						t.Error(err)
					}
				})
			}
			apiServer.ServeHTTP(w, r)
		})
	}).StartUnmoor("controller", "--unrestricted", "--older-than=1h", "--uninstaller=unmoor-uninstaller", "--metrics-bind-address=0", "--health-probe-bind-address=0")
	run.AwaitOutput("UninstallStarted")
	s.awaitCollected(uid)
	s.Absent(helmRelease)
	s.Present("cm/settings") // Whoever takes the fence off by force has let the release go.
}
