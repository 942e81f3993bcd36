package wait

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// explainTimeout bounds the look at Pods after a wait has fallen short.
const explainTimeout = 2 * time.Second

var pods = schema.GroupVersionResource{Version: "v1", Resource: "pods"}

// podSelector returns the selector of a built-in workload, or nil.
func podSelector(kind schema.GroupKind, body *unstructured.Unstructured) labels.Selector {
	if kind.Group != "apps" && kind != jobKind {
		return nil
	}
	fields, found, err := unstructured.NestedMap(body.Object, "spec", "selector")
	var spec metav1.LabelSelector
	if !found || err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) != nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec)
	if err != nil || selector.Empty() {
		return nil
	}
	return selector
}

// explainPods adds a troubled Pod to the reason of each workload that fell
// short. It runs once, after the wait, so that success never pays for it.
func (r *run) explainPods(ctx context.Context) {
	var workloads []*entry
	for _, e := range r.tracker.entries {
		if status := r.tracker.statuses[e.index]; !status.Met && status.Presence == Present && e.last.pods != nil {
			workloads = append(workloads, e)
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), explainTimeout)
	defer cancel()
	for namespace, workloads := range byNamespace(workloads) {
		r.workers.Go(func() { r.explainNamespace(ctx, namespace, workloads) })
	}
	r.workers.Wait()
}

func (r *run) explainNamespace(ctx context.Context, namespace string, workloads []*entry) {
	var opts metav1.ListOptions
	if len(workloads) == 1 {
		opts.LabelSelector = workloads[0].last.pods.String()
	}
	first, troubled := make([]string, len(workloads)), make([]int, len(workloads))
	_, err := source{run: r, resource: pods, whole: true}.list(ctx, namespace, opts, func(object metav1.Object) {
		pod, ok := object.(*unstructured.Unstructured)
		if !ok {
			return
		}
		trouble, podLabels := podTrouble(pod), labels.Set(pod.GetLabels())
		for i, e := range workloads {
			if trouble != "" && e.last.pods.Matches(podLabels) {
				if troubled[i]++; troubled[i] == 1 {
					first[i] = "Pod " + pod.GetName() + ": " + trouble
				}
			}
		}
	})
	for i, e := range workloads {
		switch {
		case troubled[i] > 1:
			first[i] += fmt.Sprintf(" (one of %d Pods in trouble)", troubled[i])
		case troubled[i] == 0 && err != nil:
			first[i] = "its Pods could not be read: " + err.Error()
		}
		status := &r.tracker.statuses[e.index]
		status.Reason = withDetail(status.Reason, first[i])
	}
}

// podTrouble says why a Pod is not running well, or nothing if it is.
func podTrouble(pod *unstructured.Unstructured) string {
	scheduled, ready := condition(pod, "PodScheduled"), condition(pod, "Ready")
	containers := containerTrouble(pod)
	switch phase := text(pod.Object, "status", "phase"); {
	case phase == "Succeeded":
		return ""
	case pod.GetDeletionTimestamp() != nil && phase != "Failed":
		return deletionReason(podKind, pod)
	case text(scheduled, "status") == "False":
		return describeCondition(scheduled)
	case text(pod.Object, "status", "reason") != "":
		return joinSet(text(pod.Object, "status", "reason"), text(pod.Object, "status", "message"))
	case containers != "":
		return containers
	case text(ready, "status") == "True":
		return ""
	case ready != nil:
		return describeCondition(ready)
	case phase == "Pending" && text(pod.Object, "spec", "nodeName") == "":
		return "not scheduled to a node"
	case phase == "Pending":
		return "not started by node " + text(pod.Object, "spec", "nodeName")
	}
	return ""
}

// containerTrouble describes the first container that waits or has failed.
func containerTrouble(pod *unstructured.Unstructured) string {
	for _, c := range slices.Concat(records(pod.Object, "status", "initContainerStatuses"), records(pod.Object, "status", "containerStatuses")) {
		name := "container " + text(c, "name")
		// PodInitializing only points at an init container.
		if reason := text(c, "state", "waiting", "reason"); reason != "" && reason != "PodInitializing" {
			return joinSet(name+" is waiting", reason, text(c, "state", "waiting", "message"))
		}
		// A termination message is the container's own output, and may be secret.
		if code := number(c, "state", "terminated", "exitCode"); code != 0 {
			return joinSet(fmt.Sprintf("%s exited with status %d", name, code), text(c, "state", "terminated", "reason"))
		}
	}
	return ""
}

// joinSet joins the parts that are not empty.
func joinSet(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
