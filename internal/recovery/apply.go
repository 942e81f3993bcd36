package recovery

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/wait"
)

// cleanupTimeout bounds the writes that still have to be made when a run fails or is interrupted.
const cleanupTimeout = 15 * time.Second

// Actor is who carries a plan out.
type Actor struct {
	// Client reaches the release, as for [Observe].
	Client *cluster.Client
	// Keeper reaches the owner, and is needed only if there is one.
	Keeper *hold.Keeper
	// Begin, if set, is called before each step.
	Begin func(Step)
}

// Apply takes a plan's steps in order, and returns how many it finished. It makes no backup: see [Plan.BackUp].
//
// An error that wraps [cluster.ErrChanged] means that the plan is out of date: observe and decide again. After any
// error the hold is off again, unless that failed too, or the owner has been deleted: see [hold.ErrTerminating].
func Apply(ctx context.Context, actor Actor, plan Plan) (done int, err error) {
	if len(plan.Refusals) > 0 {
		return 0, fmt.Errorf("the recovery of %s was refused: %s", plan.Release, plan.Refusals[0].Summary)
	}
	a := &applier{Actor: actor, owner: plan.owner, versions: map[types.UID]string{}, stopWatch: func() {}}
	for _, record := range plan.records {
		a.versions[record.UID] = record.ResourceVersion
	}
	held := ctx
	for _, step := range plan.Steps {
		if a.Begin != nil {
			a.Begin(step)
		}
		if step.Action == manager.ReleaseHold {
			a.stopWatch()
			held = ctx
		}
		if err = a.take(held, step); err != nil {
			return done, a.abandon(ctx, held, err)
		}
		if done++; step.Action == manager.Hold {
			held, a.stopWatch = a.hold.Watch(ctx)
		}
	}
	return done, nil
}

type applier struct {
	Actor
	owner     *manager.Owner
	hold      *hold.Hold
	stopWatch func()
	// versions has each record's resourceVersion, as it was read or as this run left it.
	versions map[types.UID]string
}

func (a *applier) take(ctx context.Context, step Step) (err error) {
	switch step.Action {
	case manager.Fence:
		a.hold, err = a.takeHold(ctx, a.Keeper.Fence)
	case manager.Hold:
		// An owner that lacks Flux's finalizer has never been reconciled, so nothing of Flux's is in flight.
		if a.hold, err = a.takeHold(ctx, a.Keeper.Hold); err == nil && a.owner.Finalizer {
			err = a.hold.Await(ctx)
		}
	case StopHook:
		// In the foreground the Job outlasts its Pods, so a later run still sees that the hook has not ended.
		err = a.remove(ctx, step.record.Meta, cluster.Propagation(metav1.DeletePropagationForeground))
	case RemoveHook:
		err = a.remove(ctx, step.record.Meta)
	case EditRecord:
		var edited history.Record
		if edited, err = history.Edit(ctx, a.Client, step.record, step.change); errors.Is(err, cluster.ErrAbsent) {
			err = fmt.Errorf("editing %s: %w", step.Object, cluster.ErrChanged)
		}
		a.versions[edited.UID] = edited.ResourceVersion
	case SetAside:
		if err = a.copyAside(ctx, step.record); err == nil {
			err = a.remove(ctx, step.record.Meta, cluster.IfUnchanged)
		}
	case RollBack:
		err = a.rollBack(ctx, step.Object, step.rollback)
	case manager.RerunJob:
		err = a.rerun(ctx, step.record.Meta)
	case manager.ReleaseHold:
		err = a.release(ctx, step)
	case manager.Force:
		err = a.force(ctx)
	}
	return err
}

func (a *applier) release(ctx context.Context, step Step) error {
	h := a.hold
	if a.hold = nil; h == nil {
		h = a.Keeper.Adopt(*a.owner)
	}
	if !step.requests {
		return h.Release(ctx)
	}
	return h.ReleaseWith(ctx, a.owner.Manager.Request(manager.NewToken(), step.forces))
}

// force asks for one upgrade, even if the manager is out of retries, unless a failure of it could end in an uninstall.
func (a *applier) force(ctx context.Context) error {
	o := *a.owner
	if o.UninstallRisk != "" {
		return &manager.ProvokesError{Owner: o.Ref, Risk: o.UninstallRisk}
	}
	_, err := a.Keeper.Client.Patch(ctx, o.Meta, o.Annotate(o.Manager.Request(manager.NewToken(), true))...)
	return err
}

// rerun reads the HelmChart again, since no precondition on the Job can cover a policy that changed meanwhile.
func (a *applier) rerun(ctx context.Context, job object.Meta) error {
	now, err := owners.Get(ctx, a.Keeper.Client, a.owner.Ref)
	if err != nil {
		return err
	}
	if now.UID != a.owner.UID || now.UninstallRisk != "" || now.Terminating() {
		return fmt.Errorf("%s: %w", now.Ref, cluster.ErrChanged)
	}
	// Another Job under the name is the rerun.
	if err := a.delete(ctx, job); !errors.Is(err, cluster.ErrChanged) {
		return err
	}
	return nil
}

// abandon takes the hold off after a step has failed.
func (a *applier) abandon(ctx, held context.Context, err error) error {
	if cause := context.Cause(held); errors.Is(cause, hold.ErrLost) || errors.Is(cause, hold.ErrGone) {
		err = cause
	}
	a.stopWatch()
	if a.hold == nil {
		return err
	}
	ctx, cancel := afterwards(ctx)
	defer cancel()
	if lifting := a.hold.Release(ctx); lifting != nil && !errors.Is(lifting, hold.ErrLost) {
		return fmt.Errorf("%s; and then: %w", err.Error(), lifting)
	}
	return err
}

func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

func (a *applier) delete(ctx context.Context, m object.Meta, with ...cluster.DeleteOption) error {
	if err := a.Client.Delete(ctx, m, with...); !errors.Is(err, cluster.ErrAbsent) {
		return err
	}
	return nil
}

// remove deletes an object and confirms that it is gone. It watches only if one read does not show that.
func (a *applier) remove(ctx context.Context, m object.Meta, with ...cluster.DeleteOption) error {
	if err := a.delete(ctx, m, with...); err != nil {
		return err
	}
	if _, err := a.Client.GetMeta(ctx, m.Ref); errors.Is(err, cluster.ErrAbsent) {
		return nil
	}
	_, err := a.Client.Waiter().For(ctx, wait.Deleted, []wait.Object{cluster.Awaited(m)})
	return err
}
