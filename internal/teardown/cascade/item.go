package cascade

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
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
	AsVolume    Reason = "volume"
)

var reasons = map[inventory.Ground]Reason{
	inventory.InManifest: InManifest, inventory.ByMarks: ByMarks, inventory.FromHook: AsHook,
	inventory.InCRDFolder: InCRDFolder, inventory.SetClaim: AsSetClaim, inventory.Dependent: AsDependent,
}

// Item is one object that is deleted.
type Item struct {
	*object.Meta
	Reason Reason
	// Via is what it is deleted with: its owner, CRD, namespace or StatefulSet.
	Via object.Ref
	// Foreign is whether it is deleted without being part of any target. The same decision covers its dependents.
	Foreign bool
	// Data is whether deleting it can destroy what no backup holds.
	Data bool
	// HasDependents is whether any object names it as an owner.
	HasDependents bool
	// DeletesClaims is whether it is a StatefulSet that is set to do so.
	DeletesClaims bool
	// BeyondManager is the evidence for a member that its manager's own uninstall would leave. Else it is empty.
	BeyondManager string
	// Defines is the kind of a CRD's instances, if it can have any.
	Defines schema.GroupKind

	// Unit is the one that it is deleted with, if any.
	Unit *Unit
	// Parent is the owner of a dependent.
	Parent *Item
	Entry  *manager.Entry
}

// Derived reports whether Kubernetes made the object, by itself or from another object that is deleted.
func (i *Item) Derived() bool {
	if i.Reason == AsDependent && i.Is(object.Pod, object.ReplicaSet, object.ControllerRevision, object.Job) {
		return !i.Via.IsCustom()
	}
	return i.Reason == AsVolume || (i.Reason == AsDependent || i.Reason == InNamespace) && i.MadeByKubernetes()
}

// Applied reports whether the unit's manager made the object from a manifest.
func (i *Item) Applied() bool {
	return i.Reason == InManifest || i.Reason == ByMarks
}

// Root returns the item at the top of a dependent's chain of owners.
func (i *Item) Root() *Item {
	for i.Parent != nil {
		i = i.Parent
	}
	return i
}

// LeavesDependents reports whether the object's deletion is set to leave its dependents.
func (i *Item) LeavesDependents() bool {
	return inventory.LeavesDependents(i.Meta) || i.Reason == InManifest && i.Unit.LeavesDependents()
}

// Unit is one unit in a teardown.
type Unit struct {
	// Unit has only its ID and its origin if it is in another cluster.
	*manager.Unit
	// Owner is the unit's origin, if the teardown deletes that too.
	Owner *manager.Owner
	// Via is the object whose deletion takes this unit with it. It is zero for a target.
	Via object.Ref
	// Foreign is whether it is deleted without being part of any target.
	Foreign bool
	// Parent is the unit that Via is deleted with.
	Parent *Unit
	// Leave says why only the owner is deleted, if that is so.
	Leave string

	Operation inventory.Operation
	Inventory inventory.Inventory
}

// Ref names the unit to a person: by its owner, if it has one.
func (u *Unit) Ref() object.Ref {
	if u.Owner != nil {
		return u.Owner.Ref
	}
	return u.ID
}

// Elsewhere reports whether the unit is in another cluster than its owner.
func (u *Unit) Elsewhere() bool {
	return u.Owner != nil && u.Owner.Remote
}

// KeepsHistory reports whether the records stay, marked as uninstalled.
func (u *Unit) KeepsHistory(options Options) bool {
	return options.KeepHistory || u.Origin != nil && u.Origin.Uninstall.KeepHistory
}

// HookChoice is the user's choice, or else the owner's.
func (u *Unit) HookChoice(options Options) HookChoice {
	if options.Hooks == HooksUndecided && u.Origin != nil && u.Origin.Uninstall.DisableHooks {
		return NoHooks
	}
	return options.Hooks
}

// RunsOwnHooks reports whether the unit's manager is to run its own delete hooks of an event.
func (u *Unit) RunsOwnHooks(options Options, event string) bool {
	return u.Owner != nil && options.Hooks == RunHooks && slices.Contains(u.Owner.Sync.Hooks, event)
}

// within reports whether the unit is nested, at any depth, in another.
func (u *Unit) within(ancestor *Unit) bool {
	for parent := u.Parent; parent != nil; parent = parent.Parent {
		if parent == ancestor {
			return true
		}
	}
	return false
}
