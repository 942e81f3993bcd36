package run

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// unverifiedError holds the objects that a record names and that could not be read.
type unverifiedError struct {
	objects []object.Ref
}

func (e *unverifiedError) Error() string {
	return e.objects[0].String() + " could not be read"
}

// verify fails unless nothing of the units is left, apart from what stays by decision or is deleted in a later step.
// Every planned object has been confirmed by its UID. This catches what was made again, or made since.
func (r *run) verify(ctx context.Context, units []*cascade.Unit) error {
	if err := r.verifyPending(append([]*cascade.Unit{}, units...)); err != nil || len(units) == 0 {
		return err
	}
	records := make(chan error, 1)
	go func() { records <- r.sameRecords(ctx, units...) }()
	left, err := r.inventories.do(units, func(units []*cascade.Unit) (map[*cascade.Unit]inventory.Inventory, error) {
		return r.takeInventories(ctx, units)
	})
	if err = cmp.Or(<-records, err); err != nil {
		return err
	}
	for _, u := range units {
		if err := r.checkInventory(u, left[u]); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) takeInventories(ctx context.Context, units []*cascade.Unit) (map[*cascade.Unit]inventory.Inventory, error) {
	now := r.plan.Seen.Without(changing(units))
	for _, kind := range now.APIs.Kinds() {
		if r.kindGone(kind.GroupKind) {
			now.Record(snapshot.Scope{Kind: kind.GroupKind}, nil, nil)
		}
	}
	// Which hook objects are the unit's was decided with the plan, and the run knows what its own hooks have made.
	return snapshot.Decide(ctx, r.client, now, func(s *snapshot.Snapshot) map[*cascade.Unit]inventory.Inventory {
		all := map[*cascade.Unit]inventory.Inventory{}
		for _, u := range units {
			op := u.Operation
			op.Hooks, op.MembersOnly = inventory.NoHookObjects, u.GitOps() == nil
			all[u] = inventory.Of(s, u.Unit, op)
		}
		return all
	})
}

// changing matches the kinds that some units have, or have had.
func changing(units []*cascade.Unit) func(schema.GroupKind) bool {
	kinds := map[schema.GroupKind]bool{}
	for _, u := range units {
		if u.GitOps() != nil {
			return func(schema.GroupKind) bool { return true } // An apply that was in flight can have made any kind.
		}
		for _, entry := range u.Entries {
			kinds[entry.GroupKind()] = true
		}
		for _, o := range u.Inventory.Objects {
			kinds[o.GroupKind()] = true
		}
	}
	return func(kind schema.GroupKind) bool { return kinds[kind] }
}

// checkInventory compares what is left of a unit with what the plan expects to be.
func (r *run) checkInventory(u *cascade.Unit, left inventory.Inventory) error {
	var unread []object.Ref
	for ref := range left.Unread {
		if !r.plan.Withdrawn[ref.Group] {
			unread = append(unread, ref)
		}
	}
	if slices.SortFunc(unread, object.Compare); len(unread) > 0 {
		return &unverifiedError{unread}
	}
	for kind, err := range r.plan.NotWaived(left.Blind) {
		// The plan has said what follows from its own blind spots.
		if u.Inventory.Blind[kind] == nil {
			return err
		}
	}
	namesakes := plan.Staying{Verdict: inventory.Anothers, Finding: finding.Finding{
		ID: Namesake, Summary: "Made again by something else after they were deleted, without the target's marks",
	}}
	for _, o := range left.Objects {
		known := r.plan.Item(o.UID) != nil || r.plan.Staying[o.UID].Meta != nil || r.isGone(o.UID)
		awaitsOwner := o.Ground == inventory.Dependent && slices.ContainsFunc(o.Owners, func(owner metav1.OwnerReference) bool { return r.due(owner.UID) })
		switch deleted := r.plan.At(o.Ref); {
		case known, awaitsOwner:
		case o.Verdict == inventory.Member:
			return &manager.ChangedError{Object: o.Ref, How: "has appeared, and belongs to " + u.ID.String()}
		case deleted != nil && deleted.Reason == cascade.InManifest:
			namesakes.Objects = append(namesakes.Objects, o.Ref)
		}
	}
	if len(namesakes.Objects) > 0 {
		r.locked(func() { r.result.Staying = mergeStaying(r.result.Staying, []plan.Staying{namesakes}) })
	}
	return nil
}
