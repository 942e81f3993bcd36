package drain

import (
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

const notTried = "its turn never came"

// errStays ends the work on a hold that no further pass would lift.
var errStays = errors.New("its fence stays")

func (d *Drainer) attempt(ctx context.Context, it *item, last bool) {
	if it.verdict == nil {
		it.verdict = &Result{Owner: it.Owner, Release: it.Release, Outcome: Released}
	}
	err := d.lift(ctx, it, last)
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

func (d *Drainer) lift(ctx context.Context, it *item, last bool) error {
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
	if claim, _ := hold.ClaimOn(o.Meta); claim.Standing && !d.sweeping() {
		return nil
	}
	outcome, why, err := d.judge(ctx, &o, last)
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
func (d *Drainer) judge(ctx context.Context, o *manager.Owner, last bool) (Outcome, string, error) {
	ctx, cancel := half(ctx)
	defer cancel()
	busy := d.busy(ctx, *o)
	if busy != "" && !last {
		return "", "", errors.New("it is being deleted, and " + busy)
	}
	remains := uninstalljob.Inspect(ctx, d.Keeper.Client, d.Reach, *o)
	if remains.State == uninstalljob.Gone {
		return Released, "", nil
	}
	if remains.Former != nil {
		*o = *remains.Former
	}
	// The command that finishes the uninstall would take a live release from its new owner.
	if successor, taken, _ := owners.Successor(ctx, d.Keeper.Client, *o); taken && successor.Active() {
		return Released, fmt.Sprintf("%s stays, because %s has it too", o.Release(), successor.Ref), nil
	}
	why := remains.Why
	if o.Suspended {
		why = "it was deleted while " + hold.Suspenders(*o) + " had it suspended, and " + why
	} else if busy != "" {
		why = busy + ", and " + why
	}
	switch {
	case remains.State == uninstalljob.Present && !d.sweeping():
		return "", "", fmt.Errorf("%w for the next leader: it is being deleted, and %s", errStays, why)
	case remains.State == uninstalljob.Present, remains.State == uninstalljob.Leaving && last:
		return NotUninstalled, why, nil
	case last:
		return Unreadable, why, nil
	default:
		return "", "", errors.New("it is being deleted, and " + why)
	}
}

// busy says who may still finish an owner's uninstall, if anyone.
func (d *Drainer) busy(ctx context.Context, o manager.Owner) string {
	if !o.Suspended && !o.Abandoned() {
		return fmt.Sprintf("%s has not finished with it", o.Manager)
	}
	if !d.sweeping() {
		return ""
	}
	switch job, err := d.Jobs.Of(ctx, o); {
	case err != nil:
		return fmt.Sprintf("an uninstall Job may be running (%v)", err)
	case job.Phase == uninstalljob.Running:
		return job.Ref.String() + " is still running"
	default:
		return ""
	}
}
