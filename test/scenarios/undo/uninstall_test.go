package undo_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/k3s"
)

// A manager can answer a failed upgrade with an uninstall. Neither unmoor nor its advice may lead there.

var withClaim = cluster.Mounting(cluster.Deployment("web"), "data") + cluster.Claim("data")

var twoReplicas = strings.Replace(database, "{whenDeleted: Delete}", "{whenDeleted: Delete, whenScaled: Delete}\n  replicas: 2", 1)

// underK3s installs a release with a claim, under the default failure policy.
func underK3s(e *cluster.Env) (k *k3s.K3s, volume string) {
	e.T.Helper()
	k = k3s.Start(e)
	k.Chart("web", e.ChartOf(withClaim))
	k.AwaitInstalled("web")
	return k, e.VolumeOf("pvc/data")
}

// wantNoUninstall waits until k3s has run Helm on a release that had failed.
func wantNoUninstall(e *cluster.Env, claim, volume string) {
	e.T.Helper()
	e.Eventually("Helm to answer the failure", func() bool {
		return len(strings.Fields(e.Statuses("web"))) > 2 || !e.Exists(volume)
	})
	wantBound(e, claim, volume)
}

func TestRestoreOfAReleaseWhoseUpgradeFails(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"delete --keep-data", "forget"} {
		t.Run(command, func(t *testing.T) {
			e := cluster.Parallel(t)
			_, volume := underK3s(e)
			e.Kubectl("set", "image", "deployment/web", "*=example.test/hotfix").OK()

			yes(e, append(strings.Fields(command), k3s.Ref("web"))...).OK().Follow("Restore").OK().Says("[failure-policy-changed]")

			wantNoUninstall(e, "pvc/data", volume)
			e.Patch(k3s.Ref("web"), "spec: {failurePolicy: abort}") // Or k3s would try for as long as the cluster runs.
		})
	}
}

func TestRestoreOfAParentThatWouldSetThePolicyBack(t *testing.T) {
	e := cluster.Parallel(t)
	k, fx, parent := k3s.Start(e), flux.StartKustomize(e), flux.KustomizationRef("apps")
	fx.Kustomize("apps", k.Manifest("web", e.ChartOf(withClaim), "failurePolicy: reinstall"))
	k.AwaitInstalled("web")
	volume, image := e.VolumeOf("pvc/data"), e.Kubectl("get", "deployment/web", "-o=jsonpath={..image}").OK().Stdout
	e.Kubectl("set", "image", "deployment/web", "*=example.test/hotfix").OK()
	deleted := yes(e, "delete", parent, "--keep-data").OK()

	deleted.Follow("Restore").Exits(2).Says("[restore-would-uninstall]")

	wantNoUninstall(e, "pvc/data", volume)
	deleted.Follow("Restore").Exits(2)
	e.Absent(parent)

	e.Kubectl("set", "image", "deployment/web", "*="+image).OK()
	k.AwaitInstalled("web")
	deleted.Follow("Restore").OK()
	fx.AwaitApplied("apps")
	k.AwaitInstalled("web")
	wantBound(e, "pvc/data", volume)
}

func TestRestoreOfAFailedReleaseUnderK3s(t *testing.T) {
	e := cluster.Parallel(t)
	k, volume := underK3s(e)
	e.SetStatus("web", "failed")
	deleted := yes(e, "delete", k3s.Ref("web"), "--keep-data").OK()

	deleted.Follow("Restore").OK()

	k.AwaitInstalled("web")
	e.WantStatuses("web", "superseded deployed")
	wantBound(e, "pvc/data", volume)
}

func TestRestoreUnderAHelmChartConfig(t *testing.T) {
	t.Parallel()
	for name, target := range map[string]func(*cluster.Env) string{
		"that stays":     func(*cluster.Env) string { return k3s.Ref("web") },
		"that was saved": func(e *cluster.Env) string { return "namespace/" + e.Namespace },
	} {
		t.Run(name, func(t *testing.T) {
			e := cluster.Parallel(t)
			k := k3s.Start(e)
			e.Apply(object("helm.cattle.io/v1", "HelmChartConfig", "name: web", `spec: {valuesContent: "a: b"}`))
			k.Chart("web", e.ChartOf(withClaim), "failurePolicy: retry")
			k.AwaitInstalled("web")
			volume := e.VolumeOf("pvc/data")
			deleted := yes(e, "delete", target(e), "--keep-data").OK()

			if name == "that stays" {
				blocked := deleted.Follow("Restore").Exits(2).Says("[restore-would-uninstall]")
				e.Absent(k3s.Ref("web"))
				blocked.Follow("SetFailurePolicy").OK()
			}
			deleted.Follow("Restore").OK()

			k.AwaitInstalled("web")
			wantField(e, "helmchartconfig/web", "retry", "spec", "failurePolicy")
			wantBound(e, "pvc/data", volume)
		})
	}
}

