package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func buildFloor(e *cluster.Env) binaries.Binary {
	path := filepath.Join(e.Home, "floor")
	if out, err := exec.Command("go", "build", "-o", path, "./floor").CombinedOutput(); err != nil {
		e.T.Fatalf("building the floor: %v\n%s", err, out)
	}
	return binaries.Binary{Name: "floor", Path: func() (string, error) { return path, nil }}
}

// An installer makes the release "big" of n ConfigMaps.
type installer func(e *cluster.Env, n int)

func configMaps(n int) string {
	var manifest strings.Builder
	for i := range n {
		manifest.WriteString(cluster.ConfigMap(gadgetName(i)))
	}
	return manifest.String()
}

func withHelm(e *cluster.Env, n int) {
	e.Helm("install", "big", e.ChartOf(configMaps(n)), "--disable-openapi-validation").OK()
}

// asHelmWould writes the objects and the record itself. Helm sends all objects of a kind at once, and with 20,000 of
// them the API server times its requests out.
func asHelmWould(e *cluster.Env, n int) {
	Each(e, n, func(i int) error {
		_, err := e.Client.CoreV1().ConfigMaps(e.Namespace).Create(e.Ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{
				Name: gadgetName(i), Labels: map[string]string{"app.kubernetes.io/managed-by": "Helm"},
				Annotations: map[string]string{"meta.helm.sh/release-name": "big", "meta.helm.sh/release-namespace": e.Namespace},
			},
			Data: map[string]string{"key": "value"},
		}, metav1.CreateOptions{})
		return err
	})
	_, err := e.Client.CoreV1().Secrets(e.Namespace).Create(e.Ctx, record(e.Namespace, "big", 1, "deployed", configMaps(n)), metav1.CreateOptions{})
	e.Check(err)
}

func deleteRelease(e *cluster.Env, n, runs int, install installer) (unmoor, helm, floor Contender) {
	var list strings.Builder
	for i := range n {
		fmt.Fprintf(&list, "/api/v1/namespaces/%s/configmaps/%s\n", e.Namespace, gadgetName(i))
	}
	paths, bare := e.File(fmt.Sprint("paths-", n), list.String()), buildFloor(e)
	contender := func(name string, start func() *cluster.Command) Contender {
		return Contender{
			Name: name, Runs: runs, Start: start,
			Setup: func() {
				e.Kubectl("delete", "secrets", "-l", "owner=helm").OK() // The floor leaves the record.
				install(e, n)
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
	unmoor, helm, floor := deleteRelease(e, 200, 5, withHelm)
	small := Compare(e, "A release of 200 objects", unmoor, helm, floor)
	AtLeast("the speed-up over Helm", Ratio(small[1].Wall, small[0].Wall), 2)

	unmoor, helm, floor = deleteRelease(e, 2000, 3, withHelm)
	costs := Compare(e, "A release of 2,000 objects", unmoor, helm, floor)
	AtLeast("the speed-up over Helm", Ratio(costs[1].Wall, costs[0].Wall), 4)
	AtMost("the time over the floor's", Ratio(costs[0].Wall, costs[2].Wall), 1.25)
	AtMost("the peak memory in MB", float64(costs[0].Memory)/1e6, 150)
}

func BenchmarkDeleteKustomization(b *testing.B) {
	const n = 2000
	e := Cluster(b)
	fx, ref := flux.StartKustomize(e), flux.KustomizationRef("big")
	unmoor, own, floor := deleteRelease(e, n, 3, func(e *cluster.Env, n int) {
		if e.Exists(ref) { // The floor leaves it.
			e.Delete(ref)
			e.AwaitAbsent(ref)
		}
		fx.Kustomize("big", configMaps(n), "deletionPolicy: WaitForTermination", "commonMetadata: {labels: {app.kubernetes.io/managed-by: Helm}}")
	})
	unmoor.Start = func() *cluster.Command { return e.StartUnmoor("delete", ref, "--yes") }
	own.Name, own.Start = "kubectl delete, and Flux's prune", func() *cluster.Command { return e.Start(binaries.Kubectl, "delete", ref) }
	costs := Compare(e, "A Kustomization of 2,000 objects", unmoor, own, floor)
	AtMost("the time over the floor's", Ratio(costs[0].Wall, costs[2].Wall), 2)
}

func BenchmarkDeleteReleaseTenfold(b *testing.B) {
	e := Cluster(b)
	base, _, baseFloor := deleteRelease(e, 2000, 3, asHelmWould)
	tenfold, _, floor := deleteRelease(e, 20000, 3, asHelmWould)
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

// emptyCluster has n releases of 20 objects in one namespace, each with a Deployment.
func emptyCluster(e *cluster.Env, n int) (waves, apart, helm Contender) {
	objects := strings.ReplaceAll(configMaps(18), "name: ", "name: {{ .Release.Name }}-")
	chart := e.ChartOf(objects, cluster.Deployment("{{ .Release.Name }}"), cluster.Service("{{ .Release.Name }}"))
	var names []string
	for i := range n {
		names = append(names, fmt.Sprint("app-", i))
	}
	contender := func(name string, runs int, start func() *cluster.Command) Contender {
		return Contender{
			Name: fmt.Sprintf("%s, %d", name, n), Runs: runs, Start: start,
			Setup: func() {
				for _, name := range names {
					e.Helm("install", name, chart, "--disable-openapi-validation").OK()
				}
				e.AwaitReady("", n)
			},
			Check: func(*cluster.Result) {
				if left := len(e.List("configmaps", "app.kubernetes.io/managed-by=Helm")) + len(e.List("secrets", "")); left > 0 {
					e.T.Fatalf("%s left %d objects", name, left)
				}
			},
		}
	}
	return contender("unmoor delete --all", 3, func() *cluster.Command { return e.StartUnmoor("delete", "release", "--all", "--yes") }),
		contender("with --keep-going", 3, func() *cluster.Command { return e.StartUnmoor("delete", "release", "--all", "--keep-going", "--yes") }),
		contender("a loop of helm uninstall --wait", 1, func() *cluster.Command {
			return e.StartShell("set -e; for name in " + strings.Join(names, " ") + "; do helm uninstall $name --wait; done")
		})
}

func BenchmarkEmpty(b *testing.B) {
	e := Cluster(b)
	waves, apart, helm := emptyCluster(e, 100)
	fewWaves, fewApart, _ := emptyCluster(e, 10)
	costs := Compare(e, "100 releases of 20 objects, and 10", waves, apart, helm, fewWaves, fewApart)
	for i, mode := range []string{"", " under --keep-going"} {
		AtLeast("the speed-up over Helm"+mode, Ratio(costs[2].Wall, costs[i].Wall), 10)
		AtMost("the peak memory in MB"+mode, float64(costs[i].Memory)/1e6, 200)
		Linear(costs[3+i], costs[i])
	}
}
