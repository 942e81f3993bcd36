package inventory

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// OwnerOf names the object that one of a dependent's owner references points to. It reports false for a reference
// that the garbage collector cannot follow, and so never acts on: from a cluster-scoped object to a namespaced one.
func OwnerOf(apis *cluster.APIs, dependent *object.Meta, owner metav1.OwnerReference) (object.Ref, bool) {
	ref := dependent.OwnerRef(owner)
	kind, err := apis.Kind(ref.GroupKind())
	if err != nil {
		return ref, true
	}
	if !kind.Namespaced {
		ref.Namespace = ""
	}
	return ref, !kind.Namespaced || dependent.Namespace != ""
}

// Owner returns the live object behind an owner reference. With none, gone tells whether that is confirmed.
func (w *World) Owner(dependent *object.Meta, owner metav1.OwnerReference) (live *object.Meta, gone bool) {
	ref, ok := OwnerOf(w.APIs, dependent, owner)
	if !ok {
		return nil, false
	}
	m, err := w.Lookup(ref)
	if err == nil && m.UID == owner.UID {
		return m, false
	}
	return nil, err == nil || Absent(err)
}

// Ancestry returns an object's owner, and that owner's own where Kubernetes derives the one name from the other.
func Ancestry(apis *cluster.APIs, m *object.Meta, reference metav1.OwnerReference) []object.Ref {
	owner, _ := OwnerOf(apis, m, reference)
	cut := strings.LastIndex(owner.Name, "-")
	prefix, suffix := owner.Name[:max(cut, 0)], owner.Name[cut+1:]
	switch {
	case owner.Is(object.ReplicaSet) && suffix == m.Labels[appsv1.DefaultDeploymentUniqueLabelKey]:
		return []object.Ref{owner, object.NewRef(object.Deployment, owner.Namespace, prefix)}
	case owner.Is(object.Job) && strings.Trim(suffix, "0123456789") == "":
		return []object.Ref{owner, object.NewRef(object.CronJob, owner.Namespace, prefix)}
	}
	return []object.Ref{owner}
}