func TestRestoreUnderFluxThatUninstalls(t *testing.T) {
	t.Parallel()
	deleted := func(e *cluster.Env, spec, status string) (*flux.Flux, *cluster.Result) {
		fx := flux.Start(e)
		fx.ReleaseFromRepository("web", e.ChartOf(withClaim), spec)
		fx.AwaitReady("web")
		e.VolumeOf("pvc/data")
		if status != "deployed" {
			fx.Reconcile("web") // After this, Flux does not look again before it is asked.
			e.SetStatus("web", status)
		}
		return fx, yes(e, "delete", flux.Ref("web"), "--keep-data").OK()
	}
	t.Run("after an upgrade", func(t *testing.T) {
		e := cluster.Parallel(t)
		fx, run := deleted(e, "upgrade: {remediation: {retries: 1, strategy: uninstall}}", "deployed")

		run.Follow("Restore").OK().Says("[failure-policy-changed]")

		fx.Reconcile("web")
		if remediation := fx.AwaitReady("web").GetUpgrade().GetRemediation(); remediation.GetRetries() != 0 || remediation.MustRemediateLastFailure() {
			t.Errorf("Flux still remediates: %+v", remediation)
		}
	})
	t.Run("after an install", func(t *testing.T) {
		e := cluster.Parallel(t)
		_, run := deleted(e, "install: {remediation: {retries: 1}}", "deployed")

		run.Follow("Restore").OK().Says("[manager-upgrades]").Omits("[failure-policy-changed]")
	})
	t.Run("after an install that failed", func(t *testing.T) {
		e := cluster.Parallel(t)
		_, run := deleted(e, "install: {remediation: {retries: 1}}", "failed")

		run.Follow("Restore").Exits(2).Says("[restore-would-uninstall]")

		e.Absent(flux.Ref("web"))
		e.Present("deployment/web", "pvc/data")
	})
}

func TestWhyOfAFailedReleaseUnderK3s(t *testing.T) {
	e := cluster.Parallel(t)
	k, volume := underK3s(e)
	e.SetStatus("web", "failed")

	e.Unmoor("scan", "--older-than=0s").Omits("can be upgraded")
	e.Unmoor("why", "release/web").Says("failurePolicy is reinstall")
	e.Unmoor("why", k3s.Ref("web")).Omits("upgrade again").Follow("SetFailurePolicy").OK()

	k.AwaitInstalled("web")
	e.WantStatuses("web", "superseded deployed")
	wantBound(e, "pvc/data", volume)
}

// rescueByScaling follows the advice that makes a scale-down safe, and checks that both claims keep their volumes.
func rescueByScaling(e *cluster.Env) {
	e.T.Helper()
	volumes := []string{e.VolumeOf("pvc/data-db-1"), "pv/" + e.Field(setClaim, "spec", "volumeName")}
	e.Unmoor("recover", setClaim, "--dry-run").OK().Follow("RetainWhenScaled").OK()
	run := e.StartUnmoor("recover", setClaim, "--yes")
	run.AwaitOutput("Now stop the Pods")
	e.Patch("statefulset/db", "spec: {replicas: 0}", "scale")
	run.Wait().OK()
	wantBound(e, "pvc/data-db-1", volumes[0])
	wantBound(e, setClaim, volumes[1])
}

func wantNoAdviceToEditTheSet(e *cluster.Env, says string) *cluster.Result {
	e.T.Helper()
	e.AwaitReady("app=db", 2)
	e.Delete(setClaim)
	e.Unmoor("why", setClaim).Says(says).Omits(`"whenScaled":"Retain"`)
	return e.Unmoor("recover", setClaim, "--dry-run").OK().Says("[scale-down-destroys-data]", says).Omits(`"whenScaled":"Retain"`)
}

func TestRescueInASetUnderK3s(t *testing.T) {
	e := cluster.Parallel(t)
	k := k3s.Start(e)
	k.Chart("web", e.ChartOf(twoReplicas))
	k.AwaitInstalled("web")
	wantNoAdviceToEditTheSet(e, "failurePolicy is reinstall").Follow("SetFailurePolicy").OK()
	k.AwaitInstalled("web")

	rescueByScaling(e)
}

func TestRescueInASetUnderFlux(t *testing.T) {
	t.Parallel()
	for owner, deploy := range map[string]func(*cluster.Env){
		flux.KustomizationRef("web"): func(e *cluster.Env) { flux.StartKustomize(e).Kustomize("web", twoReplicas) },
		flux.Ref("web"): func(e *cluster.Env) {
			fx := flux.Start(e)
			fx.Release("web", e.ChartOf(twoReplicas))
			fx.AwaitReady("web")
		},
	} {
		t.Run(owner[:strings.IndexAny(owner, "./")], func(t *testing.T) {
			e := cluster.Parallel(t)
			deploy(e)
			wantNoAdviceToEditTheSet(e, "could undo that")
			e.Patch(owner, "spec: {suspend: true}")

			rescueByScaling(e)
		})
	}
}

func TestRescueInASetUnderNestedKustomizations(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.StartKustomize(e)
	fx.Commit("web", e.Placed(twoReplicas))
	fx.Kustomize("top", fx.Kustomization("web"))
	fx.AwaitApplied("web")
	e.Patch(flux.KustomizationRef("web"), "spec: {suspend: true}")
	wantNoAdviceToEditTheSet(e, "/top could undo that")
	e.Patch(flux.KustomizationRef("top"), "spec: {suspend: true}")

	rescueByScaling(e)
}

// It stops the controller, so it runs alone.
func TestDeletedHelmChartWhileK3sIsDown(t *testing.T) {
	e := cluster.Shared(t)
	flux.Start(e) // Its controller has the same name.
	k, system := k3s.Start(e), e.In("kube-system")
	k.Chart("web", e.ChartOf(withClaim))
	k.AwaitInstalled("web")
	volume := e.VolumeOf("pvc/data")
	system.Scale(k3s.Controller, 0)
	defer system.Scale(k3s.Controller, 1)
	e.Delete(k3s.Ref("web"))

	e.Unmoor("why", k3s.Ref("web")).Omits("is working", "crds/ folder").Says("uninstalls the release, with its claims", "$ unmoor delete")

	run := e.StartUnmoor("delete", k3s.Ref("web"), "--keep-data", "--yes")
	run.Await("the Deployment to be deleted", func() bool { return !e.Exists("deployment/web") })
	system.Scale(k3s.Controller, 1)
	run.Wait().OK()
	e.Present("pvc/data", volume)
}
