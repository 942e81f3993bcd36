package teardown

import (
	"context"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// unverifiedError holds the objects that a record names and that could not be read.
type unverifiedError struct {
	objects []object.Ref
}

func (e *unverifiedError) Error() string {
	return e.objects[0].String() + " could not be read"
}

// verify fails unless nothing of the releases is left, apart from what stays by decision or goes in a later step.
// Every planned object has been confirmed by its UID. This catches what was made again, or made since.
func (r *run) verify(ctx context.Context, units []*Unit) error {
	c := r.plan.cascade
	if err := r.verifyPending(append([]*Unit{}, units...)); err != nil {
		return err
	}
	scopes := scopeSet{}
	var unverified []object.Ref
	for _, u := range units {
		for _, named := range u.named {
			if _, unseen := c.unseen[named.Ref]; !unseen {
				scopes.add(named.Ref)
			} else if !c.leavesWithTarget(named.Group) {
				unverified = append(unverified, named.Ref)
			}
		}
		for _, m := range c.world.MarkedBy(u.marks) {
			scopes.add(m.Ref)
		}
	}
	if len(unverified) > 0 {
		return &unverifiedError{unverified}
	}
	now, err := r.look(ctx, scopes)
	if err != nil {
		return err
	}
	for _, u := range units {
		for _, m := range now.MarkedBy(u.marks) {
			_, seen := c.staying[m.UID]
			if !seen && c.items[m.UID] == nil && (len(m.Owners) == 0 || c.world.ByUID(m.UID) == nil) {
				return &differsError{m.Ref, "has appeared with the marks of " + u.Release.Ref().String()}
			}
		}
	}
	r.noteNamesakes(now, units)
	return cluster.FirstError(cluster.Each(ctx, units, func(_ int, u *Unit) error { return r.sameRecords(ctx, u) }))
}

// noteNamesakes reports the objects that have taken the name of a deleted one, and are not the release's.
func (r *run) noteNamesakes(now *inventory.World, units []*Unit) {
	note := finding.Finding{ID: Namesake, Summary: "Made again by something else after they were deleted, without the release's marks"}
	for _, item := range r.plan.cascade.order {
		if live, err := now.Lookup(item.Ref); err == nil && live.UID != item.UID && item.Reason == InManifest && slices.Contains(units, item.unit) {
			note.Objects = append(note.Objects, item.Ref)
		}
	}
	if len(note.Objects) > 0 {
		r.result.Staying = mergeStaying(r.result.Staying, []finding.Finding{note})
	}
}
