package teardown_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

func hook(events string, weight int, policy string) string {
	return fmt.Sprintf(`annotations: {helm.sh/hook: %q, helm.sh/hook-weight: "%d", helm.sh/hook-delete-policy: %q}`, events, weight, policy)
}

func job(name, metadata, image, account string) string {
	return manifest("batch/v1", "Job", name, metadata, fmt.Sprintf(
		"spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, serviceAccountName: %q, containers: [{name: c, image: %q}]}}}", account, image))
}

func created(writes audit.Requests) string {
	var names []string
	for _, write := range writes {
		if write.Verb == "create" && write.Succeeded() {
			names = append(names, write.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestHooksRunInHelmsOrder(t *testing.T) {
	e := cluster.Parallel(t)
	before := e.Snapshot(e.Namespace)
	install(e, "app", cluster.ConfigMap("config")+
		job("b-second", hook("pre-delete", 0, "hook-succeeded"), "example.test/tidy", "tidy")+
		job("a-third", hook("pre-delete", 5, "before-hook-creation"), "example.test/tidy", "")+
		job("every-time", hook("post-install,pre-delete,post-delete", 9, "before-hook-creation"), "example.test/tidy", "")+
		manifest("v1", "ServiceAccount", "tidy", hook("pre-delete", -1, "hook-succeeded"), ""))

	run := remove(e, "release/app").OK().Says("image example.test/tidy, as ServiceAccount tidy")

	writes := run.Writes()
	if got, want := created(writes), "tidy b-second a-third every-time every-time"; got != want {
		t.Errorf("created %q, want %q", got, want)
	}
	if writes.Index("delete", "configmaps", "config") < writes.Index("create", "jobs.batch", "every-time") {
		t.Errorf("the release's objects went before its pre-delete hooks:\n%s", writes)
	}
	if diff := before.Diff(e.Snapshot(e.Namespace)); len(diff) > 0 {
		t.Errorf("the namespace is not as it was: %v", diff)
	}
}

func TestHookThatRefusesEndsTheTeardown(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("config")+
		manifest("v1", "ServiceAccount", "tidy", hook("pre-delete", -2, "hook-succeeded"), "")+
		job("first", hook("pre-delete", -1, "hook-succeeded"), "example.test/tidy", "tidy")+
		cluster.HookJob("guard", "pre-delete", cluster.Fails))

	remove(e, "release/app").Exits(2).Says("guard failed", "kubectl logs job.batch/guard")

	e.Present("configmap/config", "job/guard")
	// The Job that succeeded is skipped, and the account that its policy removed is made again.
	if got := created(remove(e, "release/app").Exits(2).Writes()); got != "tidy guard" {
		t.Errorf("the second run created %q", got)
	}
	remove(e, "release/app", "--no-hooks").OK()
	e.Absent("configmap/config", "job/guard")
}

func TestUninstalling(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("config")+cluster.HookJob("slow", "pre-delete", cluster.RunUntilTold))
	e.KillHelmInHook("slow", "uninstall", "app")
	e.WantStatuses("app", "uninstalling")
	run := e.StartUnmoor("delete", "release/app", "--yes")
	run.AwaitOutput("Run pre-delete hooks (1)")

	e.FinishPods("app=slow", 0)

	if got := created(run.Wait().OK().Writes()); got != "" {
		t.Errorf("the hook that was still running was made again: %q", got)
	}
	e.Absent("configmap/config", "job/slow")
	e.WantStatuses("app", "")
}

func TestHooksThatNeedADecision(t *testing.T) {
	e := cluster.Parallel(t)
	other := e.NewNamespace()
	install(e, "app", cluster.ConfigMap("config")+
		job("outside", "namespace: "+other+", "+hook("pre-delete", 0, "hook-succeeded"), "example.test/tidy", "")+
		clusterRole(e.Namespace, hook("pre-install", 0, "before-hook-creation")))

	refused(e, "release/app").Says("Job "+other+"/outside", "ClusterRole "+e.Namespace, "--run-hooks or --no-hooks")

	if got := created(remove(e, "release/app", "--run-hooks").OK().Writes()); got != "outside" {
		t.Errorf("created %q", got)
	}
	e.Absent("clusterrole/" + e.Namespace)
}

func TestHookDeletesAClaimThatWasToBeKept(t *testing.T) {
	e := cluster.Parallel(t)
	image := e.Program(func(ctx context.Context, c *node.Container) int {
		if kubernetes.NewForConfigOrDie(c.Config).CoreV1().PersistentVolumeClaims(c.Pod.Namespace).Delete(ctx, "data", metav1.DeleteOptions{}) != nil {
			return 1
		}
		return 0
	})
	e.ServiceAccount("tidy", cluster.Allow("", []string{"persistentvolumeclaims"}, "delete"))
	install(e, "app", claim("data", "")+job("tidy", hook("pre-delete", 0, "hook-succeeded"), image, "tidy"))
	volume := volumeOf(e, "pvc/data")

	refused(e, "release/app", "--keep-data").Says("--run-hooks or --no-hooks")

	d := decode(remove(e, "release/app", "--keep-data", "--run-hooks", "-o", "json").Exits(2))
	wantListed(t, d.Findings, "kept-data-deleted", "PersistentVolumeClaim/data")
	e.AwaitAbsent("pvc/data")
	e.Present(volume)
}

func TestHookStopsTheOperator(t *testing.T) {
	e := cluster.Parallel(t)
	image := e.Program(func(ctx context.Context, c *node.Container) int {
		if kubernetes.NewForConfigOrDie(c.Config).AppsV1().Deployments(c.Pod.Namespace).Delete(ctx, "operator", metav1.DeleteOptions{}) != nil {
			return 1
		}
		return 0
	})
	e.ServiceAccount("tidy", cluster.Allow("apps", []string{"deployments"}, "delete"))
	install(e, "app", cluster.Deployment("operator")+cluster.ConfigMap("held")+job("tidy", hook("pre-delete", 0, "hook-succeeded"), image, "tidy"))
	hold(e, "configmap/held")

	remove(e, "release/app", "--timeout=25s").Exits(2).Says("may have stopped it")
}
