package recovery

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Findings about a rollback.
const (
	// NoRollback means that there is no revision that the release may be rolled back to.
	NoRollback finding.ID = "no-rollback"
	// RollbackOutside means that a rollback would write outside the release's namespace.
	RollbackOutside finding.ID = "rollback-outside-namespace"
	// RollbackForeign means that a rollback would write over objects that are not, or may not be, the release's.
	RollbackForeign finding.ID = "rollback-foreign"
	// RollbackLacksData notes data that has been deleted, and that a rollback makes again without what it held.
	RollbackLacksData finding.ID = "rollback-lacks-data"
)

const thenRollBack = "roll back"

// rollback is all that a rollback may touch.
type rollback struct {
	to history.Record
	// from is the newest manifest that differs from the one to go back to.
	from                   string
	applies, hooks, strays []object.Ref
	// prunes are the strays to delete, and existing is all that Helm may overwrite.
	prunes, existing []object.Meta
	// grants are those that must stay as they are. It is nil if the user has allowed changes.
	grants  map[object.Ref]string
	timeout time.Duration
}

// interrupted reports whether there is a run to undo: one that is being repaired, or that an earlier run of unmoor
// repaired and meant to undo. A person who names the release may undo any that has failed.
func (s Snapshot) interrupted(found Classification) bool {
	newest, _ := s.History.NewestReadable()
	return found.Has(Locked, Uninstalling, Unreadable) || s.then() == thenRollBack || newest.Status() == history.Failed && s.Named != object.Ref{}
}

// lastGood returns the revision that the release last ran at. An uninstall changes the status of that very record.
func (s Snapshot) lastGood() (history.Record, bool) {
	if record, ok := s.History.LastDeployed(); ok {
		return record, true
	}
	for _, record := range slices.Backward(s.History.Records) {
		if record.Payload == nil {
			continue
		}
		// A rollback that fails supersedes the record before it, however that one ended.
		description := record.Payload.Description
		ended := !strings.HasPrefix(description, unlockedFrom) && !strings.Contains(description, " failed: ")
		if record.Status() == history.Superseded && ended || record.Status() == history.Uninstalling ||
			strings.HasPrefix(description, unlockedFrom+string(history.Uninstalling)) {
			return record, true
		}
	}
	return history.Record{}, false
}

func (s Snapshot) outlineRollback() (rollback, bool) {
	to, ok := s.lastGood()
	if !ok {
		return rollback{}, false
	}
	r := rollback{to: to, from: to.Payload.Manifest, applies: s.refs(to.Payload.Manifest)}
	for _, hook := range to.Payload.Hooks {
		if hook.On("pre-rollback", "post-rollback") {
			r.hooks = append(r.hooks, s.refs(hook.Manifest)...)
		}
	}
	seen := setOf(r.applies)
	for _, record := range s.History.Records {
		if record.Revision <= to.Revision || record.Payload == nil || record.Payload.Manifest == to.Payload.Manifest {
			continue
		}
		r.from = record.Payload.Manifest
		for _, ref := range s.refs(r.from) {
			if !seen[ref] {
				seen[ref], r.strays = true, append(r.strays, ref)
			}
		}
	}
	return r, true
}

// planRollback returns the step that rolls back, and the note by which a later run knows that it is due.
func (p *Plan) planRollback(s Snapshot, options Options, found Classification) (then string, steps []Step) {
	if !s.interrupted(found) {
		return "", nil
	}
	r, ok := s.outlineRollback()
	if why := s.whyNot(r.to, ok, found); why != "" {
		p.refuse(finding.Finding{
			ID: NoRollback, Object: s.Release, Summary: fmt.Sprintf("%s cannot be rolled back: %s", s.Release, why),
			Fix: "Leave out --strategy rollback, and upgrade afterwards.",
		})
		return "", nil
	}
	r.timeout = options.HelmTimeout
	p.checkOverwrites(s, &r)
	p.checkScale(s)
	p.noteDeletedData(s, r)
	if !options.AllowGrants {
		r.grants = s.Grants
		p.checkGrants(s, r)
	}
	deletes := p.planPrunes(s, &r)
	step := Step{
		Action: RollBack, Object: s.Release, Applies: r.applies, Hooks: r.hooks, Deletes: deletes, rollback: r,
		Summary: fmt.Sprintf("Roll back to revision %d (%s), and wait until it is ready", r.to.Revision, r.to.Payload.Chart),
	}
	outside := slices.DeleteFunc(slices.Concat(step.Applies, step.Hooks, step.Deletes), func(ref object.Ref) bool {
		return ref.Namespace == s.Release.Namespace
	})
	if len(outside) > 0 && !options.OutsideNamespace {
		p.refuse(finding.Finding{
			ID: RollbackOutside, Object: s.Release, Objects: outside, Flags: []string{"--outside-namespace"},
			Summary: fmt.Sprintf("The rollback would write outside namespace %s, with your rights", s.Release.Namespace),
			Fix:     "Anyone who may write that namespace's records decides what is applied. Read it first:",
			Command: advice.ShowRevision(s.Release, r.to.Revision),
		})
	}
	return thenRollBack, []Step{step}
}

