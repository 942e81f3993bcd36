package recovery_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

// Each of these holds a live Helm up, though only the rollout is unready to kstatus.
func TestLiveWriter(t *testing.T) {
	t.Parallel()
	job := strings.Replace(cluster.HookJob("batch", "x", cluster.RunUntilTold), "helm.sh/hook", "note", 1)
	balancer := strings.Replace(cluster.Service("edge"), "spec:\n", "spec:\n  type: LoadBalancer\n", 1)
	hook := strings.Replace(cluster.ConfigMap("old"), "metadata:\n", "metadata:\n  annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}\n", 1)
	for name, test := range map[string]struct {
		manifest, evidence string
		helm3              bool
		before, free       func(*cluster.Env)
	}{
		"hook": {
			manifest: cluster.HookJob("migrate", "pre-upgrade", cluster.RunUntilTold), evidence: "migrate is still running",
			free: func(e *cluster.Env) { e.FinishPods("app=migrate", 0) },
		},
		"rollout": {
			manifest: cluster.Deployment("web", cluster.NeverReady), evidence: "web is not ready",
			free: func(e *cluster.Env) { e.Patch("deployment/web", "spec: {replicas: 0}") },
		},
		"job": {
			manifest: job, evidence: "batch has not finished",
			free: func(e *cluster.Env) { e.FinishPods("app=batch", 0) },
		},
		"load balancer": {
			manifest: balancer, evidence: "edge is a load balancer with no address", helm3: true,
			free: func(e *cluster.Env) {
				e.Patch("service/edge", "status: {loadBalancer: {ingress: [{ip: 127.0.0.9}]}}", "status")
			},
		},
		"old hook": {
			manifest: hook, evidence: "old is an old hook that is still being deleted",
			before: func(e *cluster.Env) {
				e.Apply(hook)
				e.Patch("configmap/old", "metadata: {finalizers: [example.com/held]}")
			},
			free: func(e *cluster.Env) { e.Patch("configmap/old", "metadata: {finalizers: null}") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := cluster.Parallel(t)
			start := e.StartHelm
			if test.helm3 {
				start = func(args ...string) *cluster.Command { return e.Start(binaries.Helm3, args...) }
			}
			start("install", "web", e.ChartOf(cluster.ConfigMap("app"))).Wait().OK()
			if test.before != nil {
				test.before(e)
			}
			upgrade := start("upgrade", "web", e.ChartOf(cluster.ConfigMap("app"), test.manifest), "--wait", "--wait-for-jobs")
			upgrade.Await("the evidence", func() bool { return strings.Contains(recoverQuiet(e, "--dry-run").Stdout, test.evidence) })

			recoverQuiet(e).Exits(3).Says(test.evidence, "[helm-may-be-waiting]", "--wait or --assume-dead", "--wait --timeout=").WroteNothing()

			test.free(e)
			upgrade.Wait().OK()
			e.WantStatuses("web", "superseded deployed")
		})
	}
}

func TestWaitOutlastsALiveWriter(t *testing.T) {
	e := cluster.Parallel(t)
	install := e.StartHelm("install", "web", e.ChartOf(cluster.HookJob("migrate", "pre-install", cluster.RunUntilTold)))
	e.AwaitRunning("app=migrate")
	recoverQuiet(e, "--wait", "--timeout=4s").Exits(2).Says("[hook-running]", "Gave up waiting").Omits("--wait or").WroteNothing()

	waiting := e.StartUnmoor("recover", "release/web", "--yes", "--wait")
	waiting.AwaitOutput("Waiting: ")
	e.FinishPods("app=migrate", 0)

	install.Wait().OK()
	waiting.Wait().OK().Says("is not wedged: revision 1 is deployed").WroteNothing()
}

func TestWaitOutlastsADeadWriter(t *testing.T) {
	e := cluster.Parallel(t)
	wedge(e, "web")
	e.Unmoor("recover", "release/web", "--yes", "--older-than=1h").Exits(3).Says("[recently-written]", "revision 2 was written").WroteNothing()

	e.Unmoor("recover", "release/web", "--yes", "--older-than=3s", "--wait").OK().Says("Recovered")

	e.WantStatuses("web", "deployed failed")
}

func TestHookRunsUnderAnUnreadableLock(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(cluster.ConfigMap("app"), cluster.HookJob("migrate", "pre-upgrade", cluster.RunUntilTold))
	e.Helm("install", "web", chart).OK()
	e.KillHelmInHook("migrate", "upgrade", "web", chart)
	setStored(e, cluster.RecordRef("web", 2), "junk")

	recoverNow(e).Exits(3).Says("[hook-running]").WroteNothing()
	finishHook(e, "migrate")
	recoverQuiet(e).Exits(3).Says("revision 2 cannot be read").WroteNothing()
	wantWrites(recoverNow(e).OK(), t, "create secrets", "delete secrets")
}

func TestForgedHooksAreNotTouched(t *testing.T) {
	e := cluster.Parallel(t)
	other := e.In(e.NewNamespace())
	e.Helm("install", "web", e.ChartOf(cluster.ConfigMap("app"))).OK()
	e.KillHelmInHook("mine", "upgrade", "web", e.ChartOf(cluster.LingeringHookJob("mine", "pre-upgrade", cluster.RunUntilTold)))
	e.KillHelmInHook("theirs", "install", "neighbour", e.ChartOf(cluster.LingeringHookJob("theirs", "pre-install", cluster.RunUntilTold)))
	other.Apply(cluster.LingeringHookJob("far", "pre-upgrade", cluster.RunUntilTold))
	e.Apply(strings.Replace(cluster.HookJob("plain", "x", cluster.RunUntilTold), "helm.sh/hook", "note", 1))
	record := cluster.RecordRef("web", 2)
	honest := e.Payload(record)

	for _, victim := range []struct {
		in                    *cluster.Env
		name, metadata, doubt string
	}{
		{e, "theirs", "", "release neighbour names it too"},
		{e, "plain", "", "it was not made as a Helm hook"},
		{other, "far", "  namespace: " + other.Namespace + "\n", "it is outside the release's namespace"},
	} {
		setStored(e, record, cluster.Pack(honest))
		forge(e, record, inJSON("  name: mine\n"), inJSON("  name: "+victim.name+"\n"+victim.metadata))

		recoverNow(e, "--stop-hooks").Exits(3).Says(victim.doubt).WroteNothing()

		finishHook(victim.in, victim.name)
		wantWrites(recoverNow(e, "--stop-hooks").OK().Says("[hook-left]", victim.doubt), t, "patch secrets")
		victim.in.Present("job/" + victim.name)
	}
}
