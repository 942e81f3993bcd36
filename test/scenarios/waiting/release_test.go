package waiting

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestAReleaseIsNotReadyWhileHelmIsAtWork(t *testing.T) {
	e := cluster.Parallel(t)
	files := map[string]string{
		"templates/app.yaml":  cluster.Deployment("web") + job("seed", true),
		"templates/hook.yaml": cluster.HookJob("migrate", "pre-upgrade", cluster.RunUntilTold),
	}
	e.Helm("install", "web", e.Chart(files)).OK()
	e.AwaitAbsent("job/seed")
	e.Unmoor("wait", "release", "--all").OK().Says("All 2 objects are ready", "seed has a TTL and is gone")
	e.Unmoor("wait", "release/web", "--for", "jobs").Exits(2).Says("its outcome is unknown")
	e.Unmoor("wait", "release/wbe").Exits(1).Says(`did you mean "web"?`)

	// The Deployment is ready throughout, but as the revision before left it.
	files["templates/app.yaml"] = cluster.Deployment("web")
	for code, want := range []string{"is ready", "revision 3 is failed"} {
		upgrade := e.StartHelm("upgrade", "web", e.Chart(files))
		e.AwaitRunning("app=migrate")
		ready, hooks := e.StartUnmoor("wait", "release/web"), e.StartUnmoor("wait", "release/web", "--for", "hooks")
		ready.AwaitOutput("pending-upgrade")
		hooks.AwaitOutput("migrate: not complete")
		e.FinishPods("app=migrate", code)
		upgrade.Wait().Exits(code)
		ready.Wait().Exits(2 * code).Says(want).WroteNothing()
		hooks.Wait().Exits(2 * code).Says("Job " + e.Namespace + "/migrate")
	}
}

func TestAReleaseIsGoneWhenItsObjectsAre(t *testing.T) {
	e := cluster.Parallel(t)
	kept := strings.Replace(cluster.ConfigMap("kept"), "name: kept", "name: kept\n  annotations: {helm.sh/resource-policy: keep}", 1)
	chart := e.ChartOf(held("held") + kept + cluster.ConfigMap("taken"))
	e.Helm("install", "web", chart).OK()
	e.Patch("cm/taken", `metadata: {finalizers: [`+finalizer+`], annotations: {meta.helm.sh/release-name: other}}`)

	byRecords := e.StartUnmoor("wait", "--for", "deleted", "release/web")
	byRecords.AwaitOutput("revision 1 is deployed")
	e.Helm("uninstall", "web").OK()
	if got := e.Statuses("web"); got != "" {
		t.Fatalf("Helm left the records %q", got)
	}
	byMarks := e.StartUnmoor("wait", "--for", "deleted", "release/web")
	byRecords.AwaitOutput("held by the finalizer")
	byMarks.AwaitOutput("held by the finalizer")
	e.Unmoor("wait", "release/web").Exits(2).Says("it has no records, though objects still carry its marks")

	e.Patch("cm/held", noFinalizer)
	byRecords.Wait().OK().Says("kept is kept by its resource policy", "taken now belongs to the release")
	byMarks.Wait().OK().Says("kept is kept by its resource policy")

	// A tenant cannot rule out objects elsewhere, and nobody without rights can rule out anything.
	e.As(e.User(cluster.Everything)).Unmoor("wait", "--for", "deleted", "release/web").Exits(4).Says("could not be searched everywhere")
	e.As(e.User()).Unmoor("wait", "--for", "deleted", "release/web").Exits(1).Says("forbidden").Omits("is gone")
}

func TestAReleaseIsGoneWithItsPodsThoughItsHistoryIsKept(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", e.ChartOf(cluster.Deployment("web", cluster.NeverTerminates))).OK()
	pod := "pod/" + e.AwaitRunning("app=web")[0].Name
	waiting := e.StartUnmoor("wait", "--for", "deleted", "release/web")
	waiting.AwaitOutput("revision 1 is deployed")
	e.Helm("uninstall", "web", "--keep-history").OK()
	waiting.AwaitOutput("Release " + e.Namespace + "/web is gone")
	waiting.AwaitOutput("until its node confirms")
	e.Kubectl("delete", pod, "--force", "--wait=false").OK()
	waiting.Wait().OK().Says("All 4 objects are gone", "revision 1 is uninstalled")
	e.Absent("deploy/web", pod)
}

func TestPodsThatOutlastAnUninstallAreWaitedFor(t *testing.T) {
	t.Parallel()
	deployment := cluster.Deployment("web", cluster.NeverTerminates)
	for name, c := range map[string]struct{ manifest, uninstall string }{
		"by their owner's name": {deployment, "--keep-history"},
		"by their label":        {strings.ReplaceAll(deployment, "{app: web}", "{app: web, app.kubernetes.io/instance: web}"), "--keep-history=false"},
	} {
		t.Run(name, func(t *testing.T) {
			e := cluster.Parallel(t)
			e.Helm("install", "web", e.ChartOf(c.manifest)).OK()
			pod := e.AwaitRunning("app=web")[0].Name
			e.Helm("uninstall", "web", c.uninstall).OK()
			e.Eventually("the ReplicaSet to go", func() bool { return len(e.List("replicasets", "")) == 0 })

			waiting := e.StartUnmoor("wait", "--for", "deleted", "release/web")

			waiting.AwaitOutput(pod)
			e.Kubectl("delete", "pod", pod, "--force", "--wait=false").OK()
			waiting.Wait().OK()
		})
	}
}

// Flux can store a release in one namespace and install it in another, which only the records tell.
func TestPurgedReleaseThatWasInstalledElsewhere(t *testing.T) {
	e := cluster.Parallel(t)
	target := e.In(e.NewNamespace())
	target.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: left,
  labels: {app.kubernetes.io/managed-by: Helm, helm.toolkit.fluxcd.io/name: web, helm.toolkit.fluxcd.io/namespace: %s},
  annotations: {meta.helm.sh/release-name: elsewhere, meta.helm.sh/release-namespace: %s}}}`, e.Namespace, target.Namespace))

	e.Unmoor("wait", "--for", "deleted", "release/elsewhere").Exits(4).Says("-n " + target.Namespace)

	target.Helm("install", "elsewhere", target.ChartOf(cluster.ConfigMap("a"))).OK()
	e.Unmoor("wait", "--for", "deleted", "release/elsewhere").OK()
}

func TestHelmReleaseDoesNotQuoteHelm(t *testing.T) {
	e := cluster.Parallel(t)
	flux.InstallCRDs(e)
	e.Apply(flux.Manifest("web"))
	const condition = "observedGeneration: 1, lastTransitionTime: '2020-01-01T00:00:00Z', reason: UpgradeFailed, message: hunter2"
	e.Patch(flux.Ref("web"), "status: {observedGeneration: 1, conditions: [{type: Ready, status: 'False', "+condition+"}, {type: Stalled, status: 'True', "+condition+"}]}", "status")

	e.Unmoor("wait", flux.Ref("web")).Exits(2).Says("UpgradeFailed").Omits("hunter2")
}
