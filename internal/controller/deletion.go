package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/uninstalljob"
)

// deletion is one look at a fenced owner that is being deleted.
type deletion struct {
	*reconciler
	hold *hold.Hold
	o    manager.Owner
	note *note
	job  uninstalljob.Job
	// left is the time to the fence's bound.
	left time.Duration
}

// seeThrough keeps the fence on an owner that is being deleted until its release is confirmed gone, nobody is going to
// remove it, or the time is up.
func (r *reconciler) seeThrough(ctx context.Context, o manager.Owner) (time.Duration, error) {
	d := deletion{reconciler: r, hold: r.keeper.Adopt(o), note: r.memory.of(o.Ref, o.UID)}
	if err := d.hold.LiftSuspension(ctx); err != nil {
		return 0, err
	}
	if d.o = d.hold.Owner(); !hold.Fenced(d.o.Meta) {
		return 0, d.hold.LiftFence(ctx)
	}
	d.left = d.o.Deleted.Add(r.FenceTimeout).Sub(r.client.Now())
	if r.Uninstaller != "" {
		var err error
		if d.job, err = r.jobs.Of(ctx, d.o); err != nil && d.left > 0 {
			return 0, err
		}
	}
	decision, err := d.decide(ctx)
	if err != nil {
		return 0, err
	}
	return d.act(ctx, decision)
}

func (d deletion) decide(ctx context.Context) (uninstalljob.Decision, error) {
	var failed error
	namespace, known := d.cache.namespaces.get(object.NewRef(object.Namespace, "", d.o.Namespace))
	decision := uninstalljob.DecideFence(uninstalljob.Situation{
		Owner: d.o, Job: d.job.Phase, Over: d.over(), Stranded: known && namespace.Terminating(),
		Successor: func(o manager.Owner) (manager.Owner, bool) {
			for _, other := range d.cache.rivals(o) {
				if other.Supplants(o) {
					return *other, true
				}
			}
			return manager.Owner{}, false
		},
		Remains: func() uninstalljob.Remains {
			if d.note.queued && d.over() == "" {
				return uninstalljob.Remains{State: uninstalljob.Present} // It was, and its Job is waiting for a place.
			}
			reading, cancel := context.WithTimeout(ctx, reconcileTimeout/2) // A read that hangs must leave time to lift the fence.
			defer cancel()
			return uninstalljob.Inspect(reading, d.client, d.Rights.Reach, d.o)
		},
		Obstacle: func() (obstacle string) {
			obstacle, failed = d.obstacle(ctx)
			return obstacle
		},
	})
	return decision, cmp.Or(ctx.Err(), failed)
}

func (d deletion) act(ctx context.Context, decision uninstalljob.Decision) (time.Duration, error) {
	switch d.o = decision.Owner; decision.Action {
	case uninstalljob.LookAgain:
		if d.job.Phase == uninstalljob.Failed {
			d.warnFailed(ctx)
		} else if decision.Left == uninstalljob.Unreadable {
			d.warn(ctx, d.note, d.o.Meta, reasonUnreadable, fmt.Sprintf("The fence stays for up to %s, because %s cannot be read: %s", d.FenceTimeout, d.o.Release(), decision.Why))
			return d.wait(), nil
		}
		d.warnStuck(ctx)
		return d.wait(), nil
	case uninstalljob.StartJob:
		return d.start(ctx)
	case uninstalljob.Confirm:
		return 0, d.confirm(ctx)
	case uninstalljob.Yield:
		d.say(ctx, d.o.Meta, reasonSupplanted, decision.Why)
		return 0, d.lift(ctx)
	case uninstalljob.LetGo:
		return 0, d.letGo(ctx, decision.Why)
	default:
		return d.left, nil
	}
}

