package teardown

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Reason is why an object is in a plan.
type Reason string

// The reasons. Scripts see them in JSON.
const (
	AsTarget    Reason = "target"
	AsOwner     Reason = "owner"
	AsBelonging Reason = "made-for-owner"
	AsRecord    Reason = "record"
	InManifest  Reason = "manifest"
	ByMarks     Reason = "marks"
	AsHook      Reason = "hook"
	InCRDFolder Reason = "crds-folder"
	AsSetClaim  Reason = "statefulset-claim"
	AsDependent Reason = "dependent"
	AsInstance  Reason = "instance"
	InNamespace Reason = "in-namespace"
)

// Item is one object that goes.
type Item struct {
	*object.Meta
	Reason Reason
	// Via is what takes it along: its owner, CRD, namespace or StatefulSet.
	Via object.Ref
	// Foreign is whether it goes without being part of any target. Its dependents go on the same decision.
	Foreign bool

	// unit is the release that it goes with, if any.
	unit *Unit
	// parent is the owner of a dependent.
	parent *Item
	named  *inventory.Named
}

// Derived reports whether Kubernetes made the object, by itself or from another object that goes.
func (i *Item) Derived() bool {
	if i.Reason == AsDependent && i.Is(object.Pod, object.ReplicaSet, object.ControllerRevision, object.Job) {
		return !i.Via.IsCustom()
	}
	return (i.Reason == AsDependent || i.Reason == InNamespace) && i.MadeByKubernetes()
}

// root returns the item at the top of a dependent's chain of owners.
func (i *Item) root() *Item {
	for i.parent != nil {
		i = i.parent
	}
	return i
}

// isData reports whether deleting the object can lose a volume's contents. A Pod's own claim is scratch space.
func isData(m *object.Meta) bool {
	ephemeral := len(m.Owners) == 1 && m.OwnerRef(m.Owners[0]).Is(object.Pod) && m.Owners[0].Controller != nil && *m.Owners[0].Controller
	return m.Is(object.Volume) || m.Is(object.Claim) && !ephemeral
}

// cascade is everything that goes when the targets do, and what was considered and stays.
type cascade struct {
	*Snapshot
	items map[types.UID]*Item
	order []*Item
	// namespaces and kinds are those whose whole contents go, each with its Namespace or CRD.
	namespaces map[string]*Item
	kinds      map[schema.GroupKind]*Item
	// emptied are the CRDs of --instances-only. They are not items.
	emptied []*Item
	staying map[types.UID]stayer
	// unseen are the objects that a record names and that could not be read.
	unseen map[object.Ref]error
	// absent are the objects that a record names and that are gone, each with its release.
	absent map[object.Ref]*Unit
	// goneOwners extends the snapshot's gone with the journals' owners.
	goneOwners map[types.UID]*Unit
}

// reach works out the cascade from what the snapshot holds so far.
func reach(s *Snapshot) *cascade {
	c := &cascade{
		Snapshot: s, items: map[types.UID]*Item{}, namespaces: map[string]*Item{}, kinds: map[schema.GroupKind]*Item{},
		staying: map[types.UID]stayer{}, unseen: map[object.Ref]error{}, absent: map[object.Ref]*Unit{}, goneOwners: map[types.UID]*Unit{},
	}
	for uid := range s.gone {
		c.goneOwners[uid] = nil
	}
	for _, u := range s.units {
		c.addManagement(u)
	}
	for _, u := range s.units {
		c.addRelease(u)
	}
	for _, ref := range s.objects {
		c.addTarget(ref)
	}
	c.addOrphans()
	for _, crd := range c.emptied {
		c.addInstances(crd)
	}
	for i := 0; i < len(c.order); i++ { //nolint:intrange // The list grows while it is walked.
		c.expand(c.order[i])
	}
	c.classify()
	for uid := range c.items {
		delete(c.staying, uid)
	}
	return c
}

func (c *cascade) addTarget(ref object.Ref) {
	m, err := c.world.Lookup(ref)
	switch {
	case err != nil:
	case c.Options.InstancesOnly:
		c.emptied = append(c.emptied, &Item{Meta: m, Reason: AsTarget})
	case c.items[m.UID] != nil:
		item := c.items[m.UID]
		if item.Foreign = false; item.Reason != AsRecord {
			item.Reason = AsTarget
		}
	default:
		c.add(Item{Meta: m, Reason: AsTarget})
	}
}

// add puts an item in the cascade, unless it is there, or is data that is to be kept and can be.
func (c *cascade) add(item Item) {
	switch {
	case c.items[item.UID] != nil:
	case isData(item.Meta) && c.Options.Data == KeepData && item.Reason != InNamespace:
		c.stay(item.Meta, keptData)
	default:
		c.items[item.UID] = &item
		c.order = append(c.order, &item)
	}
}

