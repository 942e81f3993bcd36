package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// guardKept protects the data that stays from what the teardown sets off. An operator or a hook can delete a claim by
// name, and nothing but the volume's policy guards against that.
func (p *Protection) guardKept(s *snapshot.Snapshot, c *cascade.Cascade, hooks hookPlan) (refusals []finding.Finding) {
	operators, hook := operatorsByNamespace(s, c), hooks.firstToRun(c)
	// A held manager is resumed if a stalled teardown is abandoned. Its record protects what is kept, so this is an extra.
	managed := c.Options.Data == cascade.KeepData && slices.ContainsFunc(c.Units, func(u *cascade.Unit) bool { return u.Owner != nil })
	for _, m := range p.Kept {
		h := data.Of(s, m)
		refusal := finding.Finding{ID: DataCannotStay, Object: m.Ref, Evidence: []string{h.Obstacle}}
		switch operator := cmp.Or(operators[m.Namespace], operators[""]); {
		case m.Is(object.Volume):
			p.Retain = append(p.Retain, keptVolume(s, c, m)...)
			continue
		case !m.Is(object.Claim):
			if len(c.OwnersOf(m)) > 0 { // The owner's controller may take it back.
				p.Retain = append(p.Retain, h.OptOut...)
			}
			continue
		case operator != nil:
			refusal.Summary = fmt.Sprintf("%s is to stay, but the operator of %s could delete it", m.Ref, operator.Ref)
			refusal.Fix = "Run this as a user who may read and patch PersistentVolumes"
			if c.Options.Data == cascade.DataUndecided {
				refusal.Flags = []string{"--delete-data"}
			}
		case hook.Name != "" && c.Options.Hooks != cascade.RunHooks:
			refusal.Summary = fmt.Sprintf("%s is to stay, but the hook %s could delete it", m.Ref, hook)
			refusal.Flags = []string{"--run-hooks", "--no-hooks"}
		case hook.Name != "" || managed:
			p.Spare = append(p.Spare, h.OptOut...)
			continue
		default:
			continue
		}
		if p.Retain = append(p.Retain, h.OptOut...); h.Obstacle != "" {
			refusals = append(refusals, refusal)
		}
	}
	return refusals
}

// guardLeaving protects data that is being deleted already, and so cannot stay. Often only a Pod of the plan still holds it.
func (p *Protection) guardLeaving(s *snapshot.Snapshot, c *cascade.Cascade) (refusals []finding.Finding) {
	held := func(claim *object.Meta) bool {
		return slices.ContainsFunc(inventory.PodsUsing(s, claim.Ref), func(pod object.Ref) bool { return c.At(pod) != nil })
	}
	for _, m := range slices.Concat(p.Kept, s.OfKind(object.Claim)) {
		if m.Terminating() && c.Item(m.UID) == nil && !slices.Contains(p.Leaving, m) && data.Is(s, m) &&
			(slices.Contains(p.Kept, m) || c.Options.Data != cascade.DeleteData && held(m)) {
			p.Leaving = append(p.Leaving, m)
		}
	}
	p.Kept = slices.DeleteFunc(p.Kept, (*object.Meta).Terminating)
	for _, m := range p.Leaving {
		h := data.Of(s, m)
		if p.OptOuts = append(p.OptOuts, h.OptOut...); h.Obstacle != "" && m.Is(object.Claim) && c.Options.Data != cascade.DeleteData {
			refusals = append(refusals, finding.Finding{
				ID: DataCannotStay, Object: m.Ref, Evidence: []string{h.Obstacle}, Flags: []string{"--delete-data"},
				Summary: fmt.Sprintf("%s is being deleted already, and its volume could be destroyed once its Pods are deleted", m.Ref),
			})
		}
	}
	return refusals
}

// keptVolume returns the edit by which a volume that stays outlasts its claim, if that is deleted.
func keptVolume(s *snapshot.Snapshot, c *cascade.Cascade, m *object.Meta) []data.Edit {
	volumes, _ := data.ListVolumes(s) // A plan that deletes claims says what follows from a failure.
	for _, claim := range c.OfKind(object.Claim) {
		if volume, deleted := volumes.DeletedWith(claim.UID); deleted && volume.UID == m.UID {
			return []data.Edit{volume.Retain()}
		}
	}
	return nil
}

// operatorsByNamespace returns, for each namespace, an object whose deletion makes an operator clean up: one with that
// operator's finalizer, or a custom resource that owns a StatefulSet or a claim. A cluster-scoped one is under "".
func operatorsByNamespace(s *snapshot.Snapshot, c *cascade.Cascade) map[string]*cascade.Item {
	found := map[string]*cascade.Item{}
	stores := func(m *object.Meta) bool { return m.Is(object.StatefulSet, object.Claim) }
	for _, item := range c.Items {
		// What the table of data has a row for is known to delete no claim.
		row, known := data.RowOf(s.APIs, item.Meta)
		if item.Reason == cascade.AsOwner || item.Reason == cascade.AsBelonging || known && !row.Labelled() || found[item.Namespace] != nil {
			continue
		}
		cleansUp := len(item.OutsideFinalizers()) > 0 && (item.IsCustom() || item.IsWorkload())
		if cleansUp || item.IsCustom() && slices.ContainsFunc(s.Dependents(item.UID), stores) {
			found[item.Namespace] = item
		}
	}
	return found
}

// firstToRun returns a hook Job or Pod that has still to run, if there is one.
func (h hookPlan) firstToRun(c *cascade.Cascade) object.Ref {
	for _, u := range c.Units {
		if u.RunsOwnHooks(c.Options, hooks.PreDelete) || u.RunsOwnHooks(c.Options, hooks.PostDelete) {
			return u.Owner.Ref
		}
		for _, hook := range slices.Concat(h.before[u], h.after[u]) {
			if hook.Runs() && !hook.Done() {
				return hook.Ref
			}
		}
	}
	return object.Ref{}
}
