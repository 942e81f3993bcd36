package manager

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// What unmoor stores on an owner besides its hold.
const (
	// DisarmedAnnotation has the settings that [Settings.Disarm] changed, as they were.
	DisarmedAnnotation = "unmoor.dev/disarmed"
	// JournalAnnotation is on the object that holds the journal of a teardown which has begun.
	JournalAnnotation = "unmoor.dev/teardown"
)

// GitOps is a manager that applies objects from a source itself, with no Helm records. None works out a safe order, so
// a teardown disarms it, and deletes the objects in its place.
type GitOps interface {
	Manager

	// MarkedFor returns the owner that an object's marks name, unless they are a copy. The name is empty if there is
	// none. The namespace is empty if the marks do not tell it.
	MarkedFor(*snapshot.Snapshot, *object.Meta) object.Ref
	// Wrote reports whether a field manager is the one under which it applies.
	Wrote(fieldManager string) bool
	// Keys are the labels and annotations on which it rests whose an object is, and whether it is spared.
	Keys() []string
	// Vanished returns an owner that stands for one which does not exist.
	Vanished(object.Ref) Owner
	// Obstacles returns what keeps the manager from deleting a deleted owner's objects, as far as its own rules tell.
	Obstacles(*snapshot.Snapshot, Owner) []finding.Finding
	// DeleteHook returns the event, of package hooks, for which it made an object. It is empty for any other object.
	DeleteHook(*object.Meta) string
}

// Sync is what an owner of a [GitOps] manager says.
type Sync struct {
	Settings
	// Source says where its objects are defined, such as "path apps/shop of GitRepository flux-system/fleet".
	Source string
	Listed []Listed
	// Needs are the objects that have to outlast the owner.
	Needs []object.Ref

	// Automatic is whether the manager applies the source again with nobody asking.
	Automatic bool
	// Incomplete is whether the source may have objects that Listed lacks.
	Incomplete bool
	// Armed is whether the manager would delete the objects if the owner were deleted now. Gated is whether it has shown
	// that it would first wait for a confirmation.
	Armed, Gated bool
	// Leaves names the setting by which the owner's user has told the manager to leave the objects, if there is one.
	Leaves string

	// Hooks are the events for which the manager has delete hooks that it has not cleaned up. Running are those that
	// it has yet to finish, and Failed is the one that it says has failed. Only the manager can read and run such hooks.
	Hooks, Running []string
	Failed         string
	// HooksUnknown is whether the source cannot be read, so that there may be hooks.
	HooksUnknown bool

	Operation Operation
}

// Listed is one object that an owner's status names.
type Listed struct {
	object.Ref
	// Wanted is whether the source has it.
	Wanted bool
}

// Operation is a sync that the manager carries on with, also once its owner is deleted.
type Operation struct {
	// Present is whether there is one, and CanEnd whether it has begun and has not been told to end.
	Present, CanEnd bool
	Since           time.Time
	Retries         int64
	// Hooks and Awaited are the hooks, and the other objects, that it waits for.
	Hooks, Awaited []object.Ref
}

// Settings are the rules and the edits that follow from one owner's spec. An edit is empty if there is nothing to do.
type Settings interface {
	// Disarm keeps the manager from deleting the objects with their owner. An owner that has no fence has to stay for
	// as long as it can. The manager's delete hooks stay only if they are to run.
	Disarm(o Owner, fenced, runHooks bool) []cluster.Op
	// Rearm undoes that, on an owner that is not being deleted.
	Rearm(Owner) []cluster.Op
	// EndOperation is for an operation that can end.
	EndOperation() []cluster.Op
	// Finish makes the manager let go of a deleted owner, once its objects are gone.
	Finish(Owner) []cluster.Op

	// Spares says by which opt-out the manager leaves an object, if it does.
	Spares(*object.Meta) string
	// OptOut is an annotation that makes it do so.
	OptOut() (key, value string)
	// PruneOptOut says what makes it leave an object that is then taken out of the source.
	PruneOptOut(*object.Meta) PruneOptOut
	// Withholds says why the manager's own command for deleting the owner would not delete an object, if it would not.
	Withholds(*object.Meta) string
}

// PruneOptOut is the annotation by which a manager leaves an object that its source no longer has.
type PruneOptOut struct {
	Key, Value string
	// InPlace is whether the object has it, in a way that the manager will not undo.
	InPlace bool
	// Editable is whether it would be in place after an edit of the live object. If not, the source has to set it.
	Editable bool
}

// EditedByKubectl reports whether one of kubectl's own field managers has written an object.
func EditedByKubectl(m *object.Meta) bool {
	return slices.ContainsFunc(m.Writers, func(w object.Writer) bool { return strings.HasPrefix(w.Name, "kubectl") })
}

// Begun reports whether a teardown has protected what stays, and has stopped the manager as far as it can be.
func (o Owner) Begun() bool {
	return o.Terminating() && o.Annotations[JournalAnnotation] != ""
}

// Cascading reports whether the manager deletes an owner's objects, in its own order, as soon as nothing is in its way.
func (o Owner) Cascading() bool {
	return o.Terminating() && o.Sync.Armed && o.Finalizer && !o.Begun()
}

// WroteLast returns the time of a manager's last write to an object, and whether there was one.
func WroteLast(by GitOps, m *object.Meta) (last time.Time, wrote bool) {
	for _, w := range m.Writers {
		if by.Wrote(w.Name) && !w.Time.Before(last) {
			last, wrote = w.Time, true
		}
	}
	return last, wrote
}

// Wrote reports whether a manager has written an object, or may have: managedFields can be cleared.
func Wrote(by GitOps, m *object.Meta) bool {
	_, wrote := WroteLast(by, m)
	return wrote || len(m.Writers) == 0
}

// Disarmed returns what [DisarmedAnnotation] holds, and whether the owner has it.
func Disarmed[T any](m object.Meta) (before T, found bool) {
	err := json.Unmarshal([]byte(m.Annotations[DisarmedAnnotation]), &before)
	return before, err == nil
}

// NoteDisarmed returns the edit that stores that, unless it is stored.
func NoteDisarmed[T any](o Owner, before T) []cluster.Op {
	text, _ := json.Marshal(before) //nolint:errchkjson // Settings are strings and booleans.
	if o.Annotations[DisarmedAnnotation] == string(text) {
		return nil
	}
	return o.Annotate(map[string]string{DisarmedAnnotation: string(text)})
}
