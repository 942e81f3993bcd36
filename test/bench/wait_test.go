package bench

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

const gadgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.bench.example.com}
spec:
  group: bench.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

var gadgets = schema.GroupVersionResource{Group: "bench.example.com", Version: "v1", Resource: "gadgets"}

func gadgetName(i int) string { return fmt.Sprintf("gadget-%05d", i) }

func gadget(namespace string, i int) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{
		"status": map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "True"}}},
	}}
	object.SetGroupVersionKind(gadgets.GroupVersion().WithKind("Gadget"))
	object.SetNamespace(namespace)
	object.SetName(gadgetName(i))
	return object
}

// createGadgets makes n ready objects, and returns the path of their manifest.
func createGadgets(e *cluster.Env, n int) string {
	Each(e, n, func(i int) error {
		_, err := e.Dynamic.Resource(gadgets).Namespace(e.Namespace).Create(e.Ctx, gadget(e.Namespace, i), metav1.CreateOptions{})
		return err
	})
	var manifest strings.Builder
	for i := range n {
		fmt.Fprintf(&manifest, "---\napiVersion: %s\nkind: Gadget\nmetadata:\n  name: %s\n  namespace: %s\n", gadgets.GroupVersion(), gadgetName(i), e.Namespace)
	}
	return e.File(e.Namespace+".yaml", manifest.String())
}

// deleteOneByOne waits until the program watches, and then deletes each gadget after the one before.
func deleteOneByOne(e *cluster.Env, n int) func(*cluster.Command) {
	return func(c *cluster.Command) {
		c.Await("a watch", func() bool {
			return len(c.Requests().Where(func(r *audit.Request) bool { return r.Verb == "watch" && r.Resource == gadgets.Resource })) > 0
		})
		for i := range n {
			if !c.Running() {
				e.T.Fatalf("ended with %d objects left: %s", n-i, c.Wait())
			}
			e.Check(e.Dynamic.Resource(gadgets).Namespace(e.Namespace).Delete(e.Ctx, gadgetName(i), metav1.DeleteOptions{}))
		}
	}
}

func unmoorWait(e *cluster.Env, name string, n int, args ...string) Contender {
	return Contender{
		Name:  name,
		Start: func() *cluster.Command { return e.StartUnmoor(append([]string{"wait"}, args...)...) },
		Check: func(r *cluster.Result) { r.Says(fmt.Sprintf("All %d objects", n)) },
	}
}

func gadgetCluster(b *testing.B) *cluster.Env {
	e := Cluster(b)
	e.Apply(gadgetCRD)
	return e
}

func BenchmarkWaitAgainstKubectl(b *testing.B) {
	const n = 500
	e := gadgetCluster(b)
	createGadgets(e, n)
	costs := Compare(e, "500 objects that are ready",
		unmoorWait(e, "unmoor wait", n, "gadgets", "--all"),
		Contender{Name: "kubectl wait", Runs: 1, Start: func() *cluster.Command {
			return e.Start(binaries.Kubectl, "wait", "gadgets", "--all", "--for=condition=Ready", "--timeout=5m")
		}})
	AtLeast("kubectl's time over unmoor's", Ratio(costs[1].Wall, costs[0].Wall), 100)
}

func BenchmarkWaitAgainstHelm(b *testing.B) {
	const n = 2000
	e := gadgetCluster(b)
	contenders := []Contender{
		{Name: "helmwait", Start: func() *cluster.Command { return startSDKWait(e, "helmwait", n) }},
		{Name: "Helm's waiter", Start: func() *cluster.Command { return startSDKWait(e, "helm", n) }},
	}
	for i := range contenders {
		contenders[i].Runs = 1
		contenders[i].Setup, contenders[i].During = func() { createGadgets(e, n) }, deleteOneByOne(e, n)
	}
	costs := Compare(e, "2,000 objects that go one by one", contenders...)
	AtLeast("Helm's CPU over helmwait's", Ratio(costs[1].CPU, costs[0].CPU), 5)
}

func BenchmarkWaitScaling(b *testing.B) {
	e := gadgetCluster(b)
	var ready, deleted []Contender
	for _, n := range []int{1000, 10000} {
		e := e.In(e.NewNamespace())
		name, manifest := fmt.Sprint(n, " objects"), createGadgets(e, n)
		ready = append(ready, unmoorWait(e, name, n, "-f", manifest))
		going := unmoorWait(e, name, n, "-f", manifest, "--for", "deleted")
		going.Runs, going.During = 1, deleteOneByOne(e, n)
		deleted = append(deleted, going)
	}
	costs := Compare(e, "unmoor wait -f, on objects that are ready", ready...)
	Linear(costs[0], costs[1])
	costs = Compare(e, "unmoor wait -f --for deleted, on objects that go one by one", deleted...)
	// The wall time is that of the deletions.
	AtMost("the growth of CPU", Ratio(costs[1].CPU, costs[0].CPU), 10)
	AtMost("the growth of memory", Ratio(costs[1].Memory, costs[0].Memory), 10)
}

func BenchmarkWaitRequests(b *testing.B) {
	e := gadgetCluster(b)
	spread := func(namespaces, each int) Contender {
		var args []string
		for range namespaces {
			args = append(args, "-f", createGadgets(e.In(e.NewNamespace()), each))
		}
		return unmoorWait(e, fmt.Sprintf("%d objects in %d", namespaces*each, namespaces), namespaces*each, args...)
	}
	costs := Compare(e, "unmoor wait -f, by ready objects and namespaces", spread(1, 5), spread(1, 500), spread(10, 50))
	AtMost("the number of extra requests for 100 times the objects", float64(costs[1].Requests-costs[0].Requests), 0)
	AtMost("the number of extra requests for each further namespace", float64(costs[2].Requests-costs[1].Requests)/9, 2)
}