func (s Snapshot) whyNot(to history.Record, ok bool, found Classification) string {
	if !ok {
		return "no revision of it was ever deployed"
	}
	rewritten := slices.ContainsFunc(found.edits, func(e edit) bool {
		return e.record.Ref == to.Ref && strings.Contains(e.change.Description, rewrittenMark)
	})
	if rewritten || strings.Contains(to.Payload.Description, rewrittenMark) {
		return fmt.Sprintf("revision %d was written for APIs that are no longer served", to.Revision)
	}
	// Helm takes the names of the records that it writes, and the marks that it sets, from the payloads.
	for _, record := range s.History.Records {
		if p := record.Payload; p != nil && (p.Name != s.Release.Name || p.Namespace != s.Release.Namespace || p.Revision != record.Revision) {
			return fmt.Sprintf("%s says that it is revision %d of %s/%s", record.Ref, p.Revision, p.Namespace, p.Name)
		}
	}
	return ""
}

// checkOverwrites makes the check that Helm's rollback skips: it takes over whatever has a name that it wants.
func (p *Plan) checkOverwrites(s Snapshot, r *rollback) {
	var evidence []string
	for i, ref := range slices.Concat(r.applies, r.hooks) {
		live, isHook := s.Live[ref], i >= len(r.applies)
		why := ""
		switch {
		case live.Err != nil:
			why = live.Err.Error()
		case !live.Exists():
			continue
		case s.Appliers[live.UID] != "":
			why = "it is applied by " + s.Appliers[live.UID]
		case isHook && s.holdsData(live.Meta):
			why = "it is a hook, which Helm deletes and makes again, and it may hold data"
		case isHook && live.Namespace != s.Release.Namespace && live.IsHook():
			// That it is outside is a refusal of its own, which a person can lift.
		case isHook:
			why = s.doubt(live.Meta)
		case !live.MarkedBy(s.History.Marks()):
			why = "it does not carry this release's marks"
		}
		if why != "" {
			evidence = append(evidence, fmt.Sprintf("%s: %s", ref, why))
		}
		r.existing = append(r.existing, live.Meta)
	}
	if len(evidence) > 0 {
		p.refuse(finding.Finding{
			ID: RollbackForeign, Object: s.Release, Evidence: evidence,
			Summary: "The rollback would write over objects that are not safely this release's to replace",
			Fix:     "Leave out --strategy rollback, and upgrade afterwards.",
		})
	}
}

func (p *Plan) noteDeletedData(s Snapshot, r rollback) {
	deleted := slices.DeleteFunc(slices.Clone(r.applies), func(ref object.Ref) bool {
		live := s.Live[ref]
		return live.Err != nil || live.Exists() && !live.Terminating() || !data.MayBe(s.APIs, &live.Meta)
	})
	if len(deleted) > 0 {
		p.note(finding.Finding{
			ID: RollbackLacksData, Object: s.Release, Objects: deleted, Summary: "These have been deleted. The rollback does not bring back the data that they held",
			Fix: "If a claim still has its Pod, or its volume was retained, first run unmoor recover pvc/NAME.",
		})
	}
}

// holdsData reports whether deleting an object can lose data, its own or that of what is deleted with it.
func (s Snapshot) holdsData(m object.Meta) bool {
	return m.Is(object.StatefulSet) || hooks.Lasting(s.APIs, &m)
}

// planPrunes picks the strays to delete. What a custom resource's deletion does is not known, so it stays too.
func (p *Plan) planPrunes(s Snapshot, r *rollback) []object.Ref {
	var deletes, stay []object.Ref
	for _, ref := range r.strays {
		switch live := s.Live[ref]; {
		case live.Err == nil && (!live.MarkedBy(s.History.Marks()) || s.Appliers[live.UID] != ""):
		case live.Err != nil, object.Keep(live.Annotations), ref.IsCustom(), s.holdsData(live.Meta):
			stay = append(stay, ref)
		default:
			deletes, r.prunes = append(deletes, ref), append(r.prunes, live.Meta)
		}
	}
	if len(stay) > 0 {
		p.note(finding.Finding{
			ID: Strays, Object: s.Release, Objects: stay,
			Summary: fmt.Sprintf("The rollback leaves %s that revision %d lacks", finding.Count(len(stay), "object"), r.to.Revision),
			Fix:     "Each may hold data, asks to be kept, or could not be read. Delete what you do not need yourself.",
		})
	}
	return deletes
}
