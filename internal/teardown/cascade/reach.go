package cascade

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// walk builds a cascade.
type walk struct {
	*Cascade
	s *snapshot.Snapshot
}

// reach follows some units and other targets to all that is deleted with them.
func reach(s *snapshot.Snapshot, request Request, units []*Unit, targets []*object.Meta, missing []object.Ref) *Cascade {
	w := walk{s: s, Cascade: &Cascade{
		Request: request, Units: units, Namespaces: map[string]*Item{}, Kinds: map[schema.GroupKind]*Item{},
		Staying: map[types.UID]inventory.Object{}, byUID: map[types.UID]*Item{}, byRef: map[object.Ref]*Item{},
	}}
	for _, u := range units {
		w.addRecordsAndOwner(u)
	}
	// What a unit names comes first, so that it is not taken for another's dependent.
	w.addInventories(func(o inventory.Object) bool { return !o.Follows() })
	for _, m := range targets {
		w.addTarget(m)
	}
	w.addInventories(func(o inventory.Object) bool {
		return o.Ground == inventory.Dependent && inventory.OwnersAreGone(w.s, o.Meta)
	})
	w.addOrphansOfEarlierRounds()
	for _, ref := range missing {
		w.addRemains(ref)
	}
	for _, crd := range w.Emptied {
		w.addInstances(crd)
	}
	for i := 0; i < len(w.Items); i++ { //nolint:intrange // The list grows while it is walked.
		w.expand(w.Items[i])
	}
	w.keepSecretsOfData()
	w.linkDependents()
	w.markForeign()
	w.addVolumes(missing)
	maps.DeleteFunc(w.Staying, func(uid types.UID, _ inventory.Object) bool { return w.byUID[uid] != nil })
	return w.Cascade
}

// addRecordsAndOwner adds what is deleted last of a unit: its records, its owner, and what the manager made for the owner.
func (w walk) addRecordsAndOwner(u *Unit) {
	for i := range u.Records {
		w.add(Item{Meta: &u.Records[i], Reason: AsRecord, Unit: u})
	}
	if u.Owner == nil {
		return
	}
	w.add(Item{Meta: &u.Owner.Meta, Reason: AsOwner, Via: u.Via, Unit: u})
	for _, belonging := range u.Owner.Belongings {
		if m, err := w.s.Find(belonging); err == nil && u.Owner.Owns(*m) {
			w.add(Item{Meta: m, Reason: AsBelonging, Via: u.Owner.Ref, Unit: u})
		}
	}
}

func (w walk) addInventories(match func(inventory.Object) bool) {
	for _, u := range w.Units {
		for _, o := range u.Inventory.Objects {
			if match(o) {
				w.addJudged(o, u)
			}
		}
	}
}

// addJudged follows a verdict. An unknown object has no owner left, so it is waited for like any other dependent.
func (w walk) addJudged(o inventory.Object, u *Unit) {
	if o.Verdict != inventory.Member && o.Verdict != inventory.Unknown {
		w.stay(o)
		return
	}
	item := Item{Meta: o.Meta, Reason: reasons[o.Ground], Via: o.Via, Foreign: o.Unproven, Unit: u, Entry: o.Entry}
	if o.ManagerLeaves() {
		item.BeyondManager = o.Evidence
	}
	w.add(item)
}

func (w walk) addTarget(m *object.Meta) {
	switch item := w.byUID[m.UID]; {
	case w.Options.InstancesOnly:
		w.Emptied = append(w.Emptied, &Item{Meta: m, Reason: AsTarget})
	case item == nil:
		w.add(Item{Meta: m, Reason: AsTarget})
	default:
		if item.Foreign = false; item.Reason != AsRecord {
			item.Reason = AsTarget
		}
	}
}

func (w walk) addOrphansOfEarlierRounds() {
	for _, uid := range slices.Sorted(maps.Keys(w.Deleted)) {
		for _, m := range w.s.Dependents(uid) {
			if inventory.OwnersAreGone(w.s, m) {
				w.add(Item{Meta: m, Reason: AsDependent, Via: m.OwnerRef(m.Owners[0])})
			}
		}
	}
}

// add puts an item in the cascade, unless it is there, or is to be kept and can be.
func (w walk) add(item Item) {
	if w.byUID[item.UID] != nil {
		return
	}
	// An owner and its records are deleted whatever becomes of the data.
	item.Data = item.Reason != AsOwner && item.Reason != AsRecord && item.Reason != AsBelonging && data.Is(w.s, item.Meta)
	item.HasDependents = len(w.s.Dependents(item.UID)) > 0
	canStay := item.Reason != InNamespace && item.Reason != AsInstance
	switch {
	case canStay && item.Data && w.Options.Data == KeepData:
		w.stay(inventory.Object{Meta: item.Meta, Verdict: inventory.Kept, Ground: inventory.KeptData, Evidence: "--keep-data was given"})
	case canStay && item.Reason != AsTarget && w.keptForData(item.UID):
	default:
		w.byUID[item.UID], w.byRef[item.Ref], w.Items = &item, &item, append(w.Items, &item)
	}
}

func (w walk) stay(o inventory.Object) {
	if _, ok := w.Staying[o.UID]; !ok {
		w.Staying[o.UID] = o
	}
}

