package manager

import (
	"fmt"
	"maps"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// ProvokesError means that a write was not made, because the manager could answer it with an uninstall.
type ProvokesError struct {
	Owner object.Ref
	// Risk is the owner's [Owner.UninstallRisk].
	Risk string
}

func (e *ProvokesError) Error() string {
	return fmt.Sprintf("a write to %s could make its manager uninstall the release, because %s", e.Owner, e.Risk)
}

// Annotate returns the operations that set annotations on the owner, and leave its others as they are.
func (o Owner) Annotate(annotations map[string]string) []cluster.Op {
	if !o.Annotated && len(annotations) > 0 {
		return []cluster.Op{cluster.Set(annotations, "metadata", "annotations")}
	}
	var ops []cluster.Op
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		ops = append(ops, cluster.Set(annotations[key], "metadata", "annotations", key))
	}
	return ops
}

// Suspend returns the operations that suspend the owner and set some annotations.
func (o Owner) Suspend(annotations map[string]string) []cluster.Op {
	field := o.Manager.Suspension()
	if field.Path == nil {
		return o.Annotate(annotations)
	}
	// The suspension may be an annotation, so the map of those has to exist first.
	return append(o.Annotate(annotations), cluster.Set(field.Value, field.Path...))
}
