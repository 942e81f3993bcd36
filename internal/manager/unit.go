package manager

import (
	"cmp"
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Unit is one thing that a manager has deployed into a cluster, as read at one moment. A Helm release is one kind of
// unit. Nothing here says which objects are its own: package inventory does.
type Unit struct {
	// ID names the unit. Its namespace is the one whose users can write the unit's records.
	ID object.Ref
	// Marks are what its objects carry. Their namespace is the one that it installs into.
	Marks object.Marks
	// Origin is the owner for which it was applied, if there is one. That owner can be gone, or in another cluster.
	Origin *Owner
	Store  Store
	// Namespaces are where it has objects, besides those that its entries name.
	Namespaces []string
	// Tracking is equal for units whose stores read marks in the same way.
	Tracking string
	// WeakMarks is whether other programs write the same marks, so that only its manager's own write proves a member.
	WeakMarks bool

	// Recorded is whether a record of the unit can be read. Without one there are no entries.
	Recorded bool
	// Entries are the objects that any of its records names, each once.
	Entries []Entry
	// Unreadable says which part of the records cannot be read.
	Unreadable error
	// Records are the objects that hold the entries, if the owner does not. The newest is last.
	Records []object.Meta
	// Twins are the records of another unit that has the same ID and marks.
	Twins []object.Meta
	// Facts describe it to a person, such as its chart and revision.
	Facts []string
	// OtherManager is set if the records show a manager that unmoor does not drive.
	OtherManager Sign

	Progress Progress
	Hooks    Hooks
}

// Phase is how far a unit's removal has come, by its own records.
type Phase int

// The phases.
const (
	// Unrecorded is the phase of a unit with no readable record.
	Unrecorded Phase = iota
	Installed
	Uninstalling
	Uninstalled
)

// Progress is what a unit's journal says.
type Progress struct {
	Phase Phase
	// Record is the object that holds the journal.
	Record object.Meta
	// Resumed is whether unmoor has begun a teardown of the unit.
	Resumed bool
	// Owners are claims, and objects that no entry names and that had dependents. Their volumes and dependents may outlast them.
	Owners []types.UID
	// RanPreDelete is whether a pre-delete hook has succeeded.
	RanPreDelete bool
	// Omits is what the last run of unmoor was told to leave out.
	Omits Omissions
}

// Omissions are the parts of a teardown that a user can leave out.
type Omissions struct {
	Hooks   bool `json:"noHooks,omitempty"`
	History bool `json:"keepHistory,omitempty"`
}

// Flags returns those of unmoor delete that ask for them.
func (o Omissions) Flags() (flags []string) {
	if o.Hooks {
		flags = append(flags, "--no-hooks")
	}
	if o.History {
		flags = append(flags, "--keep-history")
	}
	return flags
}

// MaxOwners keeps [Progress.Owners] within the 256 KiB that annotations may take.
const MaxOwners = 5000

// Hooks are the delete hooks that a unit has still to run.
type Hooks struct {
	Before, After []hooks.Hook
	// Unserved are those whose kind the cluster no longer serves.
	Unserved []object.Ref
	Err      error
}

// Source is the part of a record that names an object.
type Source int

// The sources, from the strongest claim to the weakest.
const (
	FromManifest Source = iota
	// FromHook is an object that was made without marks.
	FromHook
	// FromCRDFolder is a CRD that the manager installs without marks and never removes, as Helm does a chart's crds/.
	FromCRDFolder
)

// Entry is an object that a unit's manager recorded, as the newest record that names it has it.
type Entry struct {
	object.Ref
	Source Source
	// Current is whether the manager's own uninstall knows of it.
	Current bool
	// Keep is whether the record tells the manager to leave it.
	Keep bool
	// PostDelete is whether it is the object of a post-delete hook.
	PostDelete bool
	// JSON is the whole object, if the manager recorded that. It can hold Secret data: never print it.
	JSON []byte
}

// Meta returns the metadata that was recorded.
func (e Entry) Meta() object.Meta {
	var recorded metav1.PartialObjectMetadata
	_ = json.Unmarshal(e.JSON, &recorded) // A field of the wrong type is left out, and the rest is read.
	return object.Meta{Ref: e.Ref, Labels: recorded.Labels, Annotations: recorded.Annotations}
}

// Store is where one unit's entries come from, and how its objects are marked. It is separate from how an owner is
// driven: plain Helm, Flux and k3s all store a unit as Helm's records.
type Store interface {
	// Selector selects the objects that carry the marks of any unit of this kind, and MarksOf reads them.
	Selector() string
	MarksOf(*object.Meta) (object.Marks, bool)
	// Copier returns the program that wrote an object's marks, if managedFields do not show the manager. It
	// reports whether that is sure to be another program than the manager.
	Copier(*object.Meta) (program string, sure bool)
	// Spares says why the manager leaves an object in an uninstall, or in an upgrade, if it does. The entry can be nil.
	Spares(upgrade bool, entry *Entry, live *object.Meta) string
	// Doubts returns all that speaks against an object without marks having been made from its entry. Unless it is
	// to look everywhere, it compares only with the units that are stored beside this one.
	Doubts(s *snapshot.Snapshot, m *object.Meta, everywhere bool) []Doubt
	// SetAside reports whether an object is a copy that a repair made of one of the unit's records.
	SetAside(*object.Meta) bool
	// ReadRecords returns the records that the unit has now.
	ReadRecords(context.Context, cluster.Reader) ([]object.Meta, error)
	// Journal returns what writes the unit's journal.
	Journal(cluster.ReadWriter) Journal
}

// Doubt is one reason why an object may not be a unit's.
type Doubt struct {
	// Evidence is a clause about the object, such as "it was written by kubectl".
	Evidence string
	// Rival is the other unit that names it, if that is the reason.
	Rival object.Ref
}

// Journal records how far a teardown has come. A method writes nothing if the journal already says so, and returns a
// [ChangedError] if the unit is no longer as it was read.
type Journal interface {
	// Protect makes the manager's own uninstall leave some objects.
	Protect(ctx context.Context, objects []object.Ref) error
	// Begin moves the unit to [Uninstalling], adds to [Progress.Owners], and sets [Progress.Omits].
	Begin(ctx context.Context, owners []types.UID, omits Omissions) error
	// PendingHooks and HookPhase are those that a [hooks.Runner] needs.
	PendingHooks(ctx context.Context, event string) ([]hooks.Hook, error)
	HookPhase(ctx context.Context, hook hooks.Hook, phase string) error
	HooksDone(ctx context.Context, event string) error
	// End moves a unit whose records are kept to [Uninstalled].
	End(ctx context.Context) error
}

// ChangedError means that the cluster is not as a plan assumed.
type ChangedError struct {
	Object object.Ref
	// How follows the object's name in a sentence.
	How string
}

func (e *ChangedError) Error() string {
	return e.Object.String() + " " + e.How
}

// LeavesDependents reports whether the unit's origin asks for the dependents of its objects to be left.
func (u *Unit) LeavesDependents() bool {
	return u.Origin != nil && u.Origin.Uninstall.Propagation == metav1.DeletePropagationOrphan
}

// GitOps returns the unit's manager, if that applies objects itself. Else it is nil, and the unit is a Helm release.
func (u *Unit) GitOps() GitOps {
	if u.Origin == nil {
		return nil
	}
	return u.Origin.GitOps()
}

// Noun is what a sentence calls the unit.
func (u *Unit) Noun() string {
	return cmp.Or(u.Marks.Kind, "release")
}

// Tie is the value of [object.ClaimedAnnotation] that names the unit.
func (u *Unit) Tie() string {
	if u.GitOps() != nil {
		return u.ID.GroupKind().String() + "/" + u.ID.Path()
	}
	return u.ID.Path()
}

// Marked returns the objects of a snapshot that carry the unit's marks. It asks for nothing.
func (u *Unit) Marked(s *snapshot.Snapshot) []*object.Meta {
	return snapshot.Derive(s, u.Store.Selector()+" "+u.Tracking, func() map[object.Marks][]*object.Meta {
		byMarks := map[object.Marks][]*object.Meta{}
		for _, m := range s.All() {
			if marks, ok := u.Store.MarksOf(m); ok {
				byMarks[marks] = append(byMarks[marks], m)
			}
		}
		return byMarks
	})[u.Marks]
}
