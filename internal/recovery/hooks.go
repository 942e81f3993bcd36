package recovery

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// HookLeft means that a hook object of the interrupted run stays, and can fail the next run.
const HookLeft finding.ID = "hook-left"

// planHooks adds the steps that stop and remove hooks, and returns the writer's refusals that still stand.
func (p *Plan) planHooks(s Snapshot, options Options, refusals []finding.Finding) []finding.Finding {
	refusals = slices.Clone(refusals)
	seen := map[object.Ref]bool{}
	for _, hook := range s.Writer.Hooks {
		if seen[hook.Ref] || !hook.Runs() && !s.isLeft(hook) {
			continue
		}
		seen[hook.Ref] = true
		step := Step{Object: hook.Ref, record: history.Record{Meta: hook.Meta}}
		doubt := s.doubt(hook.Meta)
		i := slices.IndexFunc(refusals, func(f finding.Finding) bool { return f.ID == writer.HookRunning && f.Object == hook.Ref })
		switch {
		case hook.Runs() && doubt != "":
			refusals[i].Evidence = append(slices.Clip(refusals[i].Evidence), "--stop-hooks will not end it, because "+doubt)
		case hook.Runs() && !options.StopHooks:
			refusals[i].Flags = []string{"--wait", "--stop-hooks"}
		case hook.Runs():
			refusals = slices.Delete(refusals, i, i+1)
			step.Action, step.Summary = StopHook, fmt.Sprintf("Stop hook %s, and wait until it is gone", hook.Ref)
			p.Steps = append(p.Steps, step)
		case hook.IsRunnable() && doubt == "":
			step.Action, step.Summary = RemoveHook, fmt.Sprintf("Remove the finished hook %s, which Helm would not replace", hook.Ref)
			p.Steps = append(p.Steps, step)
		default:
			p.noteHookLeft(hook, doubt)
		}
	}
	for i, refusal := range refusals {
		if refusal.ID == writer.RecentlyWritten || refusal.ID == writer.MayBeWaiting {
			refusals[i].Flags = []string{"--wait", "--assume-dead"}
		}
	}
	return refusals
}

func (p *Plan) noteHookLeft(hook writer.Hook, doubt string) {
	note := finding.Finding{
		ID: HookLeft, Object: hook.Ref,
		Summary: fmt.Sprintf("Hook %s stays, and the next run may fail because it exists", hook.Ref),
		Fix:     "If it does, look at the object before you delete it:", Command: advice.Describe(hook.Ref),
	}
	if doubt != "" {
		note.Evidence = []string{"unmoor will not delete it, because " + doubt}
	}
	p.note(note)
}

// isLeft reports whether the interrupted run made a hook object that the next run will not replace. Any other is
// better left: it is in nobody's way, and its log may say what went wrong.
func (s Snapshot) isLeft(hook writer.Hook) bool {
	lock, locked := s.lock()
	events := writer.Events(lock.Status())
	return locked && hook.Exists() && !hook.Replaced() && hook.Stored.LastRun.Phase != "" && (events == nil || hook.Stored.On(events...))
}

func (s Snapshot) isStale(hook writer.Hook) bool {
	return hook.IsRunnable() && !hook.Runs() && s.isLeft(hook)
}

// doubt says why a live object that the record names as a hook may not be this release's hook, and is empty if it
// is. Whoever can write a record can make it name anything, and hooks carry no marks.
func (s Snapshot) doubt(live object.Meta) string {
	switch doubt, judged := s.HookDoubts[live.UID]; {
	case !s.isOwnNamespace(live.Namespace):
		return "it is outside the release's namespace"
	case len(live.Owners) > 0:
		return fmt.Sprintf("it belongs to %s %s", live.Owners[0].Kind, live.Owners[0].Name)
	case !judged:
		return "it is not known whose it is"
	default:
		return doubt
	}
}

// isOwnNamespace accepts a namespace other than the records' only where the manager has labelled an object in it as this
// owner's.
func (s Snapshot) isOwnNamespace(namespace string) bool {
	if namespace == s.Release.Namespace {
		return true
	}
	if s.Owner == nil || namespace != s.Owner.TargetNamespace {
		return false
	}
	placed := func(o writer.Object) bool {
		return o.Namespace == namespace && owners.Origin(o.Labels) == s.Owner.Ref
	}
	return slices.ContainsFunc(s.Writer.Objects, placed) ||
		slices.ContainsFunc(s.Writer.Hooks, func(h writer.Hook) bool { return placed(h.Object) })
}
