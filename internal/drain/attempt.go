package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/uninstalljob"
)

// item is one hold on its way off.
type item struct {
	Result
	uid     types.UID
	settled bool
	// verdict is the result once the hold is off. It outlives a pass, since the write that lifts the fence can land
	// and its answer be lost.
	verdict *Result
}

// pass is one round over all holds.
type pass struct {
	// last is whether the time to wait is over.
	last       bool
	successors func() owners.Listing
}

const notTried = "the time ran out before it was tried"

// errStays ends the work on a hold that no further pass would lift.
var errStays = errors.New("its fence stays")

func (d *Drainer) attempt(ctx context.Context, it *item, p pass) {
	if it.verdict == nil {
		it.verdict = &Result{Owner: it.Owner, Release: it.Release, Outcome: Released}
	}
	err := d.lift(ctx, it, p)
	var provokes *manager.ProvokesError
	switch {
	case err == nil, errors.Is(err, hold.ErrGone):
		it.Result, it.settled = *it.verdict, true
	case errors.As(err, &provokes), errors.Is(err, errStays):
		it.Why, it.settled = err.Error(), true
	case ctx.Err() == nil || it.Why == notTried:
		it.Why = err.Error()
	}
}

func (d *Drainer) lift(ctx context.Context, it *item, p pass) error {
	o, err := owners.Get(ctx, d.Keeper.Client, it.Owner)
	if errors.Is(err, cluster.ErrAbsent) || err == nil && (o.UID != it.uid || !d.Lifts(o)) {
		return nil
	}
	if err != nil {
		return err
	}
	if hold.SuspensionOf(o) == hold.Shared {
		it.verdict.Why = "it stays suspended, which " + hold.Suspenders(o) + " asked for too"
	}
	h := d.Keeper.Adopt(o)
	if d.sweeping() {
		err = h.Drop(ctx)
	} else {
		err = h.Release(ctx)
	}
	if !errors.Is(err, hold.ErrTerminating) {
		return err
	}
	o = h.Owner()
	if term, _ := hold.TermOn(o.Meta); term.Standing && !d.sweeping() {
		return nil
	}
	outcome, why, err := d.judge(ctx, &o, p)
	if err != nil {
		return err
	}
	*it.verdict = Result{Owner: it.Owner, Release: o.Release(), Outcome: outcome, Why: why}
	if outcome != Released {
		it.verdict.Command = uninstalljob.Finish(o)
		// The Warning comes first: once the owner is gone, no later run could tell that one is due.
		warning, cancel := half(ctx)
		defer cancel()
		d.Keeper.Events.Warning(warning, o.Meta, uninstalljob.ReasonLetGo, uninstalljob.LetGoMessage(o, why))
	}
	return h.LiftFence(ctx)
}

// half returns a context with half of the time that is left, so that a request which hangs leaves time to lift the fence.
func half(ctx context.Context) (context.Context, context.CancelFunc) {
	end, _ := ctx.Deadline()
	return context.WithTimeout(ctx, time.Until(end)/2)
}

// judge decides how the fence comes off an owner that is being deleted. An error is the reason why it does not yet.
// If what is left is of a release that the owner named earlier, it makes the owner name that one.
func (d *Drainer) judge(ctx context.Context, o *manager.Owner, p pass) (Outcome, string, error) {
	if o.GitOps() != nil {
		return NotUninstalled, uninstalljob.Disarmed, nil
	}
	ctx, cancel := half(ctx)
	defer cancel()
	s := uninstalljob.Situation{
		Owner: *o, NextLeader: !d.sweeping(), Stopping: true,
		Remains:   func() uninstalljob.Remains { return uninstalljob.Inspect(ctx, d.Keeper.Client, d.Reach, *o) },
		Successor: func(o manager.Owner) (manager.Owner, bool) { return p.successors().Successor(o) }, // An owner that cannot be seen is not yielded to.
		Obstacle:  func() string { return obstacle(*o) },
	}
	running := ""
	if d.sweeping() {
		if job, err := d.Jobs.Of(ctx, *o); err != nil {
			s.Job, running = uninstalljob.Running, fmt.Sprintf("an uninstall Job may be running (%v)", err)
		} else if job.Phase == uninstalljob.Running {
			s.Job, running = job.Phase, job.Ref.String()+" is still running"
		}
	}
	if p.last {
		s.Over = whyOver(*o, running)
	}
	decision := uninstalljob.DecideFence(s)
	*o = decision.Owner
	return outcomeOf(decision)
}

// obstacle says why a drain starts no Job.
func obstacle(o manager.Owner) string {
	if o.Suspended {
		return "it was deleted while " + hold.Suspenders(o) + " had it suspended"
	}
	return "unmoor is stopping"
}

// whyOver says what the fence was still waiting for when the time was up.
func whyOver(o manager.Owner, running string) string {
	if !o.Suspended && !o.Abandoned() {
		return fmt.Sprintf("%s has not finished with it", o.Manager)
	}
	return cmp.Or(running, obstacle(o))
}

func outcomeOf(decision uninstalljob.Decision) (Outcome, string, error) {
	switch decision.Action {
	case uninstalljob.Confirm, uninstalljob.Yield:
		return Released, decision.Why, nil
	case uninstalljob.HandOver:
		return "", "", fmt.Errorf("%w for the next leader: it is being deleted, and %s", errStays, decision.Why)
	case uninstalljob.LetGo:
		if decision.Left == uninstalljob.Present || decision.Left == uninstalljob.Leaving {
			return NotUninstalled, decision.Why, nil
		}
		return Unreadable, decision.Why, nil
	default:
		return "", "", errors.New("it is being deleted, and " + decision.Why)
	}
}
