package cluster_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

// describe sums up the one Pod with the label app=NAME.
func describe(e *cluster.Env, app string) string {
	pods := e.Pods("app=" + app)
	if len(pods) != 1 {
		return fmt.Sprint(len(pods), " Pods")
	}
	text := fmt.Sprint(pods[0].Status.Phase, " ready=", node.IsReady(&pods[0]))
	for _, container := range pods[0].Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			text += " " + waiting.Reason
		}
		if exit := container.State.Terminated; exit != nil {
			text += fmt.Sprint(" exit=", exit.ExitCode)
		}
	}
	return text
}

func awaitPod(e *cluster.Env, app, want string) corev1.Pod {
	e.T.Helper()
	e.Eventually(app+" to be "+want, func() bool { return describe(e, app) == want })
	return e.Pods("app=" + app)[0]
}

func TestAnnotationsSteerPods(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(cluster.Deployment("plain") + cluster.Deployment("unready", cluster.NeverReady) +
		cluster.Deployment("crashing", cluster.CrashLoop) + cluster.Deployment("imageless", cluster.ImagePullFailure) +
		cluster.Deployment("homeless", cluster.Unschedulable) +
		cluster.HookJob("passing", "test") + cluster.HookJob("failing", "test", cluster.Fails))

	for app, want := range map[string]string{
		"plain": "Running ready=true", "unready": "Running ready=false", "crashing": "Running ready=false CrashLoopBackOff",
		"imageless": "Pending ready=false ImagePullBackOff", "homeless": "Pending ready=false",
		"passing": "Succeeded ready=false exit=0", "failing": "Failed ready=false exit=1",
	} {
		awaitPod(e, app, want)
	}
	e.AwaitCondition("deployment/plain", "Available", "True")
	e.AwaitCondition("job/failing", "Failed", "True")
}

func TestPodDeletionCompletesUnlessHeld(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(cluster.Deployment("stuck", cluster.NeverTerminates) + cluster.Deployment("plain"))
	stuck, plain := "pod/"+e.AwaitRunning("app=stuck")[0].Name, "pod/"+e.AwaitRunning("app=plain")[0].Name

	e.Delete(stuck, plain)

	e.AwaitAbsent(plain)
	e.Patch(stuck, `metadata: {annotations: {`+node.NeverTerminatesAnnotation+`: null}}`)
	e.AwaitAbsent(stuck)
}

func TestSlicesTellReadyPodsFromOthers(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(cluster.Service("web") + cluster.Deployment("web", cluster.NeverReady))
	awaitEndpoints := func(want ...bool) {
		t.Helper()
		e.Eventually(fmt.Sprint("endpoints with readiness ", want), func() bool {
			list, err := e.Client.DiscoveryV1().EndpointSlices(e.Namespace).List(e.Ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=web"})
			e.Check(err)
			return len(list.Items) == 1 && slices.EqualFunc(list.Items[0].Endpoints, want, func(have discoveryv1.Endpoint, ready bool) bool {
				return *have.Conditions.Ready == ready
			})
		})
	}

	awaitEndpoints(false)
	e.Patch("pod/"+e.Pods("app=web")[0].Name, `metadata: {annotations: {`+cluster.RunUntilTold+`}}`)
	awaitEndpoints(true)
	e.Delete("deployment/web")
	awaitEndpoints()
	e.Delete("service/web")
	e.AwaitAbsent("endpoints/web")
}

func TestClaimsAreBoundAndReclaimed(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`)
	volume := "pv/pvc-" + string(e.Get("pvc/data").GetUID())
	e.Kubectl("wait", "pvc/data", "--for=jsonpath={.status.phase}=Bound", "--timeout=2m").OK()
	e.Present(volume)

	e.Delete("pvc/data")

	e.AwaitAbsent("pvc/data", volume)
}
