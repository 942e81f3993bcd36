package diagnosis_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func simpleChart(e *cluster.Env) string {
	return e.ChartOf(cluster.ConfigMap("settings"))
}

func TestWedgedRelease(t *testing.T) {
	e := cluster.Parallel(t)
	chart := simpleChart(e)
	e.Helm("install", "web", chart).OK()
	e.Helm("install", "healthy", e.ChartOf(cluster.ConfigMap("other"))).OK()
	e.KillHelm("pending-upgrade", "upgrade", "web", chart)

	why(e, "release/web").has("release-locked", "pending-upgrade", "unmoor recover release/web")

	e.Unmoor("scan", "--older-than=1h").OK().Says("[too-recent]", "unmoor why release/web").Omits("healthy")
	d := scan(e)
	d.run.Omits("healthy")
	d.has("release-locked")
	repair := why(e, "release/web").has("release-locked", "--timeout=20m")
	repair.Command += " --assume-dead" // The alternative is to wait for a minute.
	e.Follow("RecoverAfter", repair.Command).OK()
	why(e, "release/web").has("release-failed", "It is repaired")
	e.Helm("upgrade", "web", chart).OK()
	diagnose(e, 0, "scan", "--older-than=0")
}

func TestScanReadsRecordsByName(t *testing.T) {
	e := cluster.Parallel(t)
	chart := simpleChart(e)
	e.Helm("install", "web", chart).OK()
	e.KillHelm("pending-upgrade", "upgrade", "web", chart)
	var lists atomic.Int32
	var purge atomic.Bool
	watched := e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Query().Get("labelSelector"), "name=web") {
				lists.Add(1)
			}
			if strings.HasSuffix(r.URL.Path, ".web.v2") && purge.Swap(false) {
				e.Delete(cluster.RecordRef("web", 2))
			}
			apiServer.ServeHTTP(w, r)
		})
	})

	scan(watched).has("release-locked")
	if n := lists.Load(); n != 0 {
		t.Errorf("scan listed the release's records %d times, though it knew their names", n)
	}

	// A record that goes between the index and the read is neither a wedge nor a blind spot.
	purge.Store(true)
	diagnose(watched, 0, "scan", "--older-than=0")
}

func TestUninstalling(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", e.Chart(map[string]string{
		"templates/app.yaml": cluster.ConfigMap("settings") + cluster.HookJob("drain", "pre-delete", cluster.RunUntilTold) + cluster.HookJob("setup", "post-install"),
	})).OK()
	e.Helm("uninstall", "web", "--timeout=2s").Exits(1)
	e.AwaitRunning("app=drain")

	d := why(e, "release/web")

	d.has("release-uninstalling", "unmoor recover", "unmoor delete release/web")
	d.run.Omits("setup")
	e.Follow("Logs", d.has("hook-stuck", "pre-delete", "Job "+e.Namespace+"/drain").Command).OK()
	e.FinishPods("app=drain", 1)
	e.AwaitCondition("job/drain", "Failed", "True")
	why(e, "release/web").has("pod-failing", "exited with status 1")
}

func TestFieldConflict(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(cluster.Deployment("web") + "  replicas: 1\n")
	e.Helm("install", "web", chart).OK()
	e.Kubectl("scale", "deployment/web", "--replicas=2").OK()
	e.Helm("upgrade", "web", chart).Exits(1).Says("conflict")

	d := why(e, "release/web")

	d.has("release-failed", "needs no repair")
	d.has("field-conflict", "kubectl", ".spec.replicas", "Deployment "+e.Namespace+"/web", "--force-conflicts")
	d.run.Omits("unmoor recover")
	e.Helm("upgrade", "web", chart, "--force-conflicts", "--wait").OK()
	diagnose(e, 0, "why", "release/web")
}

