package cluster

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster/node"
	"github.com/unmoor-dev/unmoor/test/invariants"
)

func TestBreachesInPodsAreReported(t *testing.T) {
	t.Parallel()
	e := Shared(t)
	image := e.Program(func(_ context.Context, c *node.Container) int {
		e.unmoorPods.Store(c.Pod.UID, podRun{container: c})
		fmt.Fprintln(c.Log, "\x1b[2J")
		return 0
	})
	e.Apply(WithImage(HookJob("careless", "test"), image))
	e.AwaitCondition("job/careless", "Complete", "True")
	defer e.unmoorPods.Delete(e.Pods("app=careless")[0].UID)

	if err := e.checkPods(); err == nil || !strings.Contains(err.Error(), string(invariants.NoEscapes)) {
		t.Errorf("got %v, want a breach of %q", err, invariants.NoEscapes)
	}
}
