package restore

import (
	"context"
	"encoding/json"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// transient are the annotations that last only as long as a command of unmoor's. A resumed run saves objects that have them.
var transient = []string{
	hold.TermAnnotation, manager.JournalAnnotation, object.ClaimedAnnotation, "unmoor.dev/one-of-several", "unmoor.dev/selected-by",
}

// wanted returns an object as it is to be, without what an earlier attempt had put on it.
func wanted(o *backup.Object) *unstructured.Unstructured {
	u := o.Whole()
	if owners.Is(o.Ref) {
		u = withoutHold(o)
	}
	for _, name := range transient {
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", name)
	}
	if o.LastApplied != "" {
		_ = unstructured.SetNestedField(u.Object, o.LastApplied, "metadata", "annotations", corev1.LastAppliedConfigAnnotation) // Both are maps.
	}
	if finalizers := u.GetFinalizers(); len(finalizers) > 0 {
		u.SetFinalizers(slices.DeleteFunc(finalizers, func(name string) bool {
			return slices.Contains([]string{hold.Fence, metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents, apiextensionsv1.CustomResourceCleanupFinalizer}, name)
		}))
	}
	return u
}

// withoutHold returns an owner as it was before unmoor suspended and disarmed it.
func withoutHold(o *backup.Object) *unstructured.Unstructured {
	u := o.Whole()
	u.SetManagedFields(o.Managers)
	owner, err := owners.Parse(context.Background(), nil, u)
	if u.SetManagedFields(nil); err != nil {
		return u
	}
	var ops []cluster.Op
	if hold.SuspensionOf(owner) == hold.Ours && owner.Manager.Suspension().Path != nil {
		ops = append(ops, cluster.Remove(owner.Manager.Suspension().Path...))
	}
	if owner.GitOps() != nil {
		ops = append(ops, owner.Sync.Rearm(owner)...)
	}
	text, _ := json.Marshal(ops)            //nolint:errchkjson // Their values came from JSON.
	patch, _ := jsonpatch.DecodePatch(text) // They are a patch.
	if undone, err := patch.Apply(o.JSON); err == nil && len(ops) > 0 {
		return (&backup.Object{JSON: undone}).Whole()
	}
	return u
}

// keepsStatus reports whether an owner gets its status back. Its manager then sees a release that is up to date, where
// it would otherwise upgrade it.
func keepsStatus(o manager.Owner) bool {
	return o.Tracking && o.UninstallRisk == ""
}

// pause is what keeps a controller from an object until it is complete, and the status that it is to have by then.
type pause struct {
	// field is zero if the object is made as it is to be.
	field  manager.Field
	status any
}

// pauseFor is given the object as it is to be.
func pauseFor(o *backup.Object, u *unstructured.Unstructured) (p pause) {
	switch {
	case o.Finished != nil:
		return pause{manager.Field{Path: []string{"spec", "suspend"}, Value: true}, o.Finished}
	case !owners.Is(o.Ref) && o.Outlived:
		return pause{status: u.Object["status"]}
	case !owners.Is(o.Ref):
		return p
	}
	owner, err := owners.Parse(context.Background(), nil, u)
	if err != nil || owner.Helm() == nil {
		return p
	}
	if keepsStatus(owner) {
		p.status = u.Object["status"]
	}
	if !owner.Suspended {
		p.field = owner.Manager.Suspension()
	}
	return p
}

// holds reports whether a live object is still paused.
func (p pause) holds(live *unstructured.Unstructured) bool {
	value, _, _ := unstructured.NestedFieldNoCopy(live.Object, p.field.Path...)
	return p.field.Path != nil && value == p.field.Value
}
