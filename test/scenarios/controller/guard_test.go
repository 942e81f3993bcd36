package controller_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestGuardFollowsItsLabel(t *testing.T) {
	s, _ := installed(t)
	s.ready("web")
	chart.Label(s.Env, "namespace/"+s.Namespace, "guard")
	s.awaitMarks("web", "fence")
	s.Patch(web, "metadata: {finalizers: [finalizers.fluxcd.io]}")
	s.awaitMarks("web", "fence")
	s.Patch("namespace/"+s.Namespace, "metadata: {labels: {unmoor.dev/guard: null}}")
	s.awaitMarks("web", "")
}

func TestOwnReleaseIsNeverGuarded(t *testing.T) {
	s, unmoor := installed(t)
	s.Apply(flux.Manifest("web", "releaseName: "+chart.Release, "targetNamespace: "+unmoor.Namespace))
	chart.Label(s.Env, web, "guard")
	s.settle()
	s.expectNoWrites()
}

func TestGuardedOwnerStaysUntilItsObjectsAreGone(t *testing.T) {
	s, _ := installed(t)
	s.ready("web", "uninstall: {disableWait: true}")
	chart.Guard(s.Env, web)
	s.Patch("cm/settings", "metadata: {finalizers: [example.com/hold]}")
	s.Delete(web)
	s.Eventually("Flux to finish", func() bool { return len(s.Get(web).GetFinalizers()) == 1 })
	s.settle()
	s.WantStatuses("web", "")
	s.expectMarks(map[string]string{"web": "fence"})
	chart.AwaitEvent(s.Env, "ReleaseStuck", "[controller-unknown]", "unmoor why helmrelease")

	s.Patch("cm/settings", "metadata: {finalizers: null}")
	s.AwaitAbsent(web)
	chart.AwaitEvent(s.Env, "Uninstalled")
}

func TestDefaultValuesUninstallAsTheOwnersAccount(t *testing.T) {
	s, unmoor := installed(t)
	s.ServiceAccount("tenant", cluster.Everything)
	s.ready("web", "serviceAccountName: tenant", armed)
	s.wedge("web")
	chart.Guard(s.Env, web)

	s.Delete(web)

	s.AwaitAbsent(web)
	chart.AwaitEvent(s.Env, "Uninstalled")
	s.Absent("cm/settings")
	s.WantStatuses("web", "")
	uninstaller := "system:serviceaccount:" + unmoor.Namespace + ":unmoor-uninstaller"
	writes := s.History().Writes().Where(func(r *audit.Request) bool { return r.User == uninstaller && r.Namespace == s.Namespace })
	if own := writes.Where(func(r *audit.Request) bool { return !strings.HasSuffix(r.Impersonated, ":tenant") }); len(own) > 0 || len(writes) == 0 {
		t.Errorf("want only writes as the tenant, got:\n%s", writes)
	}
	s.Kubectl("auth", "can-i", "delete", "configmaps", "--as", uninstaller).Exits(1)
}

// armed keeps the controller from repairing a wedge.
const armed = "upgrade: {remediation: {retries: 1, strategy: uninstall}}"

func TestWithNoAccountAReleaseIsLetGoByName(t *testing.T) {
	s, unmoor := installed(t)
	s.ready("web", armed)
	s.wedge("web")
	chart.Guard(s.Env, web)
	s.Delete(web)
	s.AwaitAbsent(web)
	chart.AwaitEvent(s.Env, "LetGoWithoutUninstall", "unmoor delete release/web -n "+s.Namespace)
	s.Present("cm/settings")
	s.Eventually("it to be counted", func() bool { return unmoor.Metric("unmoor_let_go_total") > 0 })
}

func TestFenceComesOffWhenTheTenantIsPruned(t *testing.T) {
	s, _ := installed(t)
	s.ServiceAccount("tenant", cluster.Everything)
	s.ready("web", "serviceAccountName: tenant")
	chart.Guard(s.Env, web)

	s.Delete("serviceaccount/tenant", "namespace/"+s.Namespace)

	s.AwaitAbsent(web)
}

func TestReleaseThatTheSpecNoLongerNamesIsNotCalledGone(t *testing.T) {
	s, _ := installed(t)
	s.ready("web", "uninstall: {disableWait: true}")
	chart.Guard(s.Env, web)
	s.Patch("cm/settings", "metadata: {finalizers: [example.com/hold]}")
	s.Patch(web, "spec: {releaseName: never-installed, dependsOn: [{name: missing}]}")
	s.settle()

	s.Delete(web)

	chart.AwaitEvent(s.Env, "LetGoWithoutUninstall", "unmoor delete release/web")
}

func TestFenceComesOffAtItsBoundThoughACacheNeverFills(t *testing.T) {
	t.Parallel()
	e := cluster.Private(t)
	flux.InstallCRDs(e)
	e.Apply(flux.Manifest("web"))
	e.Patch(web, "metadata: {finalizers: ["+chart.Fence+"]}")
	e.Delete(web)
	blind := e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/api/v1/secrets" {
				http.Error(w, "a Secret cannot be decrypted", http.StatusInternalServerError)
				return
			}
			apiServer.ServeHTTP(w, r)
		})
	})

	controller := blind.StartUnmoor("controller", "--fence-timeout=1s", "--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0")

	controller.Await("the fence to come off", func() bool { return !e.Exists(web) })
	if strings.Contains(controller.Output(), `"Watching"`) {
		t.Errorf("the caches filled after all:\n%s", controller.Output())
	}
}

func TestReleaseThatIsTakenOverUnderOtherRecordsStays(t *testing.T) {
	s, _ := installed(t)
	s.ready("web")
	chart.Guard(s.Env, web)
	s.Patch(web, "spec: {suspend: true}")
	s.ready("successor", "releaseName: web", "storageNamespace: "+s.NewNamespace())

	s.Delete(web)

	s.AwaitAbsent(web)
	chart.AwaitEvent(s.Env, "ReleaseTakenOver", "/successor has it too")
	s.Present("cm/settings")
}
