package cluster_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

var shell = binaries.Binary{Name: "sh", Path: func() (string, error) { return "/bin/sh", nil }}

func pod(name, restartPolicy, container string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  restartPolicy: %[2]s
  terminationGracePeriodSeconds: 1
  containers:
  - {name: main, terminationMessagePolicy: FallbackToLogsOnError, %[3]s}
`, name, restartPolicy, container)
}

func TestUnmoorRunsInItsImage(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(pod("typo", "Never", `image: "example.test/team/unmoor:1.0", args: ["--no-such-$(WHO)"],
     env: [{name: WHO, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]`))

	ended := awaitPod(e, "typo", "Failed ready=false exit=1")

	if message := ended.Status.ContainerStatuses[0].State.Terminated.Message; !strings.Contains(message, "--no-such-typo") {
		t.Errorf("termination message %q lacks the unknown flag", message)
	}
	e.Kubectl("logs", "typo").OK().Says("--no-such-typo")
}

func TestProcessesGetSignalsAndPortsOfTheirOwn(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	image := e.Program(func(ctx context.Context, c *node.Container) int {
		return e.Exec(ctx, c, shell, "-c", `trap 'echo staying' TERM; echo "up $0"; while :; do sleep 0.1; done`, "--metrics-bind-address=:8080")
	})
	e.Apply(pod("a", "Always", "image: "+image) + pod("b", "Always", "image: "+image))
	a, b := e.AwaitReady("app=a", 1)[0], e.AwaitReady("app=b", 1)[0]
	e.AwaitPodLog(a, "up --metrics-bind-address=127.0.0.1:")
	e.AwaitPodLog(b, "up")
	if e.Node.Address(a.UID, 8080) == e.Node.Address(b.UID, 8080) {
		t.Errorf("both Pods listen on %q", e.Node.Address(a.UID, 8080))
	}

	e.KillPod(a)
	e.Kubectl("delete", "pod/b", "--wait=false", "--grace-period=3600").OK()
	e.AwaitPodLog(b, "staying")
	e.Kubectl("delete", "pod/b", "--wait=false", "--grace-period=1").OK()

	e.Eventually("a restart", func() bool { return e.Pods("app=a")[0].Status.ContainerStatuses[0].RestartCount == 1 })
	e.AwaitAbsent("pod/b")
	e.Delete("pod/a")
}

func TestProgramsActAsTheirServiceAccount(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(cluster.ConfigMap("data"))
	image := e.Program(func(ctx context.Context, c *node.Container) int {
		if err := kubernetes.NewForConfigOrDie(c.Config).CoreV1().ConfigMaps(c.Pod.Namespace).Delete(ctx, "data", metav1.DeleteOptions{}); err != nil {
			fmt.Fprintln(c.Log, err)
			return 1
		}
		return 0
	})

	e.Apply(pod("cleaner", "OnFailure", "image: "+image))

	e.AwaitPodLog(e.Pods("app=cleaner")[0], "forbidden")
	e.ServiceAccount("default", cluster.Allow("", []string{"configmaps"}, "delete"))
	awaitPod(e, "cleaner", "Succeeded ready=false exit=0")
	e.Absent("cm/data")
}

func TestReadinessFollowsTheProbe(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(cluster.ConfigMap("unreadable"))
	kubectl, err := binaries.Kubectl.Path()
	e.Check(err)
	// The probe reads a ConfigMap through kubectl proxy, so it passes once the Pod's account may.
	image := e.Program(func(ctx context.Context, c *node.Container) int {
		return e.Exec(ctx, c, shell, "-c", `exec "$0" proxy --port "${2##*:}"`, kubectl, "--probe-bind-address", ":8081")
	})
	e.Apply(pod("probed", "Always", fmt.Sprintf(`image: %s, ports: [{name: probe, containerPort: 8081}],
     readinessProbe: {httpGet: {port: probe, path: /api/v1/namespaces/%s/configmaps/unreadable}}`, image, e.Namespace)))
	probed := string(e.Get("pod/probed").GetUID())
	e.Eventually("two failed probes", func() bool { return e.RequestsBy(probed).CountByVerb()["get"] >= 2 })
	awaitPod(e, "probed", "Running ready=false")

	e.ServiceAccount("default", cluster.Allow("", []string{"configmaps"}, "get"))

	awaitPod(e, "probed", "Running ready=true")
	e.Delete("pod/probed")
}
