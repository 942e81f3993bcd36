package ownership_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/k3s"
)

// conformance is one manager, as the scenarios that every manager has to pass see it.
type conformance struct {
	// install deploys a manifest as the release web, and returns the target by which a user names it.
	install func(e *cluster.Env, manifest string) (target string)
	// suspend is a merge patch. It is empty for a manager with no owner.
	suspend string
	// resume follows the advice that ends that suspension.
	resume func(e *cluster.Env, command string) *cluster.Result
}

// managers are by [manager.Manager.String]. Those that have no Helm records have their table in ../gitops.
var managers = map[string]conformance{
	"Helm": {install: func(e *cluster.Env, manifest string) string {
		install(e, "web", manifest)
		return "release/web"
	}},
	"Flux": {suspend: "spec: {suspend: true}", resume: func(e *cluster.Env, command string) *cluster.Result {
		return e.Follow("Resume", command)
	}, install: func(e *cluster.Env, manifest string) string {
		fluxRelease(e, manifest, "install: {disableWait: true}", "upgrade: {disableWait: true}")
		return helmRelease
	}},
	"k3s": {suspend: `metadata: {annotations: {helmcharts.helm.cattle.io/unmanaged: "true"}}`, resume: func(e *cluster.Env, command string) *cluster.Result {
		return e.Follow("ResumeByAnnotation", command)
	}, install: func(e *cluster.Env, manifest string) string {
		k := k3s.Start(e)
		k.Chart("web", e.ChartOf(manifest), "failurePolicy: retry")
		k.AwaitInstalled("web")
		return k3s.Ref("web")
	}},
}

func TestEveryManagerHasTheConformanceScenarios(t *testing.T) {
	for _, m := range owners.Those[manager.Helm]() {
		if managers[m.String()].install == nil {
			t.Errorf("add %s to the table of managers", m)
		}
	}
}

var conformanceScenarios = map[string]struct {
	needsOwner bool
	steps      func(e *cluster.Env, m conformance)
}{
	"deletes all and only its own": {steps: func(e *cluster.Env, m conformance) {
		target := m.install(e, cluster.ConfigMap("a")+cluster.Deployment("web"))
		e.Plant(configMap("copy", "labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: "+e.Namespace+"}"))

		remove(e, succeeds, target).wantStaying(ref{"ConfigMap", e.Namespace, "copy"}, "lookalike")

		e.Absent("configmap/a", "deployment/web")
		e.WantStatuses("web", "")
		if m.suspend != "" {
			e.Absent(target)
		}
	}},

	"is found by its release": {needsOwner: true, steps: func(e *cluster.Env, m conformance) {
		target := m.install(e, cluster.ConfigMap("a"))

		remove(e, succeeds, "release/web")

		e.Absent(target, "configmap/a")
		wantNoLeak(e)
	}},

	"keeps its history through a stall": {steps: func(e *cluster.Env, m conformance) {
		target := m.install(e, cluster.ConfigMap("gate"))
		hold(e, "configmap/gate")

		stallAtGate(e, target)
		e.WantStatuses("web", "uninstalling")

		letGo(e, "configmap/gate")
		remove(e, succeeds, target)
		e.WantStatuses("web", "")
	}},

	"leaves what is kept when it uninstalls by itself": {needsOwner: true, steps: func(e *cluster.Env, m conformance) {
		target := m.install(e, cluster.ConfigMap("gate")+cluster.ConfigMap("other")+cluster.ConfigMap("kept")+claim("data", ""))
		e.Patch("configmap/kept", "metadata: {annotations: {helm.sh/resource-policy: keep}}")
		hold(e, "configmap/gate")
		remove(e, []int{3}, target).wantRefusal("--keep-data")
		stallAtGate(e, target, "--keep-data")
		e.Planted("configmap/kept")
		letGo(e, "configmap/gate")

		// It is what the manager runs once the hold is lifted. k3s's own Job may purge the record first.
		if run := e.Helm("uninstall", "web"); run.Code != 0 {
			run.Says("not found")
			e.AwaitAbsent("configmap/other")
		}

		e.Absent("configmap/other")
		if e.Get("pvc/data").GetDeletionTimestamp() != nil {
			e.T.Errorf("the claim is being deleted")
		}
	}},

	"is refused while someone has it suspended": {needsOwner: true, steps: func(e *cluster.Env, m conformance) {
		target := m.install(e, cluster.ConfigMap("a"))
		e.Patch(target, m.suspend)

		refused := remove(e, []int{3}, target)

		if len(refused.Refusals) != 1 || refused.Refusals[0].ID != "owner-suspended-by-other" {
			e.T.Fatalf("want one refusal, for the suspension: %s", refused.Result)
		}
		m.resume(e, refused.Refusals[0].Command).OK()
		remove(e, succeeds, target)
	}},

	"is repaired without an uninstall": {steps: func(e *cluster.Env, m conformance) {
		target := m.install(e, cluster.ConfigMap("a"))
		before := e.Get("configmap/a").GetUID()
		e.SetStatus("web", "uninstalling")

		e.Unmoor("recover", target, "--yes", "--assume-dead").OK()

		if statuses := e.Statuses("web"); strings.Contains(statuses, "uninstalling") || e.Get("configmap/a").GetUID() != before {
			e.T.Errorf("the release is %s, or its object was made again", statuses)
		}
	}},
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for managerName, m := range managers {
		for name, c := range conformanceScenarios {
			if m.suspend != "" || !c.needsOwner {
				scenario(t, managerName+" "+name, func(e *cluster.Env) { c.steps(e, m) })
			}
		}
	}
}

// stallAtGate runs delete again if a loaded machine has not got as far as the ConfigMap gate in time.
func stallAtGate(e *cluster.Env, args ...string) {
	e.T.Helper()
	e.Eventually("a teardown to reach the gate", func() bool {
		remove(e, []int{2}, append(args, briefly)...)
		return e.Get("configmap/gate").GetDeletionTimestamp() != nil
	})
}
