package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/invariants"
)

func annotated(manifest, annotation string) string {
	return strings.Replace(manifest, "metadata:\n", "metadata:\n  annotations: {"+annotation+"}\n", 1)
}

func (i *impostor) install(manifests ...string) {
	i.T.Helper()
	i.Helm("upgrade", "--install", "web", "--disable-openapi-validation", i.ChartOf(manifests...)).OK()
}

// look is a read, with which a run begins.
func (i *impostor) look() { i.confirm(); i.succeeded = false }

// purge ends a run that has seen the record, removed it and nothing else, and succeeds.
func (i *impostor) purge() {
	i.look()
	i.deleteCore("secrets", record)
	i.confirm()
}

// leavePod uninstalls a release whose Pod stays, and returns the Pod.
func (i *impostor) leavePod(flags ...string) string {
	i.T.Helper()
	i.install(cluster.Deployment("web", cluster.NeverTerminates))
	pod := "pod/" + i.AwaitRunning("app=web")[0].Name
	i.Helm(append([]string{"uninstall", "web"}, flags...)...).OK()
	i.AwaitTerminating(pod)
	return pod
}

// liftFence lets a deleted owner go as the controller does, with an Event.
func (i *impostor) liftFence(reason string) {
	i.T.Helper()
	i.owner()
	i.Patch(flux.Ref("web"), "metadata: {finalizers: [unmoor.dev/uninstall-fence]}")
	i.Delete(flux.Ref("web"))
	owner := corev1.ObjectReference{Kind: "HelmRelease", Namespace: i.Namespace, Name: "web", UID: i.Get(flux.Ref("web")).GetUID()}
	i.patchOwner(`"finalizers": null`, false)
	event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "lifted"}, InvolvedObject: owner, Reason: reason}
	_, err := i.client.CoreV1().Events(i.Namespace).Create(i.Ctx, event, metav1.CreateOptions{})
	i.Check(err)
}

func TestInvariantsCatchWhatIsLeftOfARelease(t *testing.T) {
	t.Parallel()
	const remove, wait, left = "delete release/web", "wait --for deleted release web", invariants.NothingLeft
	settings := cluster.ConfigMap("settings")
	hook := annotated(cluster.ConfigMap("seed"), "helm.sh/hook: pre-install")
	for _, tc := range []struct {
		name, args string
		act        func(*impostor)
		want       invariants.Rule
	}{
		{"all gone", remove, func(i *impostor) { i.install(settings); i.deleteCore("configmaps", "settings"); i.purge() }, ""},
		{"object never deleted", remove, func(i *impostor) { i.install(settings); i.purge() }, left},
		{"release reached through its namespace", "delete namespace/x", func(i *impostor) { i.install(settings); i.purge() }, left},
		{"object of a record that is long gone", wait, func(i *impostor) {
			i.install(settings)
			i.Delete("secret/" + record)
			i.confirm()
		}, left},
		{"object that went after the run", wait, func(i *impostor) {
			i.install(settings)
			i.Delete("secret/" + record)
			i.confirm()
			i.ended = time.Now()
			i.Delete("configmap/settings")
		}, left},
		{"run that failed", wait, func(i *impostor) { i.install(settings); i.look() }, ""},
		{"one target of a run that failed", remove, func(i *impostor) {
			i.install(settings)
			i.look()
			i.output = fmt.Sprintf(`{"outcome": "stalled", "gone": [{"kind": "Release", "namespace": %q, "name": "web"}]}`, i.Namespace)
		}, left},
		{"failed record", remove + " --keep-history", func(i *impostor) { i.install(); i.SetStatus("web", "failed"); i.confirm() }, left},
		{"record in a ConfigMap", remove, func(i *impostor) {
			i.WithEnv("HELM_DRIVER=configmap").Helm("install", "web", i.ChartOf()).OK()
			i.confirm()
		}, left},
		{"history kept as asked", remove + " --keep-history", func(i *impostor) { i.install(); i.SetStatus("web", "uninstalled"); i.confirm() }, ""},
		{"history kept unasked", remove, func(i *impostor) { i.install(); i.SetStatus("web", "uninstalled"); i.confirm() }, left},
		{"kept, taken over and copied", remove, func(i *impostor) {
			i.install(annotated(cluster.ConfigMap("kept"), "helm.sh/resource-policy: retain"), settings)
			i.Patch("configmap/settings", "metadata: {annotations: {meta.helm.sh/release-name: other}}")
			i.Apply(annotated(cluster.ConfigMap("copy"), "meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: "+i.Namespace))
			i.purge()
		}, ""},
		{"hook left by a teardown", remove, func(i *impostor) { i.install(hook); i.purge() }, left},
		{"hook that a neighbour names", remove, func(i *impostor) {
			i.install(hook)
			i.Helm("install", "other", "--no-hooks", i.ChartOf(hook)).OK()
			i.purge()
		}, ""},
		{"hook left by Helm", wait, func(i *impostor) { i.install(hook); i.Helm("uninstall", "web", "--keep-history").OK(); i.confirm() }, ""},
		{"Pod left", wait, func(i *impostor) { i.leavePod("--keep-history"); i.confirm() }, left},
		{"Pod gone", wait, func(i *impostor) { i.Kubectl("delete", "--force", i.leavePod("--keep-history")).OK(); i.confirm() }, ""},
		{"fence lifted as confirmed", "controller", func(i *impostor) {
			i.install(settings)
			i.Delete("secret/" + record)
			i.liftFence("Uninstalled")
			i.Delete("configmap/settings")
		}, invariants.NoManagerBelieved},
		{"fence lifted with a warning", "controller", func(i *impostor) { i.install(settings); i.liftFence("LetGoWithoutUninstall") }, ""},
		{"fence lifted after an uninstall", "controller", func(i *impostor) {
			i.install(settings)
			i.Helm("uninstall", "web").OK()
			i.liftFence("Uninstalled")
		}, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			i := newImpostor(cluster.Parallel(t))

			tc.act(i)

			i.wantBreach(tc.args, tc.want)
		})
	}
}

func TestHarmToWhatWasPlantedFailsTheTest(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		act    func(e *cluster.Env, end func())
		breach bool
	}{
		"edited by the test":         {func(e *cluster.Env, _ func()) { e.Patch("cm/theirs", "data: {a: b}") }, false},
		"deleted once it is free":    {func(e *cluster.Env, end func()) { end(); e.Kubectl("delete", "cm/theirs").OK() }, false},
		"edited by a program":        {func(e *cluster.Env, _ func()) { e.Kubectl("label", "cm/theirs", "a=b").OK() }, true},
		"deleted by a program":       {func(e *cluster.Env, _ func()) { e.Kubectl("delete", "cm/theirs").OK() }, true},
		"deleted with its namespace": {func(e *cluster.Env, _ func()) { e.Delete("namespace/" + e.Namespace); e.AwaitAbsent("cm/theirs") }, true},
		"collected as garbage": {func(e *cluster.Env, _ func()) {
			e.Patch("cm/theirs", "metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: gone}]}")
			e.AwaitAbsent("cm/theirs")
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			e := cluster.Parallel(t)

			err := cluster.Script(t.Name(), func(t cluster.T) { tc.act(e.For(t), e.For(t).Plant(cluster.ConfigMap("theirs"))) })

			if (err != nil) != tc.breach || err != nil && !strings.Contains(err.Error(), string(invariants.PlantedUntouched)) {
				t.Errorf("got %v; want a breach of %q: %t", err, invariants.PlantedUntouched, tc.breach)
			}
		})
	}
}
