package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// managerError means that a manager did not do its part in time.
type managerError struct {
	owner manager.Owner
	what  string
}

func (e *managerError) Error() string {
	return fmt.Sprintf("%s has not %s %s", e.owner.Manager, e.what, e.owner.Ref)
}

// deleteOwner stops a manager and deletes its owner. Were the release torn down first, the manager would reinstall it.
func (r *run) deleteOwner(ctx context.Context, u *cascade.Unit) error {
	if u.GitOps() != nil {
		return r.stopApplying(ctx, u)
	}
	h, err := r.hold(ctx, u)
	if errors.Is(err, hold.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	if h != nil && !h.Owner().Terminating() {
		r.Progress.Status(fmt.Sprintf("waiting for %s to finish what it is doing with %s", u.Owner.Manager, u.Owner.Ref))
		switch stopped, err := r.awaitManager(ctx, u.Owner.Ref, h.Await); {
		case stopped && r.plan.Options.AssumeDead:
		case stopped || ctx.Err() != nil:
			return &managerError{*u.Owner, "acknowledged the suspension of"}
		case err != nil:
			return err
		}
		// Until the owner is deleted, all of this can be undone.
		if err := r.sameRelease(ctx, u, h.Owner()); err != nil {
			return err
		}
	}
	if err := r.protectEntries(ctx, u); err != nil {
		return err
	}
	if !u.Owner.Terminating() {
		if err := r.client.Delete(ctx, u.Owner.Meta); err != nil && !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, cluster.ErrChanged) {
			return err
		}
	}
	return r.stopInstallJob(ctx, u)
}

// stopInstallJob ends the Job in which a manager is running Helm, since neither a hold nor the owner's deletion does.
// What that Helm has made meanwhile needs a new plan.
func (r *run) stopInstallJob(ctx context.Context, u *cascade.Unit) error {
	if u.Owner.InstallJob.Name == "" {
		return nil
	}
	job, err := cluster.Get[batchv1.Job](ctx, r.client, u.Owner.InstallJob)
	m := object.NewMeta(object.Job, &job)
	finished := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
	if errors.Is(err, cluster.ErrAbsent) || err == nil && (finished || !u.Owner.Owns(m)) {
		return nil
	} else if err != nil {
		return err
	}
	// In the foreground the Job outlasts its Pods.
	if err := r.client.Delete(ctx, m, cluster.Propagation(metav1.DeletePropagationForeground)); err != nil && !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, cluster.ErrChanged) {
		return err
	}
	// A manager that is not held purges the record at once, and a new plan would no longer know the hooks.
	if err := r.await(ctx, []*cascade.Item{{Meta: &m}}); err != nil || r.plan.Unheld[u.Owner.UID] {
		return err
	}
	return &manager.ChangedError{Object: m.Ref, How: "was running Helm, and has been stopped"}
}

func (r *run) sameRelease(ctx context.Context, u *cascade.Unit, live manager.Owner) error {
	if live.Release() != u.Owner.Release() || live.Remote != u.Owner.Remote || live.KubeConfig != u.Owner.KubeConfig {
		return &manager.ChangedError{Object: live.Ref, How: "names another release now"}
	}
	if u.Elsewhere() {
		return nil
	}
	return r.sameRecords(ctx, u)
}

// hold returns the owner's hold, taking it if no earlier round has. It is nil if the owner cannot be held.
func (r *run) hold(ctx context.Context, u *cascade.Unit) (*held, error) {
	if h := r.heldBy(u); h != nil {
		return h, nil
	}
	keeper, owner := r.keeper(), *u.Owner
	var taken *hold.Hold
	err := cluster.UntilSettled(func() (err error) {
		if taken, err = keeper.HoldForDeletion(ctx, owner, r.plan.Options.Hooks == cascade.RunHooks); !errors.Is(err, cluster.ErrChanged) {
			return err
		}
		live, readErr := owners.Get(ctx, r.client, owner.Ref)
		if errors.Is(readErr, cluster.ErrAbsent) || readErr == nil && live.UID != owner.UID {
			return hold.ErrGone
		} else if readErr != nil {
			return readErr
		}
		if owner = live; live.GitOps() != nil {
			return cmp.Or(r.sameUnit(u, live), err)
		}
		return err
	})
	var provokes *manager.ProvokesError
	switch {
	case errors.Is(err, hold.ErrSuspended) && owner.Terminating():
		taken = keeper.Adopt(owner)
	case errors.Is(err, hold.ErrTerminating), errors.As(err, &provokes) && r.plan.Unheld[owner.UID]:
		return nil, nil //nolint:nilnil // The teardown goes on unheld.
	case errors.Is(err, hold.ErrSuspended), errors.As(err, &provokes):
		return nil, &manager.ChangedError{Object: owner.Ref, How: "can no longer be held"}
	case err != nil:
		return nil, err
	}
	watched, stopWatch := taken.Watch(ctx)
	stopLoss := context.AfterFunc(watched, func() {
		if cause := context.Cause(watched); errors.Is(cause, hold.ErrLost) {
			r.lose(cause)
		}
	})
	h := &held{Hold: taken, stop: func() { stopLoss(); stopWatch() }}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holds[u.Ref()] = h
	return h, nil
}

