// Package chart installs unmoor from its own chart on a test cluster, and reads what the controller then reports.
package chart

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

const (
	// Release is the name of the release, its Deployment and its Lease.
	Release = "unmoor"
	// Selector matches the controller's Pods.
	Selector = "app.kubernetes.io/component=controller"
	// Fence is unmoor's finalizer.
	Fence = "unmoor.dev/uninstall-fence"
)

// Dir returns the chart's directory.
func Dir() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..", "charts", "unmoor")
}

// An Installation is unmoor in a namespace of its own, which is its Env's.
type Installation struct{ *cluster.Env }

// Install runs helm install, in a new namespace that admits only restricted Pods, and waits for a leader.
// Each of set is as for --set.
func Install(e *cluster.Env, set ...string) Installation {
	e.T.Helper()
	_, err := binaries.Unmoor.Path() // Building it may take longer than a Pod is given to start.
	e.Check(err)
	i := Installation{e.In(e.NewNamespace())}
	i.Patch("namespace/"+i.Namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
	i.Helm("install", Release, Dir(), "--set", strings.Join(append([]string{"olderThan=0s"}, set...), ",")).OK()
	i.Leader()
	return i
}

// Shared is Install once for a cluster. The first call decides the values.
func Shared(e *cluster.Env, set ...string) Installation {
	e.T.Helper()
	return Installation{e.In(cluster.Once(e, Release, func() string { return Install(e, set...).Namespace }))}
}

// Stop scales the controller to zero, and waits until its Pods are gone.
func (i Installation) Stop() {
	i.T.Helper()
	i.Patch("deployment/"+Release, "spec: {replicas: 0}", "scale")
	i.Eventually("the controller to stop", func() bool { return len(i.Pods(Selector)) == 0 })
}

// Leader waits until a running Pod has the Lease and has filled its caches, and returns it.
func (i Installation) Leader() corev1.Pod {
	i.T.Helper()
	var leader corev1.Pod
	i.Eventually("a controller to lead", func() bool {
		lease, err := i.Client.CoordinationV1().Leases(i.Namespace).Get(i.Ctx, Release, metav1.GetOptions{})
		for _, leader = range i.Pods(Selector) {
			if err == nil && leader.DeletionTimestamp == nil && i.leads(leader, lease) {
				return true
			}
		}
		return false
	})
	return leader
}

// leads goes by the log: on the test node every Pod has the same host name, so the Lease names none of them.
func (i Installation) leads(pod corev1.Pod, lease *coordinationv1.Lease) bool {
	log := i.PodLog(pod)
	holder := lease.Spec.HolderIdentity
	return holder != nil && *holder != "" && strings.LastIndex(log, `"Watching"`) > strings.LastIndex(log, `"starting server"`)
}

// Logs returns what the controller's Pods have logged about a namespace.
func (i Installation) Logs(namespace string) string {
	i.T.Helper()
	var lines []string
	for _, pod := range i.Pods(Selector) {
		lines = slices.AppendSeq(lines, strings.Lines(i.PodLog(pod)))
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, namespace+"/") }), "")
}

// Metric returns the value of one of the leader's series, such as `unmoor_fences{purpose="guard"}`.
func (i Installation) Metric(series string) float64 {
	i.T.Helper()
	_, rest, _ := strings.Cut(i.scrape(), "\n"+series+" ")
	var value float64
	if _, err := fmt.Sscan(rest, &value); err != nil {
		i.T.Fatalf("the controller has no series %s", series)
	}
	return value
}

var (
	workSeries = regexp.MustCompile(`(?m)^(workqueue_depth|controller_runtime_active_workers)\{.*`)
	workLeft   = regexp.MustCompile(`\} [^0]`)
)

// AwaitIdle waits for a moment at which the leader has nothing queued and nothing in hand.
func (i Installation) AwaitIdle() {
	i.T.Helper()
	i.Eventually("the controller to be idle", func() bool {
		series := workSeries.FindAllString(i.scrape(), -1)
		return len(series) > 1 && !slices.ContainsFunc(series, workLeft.MatchString)
	})
}

func (i Installation) scrape() string {
	i.T.Helper()
	const port = 8080
	response, err := http.Get("http://" + i.Node.Address(i.Leader().UID, port) + "/metrics")
	i.Check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	i.Check(err)
	return string(text)
}

// Events returns unmoor's Events of one reason in the Env's namespace, or of all if it is empty.
func Events(e *cluster.Env, reason string) []corev1.Event {
	e.T.Helper()
	list, err := e.Client.CoreV1().Events(e.Namespace).List(e.Ctx, metav1.ListOptions{FieldSelector: "source=unmoor"})
	e.Check(err)
	return slices.DeleteFunc(list.Items, func(event corev1.Event) bool { return reason != "" && event.Reason != reason })
}

// AwaitEvent waits for an Event of unmoor's with a reason, and fails the test unless it has each text.
func AwaitEvent(e *cluster.Env, reason string, texts ...string) corev1.Event {
	e.T.Helper()
	if !e.Poll(func() bool { return len(Events(e, reason)) > 0 }) {
		var seen strings.Builder
		for _, event := range Events(e, "") {
			fmt.Fprintf(&seen, "\n%s: %s", event.Reason, event.Message)
		}
		e.T.Fatalf("unmoor never recorded %s; its Events:%s", reason, &seen)
	}
	event := Events(e, reason)[0]
	for _, text := range texts {
		if !strings.Contains(event.Message, text) {
			e.T.Errorf("want %q in the Event %s: %s", text, reason, event.Message)
		}
	}
	return event
}

// Fenced reports whether an object exists and has unmoor's fence.
func Fenced(e *cluster.Env, ref string) bool {
	e.T.Helper()
	object := e.Find(ref)
	return object != nil && slices.Contains(object.GetFinalizers(), Fence)
}

// Label sets one of unmoor's labels, such as "guard", to "true".
func Label(e *cluster.Env, ref, label string) {
	e.T.Helper()
	e.Patch(ref, fmt.Sprintf(`metadata: {labels: {unmoor.dev/%s: "true"}}`, label))
}

// Guard labels an owner and waits for its fence.
func Guard(e *cluster.Env, ref string) {
	e.T.Helper()
	Label(e, ref, "guard")
	e.Eventually("the fence on "+ref, func() bool { return Fenced(e, ref) })
}
