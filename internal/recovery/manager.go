package recovery

import (
	"slices"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Verb is the command in whose name a person's repair holds an owner. See [hold.Command].
const Verb = "recover"

// planForManager asks the owner's manager what it needs around the repair. It puts the steps that come before in the
// plan, and returns those that come after, with the note by which a later run knows that they are due.
func (p *Plan) planForManager(s Snapshot, options Options, found Classification) (then string, after []Step) {
	o := *s.Owner
	newest, recorded := s.History.NewestReadable()
	job := s.Live[o.InstallJob]
	followup := o.Helm().AfterRepair(o, manager.Repair{
		Wedged: len(found.Faults) > 0, Writes: len(found.edits) + len(found.unreadable), ChangesNewest: found.Has(Locked, Uninstalling, Unreadable),
		Recorded: recorded, Deployed: newest.Status() == history.Deployed, StopsHook: p.Does(StopHook), DeletesHook: p.Does(StopHook, RemoveHook),
		LeaveStalled: options.LeaveStalled, Held: repairHeld(o), SuspendedByUs: hold.SuspensionOf(o) == hold.Ours, SuspendedByOthers: s.suspendedByOthers(),
		Noted: s.then(), Job: job.Meta, JobErr: job.Err,
	})
	p.Steps = append(stepsOf(followup.Before), p.Steps...)
	p.Faults, p.Refusals, p.Notes = slices.Concat(p.Faults, followup.Faults), slices.Concat(p.Refusals, followup.Refusals), slices.Concat(p.Notes, followup.Notes)
	return followup.Note, stepsOf(followup.After)
}

func stepsOf(asked []manager.RepairStep) (steps []Step) {
	for _, step := range asked {
		planned := Step{Action: step.Action, Object: step.Object.Ref, Summary: step.Summary, requests: step.Requests, forces: step.Forces}
		if step.Action == manager.RerunJob {
			planned.record = history.Record{Meta: step.Object} // It is deleted, so it is saved first.
		}
		steps = append(steps, planned)
	}
	return steps
}

// repairHeld reports whether the hold on an owner is a repair's, and not a teardown's or a standing fence. A suspension
// with no term counts too: it is left when someone who had shared it gives it up.
func repairHeld(o manager.Owner) bool {
	term, hasTerm := hold.TermOn(o.Meta)
	if !hasTerm {
		return hold.SuspensionOf(o) == hold.Ours
	}
	return term.Holder == hold.Controller || term.Holder.Verb() == Verb
}

// checkOtherManager refuses a release whose manager unmoor only recognizes, and so cannot stop or predict.
func (p *Plan) checkOtherManager(s Snapshot, options Options) {
	var live []*object.Meta
	for i, o := range s.Writer.Objects {
		if o.Exists() {
			live = append(live, &s.Writer.Objects[i].Meta)
		}
	}
	if sign := inventory.OtherManager(s.unit(snapshot.New(s.APIs, s.Writer.Now)), live); sign.Found() && !options.IgnoreManager {
		p.refuse(sign.Refusal(s.Release))
	}
}

func (s Snapshot) unit(in *snapshot.Snapshot) *manager.Unit {
	return release.New(in, s.History, s.Owner)
}
