package run

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// save backs up what the plan deletes or edits, and an earlier round has not saved. What Kubernetes makes from a
// saved object is left out, since restoring it too would double it.
func (t Tools) save(ctx context.Context, c *Prepared) error {
	contents, outlived := backup.Contents{Label: backupLabel(c.Request)}, map[types.UID]bool{}
	for _, edit := range c.Protection.OptOuts {
		outlived[edit.Object.UID] = true
	}
	unitOf := map[types.UID]*cascade.Unit{}
	for _, u := range c.Units {
		for _, o := range u.Inventory.Objects {
			if o.Verdict == inventory.Member || o.Verdict == inventory.Kept {
				unitOf[o.UID] = u
			}
		}
	}
	add := func(m *object.Meta, change backup.Change, u *cascade.Unit) {
		if _, saved := t.saved.LoadOrStore(m.UID, true); saved {
			return
		}
		item := backup.Item{Meta: *m, Change: change, Outlived: outlived[m.UID]}
		if u = cmp.Or(u, unitOf[m.UID]); u != nil {
			item.Units = slices.Compact([]object.Ref{u.ID, u.Ref()})
		}
		contents.Items = append(contents.Items, item)
	}
	for _, step := range c.Steps {
		if step.Remote != nil {
			if err := t.save(ctx, c.Remotes[step.Remote]); err != nil {
				return err
			}
		}
		for _, item := range slices.Concat(step.Items, step.Along) {
			if item.Reason != cascade.AsBelonging && (!item.Derived() || editedByHand(item)) {
				add(item.Meta, backup.Deleted, item.Unit)
			}
		}
	}
	for _, item := range c.Items {
		if item.Reason == cascade.AsRecord && item.Unit.Progress.Phase != manager.Uninstalled {
			add(item.Meta, backup.Edited, item.Unit) // Its history is kept.
		}
	}
	for _, m := range c.Protection.Edited() {
		add(m, backup.Edited, nil)
	}
	changed := len(contents.Items)
	// If one is deleted later, a restore must not let its StatefulSet make an empty one.
	for _, m := range c.Protection.Kept {
		if m.Is(object.Claim) && unitOf[m.UID] != nil {
			add(m, backup.Edited, nil)
		}
	}
	for i := range contents.Items[changed:] {
		contents.Items[changed+i].Optional = true
	}
	return t.Backup.Save(ctx, c.Client, contents)
}

// editedByHand reports whether an object of a kind that Kubernetes makes may have something that it would not make again.
// No field manager is recorded for a default account.
func editedByHand(item *cascade.Item) bool {
	return item.Is(object.ServiceAccount) || item.Is(object.Endpoints) && slices.ContainsFunc(item.Writers, func(w object.Writer) bool {
		return !strings.HasPrefix(w.Name, "kube-") && w.Name != "k3s"
	})
}

func backupLabel(request cascade.Request) string {
	switch {
	case request.Selection.Selects():
		return "delete-all " + request.Selection.Key()
	case request.UnitOf != nil:
		return "delete-" + request.UnitOf.Release().String()
	case len(request.Targets) > 0:
		return "delete-" + request.Targets[0].String()
	}
	return "delete"
}
