package run

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// children are the kinds that a workload may have made since the plan.
var children = map[schema.GroupKind][]schema.GroupKind{
	object.Deployment:            {object.ReplicaSet, object.Pod},
	object.CronJob:               {object.Job, object.Pod},
	object.ReplicaSet:            {object.Pod},
	object.StatefulSet:           {object.Pod},
	object.DaemonSet:             {object.Pod},
	object.Job:                   {object.Pod},
	object.ReplicationController: {object.Pod},
}

// reap sees off the dependents of objects that are gone, a generation at a time. It deletes them itself, since the
// garbage collector is slow, and stands still while any API is down. It takes only what the collector would: objects
// whose every owner is confirmed gone. If it has to list anything, it also lists what the next step will ask for.
func (r *run) reap(ctx context.Context, deleted, planned []*cascade.Item, next snapshot.Scopes) error {
	r.stillPending(planned...)
	scopes := r.search.dependentScopes()
	for _, item := range slices.Concat(deleted, planned) {
		for _, kind := range children[item.GroupKind()] {
			scopes.Add(object.NewRef(kind, item.Namespace, ""))
		}
	}
	own := newLineage(slices.Concat(deleted, planned))
	for {
		pending := r.stillPending()
		if r.plan.Options.KeepGoing {
			pending = slices.DeleteFunc(pending, func(item *cascade.Item) bool { return !own.units[item.Unit] && !own.has(r.plan.Seen.APIs, item.Meta) })
		}
		for _, item := range pending {
			scopes.Add(item.Ref)
		}
		if len(scopes) > 0 {
			maps.Copy(scopes, next)
		}
		now, err := r.look(ctx, scopes)
		if err != nil {
			return err
		}
		ended := time.Now()
		for _, item := range pending {
			if live, err := now.Lookup(item.Ref); cluster.Absent(err) || err == nil && live.UID != item.UID {
				r.confirm(item.Meta)
			}
		}
		orphans, err := snapshot.Decide(ctx, r.client, now, r.orphans)
		if r.plan.Options.KeepGoing {
			// Another unit's dependent may never end, and that must not stall this one.
			orphans = slices.DeleteFunc(orphans, func(item *cascade.Item) bool { return !own.has(now.APIs, item.Meta) })
		}
		if own.add(orphans); err != nil || len(orphans) == 0 {
			r.lastLook.Store(&endingLook{now, ended})
			return err
		}
		// One that cannot be deleted from here is the collector's, and one that changed shows in the next look.
		errs := cluster.Each(ctx, orphans, func(_ int, item *cascade.Item) error { return r.remove(ctx, item) })
		var awaited []*cascade.Item
		for i, err := range errs {
			if !differs(err) {
				awaited = append(awaited, orphans[i])
			}
		}
		if err := r.await(ctx, awaited); err != nil {
			return err
		}
	}
}

// lineage is what one step has deleted.
type lineage struct {
	uids  map[types.UID]bool
	refs  map[object.Ref]bool
	units map[*cascade.Unit]bool
}

func newLineage(items []*cascade.Item) lineage {
	l := lineage{map[types.UID]bool{}, map[object.Ref]bool{}, map[*cascade.Unit]bool{}}
	l.add(items)
	return l
}

func (l lineage) add(items []*cascade.Item) {
	for _, item := range items {
		l.uids[item.UID], l.refs[item.Ref], l.units[item.Unit] = true, true, true
	}
}

// has reports whether an object is among them, or descends from one.
func (l lineage) has(apis *cluster.APIs, m *object.Meta) bool {
	return l.uids[m.UID] || slices.ContainsFunc(m.Owners, func(owner metav1.OwnerReference) bool {
		return slices.ContainsFunc(snapshot.Ancestry(apis, m, owner), func(ref object.Ref) bool { return l.refs[ref] })
	})
}

// orphans returns the objects that have lost an owner to this teardown, and have no other.
func (r *run) orphans(now *snapshot.Snapshot) []*cascade.Item {
	gone, goneRefs := r.goneRefs(), map[object.Ref]bool{}
	for _, ref := range gone {
		goneRefs[ref] = true
	}
	var orphans []*cascade.Item
	for _, m := range now.All() {
		// A planned dependent may have lost its owner to an earlier attempt.
		ours, others := r.planned[m.UID] != nil, *m
		others.Owners = nil
		for _, owner := range m.Owners {
			if _, followed := snapshot.OwnerOf(now.APIs, m, owner); followed && gone[owner.UID].Name != "" {
				ours = true
				continue
			}
			others.Owners = append(others.Owners, owner)
			ours = ours || slices.ContainsFunc(snapshot.Ancestry(now.APIs, m, owner)[1:], func(ref object.Ref) bool { return goneRefs[ref] })
		}
		unplannedContainer := m.Is(object.Namespace, object.CRD) && r.planned[m.UID] == nil
		ground := r.plan.Staying[m.UID].Ground
		stays := ground == inventory.NeededByData || ground == inventory.KeptData || data.IsVolumeOrClaim(m)
		if !ours || len(m.Owners) == 0 || stays || unplannedContainer || gone[m.UID].Name != "" || r.planned[m.UID] == nil && mayBeData(now, m) {
			continue
		}
		if len(others.Owners) == 0 || inventory.OwnersAreGone(now, &others) {
			orphans = append(orphans, &cascade.Item{Meta: m, Reason: cascade.AsDependent})
		}
	}
	return orphans
}

// verifyPending fails if a dependent outlived its owner, of the given releases or, with nil, of any.
func (r *run) verifyPending(units []*cascade.Unit) error {
	for _, item := range r.stillPending() {
		if !r.isGone(item.UID) && (units == nil || slices.Contains(units, item.Unit)) && !r.laterOwner(item, units != nil) {
			return &manager.ChangedError{Object: item.Ref, How: "has outlived its owner"}
		}
	}
	return nil
}

// laterOwner reports whether a dependent waits for an owner that a later step deletes.
func (r *run) laterOwner(item *cascade.Item, stepsLeft bool) bool {
	return stepsLeft && slices.ContainsFunc(item.Owners, func(owner metav1.OwnerReference) bool { return r.due(owner.UID) })
}

// due reports whether an object is in the plan and not gone yet.
func (r *run) due(uid types.UID) bool {
	return r.plan.Item(uid) != nil && !r.isGone(uid)
}
