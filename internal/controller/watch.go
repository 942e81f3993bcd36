package controller

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/cache"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manager/k3s"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/uninstalljob"
)

// arrivalPoll is how often the controller asks whether a manager's CRD has arrived.
const arrivalPoll = 3 * time.Second

// fillPatience is how long all work waits for the caches.
const fillPatience = 20 * time.Second

// watched is a mirror of any type.
type watched interface {
	start(context.Context, *cluster.Client, cluster.Kind) error
	synced() bool
}

// waiting is a mirror that starts once the cluster serves a kind.
type waiting struct {
	watched
	kind, needs schema.GroupKind
}

// watch fills the caches, and from then on wakes whatever a change concerns.
func (r *reconciler) watch(ctx context.Context, wake func(object.Ref)) {
	c := r.cache
	shedProgram()
	c.leading.Store(true)
	w := waker{c, wake}
	var mirrors []waiting
	for kind, m := range map[schema.GroupKind]*mirror[manager.Owner]{object.HelmRelease: &c.helmReleases, object.HelmChart: &c.helmCharts} {
		m.whole, m.trim, m.key, m.changed = true, trimOwner, (*manager.Owner).Release, w.owner
		mirrors = append(mirrors, waiting{m, kind, kind})
	}
	for kind, m := range map[schema.GroupKind]*mirror[record]{object.Secret: &c.secrets, object.ConfigMap: &c.configMaps} {
		m.query.Labels, m.trim, m.key, m.changed = history.Selector, trimRecord, (*record).ref, w.record
		mirrors = append(mirrors, waiting{m, kind, kind})
	}
	c.namespaces.trim, c.namespaces.changed = trimMeta(object.Namespace), w.namespace
	c.k3sJobs.query.Labels, c.k3sJobs.trim, c.k3sJobs.changed = k3s.ChartLabel, trimMeta(object.Job), w.k3sJob
	mirrors = append(mirrors, waiting{&c.namespaces, object.Namespace, object.Namespace}, waiting{&c.k3sJobs, object.Job, object.HelmChart})
	if r.Uninstaller != "" {
		for kind, m := range map[schema.GroupKind]*mirror[object.Meta]{object.Job: &c.jobs, object.ConfigMap: &c.grants} {
			m.query, m.trim, m.key, m.changed = cluster.Query{Namespace: r.Namespace, Labels: uninstalljob.OwnerLabel}, trimMeta(kind), madeFor, w.made
			mirrors = append(mirrors, waiting{m, kind, kind})
		}
	}
	time.AfterFunc(fillPatience, func() { close(c.overdue) })
	go r.startMirrors(ctx, mirrors)
}

func (r *reconciler) startMirrors(ctx context.Context, all []waiting) {
	left, filled := slices.Clone(all), false
	_ = wait.PollUntilContextCancel(ctx, arrivalPoll, true, func(ctx context.Context) (bool, error) { // It ends only with the context.
		if filled && !r.arrived(ctx, left) {
			return false, nil
		}
		var err error
		if left, err = r.startServed(ctx, left); err != nil {
			r.log.Error(err, "Cannot watch the cluster yet")
		} else if !filled {
			filled = cache.WaitForCacheSync(ctx.Done(), func() bool {
				return !slices.ContainsFunc(all, func(w waiting) bool { return !w.synced() })
			})
			if filled {
				debug.FreeOSMemory() // The pages of the first lists.
				close(r.cache.started)
				r.log.Info("Watching", "owners", len(r.cache.owners()))
			}
		}
		return filled && len(left) == 0, nil
	})
}

// startServed returns the mirrors that have to wait on. A kind of which discovery cannot tell is an error, since
// its owners' releases would pass for plain ones.
func (r *reconciler) startServed(ctx context.Context, mirrors []waiting) (left []waiting, failure error) {
	apis, err := r.client.Rediscover(ctx)
	if err != nil {
		return mirrors, err
	}
	for _, m := range mirrors {
		_, err := apis.Kind(m.needs)
		kind, kindErr := apis.Kind(m.kind)
		if err = errors.Join(err, kindErr); err == nil {
			err = m.start(ctx, r.client, kind)
		}
		if err != nil {
			left = append(left, m)
		}
		if !errors.Is(err, cluster.ErrNotServed) {
			failure = errors.Join(failure, err)
		}
	}
	return left, failure
}