func (w walk) keptForData(uid types.UID) bool {
	return w.Staying[uid].Ground == inventory.KeptData || w.Staying[uid].Ground == inventory.NeededByData
}

// takesDependents reports whether an object is deleted, and its dependents with it.
func (w walk) takesDependents(m *object.Meta) bool {
	item := w.byUID[m.UID]
	return item != nil && !item.LeavesDependents()
}

// expand adds what Kubernetes deletes with an item.
func (w walk) expand(item *Item) {
	for _, dependent := range w.s.Dependents(item.UID) {
		if owner, all := inventory.OwnersAreDeleted(w.s, dependent, w.takesDependents); all && owner != nil {
			w.add(Item{Meta: dependent, Reason: AsDependent, Via: owner.Ref, Unit: item.Unit})
		}
	}
	switch {
	case item.Is(object.CRD):
		w.addInstances(item)
	case item.Is(object.StatefulSet):
		var unit *manager.Unit
		if item.Unit != nil {
			unit = item.Unit.Unit
		}
		set, _ := observe.Set(w.s, item.Ref) // The plan refuses a set that cannot be read.
		item.DeletesClaims = inventory.DeletesClaims(set)
		for _, claim := range inventory.ClaimsOf(w.s, set, unit, w.Options.data(), w.takesDependents) {
			w.addJudged(claim, item.Unit)
		}
	case item.Is(object.Namespace):
		w.Namespaces[item.Name] = item
		for _, m := range w.s.InNamespace(item.Name) {
			w.add(Item{Meta: m, Reason: InNamespace, Via: item.Ref, Unit: item.Unit})
		}
	}
}

func (w walk) addInstances(crd *Item) {
	// The plan refuses a CRD that cannot be read.
	if definition, _ := w.s.Definition(crd.Name); definition.Established {
		crd.Defines, w.Kinds[definition.Kind] = definition.Kind, crd
		for _, m := range w.s.OfKind(definition.Kind) {
			w.add(Item{Meta: m, Reason: AsInstance, Via: crd.Ref, Unit: crd.Unit})
		}
	}
}

// keepSecretsOfData does for the dependents of any target what an inventory does for a unit's.
func (w walk) keepSecretsOfData() {
	var claims, secrets, sets []*object.Meta
	for _, o := range w.SortedStaying() {
		if o.Is(object.Claim) && o.Verdict == inventory.Kept && w.byUID[o.UID] == nil {
			claims = append(claims, o.Meta)
		}
	}
	for _, item := range w.Items {
		if item.Is(object.StatefulSet) {
			sets = append(sets, item.Meta)
		} else if item.Is(object.Secret) && item.Reason == AsDependent && !item.HasDependents && !history.IsRecord(*item.Meta) {
			secrets = append(secrets, item.Meta)
		}
	}
	needed := inventory.NeededBy(w.s, claims, secrets, sets, nil)
	w.Items = slices.DeleteFunc(w.Items, func(item *Item) bool {
		evidence, keep := needed[item.UID]
		if keep {
			w.Staying[item.UID] = inventory.Object{Meta: item.Meta, Verdict: inventory.Kept, Ground: inventory.NeededByData, Evidence: evidence}
			delete(w.byUID, item.UID)
			delete(w.byRef, item.Ref)
		}
		return keep
	})
}

// linkDependents ties each dependent to its owner. It comes after the walk, because an object can be reached through
// its namespace before its owner has been.
func (w walk) linkDependents() {
	for _, item := range w.Items {
		if item.Reason != AsDependent && item.Reason != AsInstance && item.Reason != InNamespace {
			continue
		}
		// Among objects that own each other, one is left as the root.
		if owner, all := inventory.OwnersAreDeleted(w.s, item.Meta, w.takesDependents); all && owner != nil && w.byUID[owner.UID].Root() != item {
			item.Reason, item.Via, item.Parent = AsDependent, owner.Ref, w.byUID[owner.UID]
		}
	}
}

func (w walk) markForeign() {
	for _, item := range w.Items {
		switch item.Reason {
		case AsDependent:
			item.Unit = item.Root().Unit
			item.Foreign = w.keptOrAnothers(item)
		case AsInstance, InNamespace:
			item.Foreign = !item.MadeByKubernetes() && !item.Is(object.Lease)
		default:
		}
		// Data that was to be kept is the target's, even where its namespace takes it after all.
		if w.InTarget(item) || w.keptForData(item.UID) {
			item.Foreign = false
		}
	}
}

// keptOrAnothers reports whether a dependent would stay, were it not for its owner's deletion. Annotations that a
// controller copied down from the owner do not count.
func (w walk) keptOrAnothers(item *Item) bool {
	if ground := w.Staying[item.UID].Ground; ground == inventory.KeptByPolicy || ground == inventory.ManagedByOther {
		return true
	}
	if item.Parent == nil {
		return false
	}
	marks, marked := item.Marks()
	return marked && !item.Parent.MarkedBy(marks) && (item.Unit == nil || item.Unit.Marks != marks) ||
		object.Keep(item.Annotations) && !object.Keep(item.Parent.Annotations) && !item.Data
}
