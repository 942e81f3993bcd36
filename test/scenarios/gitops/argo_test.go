package gitops_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/argo"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// stuckInHook returns an Application with a claim, whose next sync waits for a hook that does not end.
func stuckInHook(e *cluster.Env) owner {
	e.T.Helper()
	cd, first := argo.Start(e), cluster.ConfigMap("a")+cluster.Claim("data")
	o := application(e, "web", first)
	cd.Commit("web", first+cluster.ConfigMap("next")+argo.Hook("migrate", "PreSync", cluster.ImagePullFailure))
	cd.Refresh("web")
	cd.AwaitHook("web")
	e.Eventually("the hook's Pod to fail", func() bool {
		pods := e.Pods("app=migrate")
		return len(pods) > 0 && len(pods[0].Status.ContainerStatuses) > 0
	})
	return o
}

func TestArgoStuck(t *testing.T) {
	t.Parallel()
	finish := func(e *cluster.Env, o owner, id string, texts ...string) {
		e.T.Helper()
		diagnosis := run(o.Env, 2, "why", o.ref).advisesOnlyTeardown()
		diagnosis.has(id, texts...)
		o.Unmoor("scan", "--older-than=0").Exits(2).Says(id)
		run(o.Env, 3, "recover", o.ref, "--yes", "--assume-dead", "--stop-hooks").has("operation-would-cascade")
		e.Follow("Delete", diagnosis.has("object-held").Command).Exits(3).Says("--keep-data")
		o.remove(0, "--keep-data", "--cascade")
		o.Absent(o.ref)
		e.Absent("configmap/a")
		e.Present("pvc/data")
	}
	manifests := cluster.ConfigMap("a") + cluster.Claim("data")
	scenario(t, "its project is missing", func(e *cluster.Env) {
		cd := argo.Start(e)
		cd.Home.Apply(argo.Project(e.Namespace))
		o := application(e, "web", manifests, "spec: {project: "+e.Namespace+"}")
		o.Delete("appproject/" + e.Namespace)
		cd.Await("web", "without a project", func(app *unstructured.Unstructured) bool {
			cd.Refresh("web")
			return strings.Contains(fmt.Sprint(app.Object["status"]), "InvalidSpecError")
		})
		o.Delete(o.ref)
		finish(e, o, "project-missing", e.Namespace)
	})
	scenario(t, "a sync hook runs", func(e *cluster.Env) {
		o := stuckInHook(e)
		o.Delete(o.ref)
		finish(e, o, "operation-stuck", "migrate")
		e.Absent("job/migrate", "configmap/next")
	})
	scenario(t, "it is to be skipped", func(e *cluster.Env) {
		o := application(e, "web", manifests)
		o.Patch(o.ref, managers["Application"].suspend)
		o.Delete(o.ref)
		finish(e, o, "owner-suspended")
	})
	scenario(t, "it waits for a confirmation", func(e *cluster.Env) {
		o := application(e, "web", manifests, "spec: {syncPolicy: {syncOptions: [Delete=confirm]}}")
		o.remove(3, "--keep-data").has("manager-would-leave", "Delete=confirm")
		o.Delete(o.ref)
		finish(e, o, "deletion-unconfirmed")
	})
	scenario(t, "an object is held", func(e *cluster.Env) {
		o := application(e, "web", manifests+cluster.ConfigMap("gate"))
		hold(e, "configmap/gate")
		e.Delete("configmap/gate")
		argo.Start(e).Refresh("web")
		o.Delete(o.ref)
		o.Unmoor("why", o.ref).Says("gate", "example.com/hold")
		run(e, 2, "scan", "--older-than=0").advisesOnlyTeardown().has("object-held", "gate")
		run(e, 3, "unblock", "configmap/gate", "--finalizer=example.com/hold", "--assume-dead", "--yes").has("unblock-deletes-data", "data")
		running := o.StartUnmoor("delete", o.ref, "--yes", "--keep-data")
		running.Await("the teardown to begin", func() bool { return o.Get(o.ref).GetAnnotations()["unmoor.dev/teardown"] != "" })

		run(e, 0, "unblock", "configmap/gate", "--finalizer=example.com/hold", "--assume-dead", "--yes")

		running.Wait().OK()
		e.Present("pvc/data")
	})
}