// arrived asks for the awaited API groups alone, which costs far less than a whole discovery.
func (r *reconciler) arrived(ctx context.Context, mirrors []waiting) bool {
	client, err := discovery.NewDiscoveryClientForConfig(r.client.Config())
	return err == nil && slices.ContainsFunc(mirrors, func(m waiting) bool {
		return m.kind == m.needs && client.RESTClient().Get().AbsPath("/apis", m.needs.Group).Do(ctx).Error() == nil
	})
}

func madeFor(made *object.Meta) object.Ref {
	ref, _ := uninstalljob.OwnerOf(*made)
	return ref
}

// waker turns a change into the things to reconcile: owners, plain releases and k3s's Jobs.
type waker struct {
	*caches
	wake func(object.Ref)
}

func either[T any](before, after *T) *T {
	if after != nil {
		return after
	}
	return before
}

func (w waker) owner(before, after *manager.Owner) {
	// A resync passes the same value twice.
	if before != nil && after != nil && before != after && outline(*before) == outline(*after) {
		return
	}
	o := either(before, after)
	w.wake(o.Ref)
	for _, other := range w.naming(o.Release()) {
		w.wake(other.Ref)
	}
	if _, found := w.k3sJobs.get(k3s.DeleteJob(o.Ref)); found {
		w.wake(k3s.DeleteJob(o.Ref))
	}
}

func (w waker) record(before, after *record) {
	w.release(either(before, after).ref())
}

func (w waker) release(ref object.Ref) {
	owned := false
	for _, o := range w.naming(ref) {
		if o.Manages(ref) {
			owned = true
			w.wake(o.Ref)
		}
	}
	if !owned {
		w.wake(ref)
	}
}

func (w waker) namespace(before, after *object.Meta) {
	// A new namespace that has no label of unmoor's changes nothing, and the first list has thousands.
	if after == nil || before == nil && policyOf(*after) == (policy{}) || before != nil && policyOf(*before) == policyOf(*after) {
		return
	}
	for _, o := range w.owners() {
		if o.Namespace == after.Name {
			w.wake(o.Ref)
		}
	}
	for _, r := range slices.Concat(w.secrets.all(), w.configMaps.all()) {
		if r.namespace.Value() == after.Name {
			w.release(r.ref())
		}
	}
}

func (w waker) k3sJob(_, after *object.Meta) {
	if after == nil {
		return
	}
	if _, deletes := k3s.ChartOfDeleteJob(*after); deletes {
		w.wake(after.Ref)
	} else {
		// k3s makes the chart's binding before its install Job.
		w.wake(object.NewRef(object.HelmChart, after.Namespace, after.Labels[k3s.ChartLabel]))
	}
}

func (w waker) made(before, after *object.Meta) {
	w.wake(madeFor(either(before, after)))
}

// ownerOutline is all that the controller's decisions about an owner depend on. It leaves out the controller's own
// holds and requests, so that its own writes do not wake it.
type ownerOutline struct {
	uid                                      types.UID
	release                                  object.Ref
	account, risk, claim, readiness, stalled string
	policy                                   policy
	remote, ready, suspended                 bool
	standing, terminating, abandoned         bool
}

func outline(o manager.Owner) ownerOutline {
	claim, claimed := hold.ClaimOn(o.Meta)
	s := ownerOutline{
		uid: o.UID, release: o.Release(), account: o.ServiceAccount, risk: o.UninstallRisk, stalled: o.Stalled.Reason,
		policy: policyOf(o.Meta), remote: o.Remote, ready: o.Ready.True, readiness: o.Ready.Reason,
		suspended: hold.SuspensionOf(o).Foreign() || o.Suspended && !claimed,
		standing:  hold.Fenced(o.Meta) && (!claimed || claim.Standing), terminating: o.Terminating(), abandoned: o.Abandoned(),
	}
	if claim.Holder != hold.Controller {
		s.claim = o.Annotations[hold.ClaimAnnotation]
	}
	return s
}
