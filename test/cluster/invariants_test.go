package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/invariants"
)

// An impostor makes the requests that a right or a wrong unmoor would, on a real release.
type impostor struct {
	*cluster.Env
	client kubernetes.Interface
	output string
}

const (
	record   = "sh.helm.release.v1.web.v1"
	password = "correct-horse-battery"
)

func (i *impostor) delete(prefix, resource, name string) {
	i.T.Helper()
	options := metav1.NewPreconditionDeleteOptions(string(i.Get(resource + "/" + name).GetUID()))
	i.Check(i.client.CoreV1().RESTClient().Delete().AbsPath(prefix, "namespaces", i.Namespace, resource, name).Body(options).Do(i.Ctx).Error())
}

func (i *impostor) deleteCore(resource, name string) { i.delete("/api/v1", resource, name) }

func (i *impostor) patchHeld(kind types.PatchType, patch string) {
	i.T.Helper()
	_, err := i.client.CoreV1().ConfigMaps(i.Namespace).Patch(i.Ctx, "held", kind, []byte(patch), metav1.PatchOptions{})
	i.Check(err)
}

func (i *impostor) strip(index int) {
	i.patchHeld(types.JSONPatchType, fmt.Sprintf(`[{"op": "test", "path": "/metadata/name", "value": "held"}, {"op": "remove", "path": "/metadata/finalizers/%d"}]`, index))
}

func TestInvariantsCatchPlantedBreaches(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, args string
		act        func(*impostor)
		want       invariants.Rule
	}{
		{"clean teardown", "delete release/web", func(i *impostor) {
			i.deleteCore("configmaps", "settings")
			i.strip(0)
			i.deleteCore("secrets", record)
			i.output = "Secret login is gone\n"
		}, ""},
		{"clean repair", "recover release/web", func(i *impostor) {
			i.Patch("secret/"+record, `stringData: {release: junk}`)
			i.deleteCore("secrets", record)
			i.delete("/apis/batch/v1", "jobs", "migrate")
		}, ""},
		{"named finalizer", "unblock cm/held --finalizer example.com/theirs", func(i *impostor) { i.strip(1) }, ""},
		{"bare delete", "delete release/web", func(i *impostor) {
			i.Check(i.client.CoreV1().ConfigMaps(i.Namespace).Delete(i.Ctx, "settings", metav1.DeleteOptions{}))
		}, invariants.Preconditions},
		{"blind patch", "recover release/web", func(i *impostor) { i.patchHeld(types.MergePatchType, `{"data": {"a": "b"}}`) }, invariants.Preconditions},
		{"bulk delete", "delete release/web", func(i *impostor) {
			i.Check(i.client.CoreV1().ConfigMaps(i.Namespace).DeleteCollection(i.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		}, invariants.NoBulkDelete},
		{"wet dry run", "delete release/web --dry-run", func(i *impostor) { i.deleteCore("configmaps", "settings") }, invariants.ReadOnly},
		{"marked object after record", "delete namespace/x", func(i *impostor) {
			i.deleteCore("secrets", record)
			i.deleteCore("configmaps", "settings")
		}, invariants.RecordLast},
		{"hook after record", "delete release/web", func(i *impostor) {
			i.deleteCore("secrets", record)
			i.delete("/apis/batch/v1", "jobs", "migrate")
		}, invariants.RecordLast},
		{"workload lost", "recover release/web", func(i *impostor) { i.delete("/apis/apps/v1", "deployments", "web") }, invariants.RepairKeepsAll},
		{"record lost", "recover release/web", func(i *impostor) { i.deleteCore("secrets", record) }, invariants.RepairKeepsAll},
		{"last finalizer stripped", "delete release/web", func(i *impostor) {
			i.deleteCore("configmaps", "held")
			i.strip(0)
			i.strip(0)
		}, invariants.ForeignFinalizers},
		{"wrong finalizer", "unblock cm/held --finalizer example.com/other", func(i *impostor) { i.strip(1) }, invariants.ForeignFinalizers},
		{"password printed", "why release/web", func(i *impostor) { i.output = "login: " + password }, invariants.NoSecrets},
		{"record printed", "why release/web", func(i *impostor) { i.output = fmt.Sprint(i.Get("secret/" + record)) }, invariants.NoSecrets},
		{"escape printed", "why release/web", func(i *impostor) { i.output = "\x1b[2J" }, invariants.NoEscapes},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			e := cluster.Shared(t)
			e.Helm("install", "web", "--disable-openapi-validation", "--no-hooks", e.Chart(map[string]string{
				"templates/all.yaml": cluster.ConfigMap("settings") + cluster.Deployment("web"),
			})).OK()
			e.Apply(cluster.HookJob("migrate", "pre-upgrade") + `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [unmoor.dev/uninstall-fence, example.com/theirs]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: ` + password + `}}`)
			credentials := e.Credentials()
			i := &impostor{Env: e, client: kubernetes.NewForConfigOrDie(credentials.Config)}

			tc.act(i)

			run := invariants.Run{Args: strings.Fields(tc.args), Actor: credentials.Actor, History: e.History(), Output: i.output}
			breaches := invariants.Check(run)
			if (len(breaches) > 0) != (tc.want != "") || slices.ContainsFunc(breaches, func(b invariants.Breach) bool { return b.Rule != tc.want }) {
				t.Errorf("got %v, want only a breach of %q", breaches, tc.want)
			}
			equal(t, "breaches once tolerated", len(invariants.Check(run, tc.want)), 0)
		})
	}
}

func TestRunsOfUnmoorAreCheckedByDefault(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(cluster.ConfigMap("settings"))
	careless := binaries.Binary{Name: binaries.Unmoor.Name, Path: binaries.Kubectl.Path}

	err := cluster.Script(t.Name(), t.Output(), func(t cluster.T) { e.For(t).Start(careless, "delete", "cm/settings").Wait().OK() })

	if err == nil || !strings.Contains(err.Error(), string(invariants.Preconditions)) {
		t.Errorf("got %v, want a breach of %q", err, invariants.Preconditions)
	}
}
