package ownership_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// asks waits until a run has put its nth question, or has ended, and reports which.
func asks(e *cluster.Env, teardown *cluster.Command, n int) bool {
	e.T.Helper()
	asked := func() bool { return strings.Count(teardown.Output(), "This will ") >= n }
	e.Eventually("a question or the end of "+teardown.String(), func() bool { return asked() || !teardown.Running() })
	return asked()
}

// approveLate starts a teardown of a target, changes the cluster while its question waits, and then answers yes.
func approveLate(e *cluster.Env, target string, change func()) *cluster.Command {
	e.T.Helper()
	teardown := e.WithTerminal(120).StartUnmoor("delete", target)
	if !asks(e, teardown, 1) {
		e.T.Fatalf("never asked: %s", teardown.Wait())
	}
	change()
	teardown.Type("y\n")
	return teardown
}

func TestChangedAtPrompt(t *testing.T) {
	t.Parallel()
	settings, added := cluster.ConfigMap("settings"), cluster.ConfigMap("added")
	answerAgain := func(e *cluster.Env, teardown *cluster.Command, answer string) *cluster.Result {
		if !asks(e, teardown, 2) {
			e.T.Fatalf("want a second question: %s", teardown.Wait())
		}
		teardown.Type(answer + "\n")
		return teardown.Wait()
	}

	for name, c := range map[string]struct {
		before, change func(*cluster.Env)
	}{
		"reinstalled":                  {change: func(e *cluster.Env) { e.Helm("uninstall", "web").OK(); install(e, "web", settings) }},
		"upgraded":                     {change: func(e *cluster.Env) { install(e, "web", settings+added) }},
		"installed over its leftovers": {purge, func(e *cluster.Env) { install(e, "web", settings) }},
		"an upgrade adopts an object": {
			func(e *cluster.Env) { e.Apply(added) },
			func(e *cluster.Env) { install(e, "web", settings+added, "--take-ownership") },
		},
	} {
		scenario(t, name, func(e *cluster.Env) {
			install(e, "web", settings)
			if c.before != nil {
				c.before(e)
			}
			teardown := approveLate(e, "release/web", func() { c.change(e) })

			answerAgain(e, teardown, "n").Exits(3).WroteNothing()

			e.Present("configmap/settings")
		})
	}

	scenario(t, "the new plan is approved", func(e *cluster.Env) {
		install(e, "web", settings)
		teardown := approveLate(e, "release/web", func() { install(e, "web", settings+added) })

		answerAgain(e, teardown, "y").OK().Says(e.Namespace + "/added")

		e.Absent("configmap/settings", "configmap/added")
	})

	scenario(t, "HelmRelease made again", func(e *cluster.Env) {
		fluxRelease(e, settings)
		teardown := approveLate(e, helmRelease, func() {
			e.Delete(helmRelease)
			e.AwaitAbsent(helmRelease)
			fluxRelease(e, settings)
		})

		answerAgain(e, teardown, "n").Exits(3).WroteNothing()

		e.Present(helmRelease, "configmap/settings")
	})

	scenario(t, "a member adopts a claim", func(e *cluster.Env) {
		install(e, "web", settings)
		e.Plant(claim("data", ""))
		teardown := approveLate(e, "release/web", func() { e.Patch("pvc/data", "metadata: {"+ownedBy(e, "configmap/settings")+"}") })

		// The new plan has data, and so is refused with no question.
		if asks(e, teardown, 2) {
			teardown.Type("y\n")
		}

		teardown.Wait().Exits(3).WroteNothing()
	})

	scenario(t, "another release adopts a member", func(e *cluster.Env) {
		install(e, "web", settings+added)
		teardown := approveLate(e, "release/web", func() {
			install(e, "other", added, "--take-ownership")
			e.Planted("configmap/added")
		})

		// The new plan deletes less, so it may or may not be asked about.
		if asks(e, teardown, 2) {
			teardown.Type("y\n")
		}

		teardown.Wait().OK()
		e.Absent("configmap/settings")
	})

	scenario(t, "yes goes on with the new plan", func(e *cluster.Env) {
		install(e, "web", settings)

		changeAfterPlan(e, func() { install(e, "web", settings+added) }).OK()

		e.Absent("configmap/settings", "configmap/added")
	})

	scenario(t, "yes lifts no refusal of the new plan", func(e *cluster.Env) {
		install(e, "web", settings)

		result := changeAfterPlan(e, func() {
			install(e, "web", settings+claim("data", ""))
			e.Planted("pvc/data")
		})

		if result.Code != 2 && result.Code != 3 {
			e.T.Errorf("want exit status 2 or 3 from %s", result)
		}
		e.Present("configmap/settings")
	})
}

// changeAfterPlan deletes the release "web" under --yes, and changes the cluster before the first request that
// follows the printed plan. If the output is slow to arrive, that is the first write at the latest.
func changeAfterPlan(e *cluster.Env, change func()) *cluster.Result {
	e.T.Helper()
	var teardown *cluster.Command
	started, paused, changed := make(chan struct{}), make(chan struct{}), make(chan struct{})
	pause, resume := sync.OnceFunc(func() { close(paused) }), sync.OnceFunc(func() { close(changed) })
	defer resume()
	teardown = e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			<-started
			if r.Method != http.MethodGet && r.Method != http.MethodPost || strings.Contains(teardown.Output(), e.Namespace+"/settings") {
				pause()
				<-changed
			}
			apiServer.ServeHTTP(w, r)
		})
	}).StartUnmoor("delete", "release/web", "--yes")
	close(started)
	select {
	case <-paused:
	case <-teardown.Done():
		e.T.Fatalf("never got past its plan: %s", teardown.Wait())
	}
	change()
	resume()
	return teardown.Wait()
}
