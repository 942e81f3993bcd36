package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

func (r *run) keeper() *hold.Keeper {
	return owners.Keeper(r.client, hold.Command("delete"))
}

// stopApplying is deleteOwner for a manager that applies objects itself.
func (r *run) stopApplying(ctx context.Context, u *cascade.Unit) error {
	h, err := r.hold(ctx, u)
	if err == nil && h != nil && !h.Owner().Terminating() {
		err = r.deleteDisarmed(ctx, u)
	}
	if err == nil {
		err = r.awaitStop(ctx, u)
	}
	if errors.Is(err, hold.ErrGone) {
		return nil
	}
	return err
}

// awaitOwner waits until a manager has done something about an owner. Under --assume-dead it goes on without one that
// does not run.
func (r *run) awaitOwner(ctx context.Context, u *cascade.Unit, what string, done func(manager.Owner) bool) (live manager.Owner, err error) {
	r.Progress.Status(fmt.Sprintf("waiting until %s has %s %s", u.Owner.Manager, what, u.Owner.Ref))
	stopped, err := r.awaitManager(ctx, u.Owner.Ref, func(ctx context.Context) (err error) {
		live, err = r.keeper().Until(ctx, *u.Owner, done)
		return err
	})
	switch {
	case stopped && r.plan.Options.AssumeDead:
		return r.keeper().Until(ctx, *u.Owner, func(manager.Owner) bool { return true })
	case stopped || ctx.Err() != nil:
		return live, &managerError{*u.Owner, what}
	}
	return live, err
}

func (r *run) disarm(o manager.Owner) []cluster.Op {
	return o.Sync.Disarm(o, hold.Fenced(o.Meta), r.plan.Options.Hooks == cascade.RunHooks)
}

// deleteDisarmed deletes a held owner exactly as it was seen disarmed. Until then, all can be undone.
func (r *run) deleteDisarmed(ctx context.Context, u *cascade.Unit) error {
	if _, err := r.awaitOwner(ctx, u, "acknowledged the hold on", manager.Owner.Answered); err != nil {
		return err
	}
	return cluster.UntilSettled(func() error {
		// The manager puts the finalizers of its hooks back whenever it looks.
		live, err := r.keeper().Edit(ctx, *u.Owner, func(o manager.Owner) ([]cluster.Op, error) {
			if err := r.sameUnit(u, o); err != nil || !hold.Fenced(o.Meta) {
				return nil, cmp.Or(err, fmt.Errorf("%s: %w: its fence was removed", o.Ref, hold.ErrLost))
			}
			return r.disarm(o), nil
		})
		switch {
		case err != nil || live.Terminating():
			return err
		case (live.Sync.Armed || len(live.Sync.Hooks) > 0) && !live.Sync.Gated:
			return &refusedError{[]finding.Finding{{
				ID: plan.HooksCannotRun, Object: live.Ref, Flags: []string{"--no-hooks"},
				Summary:  fmt.Sprintf("%s could not be kept from deleting the objects of %s while it runs the hooks", live.Manager, live.Ref),
				Evidence: []string{"Its status does not show that it waits for a confirmation. That needs Argo CD 3.4, and a project that exists."},
			}}}
		}
		if err := r.client.Delete(ctx, live.Meta, cluster.IfUnchanged); !errors.Is(err, cluster.ErrAbsent) {
			return err
		}
		return hold.ErrGone
	})
}

// sameUnit fails if an owner has come to apply more than the plan knows, or to need a decision.
func (r *run) sameUnit(u *cascade.Unit, live manager.Owner) error {
	planned := make(map[object.Ref]bool, len(u.Owner.Sync.Listed))
	for _, listed := range u.Owner.Sync.Listed {
		planned[listed.Ref] = true
	}
	switch {
	case live.Remote != u.Owner.Remote || live.KubeConfig != u.Owner.KubeConfig:
		return &manager.ChangedError{Object: live.Ref, How: "names another cluster now"}
	case slices.ContainsFunc(live.Sync.Listed, func(l manager.Listed) bool { return !planned[l.Ref] }):
		return &manager.ChangedError{Object: live.Ref, How: "lists more objects now"}
	case len(live.Sync.Hooks) > len(u.Owner.Sync.Hooks) && r.plan.Options.Hooks != cascade.NoHooks:
		return &manager.ChangedError{Object: live.Ref, How: "has delete hooks now"}
	}
	return nil
}

