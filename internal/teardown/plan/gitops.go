package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// Findings about owners that apply objects themselves.
const (
	// WouldReturn refuses to delete objects that an owner outside the plan would apply again.
	WouldReturn finding.ID = "object-would-return"
	// ManagerWouldLeave refuses to delete what an owner's manager is set to leave, or to ask about.
	ManagerWouldLeave finding.ID = "manager-would-leave"
	// RemoteLeft notes an owner that is deleted while its objects in another cluster stay.
	RemoteLeft finding.ID = "remote-left"
)

// appliedFromOutside finds the items that an owner outside the plan applies. It refuses those that would return with
// nobody asking, and notes the rest.
func appliedFromOutside(s *snapshot.Snapshot, c *cascade.Cascade) (refusals, notes []finding.Finding) {
	type group struct {
		object.Ref
		returns bool
	}
	inPlan, appliers, items := map[object.Ref]bool{}, map[group]owners.Applier{}, map[group][]*cascade.Item{}
	for _, u := range c.Units {
		inPlan[u.ID] = true
	}
	var groups []group
	for _, item := range c.Items {
		// What is being deleted already is past deciding on.
		if namespace := c.Namespaces[item.Namespace]; item.Terminating() || item.Parent != nil || namespace != nil && namespace.Terminating() {
			continue
		}
		for _, a := range owners.Appliers(s, item.Meta) {
			if inPlan[a.Ref] || a.Owner != nil && (a.Owner.Terminating() || !a.Wanted && !a.PutsBack()) || a.Owner == nil && item.Applied() {
				continue
			}
			g := group{a.Ref, a.PutsBack() || a.Err != nil}
			if items[g] == nil {
				groups, appliers[g] = append(groups, g), a
			}
			items[g] = append(items[g], item)
		}
	}
	// To take a tenant out of one source also takes out what other owners have applied of it.
	var pruners []object.Ref
	for _, g := range groups {
		if a := appliers[g]; a.Owner != nil && prunable(a, items[g]) && (g.returns || len(owners.Appliers(s, &a.Owner.Meta)) > 0) {
			pruners = append(pruners, a.Ref)
		}
	}
	for _, g := range groups {
		// A parent can take the fence off an owner, so no flag lifts that refusal.
		hasOwner := slices.ContainsFunc(items[g], func(item *cascade.Item) bool { return item.Reason == cascade.AsOwner })
		if f := returning(c, appliers[g], items[g], hasOwner, pruners); g.returns && (hasOwner || !c.Options.IgnoreManager) {
			refusals = append(refusals, f)
		} else {
			notes = append(notes, finding.Finding{
				ID: MayComeBack, Object: f.Object, Objects: f.Objects, Evidence: f.Evidence,
				Summary: fmt.Sprintf("%s may make %s again", appliers[g], subject(items[g])),
			})
		}
	}
	return refusals, notes
}

func subject(items []*cascade.Item) string {
	if len(items) == 1 {
		return items[0].Ref.String()
	}
	return finding.Count(len(items), "object")
}

func prunable(a owners.Applier, items []*cascade.Item) bool {
	return slices.ContainsFunc(items, func(item *cascade.Item) bool { return !a.Owner.Sync.PruneOptOut(item.Meta).InPlace })
}

// returning never advises deleting or suspending the parent, since that reaches all else that it applies. Pruners are
// the owners that could still prune something of the plan.
func returning(c *cascade.Cascade, a owners.Applier, items []*cascade.Item, hasOwner bool, pruners []object.Ref) finding.Finding {
	f := finding.Finding{ID: OwnerWouldReturn, Object: items[0].Ref}
	if len(items) > 1 {
		f.Object, f.Objects = a.Ref, cascade.Refs(items)
	}
	if !hasOwner {
		f.ID, f.Flags = WouldReturn, []string{"--ignore-manager"}
	}
	if a.Owner == nil {
		f.Summary = fmt.Sprintf("It is not known whether %s would make %s again", a.Ref, subject(items))
		if a.Err != nil {
			f.Evidence = []string{a.Err.Error()}
		}
		return f
	}
	f.Summary = fmt.Sprintf("%s would be made again by %s", subject(items), a.Ref)
	f.Evidence = []string{fmt.Sprintf("%s applies %s", a.Ref, a.Owner.Sync.Source)}
	if !a.Wanted {
		f.Evidence = append(f.Evidence, "Its last run did not succeed, so its status may not list all that its source has")
	}
	f.Caution = fmt.Sprintf("If it is taken out of the source first, %s may prune it in its own order, with its data.", a.Owner.Manager)
	others := slices.ContainsFunc(a.Owner.Sync.Listed, func(l manager.Listed) bool { return l.Wanted && c.At(l.Ref) == nil })
	exposed := prunable(a, items)
	const confirm = "run this again: it says when you can take it out of the source."
	switch optOut := a.Owner.Sync.PruneOptOut(items[0].Meta); {
	case c.Selection.Selects() && a.Owner.Manager.Suspension().Path != nil:
		f.Fix, f.Caution = fmt.Sprintf("That is not selected. Suspend it, after each %s above it, and run this again.", a.Kind), ""
	case !exposed && len(pruners) > 0:
		f.Fix = fmt.Sprintf("Leave it in the source for now. If all that %s applies is to be deleted, name that as a target too.", pruners[0])
		f.Caution = fmt.Sprintf("If %s or what it applies is taken out of a source now, its objects are pruned, with their data.", pruners[0])
	case !exposed:
		f.Fix, f.Caution = "It will not be pruned. Take it out of the source, wait until that is applied, and run this again.",
			"Take out nothing else with it. Anything else, such as its Namespace, is pruned, with its data."
	case len(items) == 1 && optOut.Editable:
		f.Fix, f.Command = "Stop it from being pruned. Then "+confirm, advice.StopPruning(items[0].Ref, optOut.Key, optOut.Value)
	case len(items) > 1 && !others && !a.Owner.Sync.Incomplete:
		f.Fix, f.Command, f.Caution = "It applies nothing else. This shows what deleting it would do:", advice.PreviewDelete(a.Ref), ""
	default:
		f.Fix = fmt.Sprintf("In the source, add %s to the annotation %s of %s. When that is applied, %s", optOut.Value, optOut.Key, subject(items), confirm)
	}
	return f
}

