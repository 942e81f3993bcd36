package cluster_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

func equal[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestKillHelmWedgesARelease(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		status, verb, want string
		helm3              bool
	}{
		{"pending-install", "install", "pending-install", false},
		{"pending-upgrade", "upgrade", "deployed pending-upgrade", false},
		{"pending-upgrade", "upgrade", "deployed pending-upgrade", true},
		{"pending-rollback", "rollback", "deployed pending-rollback", false},
		{"uninstalling", "uninstall", "uninstalling", false},
		{"uninstalling", "uninstall", "uninstalling", true},
	} {
		t.Run(tc.status, func(t *testing.T) {
			t.Parallel()
			e := cluster.Shared(t)
			if tc.helm3 {
				e = e.WithHelm3().WithEnv("HELM_DRIVER=configmap")
			}
			chart := e.Chart(map[string]string{"templates/all.yaml": cluster.ConfigMap("settings")})
			if tc.verb != "install" {
				e.Helm("install", "web", chart).OK()
			}
			operands := map[string][]string{"install": {chart}, "upgrade": {chart}, "rollback": {"1"}}[tc.verb]

			e.KillHelm(tc.status, append([]string{tc.verb, "web"}, operands...)...)

			equal(t, "records", e.Statuses("web"), tc.want)
			e.Present("cm/settings")
			e.Helm("upgrade", "web", chart).Exits(1)
		})
	}
}

func TestKillHelmInHook(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	chart := e.Chart(map[string]string{
		"templates/all.yaml": cluster.Deployment("web") + cluster.HookJob("migrate", "pre-upgrade", cluster.RunUntilTold),
	})
	e.Helm("install", "web", chart, "--wait").OK()

	e.KillHelmInHook("migrate", "upgrade", "web", chart)

	equal(t, "records", e.Statuses("web"), "deployed pending-upgrade")
	e.FinishPods("app=migrate", 0)
	e.AwaitCondition("job/migrate", "Complete", "True")
}

func TestHistoryBelongsToOneRun(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(cluster.ConfigMap("a") + cluster.ConfigMap("b"))
	user := e.User(cluster.Allow("", []string{"configmaps"}, "get", "delete"))

	e.As(user).Kubectl("delete", "cm", "a", "--dry-run=server").OK().WroteNothing()
	refused := e.As(user).Kubectl("create", "configmap", "c").Exits(1).Says("forbidden")
	deleted := e.Kubectl("delete", "cm", "b", "--wait=false", "--as", user.User).OK()

	equal(t, "refused run", refused.Writes().String(), "create configmaps "+e.Namespace+": 403\n")
	equal(t, "deleting run", deleted.Writes().String(), "delete configmaps "+e.Namespace+"/b: 200\n")
	write := deleted.Writes()[0]
	equal(t, "users", []string{write.User, write.Impersonated}, []string{"admin", user.User})
	if !strings.Contains(string(write.Body), `"propagationPolicy":"Background"`) || !strings.HasPrefix(write.UserAgent, "kubectl") {
		t.Errorf("body %s from %s; want kubectl's DeleteOptions", write.Body, write.UserAgent)
	}
	e.Present("cm/a")
	e.Absent("cm/b")
}

func TestSnapshotShowsWhatChanged(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(cluster.ConfigMap("lost") + cluster.ConfigMap("replaced") + cluster.ConfigMap("same"))
	before := e.Snapshot(e.Namespace)

	e.Delete("cm/lost", "cm/replaced")
	e.WithStdin(cluster.ConfigMap("replaced")+cluster.ConfigMap("gained")).Kubectl("create", "--validate=false", "-f", "-").OK()

	in := "configmaps " + e.Namespace
	equal(t, "diff", before.Diff(e.Snapshot(e.Namespace)), []string{"- " + in + "/lost", "~ " + in + "/replaced", "+ " + in + "/gained"})
	if all := e.Snapshot().Keys(); !slices.Contains(all, "namespaces "+e.Namespace) || !slices.Contains(all, in+"/same") {
		t.Errorf("the whole cluster's snapshot lacks this test's objects: %v", all)
	}
}
