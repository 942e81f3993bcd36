package teardown

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Progress is told what a run is doing.
type Progress interface {
	// Step reports something that has begun, and Status how far it is.
	Step(text string)
	Status(text string)
}

// Tools are what a run uses besides the cluster.
type Tools struct {
	// Backup may be nil.
	Backup   *backup.Store
	Progress Progress

	// saved is shared with the runs in remote clusters, whose objects are saved before the first write here.
	saved map[types.UID]bool
}

// rounds bounds how often one run plans again.
const rounds = 6

// differsError means that the cluster is not as the plan assumed.
type differsError struct {
	object object.Ref
	how    string
}

func (e *differsError) Error() string {
	return fmt.Sprintf("%s %s", e.object, e.how)
}

func differs(err error) bool {
	var target *differsError
	return errors.As(err, &target)
}

// run is one teardown in one cluster, over all its rounds.
type run struct {
	Tools
	client *cluster.Client
	plan   *Plan
	// hooksRan is whether a pre-delete hook has run, and progressed whether this round has changed anything.
	hooksRan, progressed bool
	// planned is every object that any round was to remove, and kept every claim that it was to keep.
	planned, kept map[types.UID]*object.Meta
	// pending are dependents that have not been seen to go yet.
	pending []*Item
	result  Result
	// lose ends the run when a hold is lost.
	lose context.CancelCauseFunc

	mu   sync.Mutex
	gone map[types.UID]object.Ref
	// journals, holds and made are by the unit's ref, which lasts from round to round.
	journals map[object.Ref]history.Record
	holds    map[object.Ref]*held
	made     map[object.Ref][]object.Meta
}

// held is an owner's hold, and the end of the watch on it.
type held struct {
	*hold.Hold
	stop func()
	// released is whether the release is confirmed gone, so that the fence has done its job.
	released bool
}

// Run carries out a plan that has no refusals. An error means that nothing was changed; every other end is in the
// result.
func Run(ctx context.Context, plan *Plan, tools Tools) (Result, error) {
	if len(plan.Refusals) > 0 {
		return Result{}, errors.New("the plan was refused")
	}
	if tools.saved == nil {
		tools.saved = map[types.UID]bool{}
	}
	c := plan.cascade.client
	r := &run{
		Tools: tools, client: c, plan: plan,
		planned: map[types.UID]*object.Meta{}, kept: map[types.UID]*object.Meta{},
		gone: map[types.UID]object.Ref{}, journals: map[object.Ref]history.Record{}, holds: map[object.Ref]*held{},
		made: map[object.Ref][]object.Meta{},
	}
	if err := r.save(ctx, plan); err != nil {
		return Result{}, err
	}
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	r.lose = lose
	r.markTargets(ctx)
	stage, err := r.allRounds(ctx)
	return r.conclude(ctx, stage, err), nil
}

func (r *run) allRounds(ctx context.Context) (Stage, error) {
	for round := 1; ; round++ {
		stage, err := r.oneRound(ctx)
		var rejected *rejectedError
		// A delete may have been rejected for the sake of an object that has gone since, or by a webhook that has died since.
		again := differs(err) || errors.As(err, &rejected) && r.progressed
		if !again || round == rounds || ctx.Err() != nil {
			return stage, err
		}
		r.Progress.Step(fmt.Sprintf("Planning again: %v", err))
		if err := r.planAgain(ctx); err != nil {
			return stage, err
		}
	}
}

func (r *run) oneRound(ctx context.Context) (Stage, error) {
	r.progressed, r.pending = false, nil
	for _, step := range r.plan.Steps {
		for _, item := range slices.Concat(step.Items, step.Along) {
			r.planned[item.UID] = item.Meta
		}
	}
	for _, claim := range r.plan.protection.kept {
		r.kept[claim.UID] = claim
	}
	for _, step := range r.plan.Steps {
		if !step.Idle() {
			r.Progress.Step(step.Stage.Title() + step.size())
		}
		if err := r.step(ctx, step); err != nil {
			return step.Stage, err
		}
	}
	return StageHistory, r.verifyPending(nil)
}

func (s Step) size() string {
	if n := len(s.Items) + len(s.Along) + len(s.Hooks); n > 0 {
		return fmt.Sprintf(" (%d)", n)
	}
	return ""
}

func (r *run) step(ctx context.Context, step Step) error {
	switch step.Stage {
	case StageDeleteOwners:
		return eachUnit(ctx, step, r.deleteOwner)
	case StageKeepData:
		return r.protect(ctx)
	case StageBegin:
		return eachUnit(ctx, step, r.begin)
	case StagePreDelete, StagePostDelete:
		return r.runHooks(ctx, step)
	case StageRemote:
		return r.runRemote(ctx, step)
	case StageHistory:
		return r.endHistory(ctx, step)
	case StageFinishOwners:
		return r.finishOwners(ctx, step)
	default:
		return r.deleteObjects(ctx, step)
	}
}

func eachUnit(ctx context.Context, step Step, work func(context.Context, *Unit) error) error {
	return cluster.FirstError(cluster.Each(ctx, step.Units, func(_ int, u *Unit) error { return work(ctx, u) }))
}

// planAgain replaces the plan with one for the cluster as it is now. A target counts only as the object that the
// first plan saw, so one that has been made again under its name is left alone.
func (r *run) planAgain(ctx context.Context) error {
	old := r.plan.cascade
	request := old.request
	request.gone, request.uids = map[types.UID]bool{}, map[object.Ref]types.UID{}
	maps.Copy(request.uids, old.request.uids)
	for uid := range r.gone {
		request.gone[uid] = true
	}
	request.vanished = nil
	for _, u := range old.units {
		orphaned := u.origin != nil && u.origin != request.ReleaseOf && !u.elsewhere() && (u.Owner == nil || r.isGone(u.Owner.UID))
		if orphaned && !slices.Contains(r.result.Releases, u.Release.Ref()) {
			request.vanished = append(request.vanished, u.origin)
		}
	}
	request.Targets = slices.DeleteFunc(slices.Clone(request.Targets), func(ref object.Ref) bool {
		return slices.Contains(old.Missing, ref) || slices.Contains(r.result.Releases, ref) && !r.needsMarks(ref)
	})
	for _, ref := range request.Targets {
		if m, err := old.world.Lookup(ref); err == nil {
			request.uids[ref] = m.UID
		}
	}
	if _, err := r.client.Rediscover(ctx); err != nil {
		return err
	}
	plan, err := Prepare(ctx, r.client, request)
	if err != nil {
		return err
	}
	if len(plan.Refusals) > 0 {
		return &refusedError{plan.Refusals}
	}
	r.result.Staying, r.plan = mergeStaying(r.result.Staying, r.plan.Staying), plan
	return r.save(ctx, plan)
}

// needsMarks reports whether a release whose history has ended still has a namespace or an owner to remove.
func (r *run) needsMarks(release object.Ref) bool {
	return slices.ContainsFunc(r.plan.cascade.order, func(item *Item) bool {
		return item.unit != nil && item.unit.Release.Ref() == release && !r.isGone(item.UID)
	})
}

func (r *run) isGone(uid types.UID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, gone := r.gone[uid]
	return gone
}

func (r *run) confirm(m *object.Meta) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.gone[m.UID]; !known {
		r.gone[m.UID], r.progressed = m.Ref, true
	}
}
