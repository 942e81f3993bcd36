package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
	"github.com/unmoor-dev/unmoor/wait"
)

// rejectedError holds the deletes of a step that the server refused, and the objects that were deleted and stayed.
type rejectedError struct {
	objects []object.Ref
	errs    []error
	unmet   *unmetError
}

func (e *rejectedError) Error() string {
	return e.errs[0].Error()
}

// unmetError holds the objects that could not be confirmed gone.
type unmetError struct {
	statuses []wait.Status
}

func (e *unmetError) Error() string {
	return fmt.Sprintf("%s: %s", e.statuses[0].Object, e.statuses[0].Reason)
}

func (r *run) deleteObjects(ctx context.Context, step plan.Step) error {
	items := append(slices.Clone(step.Items), r.leftovers(step)...)
	if len(items)+len(step.Emptied) == 0 {
		return nil
	}
	if step.Stage == plan.StageCustom || step.Stage == plan.StageWorkloads {
		// A controller may have taken its claims back since they were detached.
		if _, err := r.protections.do(nil, func([]struct{}) (struct{}, error) { return struct{}{}, r.protect(ctx) }); err != nil {
			return err
		}
	}
	near, err := r.mustList(ctx, slices.Concat(items, step.Along))
	if err == nil {
		err = r.guard(ctx, step, items, near)
	}
	if err != nil {
		return err
	}
	var along []*cascade.Item
	if slices.ContainsFunc(items, func(item *cascade.Item) bool { return item.Is(object.Namespace) }) {
		// A namespace that is forced away leaves its contents behind, so its absence proves nothing about them.
		along = slices.DeleteFunc(slices.Clone(step.Along), func(item *cascade.Item) bool { return r.plan.Namespaces[item.Namespace] == nil })
	}
	if err := r.removeAll(ctx, items, along); err != nil {
		return err
	}
	if r.plan.Settles(step) {
		select {
		case <-time.After(policyDelay):
		case <-ctx.Done():
		}
	}
	// The next step is likely to look for data in the same places. A few more lists cost no time.
	if step.Stage != plan.StageWorkloads || len(near) > cluster.Parallelism {
		near = nil
	}
	return r.reap(ctx, items, step.Along, near)
}

// policyDelay is twice the interval at which an API server compiles its admission policies again.
const policyDelay = 2 * time.Second

// leftovers returns the objects that this run's hooks made, and that go in a step.
func (r *run) leftovers(step plan.Step) []*cascade.Item {
	var items []*cascade.Item
	for _, u := range step.Units {
		for _, m := range r.madeBy(u) {
			planned := slices.ContainsFunc(step.Items, func(item *cascade.Item) bool { return item.UID == m.UID })
			if !planned && !r.isGone(m.UID) && u.Store.Spares(false, nil, &m) == "" && (step.Stage == plan.StageLeftovers || m.IsWorkload()) {
				items = append(items, &cascade.Item{Meta: &m, Reason: cascade.AsHook, Unit: u})
			}
		}
	}
	return items
}

// removeAll deletes items in parallel, going on through errors, and waits until they and those along are gone.
func (r *run) removeAll(ctx context.Context, items, along []*cascade.Item) error {
	errs := cluster.Each(ctx, items, func(i int, item *cascade.Item) error {
		if i%64 == 0 {
			r.Progress.Status(statusPrefix(item, r.plan.Cascade) + fmt.Sprintf("deleting %d of %d", i+1, len(items)))
		}
		return r.remove(ctx, item)
	})
	rejected := &rejectedError{}
	var accepted []*cascade.Item
	for i, err := range errs {
		switch {
		case err == nil:
			accepted = append(accepted, items[i])
		case differs(err) || ctx.Err() != nil:
			return err
		default:
			rejected.objects, rejected.errs = append(rejected.objects, items[i].Ref), append(rejected.errs, err)
		}
	}
	if len(rejected.errs) == 0 {
		return r.await(ctx, append(accepted, along...))
	}
	errors.As(r.await(ctx, accepted), &rejected.unmet)
	return rejected
}

// carefulAttempts is how often a delete insists that the object is exactly as it was last judged. One that is written
// without pause is then deleted by its UID alone, straight after one more look.
const carefulAttempts = 4

