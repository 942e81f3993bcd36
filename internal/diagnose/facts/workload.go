package facts

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Telling reports whether a name is not one that scaffolds and client libraries give to every program.
func Telling(name string) bool {
	return !slices.Contains([]string{
		"", "manager", "controller", "controller-manager", "operator", "main", "app", "server", "agent", "unknown",
		"go-http-client", "openapi-generator", "fabric8-kubernetes-client", "kopf", "node-fetch", "okhttp", "python-requests",
	}, strings.ToLower(name))
}

// IsCalled reports whether a field manager is one of the workload's names, or one with a controller's name added.
func (w Workload) IsCalled(manager string) bool {
	return slices.ContainsFunc(w.Names, func(name string) bool {
		return name == manager || Telling(name) && strings.HasPrefix(manager, name+"-")
	})
}

// WorkloadKinds are those that keep a program running.
var WorkloadKinds = []schema.GroupKind{object.Deployment, object.StatefulSet, object.DaemonSet}

// Workload is something that could run a controller: one of workloadKinds, or a Pod that none of them accounts for.
type Workload struct {
	object.Meta
	Account object.Ref
	// Names are what its programs may call themselves: client-go names a field manager after its binary.
	Names     []string
	selector  string
	PodLabels labels.Set
	// Stopped is whether it is scaled to zero.
	Stopped    bool
	Ready      int32
	Conditions []Condition
}

// NewWorkload keeps what the rules use of a workload.
func NewWorkload(u *unstructured.Unstructured) (Workload, error) {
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
	w.selector, w.PodLabels = metav1.FormatLabelSelector(read.Spec.Selector), read.Spec.Template.Labels
	w.Stopped = read.Spec.Replicas != nil && *read.Spec.Replicas == 0
	w.Ready, w.Conditions = read.Status.ReadyReplicas+read.Status.NumberReady, ConditionsOf(u)
	return w, err
}

func workloadOf(m object.Meta, spec corev1.PodSpec) Workload {
	w := Workload{Meta: m, Names: []string{m.Name}}
	w.Account = object.NewRef(object.ServiceAccount, m.Namespace, cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, "default"))
	for _, container := range spec.Containers {
		image, _, _ := strings.Cut(container.Image, "@")
		image, _, _ = strings.Cut(path.Base(image), ":")
		w.Names = append(w.Names, container.Name, image)
		if len(container.Command) > 0 {
			w.Names = append(w.Names, path.Base(container.Command[0]))
		}
	}
	return w
}

// Workloads returns those of the whole cluster, else those of one namespace and an error.
func (s *Facts) Workloads(fallback string) (all []Workload, err error) {
	for _, kind := range WorkloadKinds {
		some, failed := Everywhere(s, kind, fallback, NewWorkload)
		all, err = append(all, some...), errors.Join(err, failed)
	}
	return all, err
}

// WorkloadsIn lists the workloads of a namespace, or of all if it is empty.
func (s *Facts) WorkloadsIn(namespace string) (all []Workload, err error) {
	for _, kind := range WorkloadKinds {
		some, failed := List(s, cluster.Query{Kind: kind, Namespace: namespace}, NewWorkload)
		all, err = append(all, some...), errors.Join(err, failed)
	}
	return all, err
}

// PodsAsWorkloads returns the Pods that match and have not finished.
func (s *Facts) PodsAsWorkloads(query cluster.Query) ([]Workload, error) {
	pods, err := List(s, query, NewPod)
	var workloads []Workload
	for _, p := range Where(pods, func(p Pod) bool { return !p.Finished }) {
		workloads = append(workloads, p.Workload)
	}
	return workloads, err
}

// PodsOf returns a workload's Pods.
func (s *Facts) PodsOf(w Workload) []Pod {
	if !w.Is(object.Pod) {
		pods, _ := List(s, cluster.Query{Kind: object.Pod, Namespace: w.Namespace, Labels: w.selector}, NewPod)
		return pods
	}
	if p, err := Get(s, w.Ref, NewPod); err == nil {
		return []Pod{p}
	}
	return nil
}
