package controller

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// sighting is what the caches showed at a look. While it stays the same, another look would end the same way.
type sighting struct {
	owner   ownerOutline
	policy  policy
	rivals  int
	newest  types.UID
	written time.Time
	records int
}

func (r *reconciler) sight(release history.Release, o *manager.Owner) sighting {
	s := sighting{rivals: len(r.cache.naming(release.Ref())), records: len(release.Records)}
	if s.records > 0 {
		s.newest, s.written = release.Newest().UID, release.Newest().Written
	}
	if o != nil {
		s.owner, s.policy = outline(*o), r.policyFor(*o)
		s.owner.readiness = "" // It changes with each of Flux's retries.
	}
	return s
}

func (r *reconciler) cachedHistory(o manager.Owner) history.Release {
	if o.Remote {
		return history.Release{Name: o.ReleaseName, StorageNamespace: o.StorageNamespace}
	}
	return r.cache.history(o.Release(), o.Driver)
}

// suspect reports, from the caches alone, whether an owner is due a look for a wedge; else how soon it may be.
func (r *reconciler) suspect(o manager.Owner) (bool, time.Duration) {
	// A manager that runs Helm in a Job runs it again by itself.
	if o.Helm().Jobs() != nil || r.policyFor(o).ignore || o.Terminating() && !hold.SuspensionOf(o).Foreign() {
		r.memory.sound(o.Ref, false)
		return false, 0
	}
	release := r.cachedHistory(o)
	term, _ := hold.TermOn(o.Meta)
	switch {
	case term.Holder == hold.Controller:
		// An earlier leader died in the middle of a repair.
		return true, 0
	case inFluxsHands(o, release):
	case recovery.MayBeWedged(release), failing(o) && (o.Remote || len(release.Records) > 0):
		return r.due(r.memory.of(o.Ref, o.UID), release, &o)
	case o.Ready.True, len(release.Records) == 0 && !o.Remote:
		r.memory.sound(o.Ref, o.Ready.True)
	}
	return false, 0
}

// inFluxsHands reports whether a pending record is that of an action which Flux is running. Should Flux have died in
// it, Flux unlocks the record itself.
func inFluxsHands(o manager.Owner, release history.Release) bool {
	return o.Progressing() && len(release.Records) > 0 && release.Newest().LabelStatus().Pending()
}

// due spares the requests of a look that could not end in a repair.
func (r *reconciler) due(n *note, release history.Release, o *manager.Owner) (bool, time.Duration) {
	// Every healthy upgrade is pending for a while.
	wait := writer.NotBefore(release, writer.Limits{OlderThan: r.OlderThan}).Sub(r.client.Now())
	if o != nil && o.Terminating() {
		return true, 0
	}
	if wait = max(wait, time.Until(n.notBefore)); n.seen == r.sight(release, o) {
		wait = max(wait, time.Until(n.due))
	}
	return wait <= 0, max(wait, 0)
}

func (r *reconciler) repairOwner(ctx context.Context, o manager.Owner) time.Duration {
	release := r.cachedHistory(o)
	p := &repair{reconciler: r, target: recovery.OwnedBy(o), note: r.memory.of(o.Ref, o.UID), key: o.Ref, about: o.Meta}
	p.options = r.repairOptions(release, o.Timeout)
	p.options.IgnoreManager = true // Whatever made the owner, its own manager runs Helm, and its policy asks for repairs.
	p.options.LeaveStalled = !r.policyFor(o).recover
	if !o.Remote {
		rivals := []manager.Owner{o}
		for _, other := range r.cache.naming(o.Release()) {
			if other.UID != o.UID {
				rivals = append(rivals, *other)
			}
		}
		p.target.Several = recovery.Find(owners.NewListing(rivals), o.Release(), o.Driver).Several
	}
	p.note.seen = r.sight(release, &o)
	return p.run(ctx, func() (*cluster.Client, error) { return r.Rights.Reach(ctx, r.client, o) })
}

// reconcilePlain repairs a release that has no owner, if its namespace asks for that.
func (r *reconciler) reconcilePlain(ctx context.Context, ref object.Ref) time.Duration {
	release := r.cache.history(ref, history.AnyDriver)
	owned := slices.ContainsFunc(r.cache.naming(ref), func(o *manager.Owner) bool { return o.Manages(ref) })
	own := ref == object.NewRef(object.Release, r.Namespace, r.OwnRelease)
	switch {
	case len(release.Records) == 0, owned, own, !r.policyIn(ref.Namespace).recover:
		r.memory.forget(ref)
		return 0
	case !recovery.MayBeWedged(release):
		r.memory.sound(ref, release.Newest().LabelStatus() == history.Deployed)
		return 0
	case !r.cache.ownersSynced():
		return time.Second
	}
	p := &repair{reconciler: r, target: recovery.Target{Release: ref}, note: r.memory.of(ref, ""), key: ref}
	if due, later := r.due(p.note, release, nil); !due {
		return later
	}
	p.options, p.note.seen = r.repairOptions(release, writer.DefaultHelmTimeout), r.sight(release, nil)
	return p.run(ctx, func() (*cluster.Client, error) { return r.client.Confine(ref.Namespace) })
}

func (r *reconciler) repairOptions(release history.Release, timeout time.Duration) recovery.Options {
	limits := writer.Limits{OlderThan: r.OlderThan, HelmTimeout: timeout}
	// Reading every object can only bring a repair forward, which it does not for a record that is past all waits.
	if len(release.Records) > 0 && r.client.Now().Sub(release.Newest().Written) > limits.LongestWait() {
		limits.MaxReads = recovery.FrugalReads
	}
	return recovery.Options{Limits: limits}
}
