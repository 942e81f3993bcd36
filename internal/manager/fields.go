package manager

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// The annotations by which a manager is told what to do.
const (
	// RequestedAt asks Flux for a reconcile whenever its value changes.
	RequestedAt = "reconcile.fluxcd.io/requestedAt"
	// ForceAt makes that reconcile an upgrade, if it equals RequestedAt.
	ForceAt = "reconcile.fluxcd.io/forceAt"
	// Unmanaged suspends a k3s HelmChart, whatever its value.
	Unmanaged = "helmcharts.helm.cattle.io/unmanaged"
)

// NewOwner fills in the facts that come from an owner's metadata.
func NewOwner(name Name, u *unstructured.Unstructured) Owner {
	m := object.NewMeta(u.GroupVersionKind().GroupKind(), u)
	return Owner{Meta: m, Manager: name, Annotated: len(u.GetAnnotations()) > 0, Parents: ParentsOf(m)}
}

// SuspensionPath returns the field that suspends the manager's owners.
func (n Name) SuspensionPath() []string {
	if n == K3s {
		return []string{"metadata", "annotations", Unmanaged}
	}
	return []string{"spec", "suspend"}
}

// FieldOwners returns the field managers that own a field, sorted.
func FieldOwners(entries []metav1.ManagedFieldsEntry, path ...string) []string {
	var managers []string
	for _, entry := range entries {
		if entry.FieldsV1 != nil && hasField(entry.FieldsV1.GetRawBytes(), path) {
			managers = append(managers, entry.Manager)
		}
	}
	slices.Sort(managers)
	return slices.Compact(managers)
}

func hasField(set json.RawMessage, path []string) bool {
	for _, name := range path {
		var children map[string]json.RawMessage
		if json.Unmarshal(set, &children) != nil || children["f:"+name] == nil {
			return false
		}
		set = children["f:"+name]
	}
	return true
}

// ParseTimeout reads a timeout as a spec gives it. One that is missing or not valid is [DefaultTimeout].
func ParseTimeout(text string) time.Duration {
	if d, err := time.ParseDuration(text); err == nil {
		return d
	}
	return DefaultTimeout
}

// NewToken returns a value for [RequestedAt] that differs from all before it.
func NewToken() string {
	return time.Now().UTC().Format(time.RFC3339Nano)
}
