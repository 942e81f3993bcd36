package controller_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

// installed returns a scene on the cluster's one controller, which has the chart's default rights.
func installed(t *testing.T) (scene, chart.Installation) {
	t.Parallel()
	s := newScene(t)
	unmoor := chart.Shared(s.Env)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(unmoor.Logs(s.Namespace))
		}
	})
	return s, unmoor
}

// wedge leaves a HelmRelease wedged before the controller can act, and then lets it.
func (s scene) wedge(name string, meanwhile ...func()) {
	s.T.Helper()
	chart.Label(s.Env, flux.Ref(name), "ignore")
	s.fx.Wedge(name)
	for _, step := range meanwhile {
		step()
	}
	s.Patch(flux.Ref(name), "metadata: {labels: {unmoor.dev/ignore: null}}")
}

func (s scene) awaitUpgrade(name string) {
	s.T.Helper()
	s.fx.Await(name, "upgraded", func(r *helmv2.HelmRelease) bool {
		return len(r.Status.History) > 0 && r.Status.History.Latest().Version > 1 && r.Status.History.Latest().Status == "deployed"
	})
	s.fx.AwaitReady(name)
}

// settle returns once the controller has acted on a later change to a HelmRelease, and has finished all it had begun.
func (s scene) settle() {
	s.T.Helper()
	other := s.In(s.NewNamespace())
	other.Apply(flux.Manifest("probe"))
	chart.Guard(other, flux.Ref("probe"))
	chart.Shared(s.Env).AwaitIdle()
}

func (s scene) expectNoWrites() {
	s.T.Helper()
	if writes := s.controllerWrites(); len(writes) > 0 {
		s.T.Errorf("want no writes, got:\n%s", writes)
	}
}

func TestWedgedReleaseIsRepairedUnderAFence(t *testing.T) {
	s, unmoor := installed(t)
	s.ready("web")
	settings := s.Get("cm/settings").GetUID()
	s.wedge("web")
	s.awaitUpgrade("web")
	chart.AwaitEvent(s.Env, "Recovered", "uninstalling")
	s.expectMarks(map[string]string{"web": ""})
	s.WantStatuses("web", "superseded deployed")
	if s.Get("cm/settings").GetUID() != settings {
		t.Error("the release's object was made anew")
	}
	var order []string
	for _, r := range s.controllerWrites().Where((*audit.Request).Succeeded) {
		order = append(order, r.Resource)
	}
	if got := strings.Join(order, " "); got != "helmreleases secrets helmreleases" {
		t.Errorf("want a fence, an edit and a release, got %s", got)
	}
	if unmoor.Metric(`unmoor_recoveries_total{result="recovered"}`) < 1 {
		t.Error("the recovery was not counted")
	}
}

func TestUnreadableRecordIsFoundThroughFlux(t *testing.T) {
	s, _ := installed(t)
	s.readyTwice("web")
	s.Patch(s.Records("web")[1].Ref, "stringData: {release: junk}")
	s.fx.Reconcile("web")
	chart.AwaitEvent(s.Env, "Recovered", "unreadable")
	s.Eventually("an upgrade", func() bool { return s.Statuses("web") == "superseded deployed" })
}

func TestRepairActsAsTheTenant(t *testing.T) {
	s, _ := installed(t)
	tenant := s.ServiceAccount("tenant", cluster.Everything)
	s.ready("web", "serviceAccountName: tenant")
	s.wedge("web", func() { s.Delete("serviceaccount/tenant") })
	chart.AwaitEvent(s.Env, "RecoveryFailed", "ServiceAccount "+s.Namespace+"/tenant")
	s.expectNoWrites()

	s.ServiceAccount("tenant")
	s.awaitUpgrade("web")
	for _, r := range s.controllerWrites() {
		if r.Resource == "secrets" && r.Impersonated != tenant.User {
			t.Errorf("%s was not made as the tenant", r)
		}
	}
}

func TestTenantCannotReachAnotherNamespace(t *testing.T) {
	s, _ := installed(t)
	victim := s
	victim.Env = s.In(s.NewNamespace())
	for _, name := range []string{"a", "b"} {
		victim.KillHelm("pending-install", "install", name, s.ChartOf(cluster.ConfigMap(name)))
	}
	s.ServiceAccount("tenant", cluster.Everything)
	chart.Label(s.Env, "namespace/"+s.Namespace, "recover")
	elsewhere := "storageNamespace: " + victim.Namespace
	s.Apply(flux.Manifest("a", elsewhere) + flux.Manifest("b", elsewhere, "serviceAccountName: tenant"))

	chart.AwaitEvent(s.Env, "NoServiceAccount", "--unrestricted")
	chart.AwaitEvent(s.Env, "RecoveryFailed", "forbidden")
	victim.expectNoWrites()
	victim.WantStatuses("a", "pending-install")
	victim.WantStatuses("b", "pending-install")
}

func TestRemoteReleaseIsRepaired(t *testing.T) {
	s, _ := installed(t)
	far := s.In(s.NewNamespace())
	kubeconfig, err := os.ReadFile(s.As(far.User(cluster.Everything)).Credentials().Kubeconfig)
	s.Check(err)
	s.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: far}, data: {value: %s}}", base64.StdEncoding.EncodeToString(kubeconfig)))
	s.ready("web", "kubeConfig: {secretRef: {name: far}}", "releaseName: web", "targetNamespace: "+far.Namespace, "storageNamespace: "+far.Namespace)
	s.wedge("web")
	s.awaitUpgrade("web")
	s.Env = far
	s.expectNoWrites() // Every write there was made with the kubeconfig.
}

