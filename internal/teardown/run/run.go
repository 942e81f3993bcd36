// Package run carries out an approved plan, and confirms that what it deleted is gone.
//
// It picks no object that the plan lacks, except dependents of planned UIDs and what the plan's hooks make. When the
// cluster turns out to differ from the plan, it asks its caller for a new one.
package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// Progress is told what a run is doing.
type Progress interface {
	// Step reports something that has begun, and Status how far it is.
	Step(text string)
	Status(text string)
}

// Prepared is a plan, with the cluster that it is for and the snapshot that it was decided from.
type Prepared struct {
	*plan.Plan
	Client *cluster.Client
	Seen   *snapshot.Snapshot
	// Remotes are those of the plan's remote steps, by the step's plan.
	Remotes map[*plan.Plan]*Prepared
}

// Tools are what a run uses besides the cluster.
type Tools struct {
	// Backup may be nil.
	Backup   *backup.Store
	Progress Progress
	// Prepare makes a new plan.
	Prepare func(context.Context, *cluster.Client, cascade.Request) (*Prepared, error)
	// Hopeless reports whether a wait for some objects to be gone, or for a hook to finish, cannot end until a person acts.
	Hopeless func(ctx context.Context, c cluster.Reader, awaited []object.Ref, deleting bool) bool
	// Manager reports whether an owner's manager is known to work, or to be stopped.
	Manager func(ctx context.Context, c cluster.Reader, owner object.Ref) (working, stopped bool)
	// Approve asks whether a new plan may run, which deletes more than was approved. If it is nil, the user has said yes
	// in advance.
	Approve func(ctx context.Context, p *plan.Plan, beyond []object.Ref) bool

	// saved is shared with the runs in remote clusters, whose objects are saved before the first write here.
	saved *sync.Map
}

// rounds bounds how often one run plans again.
const rounds = 6

func differs(err error) bool {
	_, changed := errors.AsType[*manager.ChangedError](err)
	return changed
}

// run is one teardown in one cluster, over all its rounds.
type run struct {
	Tools
	client   *cluster.Client
	plan     *Prepared
	search   *search
	lastLook atomic.Pointer[endingLook]
	// lose ends the run when a hold is lost.
	lose context.CancelCauseFunc
	// round ends when the waits of this round are to be given up for a new plan.
	round context.Context

	// Steps that run side by side share these.
	inventories batcher[*cascade.Unit, map[*cascade.Unit]inventory.Inventory]
	records     batcher[*cascade.Unit, map[*cascade.Unit]liveRecords]
	looks       batcher[snapshot.Scope, *snapshot.Snapshot]
	protections batcher[struct{}, struct{}]
	hookNames   names
	ledger
}

// Run carries out a plan that has no refusals. An error means that nothing was changed; every other end is in the
// result.
func Run(ctx context.Context, p *Prepared, tools Tools) (Result, error) {
	if len(p.Refusals) > 0 {
		return Result{}, errors.New("the plan was refused")
	}
	if tools.saved == nil {
		tools.saved = &sync.Map{}
	}
	r := &run{Tools: tools, client: p.Client, plan: p, ledger: newLedger()}
	if err := r.save(ctx, p); err != nil {
		return Result{}, err
	}
	ctx, r.lose = context.WithCancelCause(ctx)
	defer r.lose(nil)
	r.markTargets(ctx)
	return r.conclude(ctx, r.allRounds(ctx)), nil
}

// failure is the error that ended a step.
type failure struct {
	// step is its index in the current plan, or negative.
	step  int
	stage plan.Stage
	err   error
}

// needsNewPlan reports whether another plan could get past an error. A delete may have been rejected for the sake of an
// object that has been deleted since, or by a webhook that has died since.
func (r *run) needsNewPlan(err error) bool {
	_, rejected := errors.AsType[*rejectedError](err)
	return differs(err) || rejected && r.progressed.Load()
}

