package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

const (
	fleetNamespaces = 50
	// wedgedShare is how many HelmReleases there are for each that gets wedged.
	wedgedShare = 25
	// quietSpell is how long the controller is watched while all is healthy.
	quietSpell = 15 * time.Second
)

var helmReleases = schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"}

// fleet is HelmReleases and their records as Flux leaves them. No Flux runs, so every request is the controller's.
type fleet struct {
	*cluster.Env
	size, revisions int
}

func newFleet(b *testing.B, size, revisions int) fleet {
	f := fleet{Cluster(b), size, revisions}
	flux.InstallCRDs(f.Env)
	for i := range fleetNamespaces {
		namespace, _ := f.place(i)
		f.CreateNamespace(namespace)
	}
	Each(f.Env, size, f.add)
	return f
}

func (f fleet) place(i int) (namespace, name string) {
	return fmt.Sprint("fleet-", i%fleetNamespaces), fmt.Sprint("app-", i)
}

func (f fleet) record(i, revision int, status string) *corev1.Secret {
	namespace, name := f.place(i)
	return record(namespace, name, revision, status, cluster.ConfigMap(name)+cluster.Service(name)+cluster.Deployment(name))
}

func (f fleet) add(i int) error {
	namespace, name := f.place(i)
	release := &unstructured.Unstructured{}
	if err := json.Unmarshal(fmt.Appendf(nil, `{"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
		"metadata": {"name": %q, "finalizers": ["finalizers.fluxcd.io"], "labels": {"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}},
		"spec": {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": "app"}, "values": {"filler": %q}}}`, name, strings.Repeat("x", 2000)), release); err != nil {
		return err
	}
	client := f.Dynamic.Resource(helmReleases).Namespace(namespace)
	if _, err := client.Create(f.Ctx, release, metav1.CreateOptions{}); err != nil {
		return err
	}
	status := fmt.Appendf(nil, `{"status": {"storageNamespace": %q, "lastAttemptedReleaseAction": "upgrade", "conditions": [{"type": "Ready", "status": "True",
		"reason": "UpgradeSucceeded", "message": "Helm upgrade succeeded", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`, namespace)
	_, err := client.Patch(f.Ctx, name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	for revision := 1; revision <= f.revisions && err == nil; revision++ {
		status := "superseded"
		if revision == f.revisions {
			status = "deployed"
		}
		_, err = f.Client.CoreV1().Secrets(namespace).Create(f.Ctx, f.record(i, revision, status), metav1.CreateOptions{})
	}
	return err
}

func (f fleet) wedge(i int) error {
	newest := f.record(i, f.revisions, "uninstalling")
	_, err := f.Client.CoreV1().Secrets(newest.Namespace).Update(f.Ctx, newest, metav1.UpdateOptions{})
	return err
}

// run starts the controller, watches it while all is healthy, wedges releases, and stops it once it has repaired them.
// It then sweeps, and also returns the live heap in bytes, as the collector found it while all was healthy.
func (f fleet) run() (_ Cost, heap int64) {
	metrics := f.freeAddress()
	var starting, healthy, repairing audit.Requests
	wedged := f.size / wedgedShare
	title := fmt.Sprintf("%d HelmReleases and %d records; %d releases get wedged", f.size, f.size*f.revisions, wedged)
	costs := Compare(f.Env, title, Contender{
		Name: "unmoor controller", Runs: 1,
		Start: func() *cluster.Command {
			return f.StartUnmoor("controller", "--older-than=0s", "--metrics-bind-address="+metrics, "--health-probe-bind-address=0")
		},
		During: func(controller *cluster.Command) {
			controller.AwaitOutput(fmt.Sprintf(`"Watching","owners":%d`, f.size))
			starting = controller.Requests()
			<-time.After(quietSpell)
			healthy = controller.Requests()[len(starting):]
			heap = f.liveHeap(metrics)
			Each(f.Env, wedged, f.wedge)
			// In tenths, since each wait has the same limit whatever the fleet's size.
			for tenth := 1; tenth <= 10; tenth++ {
				due := wedged * tenth / 10
				controller.Await(fmt.Sprint(due, " repairs"), func() bool { return strings.Count(controller.Output(), `"Recovered"`) >= due })
			}
			<-time.After(time.Second) // For the last Events, and any look that the repairs' own writes might cause.
			repairing = controller.Requests()[len(starting)+len(healthy):]
			controller.Signal(syscall.SIGTERM)
		},
		Check: func(r *cluster.Result) {
			r.Says(`"Drained"`)
			if failed := f.In(metav1.NamespaceAll).List("secret", "owner=helm,status=failed"); len(failed) != wedged {
				f.T.Errorf("%d records were repaired", len(failed))
			}
		},
	})
	fmt.Printf("  requests: %d to start, %d in %s of health, and to repair %v\n", len(starting), len(healthy), quietSpell, repairing.CountByVerb())
	AtMost("the number of writes while all is healthy", float64(len(starting.Writes())+len(healthy.Writes())), 0)
	AtMost("the number of requests for each repair", float64(len(repairing))/float64(wedged), 15)
	AtMost("the live heap for each HelmRelease in kB", float64(heap)/1e3/float64(f.size), 8)

	fence := []byte(`[{"op": "add", "path": "/metadata/finalizers/-", "value": "` + hold.Fence + `"}]`)
	Compare(f.Env, fmt.Sprintf("A sweep of %d fences", wedged), Contender{
		Name: "unmoor sweep", Runs: 1,
		Setup: func() {
			Each(f.Env, wedged, func(i int) error {
				namespace, name := f.place(i)
				_, err := f.Dynamic.Resource(helmReleases).Namespace(namespace).Patch(f.Ctx, name, types.JSONPatchType, fence, metav1.PatchOptions{})
				return err
			})
		},
		Start: func() *cluster.Command { return f.StartUnmoor("sweep", "--yes") },
		Check: func(r *cluster.Result) {
			if lifted := r.Writes().Where(func(r *audit.Request) bool { return r.Resource == helmReleases.Resource }); len(lifted) != wedged {
				f.T.Errorf("%d fences were lifted", len(lifted))
			}
		},
	})
	return costs[0], heap
}

func (f fleet) freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.Check(err)
	f.Check(listener.Close())
	return listener.Addr().String()
}

func (f fleet) liveHeap(address string) int64 {
	response, err := http.Get("http://" + address + "/metrics")
	f.Check(err)
	text, err := io.ReadAll(response.Body)
	f.Check(errors.Join(err, response.Body.Close()))
	_, line, _ := strings.Cut(string(text), "\ngo_gc_heap_live_bytes ")
	var bytes float64
	_, err = fmt.Sscan(line, &bytes)
	f.Check(err)
	return int64(bytes)
}

func BenchmarkController(b *testing.B) {
	newFleet(b, 5000, 5).run()
}

// Each release has one record here, which halves the set-up. A cluster ends before the next begins.
func BenchmarkControllerTenfold(b *testing.B) {
	var cpu, heaps []int64
	for _, size := range []int{5000, 50000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			cost, heap := newFleet(b, size, 1).run()
			cpu, heaps = append(cpu, int64(cost.CPU)), append(heaps, heap)
		})
	}
	if len(cpu) == 2 {
		AtMost("the growth of CPU", Ratio(cpu[1], cpu[0]), 11)
		AtMost("the growth of the live heap", Ratio(heaps[1], heaps[0]), 11)
	}
}
