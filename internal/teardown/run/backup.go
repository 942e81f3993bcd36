package run

import (
	"context"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// save backs up what the plan deletes or edits, and an earlier round has not saved. What Kubernetes makes from a
// saved object is left out, since restoring it too would double it.
func (t Tools) save(ctx context.Context, c *Prepared) error {
	var objects []object.Meta
	add := func(m *object.Meta) {
		if _, saved := t.saved.LoadOrStore(m.UID, true); !saved {
			objects = append(objects, *m)
		}
	}
	for _, step := range c.Steps {
		if step.Remote != nil {
			if err := t.save(ctx, c.Remotes[step.Remote]); err != nil {
				return err
			}
		}
		for _, item := range slices.Concat(step.Items, step.Along) {
			if !item.Derived() {
				add(item.Meta)
			}
		}
		if step.Stage == plan.StageBegin || step.Stage == plan.StageHistory && len(step.Changes) > 0 {
			for _, item := range c.Where(func(item *cascade.Item) bool {
				return item.Reason == cascade.AsRecord && slices.Contains(step.Units, item.Unit)
			}) {
				add(item.Meta)
			}
		}
	}
	for _, m := range c.Protection.Edited() {
		add(m)
	}
	label := "delete"
	if len(c.Targets) > 0 {
		label += "-" + c.Targets[0].String()
	} else if c.UnitOf != nil {
		label += "-" + c.UnitOf.Release().String()
	}
	return t.Backup.Save(ctx, c.Client, label, objects)
}
