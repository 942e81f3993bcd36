package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/uninstalljob"
)

const (
	// reconcileTimeout keeps a remote cluster that hangs from holding a worker.
	reconcileTimeout = time.Minute
	// repeatWarning is shorter than the hour for which a cluster keeps an Event.
	repeatWarning = 30 * time.Minute
	// atOnce asks for another reconcile after a conflict.
	atOnce = 50 * time.Millisecond
)

type reconciler struct {
	Options
	client  *cluster.Client
	keeper  *hold.Keeper
	jobs    *uninstalljob.Jobs
	cache   *caches
	memory  *memory
	metrics *metrics
	log     logr.Logger

	// conflicts slows the retries on an object that someone else keeps writing.
	conflicts workqueue.TypedRateLimiter[object.Ref]
	// heavy is taken by the one reconcile that may hold large records.
	heavy chan struct{}
	// working is read-locked by each reconcile, and locked by the drain.
	working sync.RWMutex
}

func newReconciler(client *cluster.Client, options Options, log logr.Logger) *reconciler {
	r := &reconciler{
		Options: options, client: client, keeper: owners.Keeper(client, hold.Controller), log: log,
		jobs:  &uninstalljob.Jobs{Client: client, Namespace: options.Namespace, Template: options.Uninstaller, Max: options.MaxJobs, Rights: options.Rights},
		cache: newCaches(), heavy: make(chan struct{}, 1),
		memory: &memory{notes: map[object.Ref]*note{}, wedged: map[object.Ref]bool{}},

		conflicts: workqueue.NewTypedItemExponentialFailureRateLimiter[object.Ref](atOnce, time.Minute),
	}
	// A namespace that is being deleted takes no Events, and each is in the log too.
	r.keeper.Events.Failed = func(err error) { log.V(1).Info("An Event was not recorded", "error", err.Error()) }
	r.metrics = newMetrics(r)
	return r
}

// Reconcile works on one owner, plain release or Job of k3s's.
func (r *reconciler) Reconcile(leading context.Context, ref object.Ref) (reconcile.Result, error) {
	select {
	case <-r.cache.started:
	case <-r.cache.overdue:
	case <-leading.Done():
	}
	if leading.Err() != nil || !r.working.TryRLock() {
		return reconcile.Result{}, nil
	}
	defer r.working.RUnlock()
	ctx, cancel := context.WithTimeout(leading, reconcileTimeout)
	defer cancel()
	ctx = history.WithLimits(ctx, recordLimits(ctx, r.heavy))

	var again time.Duration
	var err error
	switch {
	case owners.GitOpsOf(ref) != nil:
		again, err = r.liftExpired(ctx, ref)
	case !r.cache.filled():
		again, err = r.whileFilling(ctx, ref)
	case owners.Is(ref):
		again, err = r.reconcileOwner(ctx, ref)
	case ref.Is(object.Release):
		again = r.reconcilePlain(ctx, ref)
	case ref.Is(object.Job):
		err = r.removeStaleJob(ctx, ref)
	}
	switch {
	case err == nil:
		r.conflicts.Forget(ref)
	case errors.Is(err, cluster.ErrChanged), errors.Is(err, hold.ErrLost), errors.Is(err, hold.ErrTerminating), errors.Is(err, hold.ErrGone):
		// The next live read shows what became of the owner.
		again, err = r.conflicts.When(ref), nil
	case errors.Is(leading.Err(), context.Canceled):
		err = nil
	case apierrors.IsNotFound(err):
		_, _ = r.client.Rediscover(ctx) // A CRD may have gone. If this fails too, the next try asks again.
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// whileFilling does the one thing that cannot wait for a cache that may never fill: it lifts a fence at its bound.
func (r *reconciler) whileFilling(ctx context.Context, ref object.Ref) (time.Duration, error) {
	if !owners.Is(ref) {
		return fillPatience, nil
	}
	cached, found := r.cache.owner(ref)
	if !found || !cached.Terminating() || !hold.Fenced(cached.Meta) || r.client.Now().Sub(cached.Deleted) < r.FenceTimeout {
		return fillPatience, nil
	}
	o, err := owners.Get(ctx, r.client, ref)
	if errors.Is(err, cluster.ErrAbsent) || err == nil && o.UID != cached.UID {
		return fillPatience, nil
	} else if err != nil {
		return 0, err
	}
	if term, _ := hold.TermOn(o.Meta); term.Commanded(r.client.Now()) {
		return fillPatience, nil
	}
	return r.seeThrough(ctx, o)
}

// reconcileOwner returns how soon to look again, or zero. For an owner with nothing to do it sends no request.
func (r *reconciler) reconcileOwner(ctx context.Context, ref object.Ref) (time.Duration, error) {
	cached, found := r.cache.owner(ref)
	if err := r.collect(ctx, ref, cached); err != nil {
		return 0, err
	}
	if !found {
		r.memory.forget(ref)
		return 0, nil
	}
	suspect, later := r.suspect(*cached)
	if !suspect && !r.needsCare(*cached) {
		return later, nil
	}
	o, err := owners.Get(ctx, r.client, ref)
	if cluster.Absent(err) {
		return 0, r.collect(ctx, ref, nil)
	}
	if err != nil {
		return 0, err
	}
	if term, _ := hold.TermOn(o.Meta); term.Commanded(r.client.Now()) {
		return term.Expires.Sub(r.client.Now()) + time.Second, nil
	}
	if suspect && o.UID == cached.UID {
		if later = r.repairOwner(ctx, o); !r.needsCare(o) {
			return later, nil
		}
		if o, err = owners.Get(ctx, r.client, ref); err != nil {
			return 0, err
		}
		if term, _ := hold.TermOn(o.Meta); term.Commanded(r.client.Now()) {
			return atOnce, nil
		}
	}
	var again time.Duration
	if o.Terminating() {
		again, err = r.seeThrough(ctx, o)
	} else {
		again, err = r.settleFence(ctx, o)
	}
	return sooner(later, again), err
}

// collect removes the Jobs and grants of owners of this name other than the cached one, which may be nil.
func (r *reconciler) collect(ctx context.Context, ref object.Ref, cached *manager.Owner) error {
	for _, made := range slices.Concat(r.cache.jobs.with(ref), r.cache.grants.with(ref)) {
		if _, uid := uninstalljob.OwnerOf(*made); cached == nil || uid != cached.UID {
			if err := r.jobs.Collect(ctx, *made); err != nil {
				return err
			}
		}
	}
	return nil
}

// sooner returns the shorter of two waits, of which zero means never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// say records an Event and logs it.
func (r *reconciler) say(ctx context.Context, about object.Meta, reason, message string) {
	logr.FromContextOrDiscard(ctx).Info(object.Clean(message), "reason", reason)
	r.keeper.Events.Normal(ctx, about, reason, message)
}

// warn is say for a Warning, which it repeats only when it has changed or grown old. It reports whether it is new.
func (r *reconciler) warn(ctx context.Context, n *note, about object.Meta, reason, message string) bool {
	last := n.warned[reason]
	if last.message == message && time.Since(last.at) < repeatWarning {
		return false
	}
	n.warned[reason] = warning{message, time.Now()}
	logr.FromContextOrDiscard(ctx).Info(object.Clean(message), "reason", reason, "warning", true)
	// A Warning is often about the very timeout that ended the context.
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
	}
	r.keeper.Events.Warning(ctx, about, reason, message)
	return last.message != message
}
