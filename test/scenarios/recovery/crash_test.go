package recovery_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// killAfter runs unmoor and kills it once its nth write has been stored, before it hears so. It returns false if the
// run ended, well, with fewer writes.
func killAfter(e *cluster.Env, n int, args ...string) bool {
	e.T.Helper()
	var writes atomic.Int64
	stored := make(chan struct{})
	run := e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet || strings.Contains(r.URL.Path, "reviews") || writes.Add(1) < int64(n) {
				apiServer.ServeHTTP(w, r)
				return
			}
			if writes.Load() == int64(n) {
				apiServer.ServeHTTP(httptest.NewRecorder(), r)
				close(stored)
			}
			<-r.Context().Done()
		})
	}).StartUnmoor(args...)
	select {
	case <-stored:
		run.Kill()
		return true
	case <-run.Done():
		run.Wait().OK()
		return false
	}
}

// atEveryWrite sets a case up afresh for each write of a command, kills the command there, and runs it again.
func atEveryWrite(t *testing.T, writes int, args []string, setUp, check func(*cluster.Env)) {
	for n := 1; ; n++ {
		e := cluster.Shared(t)
		setUp(e)
		killed := killAfter(e, n, args...)
		if killed {
			e.Unmoor(args...).OK()
		}
		e.Unmoor(args...).OK().WroteNothing()
		check(e)
		if !killed {
			if n <= writes {
				t.Errorf("the command made %d writes, want at least %d", n-1, writes)
			}
			return
		}
	}
}

func TestKilledRepair(t *testing.T) {
	t.Parallel()
	// With no --assume-dead: a repair's own writes must not pass for a live Helm's.
	atEveryWrite(t, 5, []string{"recover", "release/web", "--yes", "--older-than=0"}, func(e *cluster.Env) {
		e.Helm("install", "web", chartOf(e, cluster.ConfigMap("app"))).OK()
		e.KillHelmInHook("migrate", "upgrade", "web", chartOf(e, cluster.ConfigMap("app"), keptHook("migrate", "pre-upgrade", cluster.RunUntilTold)))
		finishHook(e, "migrate")
		setLabel(e, recordRef("web", 1), "superseded")
		e.Apply("{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.web.v3, labels: {owner: helm, name: web, version: '3', status: failed}}}")
	}, func(e *cluster.Env) {
		wantStatuses(e, "web", "deployed failed")
		e.Absent("job/migrate")
		if copies := e.List("secret", "unmoor.dev/set-aside-from=web"); len(copies) != 1 {
			t.Errorf("got %d copies of the unreadable record, want 1", len(copies))
		}
	})
}

func TestKilledRollback(t *testing.T) {
	t.Parallel()
	atEveryWrite(t, 6, []string{"recover", "--all", "--yes", "--assume-dead", rollBack}, func(e *cluster.Env) {
		// Helm 3's records are rolled back by a patch, which a resumed rollback could easily get wrong.
		e.Helm3("install", "web", chartOf(e, cluster.ConfigMap("app"))).OK()
		e.WithHelm3().KillHelm("pending-upgrade", "upgrade", "web", chartOf(e, changed("app"), cluster.ConfigMap("stray")))
	}, func(e *cluster.Env) {
		wantRolledBack(e)
		if statuses := e.Statuses("web"); !strings.HasSuffix(statuses, " deployed") || strings.Count(statuses, "deployed") != 1 {
			t.Errorf("the records are %q", statuses)
		}
	})
}
