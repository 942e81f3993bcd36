package facts

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
)

// MaxForced bounds the Pods that one printed command names. A selector could catch a Pod that is not terminating.
const MaxForced = 10

// Pod is what the rules use of a Pod.
type Pod struct {
	Workload
	Node     string
	Finished bool
	Claims   []string
	// Trouble completes a sentence that begins with the Pod's name. It is empty if the Pod only needs time.
	Trouble, Message string
	// Crashed is the container whose log says more.
	Crashed string
	// StopConfirmed is whether the kubelet has done its part of a deletion.
	StopConfirmed bool
}

// NewPod keeps what the rules use of a Pod.
func NewPod(u *unstructured.Unstructured) (Pod, error) {
	read, err := cluster.As[corev1.Pod](u)
	p := Pod{Workload: workloadOf(cluster.MetaOf(u), read.Spec), Node: read.Spec.NodeName}
	p.Finished = read.Status.Phase == corev1.PodSucceeded || read.Status.Phase == corev1.PodFailed
	p.StopConfirmed = read.DeletionGracePeriodSeconds != nil && *read.DeletionGracePeriodSeconds == 0
	for _, volume := range read.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			p.Claims = append(p.Claims, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			p.Claims = append(p.Claims, p.Name+"-"+volume.Name)
		}
	}
	for _, c := range read.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			p.Ready = 1
		}
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			p.Trouble, p.Message = "cannot be scheduled", c.Message
		}
	}
	for _, c := range slices.Concat(read.Status.ContainerStatuses, read.Status.InitContainerStatuses) {
		switch waiting, ended := c.State.Waiting, c.State.Terminated; {
		case waiting != nil && waiting.Reason == "CrashLoopBackOff":
			p.Trouble, p.Crashed = "is crash-looping", c.Name
			p.Message = fmt.Sprintf("container %s has restarted %s", c.Name, finding.Count(int(c.RestartCount), "time"))
		case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
			p.Trouble, p.Message = "cannot start: "+waiting.Reason, waiting.Message
		case ended != nil && ended.ExitCode != 0:
			p.Trouble, p.Crashed = "has failed", c.Name
			p.Message = fmt.Sprintf("container %s exited with status %d", c.Name, ended.ExitCode)
		}
	}
	return p, err
}
