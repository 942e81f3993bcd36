package ownership_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

const (
	// moment is an outage that unmoor's retries outlast.
	moment     = 3 * time.Second
	throughout = time.Hour
)

// outage returns a view in which each command's reads of a resource fail with a status, for a time from its first one.
func outage(e *cluster.Env, resource string, code int, lasts time.Duration) *cluster.Env {
	return e.WithProxy(func(apiServer http.Handler) http.Handler {
		began := sync.OnceValue(time.Now)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet || !slices.Contains(strings.Split(r.URL.Path, "/"), resource) || time.Since(began()) > lasts {
				apiServer.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(code)
			_ = json.NewEncoder(w).Encode(metav1.Status{ // The client may have gone.
				TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
				Status:   metav1.StatusFailure, Code: int32(code), Message: http.StatusText(code),
			})
		})
	})
}

func TestOutageHidesData(t *testing.T) {
	t.Parallel()
	// operated installs a release of one custom resource, for which an operator has made a StatefulSet.
	operated := func(e *cluster.Env) {
		const group = "databases.example.com"
		cluster.Once(e, group, func() bool {
			e.Apply(cluster.CRD("Database", group) + manifest(group+"/v1", "Database", "probe", "", ""))
			return true
		})
		install(e, "web", manifest(group+"/v1", "Database", "db", "", ""))
		e.Apply(database(ownedBy(e, "databases."+group+"/db"), plainPod, "Delete"))
		awaitOwnedClaim(e)
		e.Planted(setClaim, "statefulset/db")
	}

	for name, code := range map[string]int{"503": http.StatusServiceUnavailable, "429": http.StatusTooManyRequests} {
		scenario(t, name+" for a moment", func(e *cluster.Env) {
			operated(e)

			r := remove(outage(e, "statefulsets", code, moment), refuses, "release/web")

			if !r.wantRefusal("--delete-data").names(ref{"PersistentVolumeClaim", e.Namespace, "data-db-0"}) {
				e.T.Errorf("want the refusal to name the claim: %s", r.Result)
			}
		})
	}

	for name, c := range map[string]struct {
		resource string
		code     int
		flags    []string
	}{
		"throughout":                 {"statefulsets", http.StatusServiceUnavailable, nil},
		"throughout under keep-data": {"statefulsets", http.StatusServiceUnavailable, []string{"--keep-data"}},
		"an internal error":          {"statefulsets", http.StatusInternalServerError, nil},
		"owner forbidden":            {"statefulsets", http.StatusForbidden, nil},
		"claims down":                {"persistentvolumeclaims", http.StatusServiceUnavailable, nil},
	} {
		scenario(t, name, func(e *cluster.Env) {
			operated(e)

			remove(outage(e, c.resource, c.code, throughout), refusesOrStuck, append([]string{"release/web"}, c.flags...)...)

			e.Present("databases.databases.example.com/db", setClaim)
		})
	}
}

func TestOutageHidesStray(t *testing.T) {
	t.Parallel()
	settings, stray := cluster.ConfigMap("settings"), workload("StatefulSet", "", plainPod)
	down := func(e *cluster.Env, lasts time.Duration) *cluster.Env {
		return outage(e, "statefulsets", http.StatusServiceUnavailable, lasts)
	}

	scenario(t, "delete, for a moment", func(e *cluster.Env) {
		installWithStray(e, settings, stray)
		e.Present("statefulset/db")

		remove(down(e, moment), succeeds, "release/web")

		e.Absent("statefulset/db")
	})

	scenario(t, "delete, throughout", func(e *cluster.Env) {
		installWithStray(e, settings, stray)

		remove(down(e, throughout), refusesOrStuck, "release/web")

		if e.Statuses("web") == "" {
			e.T.Errorf("the history is gone, and the StatefulSet is not")
		}
		remove(e, succeeds, "release/web")
		e.Absent("statefulset/db", "configmap/settings")
	})

	scenario(t, "wait", func(e *cluster.Env) {
		installWithStray(e, settings, stray)
		e.Helm("uninstall", "web", "--keep-history").OK()

		awaitGone(down(e, throughout), fails, "--timeout=15s")

		e.Present("statefulset/db")
	})
}
