package ownership_test

import (
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

// An API that is down is a blind spot for every release on the cluster, so this test has one of its own.
func TestUnlistableKind(t *testing.T) {
	t.Parallel()
	home := cluster.Private(t)
	const group = "things.example.com"
	thing := manifest(group+"/v1", "Thing", "last", "", "")
	home.Apply(cluster.CRD("Thing", group))
	flux.Start(home)
	// The controller may list no objects, so it is as blind as the account that its Job acts as.
	chart.Install(home, "uninstaller.enabled=true", "unrestricted=true", "olderThan=1h", "fenceTimeout=15s", "rbac.listObjects=false")

	// leave makes a guarded HelmRelease, and beside it a plain release. Of each, only a Thing is left.
	leave := func(e *cluster.Env, spec ...string) (plain *cluster.Env) {
		plain = e.In(e.NewNamespace())
		fluxRelease(e, thing, spec...)
		chart.Guard(e, helmRelease)
		install(plain, "web", thing)
		purge(plain)
		return plain
	}
	wantUnknown := func(e, plain *cluster.Env) {
		e.Delete(helmRelease)
		waiting := plain.StartUnmoor("wait", "--for", "deleted", "release/web", "--timeout=15s", "-o", "json")
		second := plain.StartUnmoor("delete", "release/web", "--yes", "--ignore-not-found", amply, "-o", "json")
		first := plain.StartUnmoor("delete", "release/web", "--yes", amply, "-o", "json")

		wantLifted(e, unconfirmed)
		reportOf(plain, waiting.Wait(), fails)
		reportOf(plain, second.Wait(), refusesOrStuck)
		reportOf(plain, first.Wait(), refusesOrStuck)
	}

	t.Run("forbidden", func(t *testing.T) {
		e := home.Cluster.Env(t)
		all := []string{"*"}
		tenant := e.ServiceAccount("tenant", cluster.Allow("", all, "*"), cluster.Allow("apps", all, "*"), cluster.Allow("batch", all, "*"))
		e.Apply(manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "things", "",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}\nsubjects: [{kind: ServiceAccount, name: tenant}]"))
		plain := leave(e, "serviceAccountName: tenant")
		e.Delete("rolebinding/things")
		purge(e)
		e.GrantClusterWide(tenant, cluster.Allow("", all, "get", "list", "watch"), cluster.Allow("helm.toolkit.fluxcd.io", all, "get", "list"))

		wantUnknown(e, plain.As(tenant))

		e.Present("things." + group + "/last")
	})

	t.Run("down", func(t *testing.T) {
		e := home.Cluster.Env(t)
		plain := leave(e)
		purge(e)
		// Kubernetes puts back the APIService of a CRD for as long as it has this label.
		e.Patch("apiservice/v1."+group, "metadata: {labels: {kube-aggregator.kubernetes.io/automanaged: null}}")
		e.DeadAPIService(group)

		wantUnknown(e, plain)
	})
}
