package cluster

import (
	"fmt"
	"slices"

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