// withheld refuses where deleting a target would take more than its manager's own command does.
func withheld(c *cascade.Cascade) (refusals []finding.Finding) {
	if c.Options.Cascade {
		return nil
	}
	at := map[*cascade.Unit]int{}
	for _, item := range c.Items {
		u := item.Unit
		if item.Reason == cascade.AsOwner {
			u = item.Unit.Parent
		}
		if u == nil || u.GitOps() == nil || u.Leave != "" || !item.Applied() && (item.Reason != cascade.AsOwner || item.Via != u.Ref()) || c.InTarget(item) {
			continue
		}
		why := u.Origin.Sync.Withholds(item.Meta)
		if why == "" {
			continue
		}
		if _, seen := at[u]; !seen {
			f := finding.Finding{
				ID: ManagerWouldLeave, Object: u.ID, Flags: []string{"--cascade"},
				Summary: fmt.Sprintf("%s would not delete these with %s, because %s", u.Origin.Manager, u.ID, why),
			}
			if u.Owner != nil && !u.Owner.Sync.Armed && !hold.Marked(*u.Owner) && len(u.Owner.Sync.Hooks) == 0 {
				f.Fix, f.Command = "Or delete only the "+u.ID.Kind+":", advice.DeleteOwnerAlone(u.ID)
			}
			at[u], refusals = len(refusals), append(refusals, f)
		}
		refusals[at[u]].Objects = append(refusals[at[u]].Objects, item.Ref)
	}
	return refusals
}

// ownHooks is for the delete hooks that only a unit's manager can read and run.
func (h *hookPlan) ownHooks(c *cascade.Cascade, u *cascade.Unit) {
	o := u.Owner
	f := finding.Finding{ID: HooksSkipped, Object: o.Ref, Summary: fmt.Sprintf("Delete hooks of %s are skipped, as asked", o.Ref)}
	switch {
	case len(o.Sync.Hooks) == 0 && o.Sync.HooksUnknown:
		f.Summary = fmt.Sprintf("%s cannot read the source of %s, so if that has delete hooks, they do not run", o.Manager, o.Ref)
		h.notes = append(h.notes, f)
	case len(o.Sync.Hooks) == 0:
	case c.Options.Hooks == cascade.NoHooks:
		h.notes = append(h.notes, f)
	case c.Options.Hooks == cascade.HooksUndecided:
		f.ID, f.Flags = HooksNeedChoice, []string{"--run-hooks", "--no-hooks"}
		f.Summary = fmt.Sprintf("%s has %s hooks, which unmoor cannot read", o.Ref, strings.Join(o.Sync.Hooks, " and "))
		f.Evidence = []string{fmt.Sprintf("They are in %s, and %s runs them with its own rights", o.Sync.Source, o.Manager)}
		h.refusals = append(h.refusals, f)
	case o.Suspended:
		f.ID, f.Flags, f.Summary = HooksCannotRun, []string{"--no-hooks"}, fmt.Sprintf("%s is told to skip %s, so it cannot run its delete hooks", o.Manager, o.Ref)
		h.refusals = append(h.refusals, f)
	}
}

// spare gives what stays the opt-out of each manager that would delete it. It returns the other objects that such a
// manager would delete, and that are not the unit's to edit.
func spare(c *cascade.Cascade) (edits []data.Edit, exposed map[*cascade.Unit][]object.Ref) {
	exposed = map[*cascade.Unit][]object.Ref{}
	for _, u := range c.Units {
		if u.GitOps() == nil || len(c.Items) == 0 {
			continue
		}
		for _, o := range u.Inventory.Objects {
			marks, _ := u.Store.MarksOf(o.Meta)
			if c.Item(o.UID) != nil || marks != u.Marks || o.Entry == nil && len(o.Owners) > 0 || u.Origin.Sync.Spares(o.Meta) != "" {
				continue
			}
			switch key, value := u.Origin.Sync.OptOut(); {
			case o.Ground == inventory.LeftByManager, o.Ground == inventory.HookLeft:
			case o.Verdict == inventory.Kept:
				edits = append(edits, data.Annotate(o.Meta, key, value))
			default:
				exposed[u] = append(exposed[u], o.Ref)
			}
		}
	}
	return edits, exposed
}

// placeNeeds makes what an owner needs outlast it. A project's finalizer, for one, waits for its Applications.
func (p placement) placeNeeds() {
	for _, u := range p.Units {
		if u.Owner == nil {
			continue
		}
		for _, ref := range u.Owner.Sync.Needs {
			if item := p.At(ref); item != nil && p.carriers[item] == item && p.slots[item].wave <= p.of[u] {
				p.slots[item] = slot{p.of[u], StageLast}
			}
		}
	}
}

func remotesLeft(c *cascade.Cascade) (notes []finding.Finding) {
	for _, u := range c.Units {
		if u.Elsewhere() && u.Leave != "" {
			notes = append(notes, finding.Finding{
				ID: RemoteLeft, Object: u.ID, Evidence: []string{u.Leave}, Summary: fmt.Sprintf("What %s has applied in another cluster stays", u.ID),
			})
		}
	}
	return notes
}
