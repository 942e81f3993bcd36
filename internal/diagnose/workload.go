package diagnose

import (
	"cmp"
	"errors"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// workloadKinds are those that keep a program running.
var workloadKinds = []schema.GroupKind{object.Deployment, object.StatefulSet, object.DaemonSet}

// workload is something that could run a controller: one of workloadKinds, or a Pod that none of them accounts for.
type workload struct {
	object.Meta
	account object.Ref
	// names are what its programs may call themselves: client-go names a field manager after its binary.
	names     []string
	selector  string
	podLabels labels.Set
	// stopped is whether it is scaled to zero.
	stopped    bool
	ready      int32
	conditions []condition
}

func newWorkload(u *unstructured.Unstructured) (workload, error) {
	read, err := cluster.As[struct {
		Spec struct {
			Replicas *int32                 `json:"replicas"`
			Selector *metav1.LabelSelector  `json:"selector"`
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
		Status struct {
			ReadyReplicas int32 `json:"readyReplicas"`
			NumberReady   int32 `json:"numberReady"`
		} `json:"status"`
	}](u)
	w := workloadOf(cluster.MetaOf(u), read.Spec.Template.Spec)
	w.selector, w.podLabels = metav1.FormatLabelSelector(read.Spec.Selector), read.Spec.Template.Labels
	w.stopped = read.Spec.Replicas != nil && *read.Spec.Replicas == 0
	w.ready, w.conditions = read.Status.ReadyReplicas+read.Status.NumberReady, conditionsOf(u)
	return w, err
}

func workloadOf(m object.Meta, spec corev1.PodSpec) workload {
	w := workload{Meta: m, names: []string{m.Name}}
	w.account = object.NewRef(object.ServiceAccount, m.Namespace, cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, "default"))
	for _, container := range spec.Containers {
		image, _, _ := strings.Cut(container.Image, "@")
		image, _, _ = strings.Cut(path.Base(image), ":")
		w.names = append(w.names, container.Name, image)
		if len(container.Command) > 0 {
			w.names = append(w.names, path.Base(container.Command[0]))
		}
	}
	return w
}

// workloads returns those of the whole cluster, else those of one namespace and an error.
func (s *Facts) workloads(fallback string) (all []workload, err error) {
	for _, kind := range workloadKinds {
		some, failed := everywhere(s, kind, fallback, newWorkload)
		all, err = append(all, some...), errors.Join(err, failed)
	}
	return all, err
}

func (s *Facts) workloadsIn(namespace string) (all []workload, err error) {
	for _, kind := range workloadKinds {
		some, failed := list(s, cluster.Query{Kind: kind, Namespace: namespace}, newWorkload)
		all, err = append(all, some...), errors.Join(err, failed)
	}
	return all, err
}

// podsAsWorkloads returns the Pods that match and have not finished.
func (s *Facts) podsAsWorkloads(query cluster.Query) ([]workload, error) {
	pods, err := list(s, query, newPod)
	var workloads []workload
	for _, p := range where(pods, func(p pod) bool { return !p.finished }) {
		workloads = append(workloads, p.workload)
	}
	return workloads, err
}

// podsOf returns a workload's Pods.
func (s *Facts) podsOf(w workload) []pod {
	if !w.Is(object.Pod) {
		pods, _ := list(s, cluster.Query{Kind: object.Pod, Namespace: w.Namespace, Labels: w.selector}, newPod)
		return pods
	}
	if p, err := get(s, w.Ref, newPod); err == nil {
		return []pod{p}
	}
	return nil
}
