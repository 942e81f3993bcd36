package defaults_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func recoverNow(e *cluster.Env, more ...string) *cluster.Result {
	e.T.Helper()
	return e.Unmoor(append([]string{"recover", "release/web", "--yes", "--assume-dead"}, more...)...)
}

// killInstall leaves a first install whose objects are made, and whose post-install hook has not begun.
func killInstall(e *cluster.Env, manifests ...string) (chart string) {
	chart = e.ChartOf(append(manifests, cluster.Deployment("web", cluster.NeverReady), cluster.HookJob("seed", "post-install"))...)
	helm := e.StartHelm("install", "web", chart, "--wait", "--disable-openapi-validation")
	e.AwaitPresent("deployment/web")
	helm.Kill()
	return chart
}

func TestInstallHookThatNeverRan(t *testing.T) {
	t.Parallel()
	for name, helm := range map[string]func(*cluster.Env, ...string) *cluster.Result{"Helm 3": (*cluster.Env).Helm3, "Helm 4": (*cluster.Env).Helm} {
		scenario(t, "is run by "+name, func(e *cluster.Env) {
			chart := killInstall(e)
			before := e.Get("deployment/web").GetUID()

			recoverNow(e).OK()
			recoverNow(e).OK().WroteNothing()
			helm(e, "upgrade", "--install", "web", chart, "--disable-openapi-validation").OK()

			created := e.History().Writes().Where(func(r *audit.Request) bool {
				return r.Namespace == e.Namespace && r.Type() == "jobs.batch" && r.Code == 201
			})
			if len(created) != 1 || e.Get("deployment/web").GetUID() != before {
				e.T.Errorf("want one hook Job and the same Deployment:\n%s", created)
			}
		})
	}

	scenario(t, "leaves a release that is still seen", func(e *cluster.Env) {
		killInstall(e)
		recoverNow(e).OK()

		if found := scan(e, 0); len(found) != 1 || found["awaits-install"].ID == "" {
			e.T.Errorf("want only the note, got %+v", found)
		}
		e.Unmoor("wait", "release/web", "--for=deleted", "--timeout=6s").Exits(2)
		remove(e, "release/web", "--keep-history").OK()

		e.Absent("deployment/web")
		e.Unmoor("wait", "release/web", "--for=deleted").OK()
	})

	scenario(t, "is not worth a claim", func(e *cluster.Env) {
		killInstall(e, object("v1 PersistentVolumeClaim", "name: data, annotations: {helm.sh/hook: pre-install}", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))

		recoverNow(e).Exits(3).Says("--skip-install-hooks").WroteNothing().Follow("ShowHooks").OK().Says("pre-install")
		recoverNow(e, "--skip-install-hooks").OK()

		e.WantStatuses("web", "failed")
	})
}

func TestStrayOutlastsItsRecord(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.ConfigMap("a"))
	helm := e.StartHelm("upgrade", "web", e.ChartOf(cluster.ConfigMap("a"), cluster.Deployment("stray", cluster.NeverReady), cluster.Claim("stray")), "--wait")
	e.AwaitPresent("deployment/stray", "pvc/stray")
	helm.Kill()
	recoverNow(e).OK().Says("strays")
	e.Helm("upgrade", "web", e.ChartOf(cluster.ConfigMap("a")), "--history-max=1").OK()

	found := scan(e, 2)
	e.Follow("Delete", found["strays-left"].Command).OK()

	e.Absent("deployment/stray")
	e.Present("pvc/stray", "configmap/a")
	if after := scan(e, 0); after["stray-data"].ID == "" || after["stray-data"].Command != "" {
		t.Errorf("want a note on the claim, with no command: %+v", after)
	}
}

func TestRollbackGrants(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(object("rbac.authorization.k8s.io/v1 RoleBinding", "name: web", "roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: reader}]"))
	e.Helm("install", "web", chart).OK()
	e.KillHelm("pending-upgrade", "upgrade", "web", chart)
	recoverNow(e, "--strategy=rollback").OK()

	e.KillHelm("pending-upgrade", "upgrade", "web", chart)
	e.EditRecord(e.Records("web")[2], func(payload map[string]any) {
		payload["manifest"] = strings.Replace(payload["manifest"].(string), "reader", "tenant", 1)
	})

	recoverNow(e, "--strategy=rollback").Exits(3).Says("RoleBinding", "--allow-grants").WroteNothing().Follow("ShowRevision").OK().Says("tenant")
	recoverNow(e, "--strategy=rollback", "--allow-grants").OK()
	e.Kubectl("get", "rolebinding/web", "-o", "yaml").Says("tenant")
}

func TestRenamedChart(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	fx.ReleaseFromRepository("web", e.ChartOf(cluster.ConfigMap("a"), cluster.HookJob("check", "post-install", cluster.Fails)))
	fx.AwaitStalled("web")
	source := "helmcharts.source.toolkit.fluxcd.io/" + e.Namespace + "-web"
	observe := func(name string) { e.Patch(source, "status: {observedChartName: "+name+"}", "status") }

	observe("another")
	e.Unmoor("recover", flux.Ref("web"), "--yes").Exits(3).Says("observedChartName").WroteNothing()

	observe(fx.Get("web").Status.History[0].ChartName)
	e.Unmoor("recover", flux.Ref("web"), "--yes").OK()
}
