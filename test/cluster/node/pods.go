package node

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

func (n *Node) startPods(ctx context.Context) (err error) {
	n.pods, err = n.reconcile(ctx, n.informers.Core().V1().Pods().Informer(), n.syncPod)
	return err
}

func (n *Node) syncPod(ctx context.Context, name cache.ObjectName) error {
	pod, _ := n.informers.Core().V1().Pods().Lister().Pods(name.Namespace).Get(name.Name)
	n.killReplaced(name, pod)
	switch {
	case pod == nil:
		return nil
	case pod.Spec.NodeName == "":
		return n.schedule(ctx, pod)
	case pod.Spec.NodeName != Name:
		return nil
	case pod.DeletionTimestamp != nil && pod.Annotations[NeverTerminatesAnnotation] == "true":
		return nil
	case !(state{phase: pod.Status.Phase}).finished():
		return n.writeStatus(ctx, pod, n.status(pod, n.observe(ctx, pod)))
	case pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds > 0:
		return n.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	}
	return nil
}

func (n *Node) schedule(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	if pod.Annotations[BehaviorAnnotation] == Unschedulable {
		status := pod.Status.DeepCopy()
		setCondition(status, corev1.PodScheduled, false, corev1.PodReasonUnschedulable)
		return n.writeStatus(ctx, pod, status)
	}
	return n.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: Name},
	}, metav1.CreateOptions{})
}

// observe returns the state of a bound Pod, starting or stopping its Program as needed.
func (n *Node) observe(ctx context.Context, pod *corev1.Pod) state {
	if r := n.runOf(ctx, pod); r != nil {
		if pod.DeletionTimestamp != nil {
			r.terminate(*pod.DeletionGracePeriodSeconds)
		}
		return r.current()
	}
	if pod.DeletionTimestamp != nil {
		const endedBySIGTERM = 143
		return ended(endedBySIGTERM)
	}
	return played(pod)
}

func (n *Node) writeStatus(ctx context.Context, pod *corev1.Pod, status *corev1.PodStatus) error {
	if equality.Semantic.DeepEqual(&pod.Status, status) {
		return nil
	}
	pod = pod.DeepCopy()
	pod.Status = *status
	_, err := n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// status renders a state. It is stable: for the same state it returns the Pod's own status.
func (n *Node) status(pod *corev1.Pod, s state) *corev1.PodStatus {
	status := pod.Status.DeepCopy()
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now())
		status.HostIP, status.PodIP = "127.0.0.1", n.nextAddress()
	}
	status.Phase = s.phase
	reason := "ContainersNotReady"
	if s.finished() {
		reason = "PodCompleted"
	}
	setCondition(status, corev1.PodScheduled, true, "")
	setCondition(status, corev1.PodInitialized, true, "")
	setCondition(status, corev1.ContainersReady, s.ready, reason)
	setCondition(status, corev1.PodReady, s.ready, reason)
	status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, containerStatus(container, s, *status.StartTime))
	}
	return status
}

func containerStatus(container corev1.Container, s state, started metav1.Time) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: s.ready, RestartCount: s.restarts}
	exit := &corev1.ContainerStateTerminated{ExitCode: s.exitCode, Reason: "Completed", Message: s.message, StartedAt: started, FinishedAt: started}
	if s.exitCode != 0 {
		exit.Reason = "Error"
	}
	switch {
	case s.finished():
		exit.FinishedAt = metav1.Now() // A finished Pod is never rendered again.
		status.State.Terminated = exit
	case s.waiting == "":
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: started}
	case s.phase == corev1.PodRunning:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: s.waiting, Message: "back-off restarting failed container " + container.Name}
		status.LastTerminationState.Terminated = exit
	default:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: s.waiting, Message: s.message}
	}
	status.Started = new(status.State.Running != nil)
	return status
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, reasonIfNot string) {
	want := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if !holds {
		want.Status, want.Reason = corev1.ConditionFalse, reasonIfNot
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, want)
	} else if have := status.Conditions[i]; have.Status != want.Status || have.Reason != want.Reason {
		status.Conditions[i] = want
	}
}

func (n *Node) nextAddress() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.addresses++
	return fmt.Sprintf("127.2.%d.%d", n.addresses>>8, n.addresses&0xff)
}