func TestOperation(t *testing.T) {
	t.Parallel()
	scenario(t, "is ended by recover", func(e *cluster.Env) {
		o := stuckInHook(e)
		e.Follow("Recover", o.why(2).has("operation-stuck", "migrate").Command).Exits(3).Says("--stop-hooks").WroteNothing()

		run(o.Env, 0, "recover", o.ref, "--yes", "--older-than=0", "--stop-hooks")

		e.AwaitAbsent("job/migrate")
		o.commit(cluster.ConfigMap("a") + cluster.Claim("data") + cluster.ConfigMap("fixed"))
		e.Present("configmap/a", "pvc/data", "configmap/fixed")
		run(o.Env, 0, "recover", o.ref, "--yes").WroteNothing()
	})
	scenario(t, "is ended by delete", func(e *cluster.Env) {
		o := stuckInHook(e)
		o.remove(0, "--keep-data")
		e.Absent("job/migrate", "configmap/a", "configmap/next")
		e.Present("pvc/data")
	})
}

func TestDeleteHooks(t *testing.T) {
	t.Parallel()
	deploy := func(e *cluster.Env, before ...string) owner {
		o := application(e, "web", cluster.ConfigMap("a")+cluster.Claim("data")+argo.Hook("before", "PreDelete", before...)+argo.Hook("after", "PostDelete"))
		argo.Start(e).Await("web", "given the finalizers of its hooks", func(app *unstructured.Unstructured) bool { return len(app.GetFinalizers()) == 5 })
		return o
	}
	writes := func(e *cluster.Env) audit.Requests {
		return e.History().Writes().Where(func(r *audit.Request) bool { return r.Namespace == e.Namespace && r.Succeeded() })
	}
	made := func(e *cluster.Env, job string) int {
		return slices.IndexFunc(writes(e), func(r *audit.Request) bool {
			return r.Resource == "jobs" && r.Name == job && r.Code == http.StatusCreated
		})
	}
	scenario(t, "run around the teardown", func(e *cluster.Env) {
		o := deploy(e)
		o.remove(3, "--keep-data").has("hooks-undecided", "pre-delete and post-delete")

		removal := o.remove(0, "--keep-data", "--run-hooks")

		deleted := writes(e).Index("delete", "configmaps", "a")
		if before, after := made(e, "before"), made(e, "after"); before < 0 || before > deleted || after < deleted || writes(e)[deleted].Actor != removal.Actor {
			e.T.Errorf("want unmoor's delete between the hooks, got:\n%s", writes(e))
		}
		e.Absent("job/before", "job/after")
		e.Present("pvc/data")
	})
	scenario(t, "are skipped", func(e *cluster.Env) {
		deploy(e).remove(0, "--keep-data", "--no-hooks").has("hooks-skipped")
		if made(e, "before") >= 0 || made(e, "after") >= 0 {
			e.T.Errorf("a hook ran:\n%s", writes(e))
		}
	})
	scenario(t, "one that fails stops the teardown", func(e *cluster.Env) {
		o := deploy(e, cluster.Fails)
		o.remove(2, "--delete-data", "--run-hooks").has("hook-stopped-teardown")
		o.remove(2, "--delete-data", "--run-hooks").has("hook-stopped-teardown")
		e.Present("configmap/a", "pvc/data")

		o.remove(0, "--delete-data", "--no-hooks")

		e.Absent("configmap/a", "job/before")
	})
}

func TestApplicationWhoseSourceDoesNotRender(t *testing.T) {
	e := cluster.Parallel(t)
	crd := "crd/things." + e.Group()
	o := application(e, "web", cluster.ConfigMap("gate")+cluster.CRD("Thing", e.Group()))
	o.remove(0, "--dry-run").has("crd-left", "things")
	hold(e, "configmap/gate")
	o.stall(e, "--delete-crds")
	o.Patch(o.ref, "spec: {source: {path: missing}}")
	argo.Start(e).Refresh("web")
	letGo(e, "configmap/gate")

	o.remove(0, "--delete-crds").has("hooks-skipped", "cannot read the source")

	e.Absent(crd)
}

func TestSyncOptions(t *testing.T) {
	t.Parallel()
	scenario(t, "Prune=false spares nothing", func(e *cluster.Env) {
		application(e, "web", annotated(cluster.Claim("data"), "argocd.argoproj.io/sync-options: Prune=false")).remove(3).has("data-undecided")
	})
	scenario(t, "Delete=false on the Application spares all", func(e *cluster.Env) {
		application(e, "web", cluster.Claim("data"), "spec: {syncPolicy: {syncOptions: [Delete=false]}}").remove(0, "--delete-data").has("kept-by-policy")
		e.Present("pvc/data")
	})
	scenario(t, "what protects a claim outlasts self-heal", func(e *cluster.Env) {
		claim := annotated(cluster.Claim("data"), "argocd.argoproj.io/sync-options: Validate=false")
		o := application(e, "web", claim, "spec: {syncPolicy: {automated: {selfHeal: true}}}")
		noHold := o.WithProxy(func(apiServer http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/applications/") {
					http.Error(w, "not now", http.StatusForbidden)
					return
				}
				apiServer.ServeHTTP(w, r)
			})
		})
		remove(noHold, 2, o.ref, "--keep-data")
		o.commit(claim + cluster.ConfigMap("a"))
		o.Delete(o.ref)
		o.AwaitAbsent(o.ref)
		e.Present("pvc/data")
	})
}

