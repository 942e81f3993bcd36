package controller

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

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
	for _, other := range w.rivals(*o) {
		w.wake(other.Ref)
	}
	if jobs := jobsOf(o.Manager); jobs != nil {
		if job, found := w.byManager[o.GroupKind()].jobs.get(jobs.UninstallJob(o.Ref)); found {
			w.wake(job.Ref)
		}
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

func (w waker) managersJob(jobs manager.Jobs) func(before, after *object.Meta) {
	return func(_, after *object.Meta) {
		if after == nil {
			return
		}
		if owner, uninstalls := jobs.OwnerOf(*after); uninstalls {
			w.wake(after.Ref)
		} else {
			w.wake(owner) // The owner's binding is made before its install Job.
		}
	}
}

func (w waker) made(before, after *object.Meta) {
	w.wake(madeFor(either(before, after)))
}

// ownerOutline is all that the controller's decisions about an owner depend on. It leaves out the controller's own
// holds and requests, so that its own writes do not wake it.
type ownerOutline struct {
	uid                                     types.UID
	release                                 object.Ref
	account, risk, term, readiness, stalled string
	policy                                  policy
	remote, ready, suspended                bool
	standing, terminating, abandoned        bool
}

func outline(o manager.Owner) ownerOutline {
	term, hasTerm := hold.TermOn(o.Meta)
	s := ownerOutline{
		uid: o.UID, release: o.Release(), account: o.ServiceAccount, risk: o.UninstallRisk, stalled: o.Stalled.Reason,
		policy: policyOf(o.Meta), remote: o.Remote, ready: o.Ready.True, readiness: o.Ready.Reason,
		suspended: hold.SuspensionOf(o).Foreign() || o.Suspended && !hasTerm,
		standing:  hold.Fenced(o.Meta) && (!hasTerm || term.Standing), terminating: o.Terminating(), abandoned: o.Abandoned(),
	}
	if term.Holder != hold.Controller {
		s.term = o.Annotations[hold.TermAnnotation]
	}
	return s
}
