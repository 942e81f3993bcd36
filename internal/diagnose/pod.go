package diagnose

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// NodeDown means that a Pod waits for a kubelet that is not there to confirm its end.
	NodeDown finding.ID = "node-down"
	// PodNotStopping means that a Pod has outlasted its grace period on a node that is not known to be down.
	PodNotStopping finding.ID = "pod-not-stopping"
	// PodFailing means that a Pod cannot be placed, cannot start, or keeps exiting.
	PodFailing finding.ID = "pod-failing"
)

// maxForced bounds the Pods that one printed command names. A selector could catch a Pod that is not terminating.
const maxForced = 10

type pod struct {
	workload
	node     string
	finished bool
	claims   []string
	// trouble completes a sentence that begins with the Pod's name. It is empty if the Pod only needs time.
	trouble, message string
	// crashed is the container whose log says more.
	crashed string
	// stopConfirmed is whether the kubelet has done its part of a deletion.
	stopConfirmed bool
}

func newPod(u *unstructured.Unstructured) (pod, error) {
	read, err := cluster.As[corev1.Pod](u)
	p := pod{workload: workloadOf(cluster.MetaOf(u), read.Spec), node: read.Spec.NodeName}
	p.finished = read.Status.Phase == corev1.PodSucceeded || read.Status.Phase == corev1.PodFailed
	p.stopConfirmed = read.DeletionGracePeriodSeconds != nil && *read.DeletionGracePeriodSeconds == 0
	for _, volume := range read.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			p.claims = append(p.claims, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			p.claims = append(p.claims, p.Name+"-"+volume.Name)
		}
	}
	for _, c := range read.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			p.ready = 1
		}
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			p.trouble, p.message = "cannot be scheduled", c.Message
		}
	}
	for _, c := range slices.Concat(read.Status.ContainerStatuses, read.Status.InitContainerStatuses) {
		switch waiting, ended := c.State.Waiting, c.State.Terminated; {
		case waiting != nil && waiting.Reason == "CrashLoopBackOff":
			p.trouble, p.crashed = "is crash-looping", c.Name
			p.message = fmt.Sprintf("container %s has restarted %s", c.Name, finding.Count(int(c.RestartCount), "time"))
		case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
			p.trouble, p.message = "cannot start: "+waiting.Reason, waiting.Message
		case ended != nil && ended.ExitCode != 0:
			p.trouble, p.crashed = "has failed", c.Name
			p.message = fmt.Sprintf("container %s exited with status %d", c.Name, ended.ExitCode)
		}
	}
	return p, err
}

// failingPods reports the Pods that time alone will not bring up.
func failingPods(pods []pod) []finding.Finding {
	var findings []finding.Finding
	for _, p := range where(pods, func(p pod) bool { return p.trouble != "" && !p.Terminating() }) {
		f := finding.Finding{ID: PodFailing, Object: p.Ref, Summary: p.String() + " " + p.trouble}
		if p.message != "" {
			f.Evidence = []string{brief(p.message)}
		}
		f.Fix, f.Command = "Its events say more:", finding.Kubectl("describe", p.Ref)
		if p.crashed != "" {
			f.Fix, f.Command = "Its log says why:", finding.Kubectl("logs", p.Ref, "-c", p.crashed)
		}
		findings = append(findings, f)
	}
	return fold(findings)
}

// stoppingPods explains terminating Pods of one node that wait for its kubelet.
func (s *Facts) stoppingPods(group []detail) []finding.Finding {
	d := group[0]
	if p, err := get(s, d.Ref, newPod); err != nil || p.stopConfirmed || d.node == "" {
		return nil
	}
	ref := object.NewRef(object.Node, "", d.node)
	node, err := s.detail(ref)
	f := finding.Finding{ID: NodeDown, Object: ref}
	switch ready := node.condition("Ready"); {
	case cluster.Absent(err):
		f.Summary = ref.String() + " no longer exists, so no kubelet can confirm that its Pods have stopped"
	case err == nil && ready.status != "True":
		f.Summary = ref.String() + " is not ready, so its kubelet does not confirm that its Pods have stopped"
		f.Evidence = []string{fmt.Sprintf("for %s it has said %s", s.age(ready.changed), ready)}
	case !s.overdue(d.Deleted):
		return []finding.Finding{{ID: InProgress, Object: ref, Summary: "The kubelet of " + ref.String() + " is stopping the containers"}}
	default:
		return []finding.Finding{{
			ID: PodNotStopping, Object: ref, Summary: "The kubelet of " + ref.String() + " has not confirmed the end of the containers",
			Evidence: s.warnings(d), Fix: "Read that kubelet's log: a process or an unmount is hanging.",
			Caution: "A forced delete leaves the containers running, with their volumes mounted.",
		}}
	}
	f.Fix = "Bring the node back. Only if the machine is off for certain:"
	f.Command = finding.Command{"kubectl", "delete", "pod", "-n", d.Namespace, "--force", "--grace-period=0", "--wait=false"}
	here := where(group, func(p detail) bool { return p.Namespace == d.Namespace })
	for _, p := range here[:min(len(here), maxForced)] {
		f.Command = append(f.Command, p.Name)
	}
	if len(group) > min(len(here), maxForced) {
		f.Fix = "Bring the node back. Only if the machine is off for certain, and then again for the rest:"
	}
	f.Caution = "If the machine still runs, a replacement Pod can write to the same data as the old one."
	return []finding.Finding{f}
}