func (r *run) heldBy(u *cascade.Unit) *held {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.holds[u.Ref()]
}

func (r *run) finishOwners(ctx context.Context, step plan.Step) error {
	if err := r.guardOwned(ctx, slices.Concat(step.Items, step.Along)); err != nil {
		return err
	}
	if err := eachUnit(ctx, step, r.finishOwner); err != nil {
		return err
	}
	// A manager that was never held may have installed again. Its word that it is done proves nothing.
	if err := r.verify(ctx, slices.DeleteFunc(slices.Clone(step.Units), (*cascade.Unit).Elsewhere)); err != nil {
		r.locked(func() {
			r.result.Releases = slices.DeleteFunc(r.result.Releases, func(ref object.Ref) bool {
				return slices.ContainsFunc(step.Units, func(u *cascade.Unit) bool { return u.ID == ref })
			})
		})
		return err
	}
	return r.reap(ctx, step.Items, step.Along, nil)
}

// finishOwner lets the manager see the deletion through, and lifts the fence once nothing of the owner's is left.
func (r *run) finishOwner(ctx context.Context, u *cascade.Unit) error {
	if u.GitOps() != nil {
		return r.finishApplying(ctx, u)
	}
	owner, h := r.plan.Item(u.Owner.UID), r.heldBy(u)
	if h == nil {
		if err := r.await(ctx, []*cascade.Item{owner}); err != nil {
			return err
		}
		return r.removeBelongings(ctx, u)
	}
	h.released = true
	err := h.LiftSuspension(ctx)
	if err == nil {
		r.Progress.Status(fmt.Sprintf("waiting for %s to finish with %s", u.Owner.Manager, u.Owner.Ref))
		var stopped bool
		stopped, err = r.awaitManager(ctx, u.Owner.Ref, func(ctx context.Context) error {
			if err := h.Await(ctx); err != nil {
				return err
			}
			return h.Until(ctx, func(o manager.Owner) bool { return !o.Finalizer })
		})
		if stopped || ctx.Err() != nil {
			return &managerError{*u.Owner, "finished with"}
		}
	}
	if err != nil && !errors.Is(err, hold.ErrGone) {
		return err
	}
	if err := r.removeBelongings(ctx, u); err != nil {
		return err
	}
	if err := h.LiftFence(ctx); err != nil {
		return err
	}
	h.stop()
	r.mu.Lock()
	delete(r.holds, u.Ref())
	r.mu.Unlock()
	return r.await(ctx, []*cascade.Item{owner})
}

// removeBelongings deletes what the manager made for an owner and has not removed, such as k3s's cluster-admin binding.
func (r *run) removeBelongings(ctx context.Context, u *cascade.Unit) error {
	live, err := owners.Belongings(ctx, r.client, *u.Owner)
	if err != nil {
		return err
	}
	var items []*cascade.Item
	for i := range live {
		items = append(items, &cascade.Item{Meta: &live[i], Reason: cascade.AsBelonging, Unit: u})
	}
	return r.removeAll(ctx, items, r.plan.Where(func(item *cascade.Item) bool { return item.Reason == cascade.AsBelonging && item.Unit == u }))
}

// letGo ends the holds of a run that stopped early. It returns the owners that have to stay held: they are being
// deleted, and their manager would take down what could still finish the teardown.
func (r *run) letGo(ctx context.Context) []object.Ref {
	var still []object.Ref
	for ref, h := range r.holds {
		h.stop()
		live, err := r.client.GetMeta(ctx, ref)
		switch {
		case errors.Is(err, cluster.ErrAbsent) || err == nil && live.UID != h.Owner().UID:
			err = nil
		case err != nil:
		case !live.Terminating():
			err = h.Release(ctx)
		case h.released:
			if err = h.LiftSuspension(ctx); err == nil {
				err = h.LiftFence(ctx)
			}
		default:
			err = hold.ErrTerminating
		}
		if err != nil && !errors.Is(err, hold.ErrLost) {
			still = append(still, ref)
		}
	}
	slices.SortFunc(still, object.Compare)
	return still
}
