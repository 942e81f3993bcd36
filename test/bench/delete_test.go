package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

func buildFloor(e *cluster.Env) binaries.Binary {
	path := filepath.Join(e.Home, "floor")
	if out, err := exec.Command("go", "build", "-o", path, "./floor").CombinedOutput(); err != nil {
		e.T.Fatalf("building the floor: %v\n%s", err, out)
	}
	return binaries.Binary{Name: "floor", Path: func() (string, error) { return path, nil }}
}

// releaseOf returns a chart of n ConfigMaps, and the floor's list of them.
func releaseOf(e *cluster.Env, n int) (chart, paths string) {
	var manifest, list strings.Builder
	for i := range n {
		manifest.WriteString(cluster.ConfigMap(gadgetName(i)))
		fmt.Fprintf(&list, "/api/v1/namespaces/%s/configmaps/%s\n", e.Namespace, gadgetName(i))
	}
	return e.Chart(map[string]string{"templates/all.yaml": manifest.String()}), e.File(fmt.Sprint("paths-", n), list.String())
}

func deleteRelease(e *cluster.Env, n, runs int) (unmoor, helm, floor Contender) {
	chart, paths := releaseOf(e, n)
	bare := buildFloor(e)
	contender := func(name string, start func() *cluster.Command) Contender {
		return Contender{
			Name: name, Runs: runs, Start: start,
			Setup: func() {
				e.Kubectl("delete", "secrets", "-l", "owner=helm").OK() // The floor leaves the record.
				e.Helm("install", "big", chart, "--disable-openapi-validation").OK()
			},
			Check: func(*cluster.Result) {
				if left := e.List("configmaps", "app.kubernetes.io/managed-by=Helm"); len(left) > 0 {
					e.T.Fatalf("%s left %d objects", name, len(left))
				}
			},
		}
	}
	return contender(fmt.Sprintf("unmoor delete, %d", n), func() *cluster.Command { return e.StartUnmoor("delete", "release/big", "--yes") }),
		contender("helm uninstall --wait", func() *cluster.Command { return e.StartHelm("uninstall", "big", "--wait") }),
		contender(fmt.Sprintf("bare deletes, %d", n), func() *cluster.Command { return e.Start(bare, paths) })
}

func BenchmarkDeleteRelease(b *testing.B) {
	e := Cluster(b)
	unmoor, helm, floor := deleteRelease(e, 200, 5)
	small := Compare(e, "A release of 200 objects", unmoor, helm, floor)
	AtLeast("the speed-up over Helm", Ratio(small[1].Wall, small[0].Wall), 2)

	unmoor, helm, floor = deleteRelease(e, 2000, 3)
	costs := Compare(e, "A release of 2,000 objects", unmoor, helm, floor)
	AtLeast("the speed-up over Helm", Ratio(costs[1].Wall, costs[0].Wall), 4)
	AtMost("the time over the floor's", Ratio(costs[0].Wall, costs[2].Wall), 2)
	AtMost("the peak memory in MB", float64(costs[0].Memory)/1e6, 150)
}

func BenchmarkDeleteReleaseTenfold(b *testing.B) {
	e := Cluster(b)
	base, _, baseFloor := deleteRelease(e, 2000, 1)
	tenfold, _, floor := deleteRelease(e, 20000, 1)
	costs := Compare(e, "A release of 2,000 objects, and of 20,000", base, tenfold, baseFloor, floor)
	Linear(costs[0], costs[1])
}

func deleteCRD(e *cluster.Env, n, runs int, namespaces []string) (unmoor, kubectl, floor Contender) {
	const crd = "crd/gadgets.bench.example.com"
	var list strings.Builder
	for i := range n {
		fmt.Fprintf(&list, "/apis/%s/namespaces/%s/gadgets/%s\n", gadgets.GroupVersion(), namespaces[i%len(namespaces)], gadgetName(i))
	}
	paths, bare := e.File(fmt.Sprint("paths-", n), list.String()), buildFloor(e)
	contender := func(name string, start func() *cluster.Command) Contender {
		return Contender{
			Name: name, Runs: runs, Start: start,
			Setup: func() {
				e.Apply(gadgetCRD)
				Each(e, n, func(i int) error {
					namespace := namespaces[i%len(namespaces)]
					_, err := e.Dynamic.Resource(gadgets).Namespace(namespace).Create(e.Ctx, gadget(namespace, i), metav1.CreateOptions{})
					return err
				})
			},
			Check: func(*cluster.Result) { e.Absent(crd) },
		}
	}
	floor = contender(fmt.Sprintf("bare deletes, %d", n), func() *cluster.Command { return e.Start(bare, paths) })
	floor.Check = func(*cluster.Result) {
		left, err := e.Dynamic.Resource(gadgets).List(e.Ctx, metav1.ListOptions{Limit: 1})
		if e.Check(err); len(left.Items) > 0 {
			e.T.Fatalf("the floor left instances")
		}
	}
	return contender(fmt.Sprintf("unmoor delete, %d", n), func() *cluster.Command { return e.StartUnmoor("delete", crd, "--yes") }),
		contender("kubectl delete crd", func() *cluster.Command { return e.Start(binaries.Kubectl, "delete", crd) }), floor
}

func fiftyNamespaces(e *cluster.Env) []string {
	namespaces := make([]string, 50)
	for i := range namespaces {
		namespaces[i] = e.NewNamespace()
	}
	return namespaces
}

func BenchmarkDeleteCRD(b *testing.B) {
	e := Cluster(b)
	unmoor, kubectl, floor := deleteCRD(e, 5000, 3, fiftyNamespaces(e))
	costs := Compare(e, "A CRD with 5,000 instances in 50 namespaces", unmoor, kubectl, floor)
	AtLeast("the speed-up over kubectl", Ratio(costs[1].Wall, costs[0].Wall), 1)
	AtMost("the time over the floor's", Ratio(costs[0].Wall, costs[2].Wall), 1.5)
	AtMost("the peak memory in MB", float64(costs[0].Memory)/1e6, 150)
}

func BenchmarkDeleteCRDTenfold(b *testing.B) {
	e := Cluster(b)
	namespaces := fiftyNamespaces(e)
	base, _, baseFloor := deleteCRD(e, 5000, 1, namespaces)
	tenfold, _, floor := deleteCRD(e, 50000, 1, namespaces)
	costs := Compare(e, "A CRD with 5,000 instances, and with 50,000", base, tenfold, baseFloor, floor)
	Linear(costs[0], costs[1])
}