func (r *run) allRounds(ctx context.Context) []failure {
	for round := 1; ; round++ {
		failures := r.execute(ctx, round < rounds)
		i := slices.IndexFunc(failures, func(f failure) bool { return r.needsNewPlan(f.err) })
		stalled := !r.plan.Options.KeepGoing && slices.ContainsFunc(failures, func(f failure) bool { return !r.needsNewPlan(f.err) })
		if i < 0 || stalled || round == rounds || ctx.Err() != nil {
			return failures
		}
		r.Progress.Step(fmt.Sprintf("Planning again: %v", failures[i].err))
		if err := r.planAgain(ctx); err != nil {
			return []failure{{-1, failures[i].stage, err}}
		}
	}
}

// patience is how long the other units go on waiting once one needs a new plan. They may be waiting for ever.
const patience = 3 * time.Second

// execute runs each step of the plan when it is ready.
func (r *run) execute(ctx context.Context, mayPlanAgain bool) (failures []failure) {
	r.beginRound(r.plan.Plan)
	r.search = newSearch(r.plan)
	var endRound context.CancelFunc
	r.round, endRound = context.WithCancel(context.WithoutCancel(ctx))
	defer endRound()
	positions, stopWatch := r.plan.Positions(), r.watchOwned(ctx, endRound)
	for _, f := range r.plan.Graph().Run(func(i int) error {
		step := r.plan.Steps[i]
		if err := r.round.Err(); err != nil {
			return err
		}
		if !step.Idle() {
			r.Progress.Step(title(step, positions[i]))
		}
		err := r.step(ctx, step)
		if r.plan.Options.KeepGoing && mayPlanAgain && r.needsNewPlan(err) {
			time.AfterFunc(patience, endRound)
		}
		return err
	}) {
		failures = append(failures, failure{f.Node, r.plan.Steps[f.Node].Stage, f.Err})
	}
	if changed := stopWatch(); changed != nil && len(failures) > 0 && ctx.Err() == nil {
		return []failure{{-1, failures[0].stage, changed}}
	}
	if len(failures) == 0 {
		if err := r.verifyPending(nil); err != nil {
			return []failure{{-1, plan.StageHistory, err}}
		}
	}
	return failures
}

func title(step plan.Step, at plan.Position) string {
	text := fmt.Sprintf("%d/%d %s%s", at.Number, at.Of, step.Stage.Title(), size(step))
	if step.Track.Name != "" {
		return step.Track.String() + ": " + text
	}
	return text
}

func size(step plan.Step) string {
	if len(step.Items) == 1 && step.Items[0].Reason == cascade.AsOwner && step.Items[0].Unit.GitOps() != nil {
		return fmt.Sprintf(" (%s)", step.Items[0].Ref)
	}
	if n := len(step.Items) + len(step.Along) + len(step.Hooks); n > 0 {
		return fmt.Sprintf(" (%d)", n)
	}
	return ""
}

func (r *run) step(ctx context.Context, step plan.Step) error {
	switch step.Stage {
	case plan.StageDeleteOwners:
		return eachUnit(ctx, step, r.deleteOwner)
	case plan.StageKeepData:
		if err := eachUnit(ctx, step, r.protectEntries); err != nil {
			return err
		}
		return r.protect(ctx)
	case plan.StageBegin:
		if err := r.sameRecords(ctx, step.Units...); err != nil {
			return err
		}
		return eachUnit(ctx, step, r.begin)
	case plan.StagePreDelete, plan.StagePostDelete:
		return r.runHooks(ctx, step)
	case plan.StageRemote:
		return r.runRemote(ctx, step)
	case plan.StageVolumes:
		return r.await(ctx, slices.Concat(step.Attachments, step.Along))
	case plan.StageHistory:
		return r.endHistory(ctx, step)
	case plan.StageFinishOwners:
		return r.finishOwners(ctx, step)
	default:
		return r.deleteObjects(ctx, step)
	}
}

func eachUnit(ctx context.Context, step plan.Step, work func(context.Context, *cascade.Unit) error) error {
	return cluster.FirstError(cluster.Each(ctx, step.Units, func(_ int, u *cascade.Unit) error { return work(ctx, u) }))
}
