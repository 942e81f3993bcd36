package manager

import (
	"fmt"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Findings about what a manager makes of a repair.
const (
	// CouldUninstall means that the manager could answer a repair by uninstalling the release.
	CouldUninstall finding.ID = "manager-could-uninstall"
	// OwnerSuspended means that someone has suspended the owner.
	OwnerSuspended finding.ID = "owner-suspended"
	// HoldLeft means that an earlier repair died before it took its hold off.
	HoldLeft finding.ID = "hold-left"
)

// Repair is what a manager is told of a repair of its owner's records.
type Repair struct {
	// Wedged is whether the records have a fault, and Writes is how many writes mend them.
	Wedged bool
	Writes int
	// ChangesNewest is whether those writes change the status of the newest record, or remove it.
	ChangesNewest bool
	// Recorded is whether a record can be read, and Deployed whether the newest such is deployed.
	Recorded, Deployed bool
	// StopsHook is whether a running hook is ended, and DeletesHook whether any hook's object is deleted.
	StopsHook, DeletesHook bool
	// LeaveStalled is whether an owner whose records are sound is to be left as it is.
	LeaveStalled bool

	// Held is whether the owner has the hold of an earlier repair. SuspendedByUs and SuspendedByOthers tell whose its
	// suspension is.
	Held, SuspendedByUs, SuspendedByOthers bool
	// Noted is the [Followup.Note] of an earlier run that did not finish.
	Noted string
	// Job is [Owner.InstallJob] as it is now. It has no UID if it does not exist, or if JobErr is set.
	Job    object.Meta
	JobErr error
}

// Action is what a step of a repair does. Scripts see it in JSON.
type Action string

// The actions that a manager can ask for.
const (
	Fence       Action = "fence"
	Hold        Action = "hold"
	RerunJob    Action = "rerun-job"
	ReleaseHold Action = "release-hold"
	Force       Action = "force-reconcile"
)

// RepairStep is one thing that a manager needs done around a repair.
type RepairStep struct {
	Action  Action
	Object  object.Meta
	Summary string
	// Requests is whether a reconcile is asked for when the hold is released, and Forces whether that one is forced.
	Requests, Forces bool
}

// Followup is what has to be done for a manager to go on after a repair.
type Followup struct {
	// Before and After are around the writes to the records.
	Before, After []RepairStep
	// Note is stored with those writes, so that a later run can tell that After is still due.
	Note string
	// Faults are the owner's own.
	Faults, Refusals, Notes []finding.Finding
}

// SuspendedByOther is about an owner that someone has suspended, so that its manager will not act on a repair.
func SuspendedByOther(o Owner) finding.Finding {
	f := finding.Finding{
		ID: OwnerSuspended, Object: o.Ref,
		Summary: fmt.Sprintf("%s is suspended, so %s will do nothing until someone resumes it", o.Ref, o.Manager),
	}
	if len(o.SuspendedBy) > 0 {
		f.Evidence = []string{"suspended by " + strings.Join(o.SuspendedBy, ", ")}
	}
	return f
}

// TooOld refuses to write where a component is older than unmoor can work with safely.
const TooOld finding.ID = "too-old"

// TooOldRefusals returns a refusal if an owner's manager is too old.
func TooOldRefusals(o Owner) []finding.Finding {
	if o.TooOld == "" {
		return nil
	}
	return []finding.Finding{{ID: TooOld, Object: o.Ref, Summary: fmt.Sprintf("The %s that manages %s is too old", o.Manager, o.Ref), Evidence: []string{o.TooOld}}}
}