// awaitStop returns once the manager of a deleted owner applies nothing more.
func (r *run) awaitStop(ctx context.Context, u *cascade.Unit) error {
	// A manager with no suspension is stopped by the deletion, so only an answer from after that counts.
	ask := u.Owner.Manager.Suspension().Path == nil && !u.Owner.Suspended && !u.Progress.Resumed
	live, err := r.keeper().Edit(ctx, *u.Owner, func(o manager.Owner) ([]cluster.Op, error) {
		var ops []cluster.Op
		if ask {
			ops, o.Annotated = o.Annotate(o.Manager.Request(manager.NewToken(), false)), true
		}
		return append(ops, r.disarm(o)...), nil
	})
	if err != nil || u.Progress.Resumed || hold.SuspensionOf(live).Foreign() || !ask && !hold.Fenced(live.Meta) {
		return err
	}
	if live, err = r.awaitOwner(ctx, u, "stopped applying", func(o manager.Owner) bool { return o.Answered() && (ask || !o.Finalizer) }); err != nil {
		return err
	}
	if !live.Sync.Operation.Present || !live.Answered() {
		return r.sameUnit(u, live)
	}
	return r.endOperation(ctx, u)
}

// endOperation ends a sync that is in flight. What it has made meanwhile needs a new plan.
func (r *run) endOperation(ctx context.Context, u *cascade.Unit) error {
	for {
		live, err := r.awaitOwner(ctx, u, "ended the operation of", func(o manager.Owner) bool { return !o.Sync.Operation.Present || o.Sync.Operation.CanEnd })
		if err == nil && live.Sync.Operation.CanEnd {
			_, err = r.keeper().Edit(ctx, live, func(o manager.Owner) ([]cluster.Op, error) {
				switch exposed := r.plan.Protection.Exposed[u]; {
				case !o.Sync.Operation.CanEnd:
					return nil, nil
				case o.Sync.Armed && !o.Sync.Gated && len(exposed) > 0:
					return nil, fmt.Errorf("the operation of %s is not ended, because %s would then delete %s, which is to stay", o.Ref, o.Manager, exposed[0])
				}
				return o.Sync.EndOperation(), nil
			})
		}
		switch {
		case err != nil && !errors.Is(err, hold.ErrGone):
			return err
		case err != nil || !live.Sync.Operation.CanEnd:
			return &manager.ChangedError{Object: u.Owner.Ref, How: "had an operation running, which has been ended"}
		}
	}
}

// finishApplying is finishOwner for a manager that applies objects itself.
func (r *run) finishApplying(ctx context.Context, u *cascade.Unit) error {
	_, err := r.keeper().Edit(ctx, *u.Owner, func(o manager.Owner) ([]cluster.Op, error) { return o.Sync.Finish(o), nil })
	if err == nil && u.RunsOwnHooks(r.plan.Options, hooks.PostDelete) {
		err = r.awaitOwnHooks(ctx, u, hooks.PostDelete)
	}
	var live manager.Owner
	if err == nil {
		live, err = r.awaitOwner(ctx, u, "finished with", func(o manager.Owner) bool { return !o.Finalizer })
	}
	if err != nil && !errors.Is(err, hold.ErrGone) {
		return err
	}
	if err := r.removeOwnHooks(ctx, u); err != nil {
		return err
	}
	if h := r.heldBy(u); h != nil {
		h.released = true
		if err := h.LiftFence(ctx); err != nil {
			return err
		}
		h.stop()
		r.locked(func() { delete(r.holds, u.Ref()) })
	}
	if live.Finalizer {
		return &managerError{*u.Owner, "finished with"}
	}
	return r.await(ctx, []*cascade.Item{r.plan.Item(u.Owner.UID)})
}
