package stress_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

func wantOneHookRun(e *cluster.Env) {
	e.T.Helper()
	made := e.History().Writes().Where(func(r *audit.Request) bool {
		return r.Verb == "create" && r.Resource == "jobs" && r.Namespace == e.Namespace && r.Succeeded()
	})
	if len(made) != 1 {
		e.T.Errorf("want the hook made once, got:\n%s", made)
	}
}

func TestHookRunsOnce(t *testing.T) {
	t.Parallel()
	named := cluster.HookJob("drain", "pre-delete", cluster.RunUntilTold)
	teardown := []string{"delete", "release/web", "--yes"}
	// begin leaves a second delete at its question, and a first one in the hook.
	begin := func(e *cluster.Env) (first, second *cluster.Command) {
		install(e, "web", cluster.ConfigMap("settings"), named)
		second = e.WithTerminal(200).StartUnmoor("delete", "release/web")
		second.AwaitOutput("[y/N]")
		first = e.StartUnmoor(teardown...)
		e.AwaitRunning("app=drain")
		return first, second
	}

	scenario(t, "beside a second delete", func(e *cluster.Env) {
		first, second := begin(e)
		asked := len(second.Requests())

		second.Type("y\ny\n")

		second.Await("it to follow the hook", func() bool {
			return len(second.Requests()[asked:].Where(func(r *audit.Request) bool { return r.Resource == "jobs" && r.Name == "drain" })) > 0
		})
		e.FinishPods("app=drain", 0)
		first.Wait().OK()
		second.Wait().OK()
		wantOneHookRun(e)
	})

	scenario(t, "before a second delete goes on", func(e *cluster.Env) {
		first, second := begin(e)
		e.FinishPods("app=drain", 0)
		first.Wait().OK()

		second.Type("y\ny\n")

		second.Wait().WroteNothing()
		wantOneHookRun(e)
	})

	scenario(t, "with a generated name, across a kill", func(e *cluster.Env) {
		install(e, "web", cluster.ConfigMap("settings"), strings.Replace(named, "name: drain", "generateName: drain-", 1))
		killed := e.StartUnmoor(teardown...)
		e.AwaitRunning("app=drain")
		killed.Kill()

		rerun := e.StartUnmoor(teardown...)

		e.FinishPods("app=drain", 0)
		rerun.Wait().OK()
		wantOneHookRun(e)
	})
}
