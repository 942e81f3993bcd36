package bench

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

// exitStuck is the status of a why or a scan that has found something.
const exitStuck = 2

// growCRDs takes the cluster from one number of CRDs to another.
func growCRDs(e *cluster.Env, from, to int) {
	definitions := e.Resource("crd")
	Each(e, to-from, func(i int) error {
		crd := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(cluster.CRD("Thing", fmt.Sprintf("g%d.example.com", from+i))), &crd.Object); err != nil {
			return err
		}
		_, err := definitions.Create(e.Ctx, crd, metav1.CreateOptions{})
		return err
	})
	e.Eventually("every CRD to be served", func() bool {
		return strings.Count(e.Kubectl("api-resources", "-o", "name").Stdout, "things.") == to
	})
}

// whyStuck makes 100 CRDs, and a namespace that an instance of one of them holds.
func whyStuck(e *cluster.Env) Contender {
	growCRDs(e, 0, 100)
	e.Apply("{apiVersion: g7.example.com/v1, kind: Thing, metadata: {name: stuck, finalizers: [g7.example.com/cleanup]}}")
	e.Delete("namespace/" + e.Namespace)
	e.AwaitCondition("namespace/"+e.Namespace, "NamespaceFinalizersRemaining", "True")
	return Contender{
		Name: "unmoor why", AlsoExits: exitStuck,
		Start: func() *cluster.Command { return e.StartUnmoor("why", "namespace/"+e.Namespace) },
		Check: func(r *cluster.Result) { r.Says("Thing "+e.Namespace+"/stuck", "g7.example.com/cleanup") },
	}
}

func BenchmarkWhyTenfold(b *testing.B) {
	e := Cluster(b)
	why := whyStuck(e)
	base := Compare(e, "A stuck namespace among 100 CRDs", why)
	growCRDs(e, 100, 1000)
	Linear(base[0], Compare(e, "A stuck namespace among 1,000 CRDs", why)[0])
}

func BenchmarkWhyAgainstKubectl(b *testing.B) {
	e := Cluster(b)
	why := whyStuck(e)
	kubectl, err := binaries.Kubectl.Path()
	e.Check(err)
	shell := binaries.Binary{Name: "sh", Path: func() (string, error) { return "/bin/sh", nil }}
	pipeline := func(name, command string) Contender {
		return Contender{
			Name:  name,
			Start: func() *cluster.Command { return e.Start(shell, "-c", command, kubectl) },
			Check: func(r *cluster.Result) { r.Says("stuck") },
		}
	}
	const kinds = `"$0" api-resources --verbs=list --namespaced -o name | `
	oneByOne := pipeline("xargs kubectl get", kinds+`xargs -n 1 "$0" get --show-kind --ignore-not-found`)
	oneByOne.Runs = 1

	costs := Compare(e, "A stuck namespace among 100 CRDs", why, oneByOne,
		pipeline("one kubectl get", `"$0" get --show-kind --ignore-not-found "$(`+kinds+`paste -sd, -)"`))
	AtLeast("the pipeline's time over unmoor's", Ratio(costs[1].Wall, costs[0].Wall), 15)
}

// archive is releases of ten revisions each, of which every hundredth is wedged.
type archive struct {
	*cluster.Env
	homes []string
	// noise is every manifest, so that a record keeps its size when compressed.
	noise    string
	releases int
}

const revisions, wedgedEvery = 10, 100

func newArchive(b *testing.B, recordBytes int) *archive {
	random := make([]byte, recordBytes*3/4) // A record is stored in base64.
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	a := &archive{Env: Cluster(b), noise: base64.StdEncoding.EncodeToString(random)}
	for range 20 {
		a.homes = append(a.homes, a.NewNamespace())
	}
	return a
}

func (a *archive) grow(releases int) {
	Each(a.Env, (releases-a.releases)*revisions, func(i int) error {
		release, revision, status := a.releases+i/revisions, i%revisions+1, "superseded"
		switch wedged := release%wedgedEvery == 0; {
		case revision == revisions && wedged:
			status = "pending-upgrade"
		case revision == revisions, revision == revisions-1 && wedged:
			status = "deployed"
		}
		home := a.homes[release%len(a.homes)]
		secret := record(home, fmt.Sprint("app-", release), revision, status, "# "+a.noise+"\n")
		_, err := a.Client.CoreV1().Secrets(home).Create(a.Ctx, secret, metav1.CreateOptions{})
		return err
	})
	a.releases = releases
}

func (a *archive) findsTheWedged(r *cluster.Result) {
	if n := strings.Count(r.Stdout, "pending-upgrade"); n != a.releases/wedgedEvery {
		a.T.Errorf("want %d wedged releases, got %d from %s", a.releases/wedgedEvery, n, r)
	}
}

func (a *archive) scan() Contender {
	return Contender{
		Name: "unmoor scan -A", AlsoExits: exitStuck, Check: a.findsTheWedged,
		Start: func() *cluster.Command { return a.StartUnmoor("scan", "-A", "--older-than=0") },
	}
}

func BenchmarkScanAgainstHelm(b *testing.B) {
	a := newArchive(b, 40_000)
	a.grow(500)
	costs := Compare(a.Env, "5,000 records of 40 kB", a.scan(), Contender{
		Name: "helm list -A --pending", Check: a.findsTheWedged,
		Start: func() *cluster.Command { return a.StartHelm("list", "-A", "--pending") },
	})
	AtLeast("Helm's time over unmoor's", Ratio(costs[1].Wall, costs[0].Wall), 5)
	AtMost("unmoor's peak memory in MB", float64(costs[0].Memory)/1e6, 150)
}

// The records are smaller here, since 50,000 of 40 kB would be more than etcd holds by default.
func BenchmarkScanTenfold(b *testing.B) {
	a := newArchive(b, 4_000)
	a.grow(500)
	base := Compare(a.Env, "5,000 records of 4 kB", a.scan())
	a.grow(5000)
	Linear(base[0], Compare(a.Env, "50,000 records of 4 kB", a.scan())[0])
}