func (c *cascade) expand(item *Item) {
	if !orphansDependents(item) {
		for _, dependent := range c.world.Dependents(item.UID) {
			if owner, all := c.ownersGo(dependent); all && owner != nil {
				c.add(Item{Meta: dependent, Reason: AsDependent, Via: owner.Ref, unit: item.unit})
			}
		}
	}
	switch {
	case item.Is(object.CRD):
		c.addInstances(item)
	case item.Is(object.StatefulSet):
		c.addSetClaims(c.sets[item.Ref].value, item.unit)
	case item.Is(object.Namespace):
		c.namespaces[item.Name] = item
		for _, m := range c.world.InNamespace(item.Name) {
			c.add(Item{Meta: m, Reason: InNamespace, Via: item.Ref, unit: item.unit})
		}
	}
}

func (c *cascade) addInstances(crd *Item) {
	if kind, ok := c.instanceKind(crd.Name); ok {
		c.kinds[kind] = crd
		for _, m := range c.world.OfKind(kind) {
			c.add(Item{Meta: m, Reason: AsInstance, Via: crd.Ref, unit: crd.unit})
		}
	}
}

// orphansDependents reports whether the object's deletion is set to leave its dependents alive.
func orphansDependents(item *Item) bool {
	return slices.Contains(item.Finalizers, metav1.FinalizerOrphanDependents) ||
		item.Reason == InManifest && item.unit.orphans()
}

// ownersGo reports whether every owner of an object goes or is gone, so that the garbage collector will take it.
// It also returns the first of them that goes.
func (c *cascade) ownersGo(m *object.Meta) (first *Item, all bool) {
	for _, ref := range m.Owners {
		live, gone := c.world.Owner(m, ref)
		switch {
		case gone:
		case live == nil || c.items[live.UID] == nil || orphansDependents(c.items[live.UID]):
			return nil, false
		case first == nil:
			first = c.items[live.UID]
		}
	}
	return first, len(m.Owners) > 0
}

// classify ties each dependent to its owner, and tells what is foreign. It comes last because an object can be
// reached through its namespace before its owner has been.
func (c *cascade) classify() {
	for _, item := range c.order {
		if item.Reason != AsDependent && item.Reason != AsInstance && item.Reason != InNamespace {
			continue
		}
		// Among objects that own each other, one is left as the root.
		if owner, all := c.ownersGo(item.Meta); all && owner != nil && owner.root() != item {
			item.Reason, item.Via, item.parent = AsDependent, owner.Ref, owner
		}
	}
	for _, item := range c.order {
		switch item.Reason {
		case AsDependent:
			item.unit = item.root().unit
			item.Foreign = c.spokenFor(item)
		case AsInstance, InNamespace:
			item.Foreign = !item.MadeByKubernetes() && !item.Is(object.Lease)
		default:
		}
		// Data that was to be kept is the target's, even where its namespace takes it after all.
		if c.inTarget(item) || c.staying[item.UID].why == keptData {
			item.Foreign = false
		}
	}
}

// spokenFor reports whether a dependent has a claim on it that its owner's deletion would override. Annotations
// that a controller copied down from the owner are no such claim.
func (c *cascade) spokenFor(item *Item) bool {
	if stayer, ok := c.staying[item.UID]; ok && stayer.why == keptByPolicy {
		return true
	}
	if item.parent == nil {
		return false
	}
	marks, marked := item.Marks()
	return marked && !item.parent.MarkedBy(marks) && (item.unit == nil || item.unit.marks != marks) ||
		object.Keep(item.Annotations) && !object.Keep(item.parent.Annotations) && !isData(item.Meta)
}

// inTarget reports whether an item is in a namespace, or of a CRD, that the user named.
func (c *cascade) inTarget(item *Item) bool {
	namespace, crd := c.namespaces[item.Namespace], c.kinds[item.GroupKind()]
	return namespace != nil && namespace.Reason == AsTarget || crd != nil && crd.Reason == AsTarget
}

// where returns the items that match, in the order in which they were reached.
func (c *cascade) where(match func(*Item) bool) []*Item {
	var items []*Item
	for _, item := range c.order {
		if match(item) {
			items = append(items, item)
		}
	}
	return items
}

func (c *cascade) ofKind(kinds ...schema.GroupKind) []*Item {
	return c.where(func(item *Item) bool { return item.Is(kinds...) })
}

// itemAt returns the item with a name, or nil.
func (c *cascade) itemAt(ref object.Ref) *Item {
	if m, err := c.world.Lookup(ref); err == nil {
		return c.items[m.UID]
	}
	return nil
}

func refs(items []*Item) []object.Ref {
	all := make([]object.Ref, len(items))
	for i, item := range items {
		all[i] = item.Ref
	}
	return all
}
