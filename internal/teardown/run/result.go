package run

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// Findings about how a run ended.
const (
	// DataLost means that something else deleted a data object that was to be kept.
	DataLost finding.ID = "kept-data-deleted"
	// StillHeld means that an owner keeps its hold, because its teardown is not finished.
	StillHeld finding.ID = "owner-still-held"
	// Namesake lists objects that something else made under the name of one that is gone.
	Namesake finding.ID = "made-again"
	// Spared lists planned objects that turned out not to be the target's after all.
	Spared finding.ID = "spared"
)

// Result is what became of a plan.
type Result struct {
	// Releases and Gone are confirmed gone, each by a live read after its delete.
	Releases, Gone []object.Ref
	// Staying is what stays by decision.
	Staying []plan.Staying
	// Left was to go and has not been confirmed gone. Unverified is the part of that which could not be read.
	Left, Unverified []object.Ref
	// Stall is nil if the plan was carried out in full.
	Stall *Stall
}

// Stall says why a run stopped. All that a later step would have deleted is still there.
type Stall struct {
	Stage plan.Stage
	// Interrupted is whether the caller stopped the run.
	Interrupted bool
	Findings    []finding.Finding
	// Stuck are the objects of the run's own cluster that it was waiting for, for the caller to diagnose.
	Stuck []object.Ref
	// Unfinished are the hooks that it was waiting for, likewise.
	Unfinished []object.Ref
}

// OnlyLostData reports whether the plan was carried out in full, so that there is nothing to resume.
func (s *Stall) OnlyLostData() bool {
	return len(s.Findings) == 1 && s.Findings[0].ID == DataLost && !s.Interrupted
}

// tidyLimit bounds what a run does after its context has ended.
const tidyLimit = 15 * time.Second

func (r *run) conclude(ctx context.Context, failures []failure) Result {
	cause := context.Cause(ctx)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyLimit)
	defer cancel()
	result := r.result
	if len(failures) > 0 {
		result.Stall = r.stall(ctx, failures, cause)
	}
	for _, f := range failures {
		result.Unverified = append(result.Unverified, unverified(f.err)...)
	}
	held := r.letGo(ctx)
	if len(failures) > 0 && !errors.Is(cause, context.Canceled) {
		r.confirmWhatIsGone(ctx)
	}
	if len(held) > 0 {
		result.stalled(plan.StageHistory, finding.Finding{
			ID: StillHeld, Objects: held, Summary: "The hold stays, so that the manager does not uninstall in its own order",
			Fix: "Running the same command again finishes the job, and removes the hold. unmoor sweep only removes the hold",
		})
	}
	for _, f := range r.plan.Unverifiable {
		result.stalled(plan.StageHistory, f)
		result.Releases, result.Unverified = slices.DeleteFunc(result.Releases, func(ref object.Ref) bool { return ref == f.Object }), append(result.Unverified, f.Object)
	}
	lost := r.lostData(ctx)
	if len(lost) > 0 {
		f := finding.Finding{ID: DataLost, Objects: lost, Summary: "Data objects that were to be kept have been deleted: by a hook, an operator or a manager, or with an owner"}
		if slices.ContainsFunc(lost, func(ref object.Ref) bool { return ref.Is(object.Claim) }) {
			f.Fix, f.Command = "Look for their volumes, which stay if their reclaim policy is Retain", advice.List(object.Volume)
		}
		result.stalled(plan.StageKeepData, f)
	}
	for uid, ref := range r.gone {
		if r.planned[uid] != nil || !ref.Is(object.VolumeAttachment) { // Those were only waited for.
			result.Gone = append(result.Gone, ref)
		}
	}
	result.Unverified = slices.DeleteFunc(result.Unverified, func(ref object.Ref) bool {
		item := r.plan.At(ref)
		return item != nil && r.isGone(item.UID)
	})
	result.Staying = mergeStaying(result.Staying, r.plan.Stays)
	for i, staying := range result.Staying {
		result.Staying[i].Objects = slices.DeleteFunc(slices.Clone(staying.Objects), func(ref object.Ref) bool { return slices.Contains(lost, ref) })
	}
	result.Staying = slices.DeleteFunc(result.Staying, func(staying plan.Staying) bool { return staying.IsData() && len(staying.Objects) == 0 })
	var spared []object.Ref
	for uid, m := range r.planned {
		switch live := r.plan.Seen.ByUID(uid); {
		case r.isGone(uid):
		case r.plan.Item(uid) != nil:
			result.Left = append(result.Left, m.Ref)
		case r.kept[uid] != nil:
		case live != nil:
			spared = append(spared, m.Ref)
		default:
			r.settle(ctx, m, &result)
		}
	}
	if len(spared) > 0 {
		result.Staying = append(result.Staying, plan.Staying{Finding: finding.Finding{
			ID: Spared, Objects: spared, Summary: "In the first plan, but no longer the target's when they were to be deleted",
		}})
	}
	for _, list := range [][]object.Ref{result.Gone, result.Left, result.Unverified, spared} {
		slices.SortFunc(list, object.Compare)
	}
	return result
}

// confirmWhatIsGone looks at the planned objects once more, so that a run which ended between a delete and its
// confirmation still counts that object.
func (r *run) confirmWhatIsGone(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, tidyLimit/3)
	defer cancel()
	scopes := snapshot.Scopes{}
	for uid, m := range r.planned {
		if !r.isGone(uid) {
			scopes.Add(m.Ref)
		}
	}
	now, _ := r.look(ctx, scopes) // What could not be listed is not found absent.
	for _, m := range r.planned {
		if live, err := now.Lookup(m.Ref); errors.Is(err, cluster.ErrAbsent) || err == nil && live.UID != m.UID {
			r.confirm(m)
		}
	}
}

// settle places an object that an earlier round planned and the last did not see.
func (r *run) settle(ctx context.Context, m *object.Meta, result *Result) {
	if live, err := r.client.GetMeta(ctx, m.Ref); cluster.Absent(err) || err == nil && live.UID != m.UID {
		result.Gone = append(result.Gone, m.Ref)
		return
	}
	result.Left = append(result.Left, m.Ref)
	result.stalled(plan.StageHistory, finding.Finding{ID: plan.NotConfirmed, Object: m.Ref, Summary: m.Ref.String() + " was planned, and has not been confirmed gone"})
}

func (r *Result) stalled(stage plan.Stage, f finding.Finding) {
	if r.Stall == nil {
		r.Stall = &Stall{Stage: stage}
	}
	r.Stall.Findings = append(r.Stall.Findings, f)
}

// mergeStaying joins what several rounds left, since a later one no longer knows the releases that had ended.
func mergeStaying(lists ...[]plan.Staying) []plan.Staying {
	var merged []plan.Staying
	for _, f := range slices.Concat(lists...) {
		i := slices.IndexFunc(merged, func(other plan.Staying) bool {
			return other.Summary == f.Summary && slices.Equal(other.Evidence, f.Evidence) && other.Command.String() == f.Command.String()
		})
		if i < 0 {
			merged = append(merged, f)
			continue
		}
		merged[i].Objects = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(merged[i].Objects, f.Objects)), object.Compare))
	}
	return merged
}
