package recovery_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// killAfter runs unmoor and kills it once its nth write has been stored, before it hears so.
func killAfter(e *cluster.Env, n int, args ...string) {
	e.T.Helper()
	var writes atomic.Int64
	stored := make(chan struct{})
	run := e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet || strings.Contains(r.URL.Path, "reviews") {
				apiServer.ServeHTTP(w, r)
				return
			}
			reply := httptest.NewRecorder()
			if apiServer.ServeHTTP(reply, r); reply.Code >= http.StatusMultipleChoices || writes.Add(1) != int64(n) {
				maps.Copy(w.Header(), reply.Header())
				w.WriteHeader(reply.Code)
				_, _ = reply.Body.WriteTo(w)
				return
			}
			close(stored)
			<-r.Context().Done()
		})
	}).StartUnmoor(args...)
	select {
	case <-stored:
		run.Kill()
	case <-run.Done():
		e.T.Fatalf("fewer than %d writes from %s", n, run.Wait())
	}
}

// A crashCase is a command that is killed after each of its writes in turn, on a fresh release, and run again.
type crashCase struct {
	args   []string
	writes int
	// settle, if set, waits for what a run has set in motion.
	setUp, settle, check func(*cluster.Env)
}

func (c crashCase) run(t *testing.T) {
	for n := 1; n <= c.writes; n++ {
		t.Run(fmt.Sprint("write ", n), func(t *testing.T) {
			t.Parallel()
			e := cluster.Shared(t)
			c.setUp(e)
			killAfter(e, n, c.args...)
			for _, last := range []bool{false, true} {
				if c.settle != nil {
					c.settle(e)
				}
				if run := e.Unmoor(c.args...).OK(); last {
					run.WroteNothing()
				}
			}
			c.check(e)
		})
	}
}

func TestKilledRepair(t *testing.T) {
	t.Parallel()
	// With no --assume-dead: a repair's own writes must not pass for a live Helm's.
	crashCase{writes: 5, args: []string{"recover", "release/web", "--yes", "--older-than=0"}, setUp: func(e *cluster.Env) {
		e.Helm("install", "web", chartOf(e, cluster.ConfigMap("app"))).OK()
		e.KillHelmInHook("migrate", "upgrade", "web", chartOf(e, cluster.ConfigMap("app"), keptHook("migrate", "pre-upgrade", cluster.RunUntilTold)))
		finishHook(e, "migrate")
		setLabel(e, recordRef("web", 1), "superseded")
		e.Apply("{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.web.v3, labels: {owner: helm, name: web, version: '3', status: failed}}}")
	}, check: func(e *cluster.Env) {
		wantStatuses(e, "web", "deployed failed")
		e.Absent("job/migrate")
		if copies := e.List("secret", "unmoor.dev/set-aside-from=web"); len(copies) != 1 {
			t.Errorf("got %d copies of the unreadable record, want 1", len(copies))
		}
	}}.run(t)
}

func TestKilledRollback(t *testing.T) {
	t.Parallel()
	crashCase{writes: 6, args: []string{"recover", "--all", "--yes", "--assume-dead", rollBack}, setUp: func(e *cluster.Env) {
		// Helm 3's records are rolled back by a patch, which a resumed rollback could easily get wrong.
		e.Helm3("install", "web", chartOf(e, cluster.ConfigMap("app"))).OK()
		e.WithHelm3().KillHelm("pending-upgrade", "upgrade", "web", chartOf(e, changed("app"), cluster.ConfigMap("stray")))
	}, check: func(e *cluster.Env) {
		wantRolledBack(e)
		if statuses := e.Statuses("web"); !strings.HasSuffix(statuses, " deployed") || strings.Count(statuses, "deployed") != 1 {
			t.Errorf("the records are %q", statuses)
		}
	}}.run(t)
}
