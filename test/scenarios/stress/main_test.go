// Package stress_test runs unmoor against a server, credentials and records that misbehave.
package stress_test

import (
	"net/http"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// scenario runs a subtest beside the others, in a namespace of its own.
func scenario(t *testing.T, name string, steps func(e *cluster.Env)) {
	t.Run(name, func(t *testing.T) { steps(cluster.Parallel(t)) })
}

func install(e *cluster.Env, release string, manifests ...string) {
	e.T.Helper()
	e.Helm("upgrade", "--install", release, e.ChartOf(manifests...), "--disable-openapi-validation").OK()
}

// intercept passes each request on, unless answer reports that it has dealt with it.
func intercept(e *cluster.Env, answer func(http.ResponseWriter, *http.Request) bool) *cluster.Env {
	return e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !answer(w, r) {
				apiServer.ServeHTTP(w, r)
			}
		})
	})
}
