package diagnosis_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestUnblockRemovesOnlyWhatWasNamed(t *testing.T) {
	e := cluster.Parallel(t)
	const other = "other.example.net/keep"
	e.Apply(heldConfigMap("both", other, held) + heldConfigMap("one", held) + heldConfigMap("staying", held))
	e.Delete("configmap/both", "configmap/one")
	namespace := "namespace/" + e.Namespace
	unblock := func(args ...string) *cluster.Result { return e.Unmoor(append([]string{"unblock"}, args...)...) }

	unblock(namespace, "--yes").Exits(3).Says("--finalizer NAME", held, other).WroteNothing()
	unblock(namespace, "--finalizer", held).Exits(3).Says("Flags needed: --assume-dead; --yes").WroteNothing()
	unblock(namespace, "--finalizer", "kubernetes", "--assume-dead", "--yes").Exits(3).WroteNothing()
	unblock("configmap/staying", "--finalizer", held, "--assume-dead", "--yes").Exits(3).Says("not-terminating").WroteNothing()
	unblock(namespace, "--finalizer", held, "--finalizer", other).Exits(1).Says("one finalizer at a time")
	unblock(namespace, "--finalizer", held, "--assume-dead", "--dry-run").OK().Says("from 2 objects", "left behind").WroteNothing()
	unblock(namespace, "--finalizer", held, "--assume-dead", "--yes", "--backup-dir", e.File("a-file", "")).Exits(1).WroteNothing()
	reader := e.As(e.User(cluster.Allow("*", []string{"*"}, "get", "list")))
	reader.Unmoor("unblock", "configmap/one", "--finalizer", held, "--assume-dead", "--yes").Exits(3).Says("You may not patch").WroteNothing()

	var result struct {
		Gone, Remaining []ref
		Backups         []string
	}
	unblock(namespace, "--finalizer", held, "--assume-dead", "--yes", "-o", "json").OK().JSON(&result)

	if len(result.Gone) != 1 || result.Gone[0].Name != "one" || len(result.Remaining) != 1 || len(result.Backups) != 1 {
		t.Errorf("want one gone, both remaining and a backup, got %+v", result)
	}
	for name, want := range map[string]string{"both": other, "staying": held} {
		if got := e.Get("configmap/" + name).GetFinalizers(); !slices.Equal(got, []string{want}) {
			t.Errorf("%s has finalizers %v, want %s", name, got, want)
		}
	}
	unblock(namespace, "--finalizer", held, "--assume-dead", "--yes").OK().Says(other).WroteNothing()
	unblock("configmap/one", "--finalizer", held, "--yes").Exits(1).Says("not found")
	unblock("configmap/one", "--finalizer", held, "--yes", "--ignore-not-found").OK().WroteNothing()
}

// The plan rests on a verdict, and the operator comes back between the plan and the write.
func TestUnblockJudgesAgainBeforeItWrites(t *testing.T) {
	e := cluster.Shared(t)
	op, team := installOperator(e, operator.Options{Files: keptCRD}, "a")
	uninstallOperator(e)
	team.Delete(op.Ref("a"))
	planned, resume := make(chan struct{}), make(chan struct{})
	var once sync.Once
	paused := team.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "selfsubjectaccessreviews") { // The last request of a plan.
				once.Do(func() { close(planned); <-resume })
			}
			apiServer.ServeHTTP(w, r)
		})
	})

	run := paused.StartUnmoor("unblock", op.Ref("a"), "--finalizer", op.Finalizer, "--yes")
	select {
	case <-planned:
	case <-run.Done():
		t.Fatalf("ended early: %s", run.Wait())
	}
	e.Helm("install", "op", op.Chart, "--set", "replicas=0").OK()
	close(resume)

	run.Wait().Exits(3).Says("controller-gone", "controller-unfit").WroteNothing()
}

func TestCommandsKeepTheContextAndQuoteNames(t *testing.T) {
	e := cluster.Parallel(t)
	const name = "a;touch pwned$(id)'"
	e.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "` + name + `", finalizers: [` + held + `]}}`)
	e.Delete("role/" + name)

	f := scan(e, "--kubeconfig", e.Credentials().Kubeconfig).has("controller-unknown", "--kubeconfig=")

	e.WithEnv("KUBECONFIG="+e.File("empty", "")).Follow("Unblock", strings.Replace(f.Command, " --dry-run", "", 1)).OK()
	e.Absent("role/" + name)
}

func TestUnblockThatCannotReadAgainIsUnverified(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(heldConfigMap("a", held))
	e.Delete("configmap/a")
	var written atomic.Bool
	blind := e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if written.Load() {
				http.Error(w, "not today", http.StatusForbidden)
				return
			}
			written.Store(r.Method == http.MethodPatch && !r.URL.Query().Has("dryRun"))
			apiServer.ServeHTTP(w, r)
		})
	})

	blind.Unmoor("unblock", "configmap/a", "--finalizer", held, "--assume-dead", "--yes").Exits(2).Says("Unverified").Omits("confirmed gone")
}
