package manager

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// NewOwner fills in the facts that come from an owner's metadata.
func NewOwner(by Manager, u *unstructured.Unstructured) Owner {
	m := object.NewMeta(u.GroupVersionKind().GroupKind(), u)
	return Owner{Meta: m, Manager: by, Annotated: len(u.GetAnnotations()) > 0, Parents: ParentsOf(m)}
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

// NewToken returns a value for [Manager.Request] that differs from all before it.
func NewToken() string {
	return time.Now().UTC().Format(time.RFC3339Nano)
}