// over says why the fence comes off now, whatever is left of the release.
func (d deletion) over() string {
	switch err := d.Rights.Check(d.o); {
	case d.o.Suspended:
		return fmt.Sprintf("it was deleted while %s had it suspended", hold.Suspenders(d.o))
	case d.policyFor(d.o).ignore:
		return "unmoor is to ignore it"
	case d.left <= 0:
		return fmt.Sprintf("the fence has held for %s (--fence-timeout)", d.FenceTimeout)
	case err != nil && d.o.Abandoned():
		return fmt.Sprintf("%s has finished", d.o.Manager)
	default:
		return ""
	}
}

// obstacle says why no Job may finish the uninstall.
func (d deletion) obstacle(ctx context.Context) (string, error) {
	switch {
	case d.job.Phase == uninstalljob.Succeeded:
		return "the uninstall Job has done all that it may", nil
	case d.Uninstaller == "":
		return "the controller runs no Jobs (--uninstaller)", nil
	case d.Rights.Confined(d.o):
		return "there is no ServiceAccount to uninstall as (spec.serviceAccountName, --default-service-account or --unrestricted)", nil
	case !d.adminJobs() && d.Rights.NeedsAdmin(d.o):
		return "an uninstall would need cluster-admin, which the Jobs do not have (uninstaller.enabled)", nil
	case !d.o.Admin:
		return "", nil
	}
	if granted, err := d.jobs.Granted(ctx, d.o); granted || err != nil {
		return "", err
	}
	return d.o.Manager.String() + " was never seen to give it cluster-admin, so unmoor lends it no such rights", nil
}

func (d deletion) start(ctx context.Context) (time.Duration, error) {
	job, err := d.jobs.Start(ctx, d.o, d.left)
	if d.note.queued = errors.Is(err, uninstalljob.ErrTooMany); d.note.queued {
		return d.wait(), nil
	}
	if err != nil {
		return 0, err
	}
	d.metrics.uninstalls.WithLabelValues(resultStarted).Inc()
	d.say(ctx, d.o.Meta, reasonJobStarted, fmt.Sprintf("%s has finished, but %s is not confirmed gone; %s uninstalls it", d.o.Manager, d.o.Release(), job))
	return d.left, nil
}

func (d deletion) warnFailed(ctx context.Context) {
	message := fmt.Sprintf("%s failed, and keeps its log until the fence is removed: %s", d.job.Ref, d.jobs.Cause(ctx, d.job))
	if d.warn(ctx, d.note, d.o.Meta, reasonJobFailed, message) {
		d.metrics.uninstalls.WithLabelValues(resultFailed).Inc()
	}
}

// wait returns when to look again at what no watch tells of.
func (d deletion) wait() time.Duration {
	d.note.waits++
	return min(d.left, backoff(d.note.waits, time.Second, 30*time.Second))
}

func (d deletion) confirm(ctx context.Context) error {
	if err := d.lift(ctx); err != nil {
		return err
	}
	if d.job.Phase == uninstalljob.Succeeded {
		d.metrics.uninstalls.WithLabelValues(resultSucceeded).Inc()
	}
	d.say(ctx, d.o.Meta, reasonUninstalled, d.o.Release().String()+" is confirmed gone")
	return nil
}

func (d deletion) letGo(ctx context.Context, why string) error {
	if d.job.Phase == uninstalljob.Running || d.job.Phase == uninstalljob.Failed {
		why += "; the uninstall Job: " + cmp.Or(d.jobs.Cause(ctx, d.job), "it had not finished")
	}
	if !d.o.Suspended {
		why += d.causes(ctx)
	}
	// The Warning comes first: once the owner is gone, no later leader could tell that one is due.
	d.warn(ctx, d.note, d.o.Meta, uninstalljob.ReasonLetGo, uninstalljob.LetGoMessage(d.o, why))
	if err := d.lift(ctx); err != nil {
		return err
	}
	d.metrics.letGo.Inc()
	return nil
}

// lift stops a running Job first, since a new owner can take the name as soon as the fence is off.
func (d deletion) lift(ctx context.Context) error {
	if d.job.Phase == uninstalljob.Running {
		if err := d.jobs.Remove(ctx, d.job.Meta); err != nil && d.left > 0 {
			return err
		}
	}
	return d.hold.LiftFence(ctx)
}
