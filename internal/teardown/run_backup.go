package teardown

import (
	"context"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// save backs up what the plan deletes or edits, and an earlier round has not saved. What Kubernetes makes from a
// saved object is left out, since restoring it too would double it.
func (t Tools) save(ctx context.Context, plan *Plan) error {
	c, p := plan.cascade, plan.protection
	var objects []object.Meta
	add := func(m *object.Meta) {
		if !t.saved[m.UID] {
			t.saved[m.UID], objects = true, append(objects, *m)
		}
	}
	for _, step := range plan.Steps {
		if step.Remote != nil {
			if err := t.save(ctx, step.Remote); err != nil {
				return err
			}
		}
		for _, item := range slices.Concat(step.Items, step.Along) {
			if !item.Derived() {
				add(item.Meta)
			}
		}
		if step.Stage == StageBegin || step.Stage == StageHistory && len(step.Changes) > 0 {
			for _, item := range c.where(func(item *Item) bool { return item.Reason == AsRecord && slices.Contains(step.Units, item.unit) }) {
				add(item.Meta)
			}
		}
	}
	for _, m := range slices.Concat(p.retain, p.spare, p.detach) {
		add(m)
	}
	label := "delete"
	if len(c.request.Targets) > 0 {
		label += "-" + c.request.Targets[0].String()
	} else if c.request.ReleaseOf != nil {
		label += "-" + c.request.ReleaseOf.Release().String()
	}
	return t.Backup.Save(ctx, c.client, label, objects)
}