func (r *run) remove(ctx context.Context, item *cascade.Item) error {
	live := *item.Meta
	// Deleting a terminating object again would only change its propagation, which someone else may have chosen.
	for attempt := 0; !live.Terminating() && !r.isGone(item.UID); attempt++ {
		var options []cluster.DeleteOption
		if attempt < carefulAttempts {
			options = append(options, cluster.IfUnchanged)
		}
		if item.LeavesDependents() {
			options = append(options, cluster.Propagation(metav1.DeletePropagationOrphan))
		}
		err := r.client.Delete(ctx, live, options...)
		if errors.Is(err, cluster.ErrChanged) {
			live, err = r.client.GetMeta(ctx, item.Ref)
			if err == nil && live.UID == item.UID {
				if how := change(item, live); how != "" {
					return &manager.ChangedError{Object: item.Ref, How: how}
				} else if item.Is(object.StatefulSet) {
					err = r.setChange(ctx, item)
				}
				if err == nil && attempt < carefulAttempts {
					continue
				}
				err = cmp.Or(err, fmt.Errorf("deleting %s: %w", item.Ref, cluster.ErrChanged))
			}
		}
		if errors.Is(err, cluster.ErrAbsent) {
			return nil
		}
		return err
	}
	return nil
}

// change says how an object has changed in what put it in the plan, if it has.
func change(planned *cascade.Item, live object.Meta) string {
	before, _ := planned.Marks()
	after, _ := live.Marks()
	sameOwner := func(a, b metav1.OwnerReference) bool { return a.UID == b.UID }
	switch {
	case before != after || planned.IsHook() != live.IsHook():
		return "has another owner now"
	case live.Annotations[object.ResourcePolicyAnnotation] != planned.Annotations[object.ResourcePolicyAnnotation]:
		return "has another resource policy now"
	case live.Labels[data.Label] != planned.Labels[data.Label]:
		return "has another label " + data.Label + " now"
	case !owners.SameMarks(&live, planned.Meta), manager.Recognize(&live) != manager.Recognize(planned.Meta):
		return "has another manager, or another opt-out, now"
	case planned.Reason == cascade.AsDependent && !slices.EqualFunc(planned.Owners, live.Owners, sameOwner):
		return "has other owners now"
	}
	return ""
}

// await waits until the items are confirmed gone.
func (r *run) await(ctx context.Context, items []*cascade.Item) error {
	items = slices.DeleteFunc(slices.Clone(items), func(item *cascade.Item) bool { return r.isGone(item.UID) })
	if len(items) == 0 {
		return nil
	}
	objects := make([]wait.Object, len(items))
	for i, item := range items {
		objects[i] = cluster.Awaited(*item.Meta)
	}
	prefix := statusPrefix(items[0], r.plan.Cascade)
	held := &holdups{waiting: map[object.Ref]bool{}}
	ctx, stop := r.whileHopeful(ctx, true, held.stuck)
	defer stop()
	result, err := r.client.Waiter().For(ctx, wait.Deleted, objects, wait.WithProgress(func(event wait.Event) {
		held.note(event.Status)
		text := fmt.Sprintf("%s%d of %d gone", prefix, event.Done, event.Total)
		if !event.Status.Met {
			text += fmt.Sprintf("; %s: %s", event.Status.Object, event.Status.Reason)
		}
		r.Progress.Status(text)
	}))
	for i, status := range result.Objects {
		if status.Met {
			r.confirm(items[i].Meta)
		}
	}
	if unmet := result.Unmet(); len(unmet) > 0 {
		return &unmetError{unmet}
	}
	return err
}

// The reasons that the API server itself gives while it finalizes a CRD.
const (
	instancesInProgress = "InstanceDeletionInProgress"
	instancesFailed     = "InstanceDeletionFailed"
	instancesCheck      = "InstanceDeletionCheck"
	instancesCompleted  = "InstanceDeletionCompleted"
	neverEstablished    = "NeverEstablished"
)

func statusPrefix(item *cascade.Item, c *cascade.Cascade) string {
	if c.Kinds[item.GroupKind()] != nil {
		return instancesInProgress + ": "
	}
	return ""
}
