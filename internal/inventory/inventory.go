package inventory

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Verdict says whose an object is. Scripts see it in JSON.
type Verdict string

// The verdicts.
const (
	// Member is the unit's, and is deleted with it.
	Member Verdict = "member"
	// Kept is the unit's, and stays.
	Kept Verdict = "kept"
	// Anothers belongs to another unit or manager.
	Anothers Verdict = "anothers"
	// Lookalike only looks like the unit's.
	Lookalike Verdict = "lookalike"
	// Unknown may be the unit's, and nothing that can be read says so or not.
	Unknown Verdict = "unknown"
)

// Ground is the rule behind a verdict.
type Ground int

// The grounds.
const (
	// Of a member.
	InManifest Ground = iota + 1
	ByMarks
	FromHook
	InCRDFolder
	SetClaim
	Dependent
	ClaimsVolume

	// Of a kept object.
	KeptByPolicy
	KeptData
	NeededByData
	SetClaimLeft
	CRDLeft
	HookLeft
	Orphaned
	RecordCopy
	LeftByManager
	Forgotten

	// Of another's object.
	MarkedOtherwise
	ManagedByOther
	TwinRecord

	// Of a lookalike.
	CopiedMarks
	DoubtfulHook
	DoubtfulClaim
)

// Verdict returns the verdict that a ground leads to.
func (g Ground) Verdict() Verdict {
	switch {
	case g >= CopiedMarks:
		return Lookalike
	case g >= MarkedOtherwise:
		return Anothers
	case g >= KeptByPolicy:
		return Kept
	default:
		return Member
	}
}

// Object is one live object, and the verdict on it.
type Object struct {
	*object.Meta
	Verdict  Verdict
	Ground   Ground
	Evidence string
	// Entry is nil if no record names it.
	Entry *manager.Entry
	// Via is a dependent's owner, the StatefulSet of a claim, or the claim of a volume.
	Via object.Ref
	// Unproven is whether a member's marks could be a tenant's claim, or a copy. It keeps the unit from being gone, and is
	// deleted only under a flag.
	Unproven bool
}

// Follows reports whether Kubernetes, or a provisioner, deletes the object once another is gone.
func (o Object) Follows() bool {
	return o.Ground == Dependent || o.Ground == ClaimsVolume
}

// ManagerLeaves reports whether a member would outlast its manager's own uninstall.
func (o Object) ManagerLeaves() bool {
	return o.Verdict == Member && !o.Follows() && (o.Ground != InManifest || !o.Entry.Current)
}

// DataChoice is what is to become of a unit's data.
type DataChoice int

// The choices about data.
const (
	// DataAsManager counts the data that the manager or the garbage collector would delete.
	DataAsManager DataChoice = iota
	// AllData also counts the claims of StatefulSets.
	AllData
	NoData
)

// HookScope says which of the objects that hooks have left are members.
type HookScope int

// The scopes.
const (
	NoHookObjects HookScope = iota
	// HomeHookObjects are those in the namespace of the unit's records.
	HomeHookObjects
	AllHookObjects
)

// Operation is what is being done to a unit. The zero value is its manager's own uninstall.
type Operation struct {
	Upgrade bool
	Data    DataChoice
	Hooks   HookScope
	// CRDs makes members of the CRDs of a chart's crds/ folder.
	CRDs bool
	// Leave says why the manager leaves all of the unit, if the operation is to do the same.
	Leave string
	// MembersOnly skips the search for lookalikes in other namespaces.
	MembersOnly bool
	// With are the units that are deleted together with this one, and their owners.
	With map[object.Ref]bool
	// Had are objects that the unit is known to have had. Their dependents are its own.
	Had map[types.UID]bool
}

// Inventory is the verdicts on all that has to do with one unit.
type Inventory struct {
	Unit    *manager.Unit
	Objects []Object
	// Absent are the entries that are confirmed gone, and Unread those that could not be read.
	Absent []*manager.Entry
	Unread map[object.Ref]error
	// Blind are the kinds that could not be listed, and in which members or data may hide. A group whose discovery
	// fails has no Kind. Unseen are the other kinds that could not be listed.
	Blind, Unseen map[schema.GroupKind]error
	// OtherManager is set if a manager that unmoor does not drive manages the unit as a whole.
	OtherManager manager.Sign
}

