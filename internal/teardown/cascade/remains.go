package cascade

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// tie is the value of [object.ClaimedAnnotation] for a target that is not a unit.
func tie(target object.Ref) string {
	return target.GroupKind().String() + "/" + target.Path()
}

// Tie returns the value of [object.ClaimedAnnotation] by which a resumed run finds a claim or a volume that has no
// journal. It is empty if the run needs none.
func (c *Cascade) Tie(item *Item) string {
	switch {
	case item.Unit != nil && item.Unit.Recorded && item.Unit.GitOps() == nil: // An owner can vanish, and its journal with it.
		return ""
	case item.Unit != nil:
		return item.Unit.Tie()
	}
	for range c.Items {
		if item = c.At(item.Via); item == nil || item.Reason == AsTarget && item.Is(object.Claim, object.Namespace) {
			break
		} else if item.Reason == AsTarget {
			return tie(item.Ref)
		}
	}
	return ""
}

// addRemains adds what is left of a target that is gone: dependents that are still being deleted, and the claims that an
// earlier run tied to it.
func (w walk) addRemains(target object.Ref) {
	if target.Namespace == "" {
		return
	}
	w.s.List(w.s.Namespace(target.Namespace)...)
	before := len(w.Items)
	for _, m := range w.s.InNamespace(target.Namespace) {
		names := func(owner metav1.OwnerReference) bool {
			return slices.Contains(snapshot.Ancestry(w.s.APIs, m, owner), target)
		}
		switch {
		case m.Is(object.Claim) && m.Annotations[object.ClaimedAnnotation] == tie(target) && w.Options.Data == DeleteData:
			w.add(Item{Meta: m, Reason: AsSetClaim, Via: target})
		case slices.ContainsFunc(m.Owners, names) && inventory.OwnersAreGone(w.s, m):
			w.add(Item{Meta: m, Reason: AsDependent, Via: m.OwnerRef(m.Owners[0])})
		}
	}
	w.Remains = w.Remains || len(w.Items) > before
}

// addVolumes adds the volumes of the claims that are deleted, and of those that are gone already.
func (w walk) addVolumes(missing []object.Ref) {
	add := func(m *object.Meta, claim object.Ref, u *Unit) {
		// One that is kept is set to Retain instead.
		if w.byUID[m.UID] == nil && w.Staying[m.UID].Verdict != inventory.Kept {
			item := &Item{Meta: m, Reason: AsVolume, Via: claim, Unit: u}
			w.byUID[m.UID], w.Volumes = item, append(w.Volumes, item)
		}
	}
	for _, u := range w.Units {
		for _, o := range u.Inventory.Objects {
			if o.Ground == inventory.ClaimsVolume {
				add(o.Meta, o.Via, u)
			}
		}
	}
	claims := w.OfKind(object.Claim)
	if len(claims)+len(missing)+len(w.Namespaces)+len(w.Deleted) == 0 {
		return
	}
	volumes, _ := data.ListVolumes(w.s) // The plan says what follows from a failure.
	for _, claim := range claims {
		if volume, deleted := volumes.DeletedWith(claim.UID); deleted && (!claim.Data || w.Options.Data != KeepData) {
			add(volume.Meta, claim.Ref, claim.Unit)
		}
	}
	ofMissing := func(v data.Volume) bool {
		return slices.ContainsFunc(missing, func(target object.Ref) bool {
			return v.Claim == target || target.Is(object.Namespace) && v.Claim.Namespace == target.Name || v.Annotations[object.ClaimedAnnotation] == tie(target)
		})
	}
	for _, volume := range volumes.Released(w.s, func(v data.Volume) bool {
		return ofMissing(v) || w.Deleted[v.ClaimUID] || w.Namespaces[v.Claim.Namespace] != nil
	}) {
		add(volume.Meta, volume.Claim, nil)
		w.Remains = w.Remains || ofMissing(volume)
	}
}
