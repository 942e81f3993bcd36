package plan

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// Protection is what has to change in the cluster, before anything is deleted, for what is kept to outlast a crash,
// an expired hold or a sweep.
type Protection struct {
	// Claims are those that --keep-data is to keep.
	Claims []*object.Meta
	// Retain are the volumes to set to Retain. For Spare ones that is only a precaution, taken if the user may.
	Retain, Spare []*object.Meta
	// Sets delete their claims when they are deleted.
	Sets []*object.Meta
	// Detach are kept objects with an owner that is deleted. Annotate get [object.KeptAnnotation], if the user may.
	Detach, Annotate []*object.Meta
	// Entries are, for each unit that has a manager, the objects that stay and that the manager's uninstall would delete.
	Entries map[*cascade.Unit][]object.Ref
}

// protect also returns the refusals for data that cannot stay.
func protect(s *snapshot.Snapshot, c *cascade.Cascade) (Protection, []finding.Finding) {
	p := Protection{Entries: exposedEntries(c)}
	for _, o := range c.SortedStaying() {
		_, marked := o.Marks()
		owned := len(c.OwnersOf(o.Meta)) > 0
		if o.Ground == inventory.NeededByData && owned {
			p.Detach = append(p.Detach, o.Meta)
		}
		// Without the annotation, its marks or its owner would make it a member again for whoever looks next.
		forData := o.Ground == inventory.KeptData && marked || o.Ground == inventory.NeededByData && (marked || owned)
		if forData && o.Annotations[object.KeptAnnotation] == "" && len(c.Items) > 0 {
			p.Annotate = append(p.Annotate, o.Meta)
		}
	}
	if c.Options.Data != cascade.KeepData {
		return p, nil
	}
	// An operator, a hook or a manager can delete a claim by name, which nothing but Retain guards against.
	// A held manager counts too: it is resumed if a stalled teardown is abandoned.
	exposed := c.Options.Hooks == cascade.RunHooks || slices.ContainsFunc(c.Units, func(u *cascade.Unit) bool { return u.Owner != nil }) ||
		slices.ContainsFunc(c.Items, func(item *cascade.Item) bool { return item.IsCustom() && placement{Cascade: c}.urgent(item) })
	for _, o := range c.SortedStaying() {
		owned := len(c.OwnersOf(o.Meta)) > 0
		if !inventory.IsData(s, o.Meta) || o.Verdict != inventory.Kept && !owned {
			continue
		}
		if p.Claims = append(p.Claims, o.Meta); owned {
			p.Detach = append(p.Detach, o.Meta)
		}
		if exposed && o.Is(object.Claim) {
			volume, _ := observe.VolumeOf(s, o.Ref)
			p.Spare = append(p.Spare, unretained(volume)...)
		}
	}
	for _, item := range c.OfKind(object.StatefulSet) {
		if set, _ := observe.Set(s, item.Ref); inventory.DeletesClaims(set) {
			p.Sets = append(p.Sets, item.Meta)
		}
	}
	var refusals []finding.Finding
	p.Retain, refusals = retainVolumes(s, c)
	return p, refusals
}

// retainVolumes is for the data that is deleted in spite of --keep-data, with its namespace or its CRD.
func retainVolumes(s *snapshot.Snapshot, c *cascade.Cascade) (retain []*object.Meta, refusals []finding.Finding) {
	for _, item := range c.Where(func(item *cascade.Item) bool { return item.Data }) {
		if !item.Is(object.Claim) {
			refusals = append(refusals, finding.Finding{
				ID: DataCannotStay, Object: item.Ref, Evidence: []string{describeData(s, item)},
				Summary: fmt.Sprintf("%s holds a volume's data, and cannot stay when %s is deleted", item.Ref, item.Via),
			})
			continue
		}
		volume, err := observe.VolumeOf(s, item.Ref)
		if err != nil {
			refusals = append(refusals, finding.Finding{
				ID: DataCannotStay, Object: item.Ref, Evidence: []string{err.Error()},
				Summary: fmt.Sprintf("%s goes with its namespace, and its volume cannot be read to set it to Retain", item.Ref),
			})
		}
		retain = append(retain, unretained(volume)...)
	}
	return retain, refusals
}

func exposedEntries(c *cascade.Cascade) map[*cascade.Unit][]object.Ref {
	exposed := map[*cascade.Unit][]object.Ref{}
	for _, u := range c.Units {
		for _, o := range u.Inventory.Objects {
			if u.Origin != nil && c.Item(o.UID) == nil && o.Entry != nil && o.Entry.Current && !o.Entry.Keep && u.Progress.Phase != manager.Uninstalled {
				exposed[u] = append(exposed[u], o.Ref)
			}
		}
	}
	return exposed
}

// NeedsTie reports whether a claim is a unit's only by way of an object that is deleted before it.
func (p *Plan) NeedsTie(item *cascade.Item) bool {
	_, marked := item.Marks()
	return item.Reason == cascade.AsSetClaim || p.Options.Data == cascade.KeepData && item.Is(object.Claim) && !marked && !item.Foreign && !p.InTarget(item)
}

func (p Protection) describe() []string {
	var changes []string
	say := func(objects []*object.Meta, format string) {
		names := make([]string, len(objects))
		for i, m := range objects {
			names[i] = m.Path()
		}
		if len(objects) > 0 {
			changes = append(changes, fmt.Sprintf(format, finding.Some(names)))
		}
	}
	say(p.Retain, "Set the reclaim policy to Retain, since the claims go with their namespace: %s")
	say(p.Spare, "Set the reclaim policy to Retain, in case something else deletes the claims: %s")
	say(p.Sets, "Stop StatefulSets from deleting their claims: %s")
	say(p.Detach, "Detach from their owners: %s")
	say(p.Annotate, "Annotate as kept: %s")
	return changes
}

// describeEntries says what is protected in the records of some units.
func (p Protection) describeEntries(units []*cascade.Unit) []string {
	var changes []string
	for _, u := range units {
		if n := len(p.Entries[u]); n > 0 {
			changes = append(changes, fmt.Sprintf("Edit the record of %s, so that its manager's uninstall leaves %s", u.ID, finding.Count(n, "object")))
		}
	}
	return changes
}
