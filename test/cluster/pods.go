package cluster

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

// Pods returns the Pods that match a label selector.
func (e *Env) Pods(selector string) []corev1.Pod {
	e.T.Helper()
	list, err := e.Client.CoreV1().Pods(e.Namespace).List(e.Ctx, metav1.ListOptions{LabelSelector: selector})
	e.Check(err)
	return list.Items
}

// AwaitRunning waits until a matching Pod runs and is not being deleted, and returns all such Pods.
func (e *Env) AwaitRunning(selector string) []corev1.Pod {
	e.T.Helper()
	var running []corev1.Pod
	e.Eventually("a running Pod with "+selector, func() bool {
		running = slices.DeleteFunc(e.Pods(selector), func(pod corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
		})
		return len(running) > 0
	})
	return running
}

// FinishPods waits for a running Pod that matches, and makes all such played Pods exit with code.
func (e *Env) FinishPods(selector string, code int) {
	e.T.Helper()
	for _, pod := range e.AwaitRunning(selector) {
		e.Patch("pod/"+pod.Name, fmt.Sprintf(`{"metadata": {"annotations": {%q: "%d"}}}`, node.ExitCodeAnnotation, code))
	}
}

// Program makes the Pods of an image run a Go function, and returns the image, which is the
// Env's own. The function runs on the node's goroutine: it must not call the Env's methods.
func (e *Env) Program(program node.Program) (image string) {
	image = "example.test/" + unique("program") + "/main"
	e.Node.Register(image, program)
	return image
}

// WithImage returns a manifest from Deployment or HookJob with another image.
func WithImage(manifest, image string) string {
	return placeholderImage.ReplaceAllLiteralString(manifest, "image: "+image)
}

var placeholderImage = regexp.MustCompile(`image: example\.test/[^}\s]+`)

// AwaitReady waits until exactly n matching Pods are ready and not being deleted, and returns them.
func (e *Env) AwaitReady(selector string, n int) []corev1.Pod {
	e.T.Helper()
	var ready []corev1.Pod
	e.Eventually(fmt.Sprintf("%d ready Pods with %s", n, selector), func() bool {
		ready = slices.DeleteFunc(e.Pods(selector), func(pod corev1.Pod) bool { return !node.IsReady(&pod) || pod.DeletionTimestamp != nil })
		return len(ready) == n
	})
	return ready
}

// PodLog returns all that the Pod's program has written, also after the Pod has gone.
func (e *Env) PodLog(pod corev1.Pod) string { return e.Node.Log(pod.UID) }

// AwaitPodLog waits until the Pod's program has written text.
func (e *Env) AwaitPodLog(pod corev1.Pod, text string) {
	e.T.Helper()
	if !e.Poll(func() bool { return strings.Contains(e.PodLog(pod), text) }) {
		e.T.Fatalf("Pod %s never logged %q:\n%s", pod.Name, text, e.PodLog(pod))
	}
}

// KillPod ends the Pod's program with SIGKILL. The Pod stays, and its restart policy applies.
func (e *Env) KillPod(pod corev1.Pod) {
	e.T.Helper()
	if !e.Node.Kill(pod.UID) {
		e.T.Fatalf("Pod %s runs no program", pod.Name)
	}
}