func TestApplicationOfAnotherCluster(t *testing.T) {
	e := cluster.Parallel(t)
	cd := argo.Start(e)
	o := application(e, "web", cluster.ConfigMap("a"))
	e.Planted("configmap/a")
	for _, destination := range []string{"server: 'https://127.0.0.1:1'", "server: null, name: staging"} {
		o.Patch(o.ref, "spec: {destination: {"+destination+"}}")
		refused := o.remove(2)
		refused.WroteNothing()
		refused.has("remote-unverified")
	}
	cd.Refresh("web")
	waiting := o.StartUnmoor("wait", "--for", "deleted", o.ref)
	waiting.AwaitOutput("Application")

	// Argo CD does not know that cluster, so it lets the Application go.
	o.Delete(o.ref)

	waiting.Wait().Exits(4).Says("another cluster")
}

func TestApplicationOfASet(t *testing.T) {
	e := cluster.Parallel(t)
	cd, set := argo.Start(e), "applicationset/"+e.Namespace
	cd.Home.Apply("{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: " + e.Namespace + "}}")
	owned := fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: %s, uid: %s, controller: true}]}",
		e.Namespace, cd.Home.Get(set).GetUID())
	o := application(e, "web", cluster.ConfigMap("a"), owned)
	application(e, "sibling", cluster.ConfigMap("theirs"), owned)
	e.NoticeCRDs() // Until the garbage collector knows Applications, it orphans none, and collects them later.
	e.Planted("configmap/theirs")
	remove(o.Env, 3, set).has("owner-would-return", "ApplicationSet")

	e.Follow("DeleteOwnerAlone", o.remove(3).has("owner-would-return", "ApplicationSet").Command).OK()

	o.remove(0)
	e.Absent("configmap/a")
}

func TestAppOfAppsWithItsProject(t *testing.T) {
	e := cluster.Parallel(t)
	cd := argo.Start(e)
	cd.Commit("child", cluster.ConfigMap("inner"))
	o := application(e, "root", argo.Project(e.Namespace)+cd.Manifest("child", "spec: {project: "+e.Namespace+"}"))
	cd.AwaitSynced("child")

	writes := o.remove(0).Writes()

	last := slices.Clone(writes)
	slices.Reverse(last)
	if project := writes.Index("delete", "appprojects.argoproj.io", e.Namespace); project < len(writes)-1-last.Index("patch", argo.Type, cd.Name("child")) {
		t.Errorf("want the project to outlast its Application, got:\n%s", writes)
	}
	e.Absent("configmap/inner")
}

func TestRollbackLeavesWhatAnApplicationApplies(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(cluster.ConfigMap("taken"))
	e.Helm("install", "old", chart, "--disable-openapi-validation").OK()
	e.KillHelm("pending-upgrade", "upgrade", "old", chart)
	application(e, "web", cluster.ConfigMap("taken"))

	run(e, 3, "recover", "release/old", "--strategy=rollback", "--assume-dead", "--yes").has("rollback-foreign", "Application")
}

// It stops the controller, so it runs alone.
func TestArgoIsDown(t *testing.T) {
	e := cluster.Shared(t)
	o, other := application(e, "web", cluster.ConfigMap("a")), application(e, "other", cluster.ConfigMap("b"))
	before := o.Get(o.ref).GetFinalizers()
	o.Scale(argo.Controller, 0)
	defer o.Scale(argo.Controller, 1)

	o.remove(2).has("manager-silent")

	if after := o.Get(o.ref).GetFinalizers(); !slices.Equal(before, after) {
		t.Errorf("want the finalizers %v back, got %v", before, after)
	}
	o.remove(0, "--assume-dead")
	e.Absent("configmap/a")
	other.Delete(other.ref)
	run(other.Env, 3, "unblock", other.ref, "--finalizer="+argo.Cascade, "--assume-dead", "--yes").has("controller-unfit")
	other.remove(0, "--assume-dead")
}

func TestOptOutThatArgoWouldUndo(t *testing.T) {
	e := cluster.Parallel(t)
	o := application(e, "web", cluster.ConfigMap("a")+cluster.ConfigMap("b"))
	o.Patch(o.ref, "spec: {syncPolicy: {syncOptions: [Replace=true]}}")
	e.Kubectl("annotate", "configmap/a", "argocd.argoproj.io/sync-options=Prune=false").OK()

	for _, ref := range []string{"configmap/a", "configmap/b"} {
		remove(e, 3, ref).Says("In the source, add Prune=false").Omits("It will not be pruned", "kubectl annotate")
	}
}
