package recovery_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestPendingUpgrade(t *testing.T) {
	t.Parallel()
	for _, variant := range []string{"helm4 secret", "helm4 configmap", "helm3 secret", "helm3 configmap"} {
		t.Run(variant, func(t *testing.T) {
			t.Parallel()
			version, driver, _ := strings.Cut(variant, " ")
			plain := cluster.Shared(t)
			e := plain.WithEnv("HELM_DRIVER=" + driver)
			helm := e.Helm
			if version == "helm3" {
				e, helm = e.WithHelm3(), e.Helm3
			}
			first := e.ChartOf(cluster.ConfigMap("app"))
			helm("install", "web", first).OK()
			e.KillHelm("pending-upgrade", "upgrade", "web", e.ChartOf(cluster.ConfigMap("app"), cluster.ConfigMap("stray")))
			helm("upgrade", "web", first).Exits(1).Says("in progress")
			before := e.Snapshot(e.Namespace)

			// unmoor is not told the driver.
			run := recoverQuiet(plain).OK().Says("[release-locked]", "[strays]", "ConfigMap "+e.Namespace+"/stray", "Recovered")

			wantWrites(run, t, "patch "+driver+"s")
			if lost := before.Diff(e.Snapshot(e.Namespace)); len(lost) > 0 {
				t.Errorf("the repair changed %q", lost)
			}
			recoverQuiet(plain).OK().Says("is not wedged").WroteNothing()
			helm("upgrade", "web", first).OK()
			helm("history", "web").OK().Says("Marked failed by unmoor; it was pending-upgrade")
			e.WantStatuses("web", "superseded failed deployed")
			e.Present("configmap/stray") // As the note said.
		})
	}
}

func TestPendingUpgradeInHook(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", e.ChartOf(cluster.ConfigMap("app"))).OK()
	e.KillHelmInHook("migrate", "upgrade", "web", e.ChartOf(cluster.ConfigMap("app"), cluster.LingeringHookJob("migrate", "pre-upgrade", cluster.RunUntilTold)))
	recoverNow(e).Exits(3).Says("[hook-running]", "--stop-hooks").WroteNothing()

	// The record will say for ever that the hook is running, and by this clock it was written in the future.
	finishHook(e, "migrate")
	e.Patch(cluster.RecordRef("web", 2), `metadata: {labels: {modifiedAt: "99999999999"}}`)
	if !strings.Contains(e.Payload(cluster.RecordRef("web", 2)), `"phase":"Running"`) {
		t.Fatal("the stored phase is not Running")
	}
	old := e.Get("job/migrate").GetUID()

	wantWrites(recoverQuiet(e).OK(), t, "delete jobs", "patch secrets")

	upgrade := e.StartHelm("upgrade", "web", e.ChartOf(cluster.ConfigMap("app"), cluster.LingeringHookJob("migrate", "pre-upgrade", cluster.RunUntilTold)))
	upgrade.Await("the hook to run afresh", func() bool { job := e.Find("job/migrate"); return job != nil && job.GetUID() != old })
	e.FinishPods("app=migrate", 0)
	upgrade.Wait().OK()
}

func TestPendingInstallWhoseHookHasRun(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(cluster.Claim("data"), cluster.Deployment("web"),
		cluster.HookJob("a-schema", "post-install", cluster.RunUntilTold))
	e.KillHelmInHook("a-schema", "install", "web", chart)
	finishHook(e, "a-schema")
	data := e.Get("pvc/data").GetUID()

	run := recoverNow(e).OK().Omits("a-schema")

	wantWrites(run, t, "patch secrets")
	e.Helm("upgrade", "web", chart).OK()
	e.WantStatuses("web", "superseded deployed")
	e.Present("deployment/web", "job/a-schema")
	if e.Get("pvc/data").GetUID() != data {
		t.Error("the claim was made again")
	}
}

func TestPendingRollback(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(cluster.ConfigMap("app"))
	e.Helm("install", "web", e.ChartOf(cluster.ConfigMap("app"), cluster.ConfigMap("old"))).OK()
	e.Helm("upgrade", "web", chart).OK()
	e.KillHelm("pending-rollback", "rollback", "web", "1")

	recoverQuiet(e).OK().Says("is pending-rollback", "[strays]", "/old")

	e.Helm("upgrade", "web", chart).OK()
	e.WantStatuses("web", "superseded superseded failed deployed")
}

func TestUninstalling(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", e.ChartOf(cluster.ConfigMap("app"), cluster.ConfigMap("dropped"), cluster.HookJob("drain", "pre-delete", cluster.RunUntilTold))).OK()
	e.Helm("uninstall", "web", "--timeout=1s").Exits(1)
	next := e.ChartOf(cluster.ConfigMap("app"))
	e.Helm("upgrade", "web", next).Exits(1).Says("has no deployed releases")
	e.AwaitRunning("app=drain")
	recoverNow(e).Exits(3).Says("[release-uninstalling]", "[hook-running]").WroteNothing()

	run := recoverNow(e, "--stop-hooks").OK().Says("[partly-uninstalled]")

	wantWrites(run, t, "delete jobs", "patch secrets")
	if pods := e.Pods("app=drain"); len(pods) > 0 {
		t.Errorf("the hook's Pod %s outlived the repair", pods[0].Name)
	}
	e.Helm("upgrade", "web", next).OK()
	e.Absent("configmap/dropped") // The inventory was kept.
}

