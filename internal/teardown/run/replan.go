package run

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// NotApproved means that a plan made in the middle of a run would delete more than the first, and the answer was not yes.
const NotApproved finding.ID = "not-approved"

// planAgain replaces the plan with one for the cluster as it is now.
func (r *run) planAgain(ctx context.Context) error {
	if _, err := r.client.Rediscover(ctx); err != nil {
		return err
	}
	next, err := r.Prepare(ctx, r.client, r.nextRequest())
	if err != nil {
		return err
	}
	if len(next.Refusals) > 0 {
		return &refusedError{next.Refusals}
	}
	if beyond := next.Beyond(r.plan.Plan, r.madeUIDs()); len(beyond) > 0 && r.Approve != nil && !r.Approve(ctx, next.Plan, beyond) {
		return &refusedError{[]finding.Finding{{ID: NotApproved, Objects: beyond, Summary: "These were not in the plan that was approved, and stay"}}}
	}
	r.result.Staying, r.plan = mergeStaying(r.result.Staying, r.plan.Stays), next
	return r.save(ctx, next)
}

// nextRequest is for what is left to do. A target counts only as the object that the first plan saw, so one that has
// been made again under its name is left alone.
func (r *run) nextRequest() cascade.Request {
	request := r.plan.Request
	request.Deleted, request.UIDs, request.Vanished = map[types.UID]bool{}, map[object.Ref]types.UID{}, nil
	maps.Copy(request.UIDs, r.plan.UIDs)
	for uid := range r.goneRefs() {
		request.Deleted[uid] = true
	}
	for _, u := range r.plan.Units {
		orphaned := u.Origin != nil && u.Origin != request.UnitOf && !u.Elsewhere() && u.Leave == "" && (u.Owner == nil || r.isGone(u.Owner.UID))
		if orphaned && !slices.Contains(r.result.Releases, u.ID) {
			request.Vanished = append(request.Vanished, u.Origin)
		}
	}
	request.Targets = slices.DeleteFunc(slices.Clone(request.Targets), func(ref object.Ref) bool {
		return slices.Contains(r.plan.Missing, ref) || slices.Contains(r.result.Releases, ref) && !r.hasItemsLeft(ref)
	})
	for _, ref := range request.Targets {
		if m, err := r.plan.Seen.Lookup(ref); err == nil {
			request.UIDs[ref] = m.UID
		}
	}
	return request
}

// hasItemsLeft reports whether a unit whose history has ended still has a namespace or an owner to remove.
func (r *run) hasItemsLeft(id object.Ref) bool {
	return slices.ContainsFunc(r.plan.Items, func(item *cascade.Item) bool { return item.Unit != nil && item.Unit.ID == id && !r.isGone(item.UID) })
}