func TestStalledWaitEndsWithTheDiagnosis(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.Deployment("web", cluster.ImagePullFailure) + heldConfigMap("a", held))
	e.Delete("configmap/a")
	e.Eventually("the pull to fail", func() bool {
		pods := e.Pods("app=web")
		return len(pods) == 1 && len(pods[0].Status.ContainerStatuses) > 0
	})

	e.Follow("Describe", shortfall(e, "wait", "deployment/web", "--timeout=5s").has("pod-failing", "ImagePullBackOff").Command).OK()
	e.Unmoor("wait", "--for=deleted", "configmap/a", "deployment/web", "--timeout=5s").Exits(2).Says("Why:", "controller-unknown", "not-deleted")
}

func TestFluxSuspended(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	target := e.NewNamespace()
	fx.Release("web", simpleChart(e), "targetNamespace: "+target, "releaseName: site")
	fx.AwaitReady("web")
	diagnose(e.In(target), 0, "scan", "--older-than=0")
	e.Patch(flux.Ref("web"), "spec: {suspend: true}")
	diagnose(e, 0, "why", flux.Ref("web"))
	e.Delete(flux.Ref("web"))
	e.AwaitAbsent(flux.Ref("web"))

	orphan := scan(e.In(target)).lacks("objects-leaked").has("release-orphaned", "Release "+e.Namespace+"/site", "HelmRelease "+e.Namespace+"/web")

	why(e, "release/site").has("release-orphaned")
	e.Follow("Delete", orphan.Command).OK()
	e.In(target).Absent("configmap/settings")
	diagnose(e.In(target), 0, "scan", "--older-than=0")
}

func TestFluxWedged(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	fx.Release("web", simpleChart(e))
	fx.AwaitReady("web")
	fx.Wedge("web")

	why(e, flux.Ref("web")).has("release-uninstalling")

	repair := scan(e).has("release-uninstalling", "unmoor recover helmrelease")
	repair.Command += " --assume-dead"
	e.Follow("Recover", repair.Command).OK()
	fx.AwaitReady("web")

	e.Patch(flux.Ref("web"), `metadata: {annotations: {unmoor.dev/hold: '{"holder":"controller","expires":"2020-01-01T00:00:00Z"}'}}`)
	e.Follow("Recover", scan(e).has("hold-expired", "controller").Command).OK()
	diagnose(e, 0, "scan", "--older-than=0")
}

func remoteOwner(e *cluster.Env, kubeconfig, releaseNamespace string) {
	e.T.Helper()
	flux.Start(e)
	e.Kubectl("create", "secret", "generic", "edge", "--from-file=value="+kubeconfig).OK()
	// Suspended, so that the only visitor to that cluster is unmoor.
	e.Apply(flux.Manifest("web", "suspend: true", "kubeConfig: {secretRef: {name: edge}}", "releaseName: web",
		"targetNamespace: "+releaseNamespace, "storageNamespace: "+releaseNamespace))
}

func TestFluxRemoteDead(t *testing.T) {
	e := cluster.Parallel(t)
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(down.Close)
	remoteOwner(e, e.File("edge", fmt.Sprintf(`
current-context: edge
contexts: [{name: edge, context: {cluster: edge, user: edge}}]
clusters: [{name: edge, cluster: {server: %q}}]
users: [{name: edge, user: {token: do-not-print-this}}]
`, down.URL)), e.Namespace)

	why(e, flux.Ref("web")).has("remote-unverified", "unverified, not gone")

	scan(e, "--remote").has("remote-unverified")
	e.Unmoor("scan").Exits(4).Says("--remote")
}

func TestScanFollowsARemoteRelease(t *testing.T) {
	e := cluster.Parallel(t)
	edge := e.In(e.NewNamespace())
	edge.KillHelm("pending-install", "install", "web", simpleChart(e))
	remoteOwner(e, edge.Credentials().Kubeconfig, edge.Namespace)

	d := scan(e, "--remote")

	d.has("release-locked", "in the cluster of HelmRelease", "unmoor recover helmrelease")
	d.has("owner-suspended")
}
