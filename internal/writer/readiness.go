package writer

import (
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// alwaysReady reports whether a kind has no status, so that its metadata is all there is to read.
func alwaysReady(ref object.Ref) bool {
	return ref.Is(object.Secret, object.ConfigMap, object.ServiceAccount, object.Role, object.RoleBinding,
		object.ClusterRole, object.ClusterRoleBinding, object.MutatingWebhooks, object.ValidatingWebhooks)
}

// waited is the part of an object that Helm's waiters look at beyond kstatus.
type waited struct {
	Spec struct {
		Type        string   `json:"type"`
		ExternalIPs []string `json:"externalIPs"`
		Paused      bool     `json:"paused"`
	} `json:"spec"`
	Status struct {
		Phase        corev1.PodPhase           `json:"phase"`
		LoadBalancer corev1.LoadBalancerStatus `json:"loadBalancer"`
		Conditions   []metav1.Condition        `json:"conditions"`
	} `json:"status"`
}

// assess takes the stricter of Helm 3's waiter and Helm 4's. Its reasons quote nothing from the object.
func assess(u *unstructured.Unstructured) Object {
	o := Object{Meta: cluster.MetaOf(u)}
	// A custom kind may give these fields any shape, and then kstatus alone decides.
	w, _ := cluster.As[waited](u)
	complete, failed := w.Status.Phase == corev1.PodSucceeded, w.Status.Phase == corev1.PodFailed
	for _, condition := range w.Status.Conditions {
		o.Settled = latest(o.Settled, condition.LastTransitionTime.Time)
		if condition.Status == metav1.ConditionTrue {
			complete, failed = complete || condition.Type == "Complete", failed || condition.Type == "Failed"
		}
	}
	if o.IsWorkload() && !o.Is(object.CronJob) || o.Is(object.Service, object.Claim) {
		// These can become ready with no condition changing.
		for _, entry := range u.GetManagedFields() {
			if entry.Subresource == "status" && entry.Time != nil {
				o.Settled = latest(o.Settled, entry.Time.Time)
			}
		}
	}
	switch {
	case o.Is(object.Job), o.Is(object.Pod) && o.IsHook():
		if o.Failed = failed; !complete && !failed {
			o.Unready = "has not finished"
		}
	case o.Is(object.Service):
		if w.Spec.Type == string(corev1.ServiceTypeLoadBalancer) && len(w.Spec.ExternalIPs)+len(w.Status.LoadBalancer.Ingress) == 0 {
			o.Unready = "is a load balancer with no address"
		}
	case o.Is(object.Deployment) && w.Spec.Paused:
	default:
		if result, err := status.Compute(u); err != nil || result.Status != status.CurrentStatus {
			o.Unready = "is not ready"
		}
	}
	return o
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
