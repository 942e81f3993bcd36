package stress_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// outage answers every request with a status for some time, from the first request for Secrets on.
func outage(e *cluster.Env, status int, lasts time.Duration) (_ *cluster.Env, rejected *atomic.Int32) {
	var begun atomic.Bool
	rejected = new(atomic.Int32)
	ends := sync.OnceValue(func() time.Time { begun.Store(true); return time.Now().Add(lasts) })
	return intercept(e, func(w http.ResponseWriter, r *http.Request) bool {
		if !begun.Load() && !strings.Contains(r.URL.Path, "/secrets") || time.Now().After(ends()) {
			return false
		}
		rejected.Add(1)
		w.WriteHeader(status)
		return true
	}), rejected
}

func TestShortOutage(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusBadGateway, http.StatusTooManyRequests, http.StatusUnauthorized} {
		scenario(t, http.StatusText(status), func(e *cluster.Env) {
			install(e, "web", cluster.ConfigMap("settings"))
			survives := func(args ...string) {
				flaky, rejected := outage(e, status, 4*time.Second)
				if flaky.Unmoor(args...).OK(); rejected.Load() == 0 {
					e.T.Errorf("%s met no outage", args[0])
				}
			}

			survives("wait", "release/web")
			e.SetStatus("web", "pending-upgrade")
			survives("recover", "release/web", "--assume-dead", "--yes")
			survives("delete", "release/web", "--yes")

			e.Absent("configmap/settings")
		})
	}
	scenario(t, "that lasts", func(e *cluster.Env) {
		install(e, "web", cluster.ConfigMap("settings"))
		down, rejected := outage(e, http.StatusServiceUnavailable, time.Hour)

		run := down.Unmoor("delete", "release/web", "--yes", "--timeout=6s").Exits(1).Says("unable to handle the request").WroteNothing()

		// Some 30 kinds are listed at once.
		if rejected.Load() > 400 {
			e.T.Errorf("%d requests were rejected in %s", rejected.Load(), run)
		}
	})
}

func TestHungWriteOfARollback(t *testing.T) {
	t.Parallel()
	rollBack := []string{"recover", "release/web", "--strategy=rollback", "--assume-dead", "--yes"}
	for name, timeout := range map[string]string{"timeout": "--timeout=8s", "SIGTERM": "--timeout=1h"} {
		scenario(t, name, func(e *cluster.Env) {
			install(e, "web", cluster.ConfigMap("settings"))
			install(e, "web", cluster.ConfigMap("settings")+"  more: data\n")
			e.SetStatus("web", "pending-upgrade")
			e.EditRecord(e.Records("web")[0], func(payload map[string]any) { payload["info"].(map[string]any)["status"] = "deployed" })
			var hung atomic.Bool
			run := intercept(e, func(_ http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodGet || !strings.HasSuffix(r.URL.Path, "/configmaps/settings") {
					return false
				}
				hung.Store(true)
				_, _ = io.Copy(io.Discard, r.Body)
				<-r.Context().Done()
				return true
			}).StartUnmoor(append(rollBack[:len(rollBack):len(rollBack)], timeout)...)

			if name == "SIGTERM" {
				run.Await("the write", hung.Load)
				run.Signal(syscall.SIGTERM)
			}

			if run.Wait().Code == 0 {
				e.T.Fatalf("it succeeded: %s", run)
			}
			e.Unmoor(rollBack...).OK()
			if statuses := e.Statuses("web"); strings.Contains(statuses, "pending") {
				e.T.Errorf("the records are %s", statuses)
			}
		})
	}
}

// The proxy stands for a priority level with three seats, which rejects the rest as priority and fairness does.
func TestFewSeats(t *testing.T) {
	e := cluster.Parallel(t)
	const objects, seats = 300, 3
	var manifests []string
	for i := range objects {
		manifests = append(manifests, cluster.ConfigMap(fmt.Sprint("item-", i)))
	}
	install(e, "web", manifests...)
	var inFlight atomic.Int32
	narrow := e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !r.URL.Query().Has("watch") {
				defer inFlight.Add(-1)
				if inFlight.Add(1) > seats {
					w.Header().Set("Retry-After", "1")
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
			}
			apiServer.ServeHTTP(w, r)
		})
	})

	var report struct{ Gone []struct{ Kind string } }
	narrow.Unmoor("delete", "release/web", "--yes", "-o", "json").OK().JSON(&report)

	if left := e.List("configmap", "app.kubernetes.io/managed-by=Helm"); len(report.Gone) < objects || len(left) > 0 {
		t.Errorf("%d are reported as gone, and %d are left", len(report.Gone), len(left))
	}
}

// fastClock is an hour ahead.
type fastClock struct{ http.ResponseWriter }

func (w fastClock) WriteHeader(status int) {
	w.Header().Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
	w.ResponseWriter.WriteHeader(status)
}

func (w fastClock) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestProxyClock(t *testing.T) {
	e := cluster.Parallel(t)
	e.KillHelm("pending-install", "install", "web", e.ChartOf(cluster.ConfigMap("settings")))

	e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { apiServer.ServeHTTP(fastClock{w}, r) })
	}).Unmoor("recover", "release/web", "--yes", "--older-than=10m").Exits(3).Says("--assume-dead").WroteNothing()
}

func TestKubernetesThatIsTooOld(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}`)
	old := intercept(e, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/version" {
			fmt.Fprint(w, `{"gitVersion": "v1.21.14-eks-18ef993"}`)
		}
		return r.URL.Path == "/version"
	})

	old.Unmoor("delete", "configmap/settings", "--yes").Exits(1).Says("1.21", "1.22 and later").WroteNothing()
	old.Unmoor("why", "configmap/settings").OK()
}
