package teardown

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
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
// whose every owner is confirmed gone.
func (r *run) reap(ctx context.Context, deleted, planned []*Item) error {
	r.pending = append(r.pending, planned...)
	scopes := scopeSet{}
	for _, item := range slices.Concat(deleted, planned) {
		for _, kind := range children[item.GroupKind()] {
			scopes.add(object.NewRef(kind, item.Namespace, ""))
		}
	}
	for {
		r.pending = slices.DeleteFunc(r.pending, func(item *Item) bool { return r.isGone(item.UID) })
		for _, item := range r.pending {
			scopes.add(item.Ref)
		}
		now, err := r.look(ctx, scopes)
		if err != nil {
			return err
		}
		for _, item := range r.pending {
			if live, err := now.Lookup(item.Ref); inventory.Absent(err) || err == nil && live.UID != item.UID {
				r.confirm(item.Meta)
			}
		}
		orphans := r.orphans(ctx, now)
		if len(orphans) == 0 {
			return ctx.Err()
		}
		// One that cannot be deleted from here is the collector's, and one that changed shows in the next look.
		errs := cluster.Each(ctx, orphans, func(_ int, item *Item) error { return r.remove(ctx, item) })
		var awaited []*Item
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

// orphans returns the objects that have lost an owner to this teardown, and have no other.
func (r *run) orphans(ctx context.Context, now *inventory.World) []*Item {
	goneRefs := make(map[object.Ref]bool, len(r.gone))
	for _, ref := range r.gone {
		goneRefs[ref] = true
	}
	var candidates []*object.Meta
	var others []object.Ref
	for _, m := range now.All() {
		// A planned dependent may have lost its owner to an earlier attempt.
		ours := r.planned[m.UID] != nil
		var unsure []object.Ref
		for _, owner := range m.Owners {
			ref, _ := inventory.OwnerOf(now.APIs, m, owner)
			if r.isGone(owner.UID) {
				ours = true
				continue
			}
			unsure = append(unsure, ref)
			ours = ours || slices.ContainsFunc(inventory.Ancestry(now.APIs, m, owner)[1:], func(ref object.Ref) bool { return goneRefs[ref] })
		}
		unplannedContainer := m.Is(object.Namespace, object.CRD) && r.planned[m.UID] == nil
		if ours && len(m.Owners) > 0 && !isData(m) && !unplannedContainer && !r.isGone(m.UID) {
			candidates, others = append(candidates, m), append(others, unsure...)
		}
	}
	now.FetchObjects(ctx, r.client, others)
	var orphans []*Item
	for _, m := range candidates {
		if !slices.ContainsFunc(m.Owners, func(owner metav1.OwnerReference) bool {
			_, gone := now.Owner(m, owner)
			_, followed := inventory.OwnerOf(now.APIs, m, owner)
			return !followed || !gone && !r.isGone(owner.UID)
		}) {
			orphans = append(orphans, &Item{Meta: m, Reason: AsDependent})
		}
	}
	return orphans
}

// look lists some scopes afresh. A list that fails is an error, unless the plan was made without it too.
func (r *run) look(ctx context.Context, set scopeSet) (*inventory.World, error) {
	before := r.plan.cascade.world
	now := inventory.NewWorld(before.APIs)
	scopes := set.merged(before)
	for _, scope := range scopes {
		if r.kindGone(scope.Kind) {
			now.Record(scope, nil, nil)
		}
	}
	now.Fetch(ctx, r.client, scopes...)
	for _, scope := range scopes {
		if err := now.Blind(scope); err != nil && before.Blind(scope) == nil {
			return nil, err
		}
	}
	return now, ctx.Err()
}

// kindGone reports whether a kind's CRD, or the APIService of its group, has been confirmed gone.
func (r *run) kindGone(kind schema.GroupKind) bool {
	c := r.plan.cascade
	return c.kinds[kind] != nil && r.isGone(c.kinds[kind].UID) ||
		slices.ContainsFunc(c.extensions, func(e inventory.Extension) bool { return e.Group == kind.Group && e.Group != "" && r.isGone(e.UID) })
}

// verifyPending fails if a dependent outlived its owner, of the given releases or, with nil, of any.
func (r *run) verifyPending(units []*Unit) error {
	for _, item := range r.pending {
		if !r.isGone(item.UID) && (units == nil || slices.Contains(units, item.unit)) && !r.laterOwner(item, units != nil) {
			return &differsError{item.Ref, "has outlived its owner"}
		}
	}
	return nil
}

// laterOwner reports whether a dependent waits for an owner that a later step deletes.
func (r *run) laterOwner(item *Item, stepsLeft bool) bool {
	return stepsLeft && slices.ContainsFunc(item.Owners, func(owner metav1.OwnerReference) bool { return r.due(owner.UID) })
}

// due reports whether an object is in the plan and not gone yet.
func (r *run) due(uid types.UID) bool {
	return r.plan.cascade.items[uid] != nil && !r.isGone(uid)
}
