package kustomize

import (
	"fmt"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// deletion is the [manager.Settings] of a Kustomization. It is also what [manager.DisarmedAnnotation] holds.
type deletion struct {
	Prune  bool   `json:"prune"`
	Policy string `json:"deletionPolicy,omitempty"`
	// before is set while the Kustomization is disarmed.
	before *deletion
}

func (d deletion) prunes() bool {
	return d.Policy != kustomizev1.DeletionPolicyOrphan && (d.Prune || d.Policy != "" && d.Policy != kustomizev1.DeletionPolicyMirrorPrune)
}

// orphan also turns prune off, since Flux 2.4 and older have no deletionPolicy.
func orphan() []cluster.Op {
	return []cluster.Op{cluster.Set(kustomizev1.DeletionPolicyOrphan, "spec", "deletionPolicy"), cluster.Set(false, "spec", "prune")}
}

// Disarm is needed beside the suspension: Flux prunes when a deleted Kustomization is resumed. One with no fence is
// left as it is, or Flux would let it go at once, and its inventory with it.
func (d deletion) Disarm(o manager.Owner, fenced, _ bool) []cluster.Op {
	if !d.prunes() || !fenced {
		return nil
	}
	return append(manager.NoteDisarmed(o, d), orphan()...)
}

func (d deletion) Rearm(o manager.Owner) (ops []cluster.Op) {
	if _, noted := o.Annotations[manager.DisarmedAnnotation]; noted {
		ops = append(ops, cluster.Remove("metadata", "annotations", manager.DisarmedAnnotation))
	}
	switch {
	case d.before == nil:
		return ops
	case d.before.Policy != "":
		ops = append(ops, cluster.Set(d.before.Policy, "spec", "deletionPolicy"))
	case d.Policy != "":
		ops = append(ops, cluster.Remove("spec", "deletionPolicy"))
	}
	return append(ops, cluster.Set(d.before.Prune, "spec", "prune"))
}

// EndOperation is empty: an apply ends by itself, within spec.timeout.
func (deletion) EndOperation() []cluster.Op { return nil }

// Finish asks for a reconcile too, since Flux does not look at a deleted Kustomization again when its spec changes.
func (d deletion) Finish(o manager.Owner) []cluster.Op {
	if !d.prunes() || !o.Finalizer {
		return nil
	}
	return append(o.Annotate(Manager{}.Request(manager.NewToken(), false)), orphan()...)
}

func (deletion) Spares(m *object.Meta) string {
	for _, optOut := range optOuts {
		if key, value := optOut[0], optOut[1]; strings.EqualFold(m.Labels[key], value) || strings.EqualFold(m.Annotations[key], value) {
			return fmt.Sprintf("The live object has %s: %s", key, value)
		}
	}
	return ""
}

func (deletion) OptOut() (key, value string) { return pruneKey, kustomizev1.DisabledValue }

// PruneOptOut does not count one that kubectl may have written: Flux removes those fields at its next run.
func (d deletion) PruneOptOut(m *object.Meta) manager.PruneOptOut {
	_, has := m.Annotations[pruneKey]
	return manager.PruneOptOut{Key: pruneKey, Value: kustomizev1.DisabledValue, InPlace: d.Spares(m) != "" && !manager.EditedByKubectl(m), Editable: !has}
}

func (d deletion) Withholds(*object.Meta) string {
	switch {
	case d.before != nil:
		return d.before.Withholds(nil)
	case d.prunes():
		return ""
	case d.Policy == kustomizev1.DeletionPolicyOrphan:
		return "spec.deletionPolicy is Orphan"
	}
	return "spec.prune is false"
}