func TestRemediationThatUninstallsIsRefused(t *testing.T) {
	s, unmoor := installed(t)
	s.ready("web", "upgrade: {remediation: {retries: 1, strategy: uninstall}}")
	s.wedge("web")
	chart.AwaitEvent(s.Env, "RecoveryRefused", "spec.upgrade.remediation.strategy")
	s.expectNoWrites()
	if unmoor.Metric("unmoor_wedged_releases") < 1 {
		t.Error("the release does not count as wedged")
	}
}

func TestForeignSuspensionWarnsOnlyOverAWedge(t *testing.T) {
	s, _ := installed(t)
	s.ready("web")
	s.Patch(web, "{metadata: {annotations: {unmoor.dev/note: migrating}}, spec: {suspend: true}}")
	s.settle()
	if events := chart.Events(s.Env, ""); len(events) > 0 {
		t.Errorf("a healthy suspended release drew %s", events[0].Reason)
	}

	s.SetStatus("web", "uninstalling")
	chart.AwaitEvent(s.Env, "SuspensionNotOwned", "harness")
	s.Patch(web, "metadata: {finalizers: [example.com/hold]}")
	s.Delete(web)
	chart.AwaitEvent(s.Env, "TerminatingWhileSuspended", "unmoor delete release/web")
	s.expectNoWrites()
}

func TestIgnoredNamespaceIsLeftAlone(t *testing.T) {
	s, _ := installed(t)
	chart.Label(s.Env, "namespace/"+s.Namespace, "ignore")
	s.ready("web")
	chart.Label(s.Env, web, "guard")
	s.fx.Wedge("web")
	s.settle()
	s.expectNoWrites()

	s.Patch("namespace/"+s.Namespace, "metadata: {labels: {unmoor.dev/ignore: null}}")
	s.awaitUpgrade("web")
	s.awaitMarks("web", "fence")
}

func TestPlainReleaseIsOptIn(t *testing.T) {
	s, _ := installed(t)
	s.KillHelm("pending-install", "install", "web", s.chart)
	s.Helm("install", "unwanted", s.ChartOf(cluster.ConfigMap("other"))).OK()
	s.SetStatus("unwanted", "uninstalling")
	s.settle()
	s.expectNoWrites()

	chart.Label(s.Env, "namespace/"+s.Namespace, "recover")
	chart.AwaitEvent(s.Env, "Recovered", "pending-install")
	s.Helm("upgrade", "web", s.chart).OK()
	s.WantStatuses("unwanted", "uninstalling")
}

func TestLiveHelmIsNotInterrupted(t *testing.T) {
	s, _ := installed(t)
	slow := s.ChartOf(cluster.Deployment("app", cluster.NeverReady))
	s.StartHelm("install", "web", slow, "--wait")
	s.AwaitPresent("deployment/app")
	chart.Label(s.Env, "namespace/"+s.Namespace, "recover")
	s.Eventually("the controller to look", func() bool {
		return len(s.History().Where(func(r *audit.Request) bool {
			return strings.HasSuffix(r.User, ":"+chart.Release) && r.Namespace == s.Namespace && r.Resource == "deployments"
		})) > 0
	})
	s.settle()
	s.expectNoWrites()
}

func TestStalledRetryIsOptIn(t *testing.T) {
	s, _ := installed(t)
	s.fx.Release("web", s.chart, "values: {broken: true}")
	s.fx.AwaitStalled("web")
	s.settle()
	s.expectNoWrites()

	chart.Label(s.Env, web, "recover")
	chart.AwaitEvent(s.Env, "Recovered", "RetriesExceeded")
	s.Eventually("a second try", func() bool { return s.Statuses("web") == "failed failed" })
	s.fx.AwaitStalled("web")
	s.settle()
	if writes := s.controllerWrites().Where((*audit.Request).Succeeded); len(writes) != 1 {
		t.Errorf("want one forced reconcile and then a backoff, got:\n%s", writes)
	}
}

func TestRecordIsRepairedOnce(t *testing.T) {
	s, _ := installed(t)
	s.Helm("install", "web", s.chart).OK()
	chart.Label(s.Env, "namespace/"+s.Namespace, "recover")
	s.SetStatus("web", "pending-upgrade")
	chart.AwaitEvent(s.Env, "Recovered")
	s.SetStatus("web", "deployed")
	s.settle()
	s.SetStatus("web", "pending-upgrade")
	chart.AwaitEvent(s.Env, "WedgedAgain", "unmoor recover release/web")
	s.WantStatuses("web", "pending-upgrade")
}

func TestCommandsHoldIsLeftAloneUntilItExpires(t *testing.T) {
	s, unmoor := installed(t)
	s.ready("web")
	s.hold("web", hold.Command("delete"), time.Hour)
	s.settle()
	s.expectMarks(map[string]string{"web": held})
	if unmoor.Metric(`unmoor_fences{purpose="command"}`) < 1 {
		t.Error("the hold is not counted")
	}

	s.hold("web", hold.Command("delete"), 2*time.Second)
	s.awaitMarks("web", "")
	chart.AwaitEvent(s.Env, "SuspensionLifted")
}

func TestRecordsThatWouldExhaustItsMemoryAreNotRead(t *testing.T) {
	s, _ := installed(t)
	for revision, status := range []string{"superseded", "deployed", "pending-upgrade"} {
		payload := fmt.Sprintf(`{"info": {"status": %q}, "manifest": %q}`, status, strings.Repeat(strings.Repeat("#", 3<<20)+"\n---\n", 4))
		s.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.web.v%d, labels: {owner: helm, name: web, status: %s}}, stringData: {release: %q}}",
			revision+1, status, cluster.Pack(payload)))
	}
	s.Apply(flux.Manifest("web"))

	chart.AwaitEvent(s.Env, "RecoveryFailed", "more than 32 MiB")
	s.expectNoWrites()
}