// Of returns the inventory of a unit, and asks the snapshot for all that it rests on.
func Of(s *snapshot.Snapshot, u *manager.Unit, op Operation) Inventory {
	j := &judge{
		s: s, u: u, op: op, index: map[types.UID]int{}, namespaces: Namespaces(u),
		Inventory: Inventory{Unit: u, Unread: map[object.Ref]error{}},
	}
	unlisted := s.List(j.scopes()...)
	j.OtherManager = OtherManager(u, u.Marked(s))
	j.judgeEntries()
	j.judgeMarked()
	j.judgeRecords()
	j.judgeOwnerless()
	j.judgeDependents()
	j.keepWhatDataNeeds()
	j.Blind, j.Unseen = j.sortBlindSpots(unlisted)
	j.judgeVolumes()
	return j.Inventory
}

// Namespaces returns where a unit may have members, besides the cluster scope and what its entries name: in the
// namespaces of its records and its owner, and the one that it installs into.
func Namespaces(u *manager.Unit) []string {
	names := append([]string{u.ID.Namespace, u.Marks.Namespace}, u.Namespaces...)
	if u.Origin != nil && !u.Origin.Remote {
		names = append(names, u.Origin.Namespace)
	}
	for _, entry := range u.Entries {
		if entry.Source == manager.FromManifest && entry.Namespace != "" && entry.Namespace != names[len(names)-1] {
			names = append(names, entry.Namespace)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// With returns the objects that have a verdict.
func (i Inventory) With(verdict Verdict) []Object {
	var found []Object
	for _, o := range i.Objects {
		if o.Verdict == verdict {
			found = append(found, o)
		}
	}
	return found
}

// State is the verdict on a unit.
type State int

// The states.
const (
	// StateUnknown is never success.
	StateUnknown State = iota
	// Present is a unit that has a member which nothing is deleting, or a history that has not ended.
	Present
	// Leaving is a unit of which only objects are left that Kubernetes is deleting.
	Leaving
	Gone
)

// State says whether the unit is gone: whether all that it ever had is, apart from what is kept.
func (i Inventory) State() State {
	recorded := len(i.Unit.Records) > 0 && i.Unit.Progress.Phase != manager.Uninstalled || len(i.Unit.Records) == 0 && len(i.Unit.Twins) > 0
	members := i.With(Member)
	switch {
	case recorded, slices.ContainsFunc(members, func(o Object) bool { return !o.Follows() && !o.Terminating() }):
		return Present
	case len(members)+len(i.With(Unknown)) > 0:
		return Leaving
	case len(i.Unread)+len(i.Blind) > 0:
		return StateUnknown
	}
	return Gone
}

// judge holds one call of [Of].
type judge struct {
	Inventory
	s          *snapshot.Snapshot
	u          *manager.Unit
	op         Operation
	namespaces []string
	// index is each object's place in Objects.
	index map[types.UID]int
}

// give records a verdict, unless the object has one. A chart can hold its own owner, which is not for its unit to delete.
func (j *judge) give(o Object) {
	if _, judged := j.index[o.UID]; judged || j.u.Origin != nil && o.UID == j.u.Origin.UID {
		return
	}
	if o.Verdict != Unknown {
		if o.Ground.Verdict() == Member && j.op.Leave != "" {
			o.Ground, o.Evidence = LeftByManager, j.op.Leave
		} else if o.Ground.Verdict() == Member {
			o = j.unlessKeptData(o)
		}
		o.Verdict = o.Ground.Verdict()
	}
	j.index[o.UID], j.Objects = len(j.Objects), append(j.Objects, o)
}

// verdictOn returns the verdict that an object has so far.
func (j *judge) verdictOn(uid types.UID) (Object, bool) {
	if i, judged := j.index[uid]; judged {
		return j.Objects[i], true
	}
	return Object{}, false
}
