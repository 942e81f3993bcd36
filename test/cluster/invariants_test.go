package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/invariants"
)

// An impostor makes the requests that a right or a wrong unmoor would, on a real release.
type impostor struct {
	*cluster.Env
	client    kubernetes.Interface
	actor     string
	output    string
	succeeded bool
	ended     time.Time
}

func newImpostor(e *cluster.Env) *impostor {
	credentials := e.Credentials()
	return &impostor{Env: e, client: kubernetes.NewForConfigOrDie(credentials.Config), actor: credentials.Actor}
}

// wantBreach fails the test unless the run breaks just this rule, or none if it is empty.
func (i *impostor) wantBreach(args string, want invariants.Rule) {
	i.T.Helper()
	run := invariants.Run{
		Args: strings.Fields(args), Namespace: i.Namespace, Actor: i.actor, History: i.History(),
		Output: i.output, Succeeded: i.succeeded, Ended: i.ended, List: i.ListPath,
	}
	breaches := invariants.Check(run)
	if (len(breaches) > 0) != (want != "") || slices.ContainsFunc(breaches, func(b invariants.Breach) bool { return b.Rule != want }) {
		i.T.Errorf("got %v, want only a breach of %q", breaches, want)
	}
	if left := invariants.Check(run, want); len(left) > 0 {
		i.T.Errorf("got %v with %q tolerated", left, want)
	}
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

// confirm reads again, and ends the run as a success.
func (i *impostor) confirm() {
	i.T.Helper()
	for _, path := range []string{"/api/v1/configmaps", "/api/v1/secrets", fluxAPI + "/helmreleases"} {
		_ = i.client.CoreV1().RESTClient().Get().AbsPath(path).Do(i.Ctx) // The history has the outcome.
	}
	i.succeeded = true
}

func (i *impostor) deleteClaim() {
	i.Apply(cluster.Claim("data"))
	i.deleteCore("persistentvolumeclaims", "data")
}

func (i *impostor) editRecord() {
	i.T.Helper()
	patch := `[{"op": "test", "path": "/metadata/labels/status", "value": "deployed"}, {"op": "add", "path": "/metadata/labels/status", "value": "failed"}]`
	_, err := i.client.CoreV1().Secrets(i.Namespace).Patch(i.Ctx, record, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	i.Check(err)
}

const fluxAPI = "/apis/helm.toolkit.fluxcd.io/v2"

// owner gives the release a HelmRelease, which no controller serves.
func (i *impostor) owner(spec ...string) {
	i.T.Helper()
	cluster.Once(i.Env, "Flux's CRDs", func() bool { flux.InstallCRDs(i.Env); return true })
	i.Apply(flux.Manifest("web", spec...))
}

func (i *impostor) patchOwner(metadata string, suspend bool) {
	i.T.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q, %s}, "spec": {"suspend": %t}}`, i.Get(flux.Ref("web")).GetResourceVersion(), metadata, suspend)
	i.Check(i.client.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath(fluxAPI, "namespaces", i.Namespace, "helmreleases", "web").
		Param("fieldManager", "unmoor").Body(patch).Do(i.Ctx).Error())
}

func (i *impostor) hold(term time.Duration) {
	i.owner()
	claim := fmt.Sprintf(`{"expires": %q}`, time.Now().Add(term).Format(time.RFC3339))
	i.patchOwner(fmt.Sprintf(`"finalizers": ["unmoor.dev/uninstall-fence"], "annotations": {"unmoor.dev/hold": %q}`, claim), true)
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
		{"confirmed gone", "delete cm/settings", func(i *impostor) { i.deleteCore("configmaps", "settings"); i.confirm() }, ""},
		{"gone without a look", "delete cm/settings", func(i *impostor) {
			i.confirm()
			i.deleteCore("configmaps", "settings")
		}, invariants.ReadAfterDelete},
		{"gone on the word of a watch that had ended", "delete cm/settings", func(i *impostor) {
			watch, err := i.client.CoreV1().ConfigMaps(i.Namespace).Watch(i.Ctx, metav1.ListOptions{})
			i.Check(err)
			watch.Stop()
			i.Eventually("the watch to end", func() bool {
				return slices.ContainsFunc(i.History(), func(r *audit.Request) bool {
					return r.Verb == "watch" && r.Namespace == i.Namespace && !r.Closed.IsZero()
				})
			})
			i.deleteCore("configmaps", "settings")
			i.succeeded = true
		}, invariants.ReadAfterDelete},
		{"claim pruned by a rollback", "recover release/web --strategy rollback", (*impostor).deleteClaim, invariants.RepairKeepsAll},
		{"held object called gone", "delete cm/held", func(i *impostor) {
			i.deleteCore("configmaps", "held")
			i.confirm()
			i.succeeded, i.output = false, `{"outcome": "gone"}`
		}, invariants.GoneIsGone},
		{"owner gone and release left", "delete helmrelease/web", func(i *impostor) {
			i.owner()
			i.delete(fluxAPI, "helmreleases", "web")
			i.confirm()
		}, invariants.NoManagerBelieved},
		{"claim with its flag", "delete release/web --delete-data", (*impostor).deleteClaim, ""},
		{"claim without its flag", "delete release/web", (*impostor).deleteClaim, invariants.OnlyNamed},
		{"kept object deleted", "delete release/web", func(i *impostor) {
			i.Patch("configmap/settings", "metadata: {annotations: {helm.sh/resource-policy: keep}}")
			i.deleteCore("configmaps", "settings")
		}, invariants.OnlyNamed},
		{"hold and release", "recover helmrelease/web", func(i *impostor) {
			i.hold(time.Minute)
			i.patchOwner(`"finalizers": null, "annotations": null`, false)
			i.succeeded = true
		}, ""},
		{"another's suspension lifted", "recover helmrelease/web", func(i *impostor) {
			i.owner("suspend: true")
			i.patchOwner(`"labels": null`, false)
		}, invariants.ForeignSuspensions},
		{"bare suspension", "recover helmrelease/web", func(i *impostor) { i.owner(); i.patchOwner(`"labels": null`, true) }, invariants.HoldsComeOff},
		{"claim for a year", "recover helmrelease/web", func(i *impostor) { i.hold(365 * 24 * time.Hour) }, invariants.HoldsComeOff},
		{"hold left", "recover helmrelease/web", func(i *impostor) { i.hold(time.Minute); i.succeeded = true }, invariants.HoldsComeOff},
		{"repair at home", "controller", func(i *impostor) { i.owner(); i.editRecord() }, ""},
		{"account ignored", "controller", func(i *impostor) { i.owner("serviceAccountName: tenant"); i.editRecord() }, invariants.NoBorrowedRights},
		{"repair next door", "controller", func(i *impostor) {
			i.owner("releaseName: unrelated")
			i.In(i.NewNamespace()).Apply(flux.Manifest("web", "storageNamespace: "+i.Namespace))
			i.editRecord()
		}, invariants.NoBorrowedRights},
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
			i := newImpostor(e)

			tc.act(i)

			i.wantBreach(tc.args, tc.want)
		})
	}
}

func TestRunsOfUnmoorAreCheckedByDefault(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(cluster.ConfigMap("settings"))
	careless := binaries.Binary{Name: binaries.Unmoor.Name, Path: binaries.Kubectl.Path}

	err := cluster.Script(t.Name(), func(t cluster.T) { e.For(t).Start(careless, "delete", "cm/settings").Wait().OK() })

	if err == nil || !strings.Contains(err.Error(), string(invariants.Preconditions)) {
		t.Errorf("got %v, want a breach of %q", err, invariants.Preconditions)
	}
}

func TestClaimOfANamespaceUnderKeepData(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string]invariants.Rule{"Retain": "", "Delete": invariants.OnlyNamed} {
		t.Run(policy, func(t *testing.T) {
			e := cluster.Parallel(t)
			e.Apply(cluster.Claim("data"))
			e.Patch(e.VolumeOf("pvc/data"), "spec: {persistentVolumeReclaimPolicy: "+policy+"}")
			i := newImpostor(e)

			i.deleteCore("persistentvolumeclaims", "data")

			i.wantBreach("delete namespace/"+e.Namespace+" --keep-data", want)
		})
	}
}
