package diagnose

import (
	"cmp"
	"errors"
	"path"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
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
func (s *snapshot) workloads(fallback string) (all []workload, err error) {
	for _, kind := range workloadKinds {
		some, failed := everywhere(s, kind, fallback, newWorkload)
		all, err = append(all, some...), errors.Join(err, failed)
	}
	return all, err
}

func (s *snapshot) workloadsIn(namespace string) (all []workload, err error) {
	for _, kind := range workloadKinds {
		some, failed := list(s, cluster.Query{Kind: kind, Namespace: namespace}, newWorkload)
		all, err = append(all, some...), errors.Join(err, failed)
	}
	return all, err
}

// podsAsWorkloads returns the Pods that match and have not finished.
func (s *snapshot) podsAsWorkloads(query cluster.Query) ([]workload, error) {
	pods, err := list(s, query, newPod)
	var workloads []workload
	for _, p := range where(pods, func(p pod) bool { return !p.finished }) {
		workloads = append(workloads, p.workload)
	}
	return workloads, err
}

// podsOf returns a workload's Pods.
func (s *snapshot) podsOf(w workload) []pod {
	if !w.Is(object.Pod) {
		pods, _ := list(s, cluster.Query{Kind: object.Pod, Namespace: w.Namespace, Labels: w.selector}, newPod)
		return pods
	}
	if p, err := get(s, w.Ref, newPod); err == nil {
		return []pod{p}
	}
	return nil
}

// lease is a leader's sign of life.
type lease struct {
	object.Ref
	// holder begins with the leader's host name, which in a cluster is its Pod's name.
	holder   string
	managers []string
	renewed  time.Time
	term     time.Duration
}

// leaseSlack allows for the time that the reads take.
const leaseSlack = 15 * time.Second

func newLease(u *unstructured.Unstructured) (lease, error) {
	read, err := cluster.As[coordinationv1.Lease](u)
	m := cluster.MetaOf(u)
	l := lease{Ref: m.Ref, renewed: m.Written}
	if read.Spec.HolderIdentity != nil {
		l.holder = *read.Spec.HolderIdentity
	}
	// The holder's clock may be behind the server's, which managedFields go by. The later of the two counts.
	if read.Spec.RenewTime != nil && read.Spec.RenewTime.After(l.renewed) {
		l.renewed = read.Spec.RenewTime.Time
	}
	if read.Spec.LeaseDurationSeconds != nil {
		l.term = time.Duration(*read.Spec.LeaseDurationSeconds) * time.Second
	}
	for _, entry := range read.ManagedFields {
		l.managers = append(l.managers, entry.Manager)
	}
	return l, err
}

func (s *snapshot) live(l lease) bool {
	return l.holder != "" && s.now.Sub(l.renewed) < l.term+leaseSlack
}

// heldBy reports whether the holder's name is one that the workload gives its Pods.
func (l lease) heldBy(w workload) bool {
	host, _, _ := strings.Cut(l.holder, "_")
	if w.Is(object.Pod) {
		return host == w.Name
	}
	suffix, ok := strings.CutPrefix(host, w.Name+"-")
	parts := strings.Split(suffix, "-")
	if !w.Is(object.Deployment) {
		return ok && len(parts) == 1
	}
	// The name of a ReplicaSet ends in a hash with no vowel, which tells "web" from "web-hook".
	return ok && len(parts) >= 2 && !strings.ContainsAny(parts[0], "aeiou")
}
