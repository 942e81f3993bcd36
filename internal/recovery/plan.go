package recovery

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// LeftAlone means that nobody named a wedged release, and that there is a sign that it is not wanted as it was.
const LeftAlone finding.ID = "left-alone"

// thenAnnotation, on the newest readable record, says what is still to be done once the records are sound, so that a
// run which dies in between can be finished. It is void once Helm has written that record or a newer one.
const thenAnnotation = "unmoor.dev/recover-then"

// The actions on a release. Its manager adds those of [manager.RepairStep] around them.
const (
	StopHook   manager.Action = "stop-hook"
	RemoveHook manager.Action = "remove-hook"
	EditRecord manager.Action = "edit-record"
	SetAside   manager.Action = "set-aside"
	RollBack   manager.Action = "roll-back"
)

// Step is one part of a plan.
type Step struct {
	Action  manager.Action `json:"action"`
	Object  object.Ref     `json:"object"`
	Summary string         `json:"summary"`
	// Applies, Hooks and Deletes are the objects of a rollback.
	Applies []object.Ref `json:"applies,omitempty"`
	Hooks   []object.Ref `json:"hooks,omitempty"`
	Deletes []object.Ref `json:"deletes,omitempty"`

	// record has only its Meta if the step's object is no record.
	record   history.Record
	change   history.Change
	rollback rollback
	// requests and forces are those of [manager.RepairStep].
	requests, forces bool
}

// Plan is what [Decide] makes of a snapshot.
type Plan struct {
	Release object.Ref `json:"release"`
	Owner   object.Ref `json:"owner,omitzero"`
	// Faults say how the release is wedged.
	Faults []finding.Finding `json:"faults,omitempty"`
	// Steps are empty if there is nothing to do. They may not be taken while there are refusals.
	Steps    []Step            `json:"steps,omitempty"`
	Refusals []finding.Finding `json:"refusals,omitempty"`
	// Notes say what the interrupted run left, and what else a person should know.
	Notes []finding.Finding `json:"notes,omitempty"`

	// AskAgain is how long it is worth waiting before deciding again. It is zero unless all refusals are about a
	// writer that may be alive, since nothing else lapses by itself.
	AskAgain time.Duration `json:"-"`
	// Lapses is how long those refusals last at most, a running hook's aside.
	Lapses time.Duration `json:"-"`
	// Newest is the newest record without its payload, and is zero if there is none.
	Newest history.Record `json:"-"`

	owner *manager.Owner
	// records are those that the plan was made from. A plan with no steps keeps none, since callers hold thousands.
	records []history.Record
}

// Decide returns the plan for a snapshot. It is pure.
//
// The steps are ordered so that the release stays visibly wedged until the last write to its records, and so that
// what follows that write can be told from the cluster. A run may therefore die after any of them.
func Decide(s Snapshot, options Options) Plan {
	found := Classify(s.History, s.APIs)
	p := Plan{Release: s.Release, Faults: found.Faults, Refusals: found.Unknown, owner: s.Owner}
	if len(s.History.Records) > 0 {
		p.Newest = history.NewRecord(s.History.Newest().Meta)
	}
	if s.Owner != nil {
		p.Owner = s.Owner.Ref
	}
	if note, ok := s.unwanted(found); ok {
		p.Notes, p.Refusals = []finding.Finding{note}, nil
		p.noteRisk(s)
		return p
	}

	verdict := writer.Judge(s.Writer, s.limits(options))
	waiting := p.planHooks(s, options, verdict.Refusals)
	then, after := "", []Step(nil)
	if s.Owner != nil {
		then, after = p.planForManager(s, options, found)
	} else if options.Rollback {
		then, after = p.planRollback(s, options, found)
	}
	p.planInstallHooks(s, options, &found)
	p.planRecords(s, found, then)
	if p.Steps = append(p.Steps, after...); len(p.Steps) > 0 {
		p.records = s.History.Records
		p.checkOwner(s, options)
		p.checkOtherManager(s, options)
		p.noteLeftovers(s, found)
	}
	if len(p.Refusals) == 0 && len(waiting) > 0 {
		p.AskAgain, p.Lapses = verdict.AskAgain, max(verdict.Until.Sub(s.Writer.Now), 0)
	}
	p.Refusals = append(p.Refusals, waiting...)
	return p
}

// limits trusts an owner's timeout only as far as it trusts the owner.
func (s Snapshot) limits(options Options) writer.Limits {
	limits := options.Limits
	switch {
	case s.Owner == nil:
	case s.ownerProven():
		limits.HelmTimeout = s.Owner.Timeout
	default:
		limits.HelmTimeout = max(limits.HelmTimeout, s.Owner.Timeout)
	}
	return limits
}

