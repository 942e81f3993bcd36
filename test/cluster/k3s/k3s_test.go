package k3s_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/k3s"
)

func TestMain(m *testing.M) { cluster.Main(m) }

var web = k3s.Ref("web")

// install returns an installed HelmChart "web", whose release has the ConfigMap that the value "name" names.
func install(t *testing.T, hooks string, spec ...string) (*cluster.Env, *k3s.K3s) {
	t.Helper()
	t.Parallel()
	e := cluster.Shared(t)
	k := k3s.Start(e)
	k.Chart("web", chart(e, hooks), append(spec, "valuesContent: 'name: settings'")...)
	k.AwaitInstalled("web")
	return e, k
}

func chart(e *cluster.Env, hooks string) string {
	return e.Chart(map[string]string{"templates/all.yaml": cluster.ConfigMap("{{ .Values.name }}") + hooks})
}

func deleteLeaving(e *cluster.Env, statuses string) {
	e.T.Helper()
	e.Delete(web)
	e.AwaitAbsent(web)
	if got := e.Statuses("web"); got != statuses {
		e.T.Errorf("records left: got %q, want %q", got, statuses)
	}
}

func TestUpgradeAndDelete(t *testing.T) {
	e, k := install(t, "")
	e.Patch(web, "spec: {valuesContent: 'name: renamed'}")
	e.AwaitPresent("cm/renamed")
	e.AwaitAbsent("cm/settings")
	k.AwaitInstalled("web")

	deleteLeaving(e, "")

	e.Absent("cm/renamed", "clusterrolebinding/helm-"+e.Namespace+"-web")
}

func TestAnyWriteAppliesTheFailurePolicy(t *testing.T) {
	for _, tc := range []struct {
		name, policy string
		config, kept bool
	}{
		{name: "reinstall by default"},
		{name: "retry", policy: "failurePolicy: retry", kept: true},
		{name: "an empty HelmChartConfig overrides retry", policy: "failurePolicy: retry", config: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			e, k := install(t, "", tc.policy)
			before := e.Get("cm/settings").GetUID()
			e.SetStatus("web", "uninstalling")

			if tc.config {
				e.Apply("{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: web}, spec: {}}")
			} else {
				e.Patch(web, "metadata: {finalizers: ["+k3s.Finalizer+", example.com/hold]}")
			}

			k.AwaitInstalled("web")
			if kept := e.Get("cm/settings").GetUID() == before; kept != tc.kept {
				t.Errorf("the release's object survived: got %t, want %t", kept, tc.kept)
			}
		})
	}
}

func TestDeletingTheJobRetries(t *testing.T) {
	e, k := install(t, "", "failurePolicy: retry")
	e.SetStatus("web", "pending-upgrade")

	e.Delete("job/helm-install-web")

	k.AwaitInstalled("web")
	if got := e.Statuses("web"); got != "superseded deployed" {
		t.Errorf("records: got %q, want an upgrade", got)
	}
}

func TestAbortWaitsForAPerson(t *testing.T) {
	e, k := install(t, "", "failurePolicy: abort")
	e.SetStatus("web", "failed")

	e.Delete("job/helm-install-web")

	e.Eventually("the Job to refuse", func() bool { return strings.Contains(k.Log("web"), "the failure policy is abort") })
	if got := e.Statuses("web"); got != "failed" {
		t.Errorf("records: got %q, want the failed one alone", got)
	}
}

func TestStaleDeleteJobCountsAsTheUninstall(t *testing.T) {
	e, k := install(t, "")
	e.Apply(cluster.HookJob("helm-delete-web", "none"))
	e.AwaitCondition("job/helm-delete-web", "Complete", "True")
	k.AwaitJobsSeen()

	deleteLeaving(e, "deployed")
}

func TestFailedUninstallIsHidden(t *testing.T) {
	e, _ := install(t, cluster.HookJob("guard", "pre-delete", cluster.Fails))

	deleteLeaving(e, "uninstalling")

	e.Present("cm/settings")
}

func TestDeletedNamespaceLeavesReleaseAndBinding(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	k, target := k3s.Start(e), e.In(e.NewNamespace())
	k.Chart("web", chart(e, ""), "targetNamespace: "+target.Namespace, "set: {name: settings}")
	k.AwaitInstalled("web")

	e.Delete("namespace/" + e.Namespace)

	e.AwaitAbsent(web)
	target.Present("cm/settings", "secret/sh.helm.release.v1.web.v1", "clusterrolebinding/helm-"+e.Namespace+"-web")
}
