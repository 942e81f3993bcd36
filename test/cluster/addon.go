package cluster

import (
	"fmt"
	"sync"

	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

// Once returns what build returned when Once was first called with this key on this cluster.
// It is how an add-on, such as a controller, is set up once for tests that share a cluster.
func Once[V any](e *Env, key string, build func() V) V {
	e.T.Helper()
	type slot struct {
		once  sync.Once
		value V
		built bool
	}
	stored, _ := e.addOns.LoadOrStore(key, &slot{})
	s := stored.(*slot)
	s.once.Do(func() { s.value, s.built = build(), true })
	if !s.built {
		e.T.Fatalf("%s failed to start, in another test", key)
	}
	return s.value
}

// Controller runs program as the Deployment name, in the Env's namespace, labelled app=NAME,
// under a ServiceAccount of that name that has every right. It waits for the Pod.
func (e *Env) Controller(name string, program node.Program) {
	e.T.Helper()
	e.GrantClusterWide(e.ServiceAccount(name), Everything)
	e.Apply(WithImage(Deployment(name), e.Program(program)) +
		fmt.Sprintf("      serviceAccountName: %s\n      terminationGracePeriodSeconds: 1\n", name))
	e.AwaitReady("app="+name, 1)
}

// Scale sets a Deployment's replicas, and waits until just that many Pods labelled app=NAME exist, all ready.
func (e *Env) Scale(name string, replicas int) {
	e.T.Helper()
	e.Patch("deployment/"+name, fmt.Sprintf("spec: {replicas: %d}", replicas), "scale")
	e.Eventually(name+" to be scaled", func() bool { return len(e.Pods("app="+name)) == replicas })
	e.AwaitReady("app="+name, replicas)
}