// unwanted returns why a wedged release that nobody named is to be left as it is.
func (s Snapshot) unwanted(found Classification) (finding.Finding, bool) {
	note := finding.Finding{ID: LeftAlone, Object: s.Release, Command: advice.Recover(s.Release)}
	switch {
	case s.Named != object.Ref{} || len(found.Faults) == 0:
		return note, false
	case s.Owner == nil && s.Several == nil && found.Has(Uninstalling):
		note.Summary = fmt.Sprintf("%s is left alone, since someone began to uninstall it", s.Release)
		note.Fix = "To finish that, use unmoor delete. To keep the release, name it:"
	case s.Owner != nil && s.suspendedByOthers():
		note.Summary = fmt.Sprintf("%s is left alone, since someone has suspended %s", s.Release, s.Owner.Ref)
		note.Fix, note.Command = "To repair it anyway, name it:", advice.Recover(s.Owner.Ref)
	default:
		return note, false
	}
	return note, true
}

// planRecords adds the writes to the records, with a note of what is to follow them if anything is.
func (p *Plan) planRecords(s Snapshot, found Classification, then string) {
	edits := slices.Clone(found.edits)
	if newest, ok := s.History.NewestReadable(); ok && then != "" && len(found.Faults) > 0 && newest.Annotations[thenAnnotation] != then {
		i := slices.IndexFunc(edits, func(e edit) bool { return e.record.Ref == newest.Ref })
		if i < 0 {
			i, edits = 0, slices.Insert(edits, 0, edit{record: newest, does: []string{"note on it that this repair has begun"}})
		}
		edits[i].change.Annotations = map[string]string{thenAnnotation: then}
	}
	for _, e := range edits {
		p.Steps = append(p.Steps, Step{
			Action: EditRecord, Object: e.record.Ref, record: e.record, change: e.change,
			Summary: fmt.Sprintf("Edit revision %d: %s", e.record.Revision, strings.Join(e.does, ", and ")),
		})
	}
	for _, record := range found.unreadable {
		p.Steps = append(p.Steps, Step{
			Action: SetAside, Object: record.Ref, record: record,
			Summary: fmt.Sprintf("Move revision %d to %s, which Helm ignores", record.Revision, asideRef(record)),
		})
	}
}

// then returns what an earlier run noted as still to be done.
func (s Snapshot) then() string {
	newest, _ := s.History.NewestReadable()
	return newest.Annotations[thenAnnotation]
}

// Does reports whether a step has one of the actions.
func (p Plan) Does(actions ...manager.Action) bool {
	return slices.ContainsFunc(p.Steps, func(step Step) bool { return slices.Contains(actions, step.Action) })
}

// Within reports whether the plan may run on the approval, and with the backup, that another one got.
func (p Plan) Within(approved Plan) bool {
	return len(p.Refusals) == 0 && !slices.ContainsFunc(p.Steps, func(step Step) bool {
		// A hold may become a fence as the work shrinks, and neither takes anything away.
		return step.Action != manager.Fence && !slices.ContainsFunc(approved.Steps, step.same)
	})
}

// same reports whether two steps do the same to the same objects.
func (s Step) same(other Step) bool {
	change := func(s Step) history.Change {
		s.change.Description, s.change.Annotations = "", nil
		return s.change
	}
	return s.Action == other.Action && s.Object == other.Object && s.record.UID == other.record.UID && s.requests == other.requests &&
		reflect.DeepEqual(change(s), change(other)) && s.rollback.to.UID == other.rollback.to.UID &&
		slices.Equal(slices.Concat(s.Applies, s.Hooks, s.Deletes), slices.Concat(other.Applies, other.Hooks, other.Deletes))
}

// Overtakes reports whether the manager has gone on from where an earlier plan found the release, with no hold left
// and nothing amiss but the lock of its own run.
func (p Plan) Overtakes(earlier Plan) bool {
	return p.owner != nil && !repairHeld(*p.owner) && p.Newest.Revision > earlier.Newest.Revision &&
		!slices.ContainsFunc(p.Faults, func(f finding.Finding) bool { return f.ID != Locked })
}

func (p *Plan) refuse(f finding.Finding) {
	p.Refusals = append(p.Refusals, f)
}

func (p *Plan) note(f finding.Finding) {
	p.Notes = append(p.Notes, f)
}