func TestAPIRemoved(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(cluster.Deployment("web"), cluster.HookJob("drain", "pre-delete"))
	e.Helm("install", "web", chart).OK()
	e.KillHelm("pending-upgrade", "upgrade", "web", chart)
	const policy = "---\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata:\n  name: web\n"
	for _, ref := range []string{cluster.RecordRef("web", 1), cluster.RecordRef("web", 2)} {
		forge(e, ref, "apiVersion: apps/v1", "apiVersion: extensions/v1beta1")
		forge(e, ref, "apiVersion: batch/v1", "apiVersion: batch/v1beta1")
		forge(e, ref, `"manifest":"---`, `"future":7,"manifest":"`+inJSON(policy)+"---")
	}
	recoverNow(e, "--strategy=rollback").Exits(3).Says("[no-rollback]").WroteNothing()

	recoverNow(e).OK().Says("[api-removed]", "extensions/v1beta1 Deployment is now apps/v1", "PodSecurityPolicy is gone")

	for _, ref := range []string{cluster.RecordRef("web", 1), cluster.RecordRef("web", 2)} {
		if text := e.Payload(ref); strings.Contains(text, "v1beta1") || !strings.Contains(text, `"future":7`) {
			t.Errorf("%s is not rewritten, or lost a field: %s", ref, text)
		}
	}
	recoverNow(e, "--strategy=rollback").Exits(3).Says("[no-rollback]").WroteNothing()
	e.Helm("upgrade", "web", e.ChartOf(cluster.ConfigMap("app"))).OK()
	e.Absent("deployment/web") // The rewritten record still named it.

	// Nothing in the labels shows it when this is the only fault.
	forge(e, cluster.RecordRef("web", 3), "apiVersion: v1", "apiVersion: v1beta3")
	e.Helm("upgrade", "web", chart).Exits(1).Says("no matches for kind")
	e.Unmoor("recover", "--all", "--yes").OK().Says("[api-removed]")
	e.Helm("upgrade", "web", chart).OK()
}

func TestTwoDeployed(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(cluster.ConfigMap("app"))
	e.Helm("install", "web", chart).OK()
	e.Helm("upgrade", "web", chart).OK()
	forge(e, cluster.RecordRef("web", 1), `"superseded"`, `"deployed"`)
	setLabel(e, cluster.RecordRef("web", 1), "deployed")

	e.Unmoor("recover", "release/web", "--yes").OK().Says("[several-deployed]")
	e.WantStatuses("web", "superseded deployed")

	// The usual advice, which cures nothing.
	e.KillHelm("pending-upgrade", "upgrade", "web", chart)
	setLabel(e, cluster.RecordRef("web", 3), "deployed")
	e.Helm("upgrade", "web", chart).Exits(1).Says("in progress")

	recoverNow(e).OK().Says("[label-disagrees]")
	e.WantStatuses("web", "superseded deployed failed")
	e.Helm("upgrade", "web", chart).OK()
}

func TestCorruptRecord(t *testing.T) {
	t.Parallel()
	for name, stored := range map[string]string{"junk": "not a release at all", "empty": ""} {
		t.Run(name, func(t *testing.T) {
			e := cluster.Parallel(t)
			chart := e.ChartOf(cluster.ConfigMap("app"))
			e.Helm("install", "web", chart).OK()
			e.Helm("upgrade", "web", chart).OK()
			setStored(e, cluster.RecordRef("web", 2), stored)
			kept := e.Field(cluster.RecordRef("web", 2), "data", "release")
			e.Helm("upgrade", "web", chart).Exits(1).Says("already exists")

			run := e.Unmoor("recover", "release/web", "--yes").OK().Says("[record-unreadable]", "[inventory-lost]")

			wantWrites(run, t, "create secrets", "delete secrets")
			copies := e.List("secret", "unmoor.dev/set-aside-from=web")
			if len(copies) != 1 || e.Field("secret/"+copies[0].GetName(), "data", "release") != kept {
				t.Errorf("want one faithful copy, got %v", copies)
			}
			e.Helm("upgrade", "web", chart).OK()
		})
	}
}

func TestFieldConflict(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(strings.Replace(cluster.Deployment("web"), "spec:\n", "spec:\n  replicas: 1\n", 1))
	e.Helm("install", "web", chart).OK()
	e.Kubectl("scale", "deployment/web", "--replicas=2").OK()
	e.Helm("upgrade", "web", chart).Exits(1).Says("conflict")

	recoverNow(e).OK().Says("is not wedged: revision 2 is failed").WroteNothing()
}
