package plan

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/data"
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
	// Kept is the data that is to stay.
	Kept []*object.Meta
	// Leaving is data outside the plan that someone has deleted already, and that the teardown could let go.
	Leaving []*object.Meta
	// OptOuts keep what data holds, since its object is deleted. Retain and Spare do so in case something else deletes
	// the object, and Spare ones are made only if the user may.
	OptOuts, Retain, Spare []data.Edit
	// Ties let a resumed run find claims and volumes that are in no journal. They are made only if the user may.
	Ties []data.Edit
	// Sets delete their claims when they are deleted or scaled down.
	Sets []*object.Meta
	// Detach are kept objects with an owner that is deleted. Annotate get [object.KeptAnnotation], if the user may.
	Detach, Annotate []*object.Meta
	// Entries are, for each unit that has a manager, the objects that stay and that the manager's uninstall would delete.
	Entries map[*cascade.Unit][]object.Ref
	// Spared do the same on the live object, for a manager that reads that. Exposed are the objects that stay, are not
	// the unit's, and that such a manager would delete all the same.
	Spared  []data.Edit
	Exposed map[*cascade.Unit][]object.Ref
}

// protect also returns the refusals for data that cannot stay. Listed are the objects that the plan says will stay,
// although no inventory has them.
func protect(s *snapshot.Snapshot, c *cascade.Cascade, hooks hookPlan, listed []object.Ref) (Protection, []finding.Finding) {
	p := Protection{Entries: exposedEntries(c), Ties: ties(c)}
	p.Spared, p.Exposed = spare(c)
	keep := c.Options.Data == cascade.KeepData
	for _, o := range c.SortedStaying() {
		_, marked := o.Marks()
		owned := len(c.OwnersOf(o.Meta)) > 0
		kept := (o.Verdict == inventory.Kept || keep && owned) && data.Is(s, o.Meta)
		if kept {
			p.Kept = append(p.Kept, o.Meta)
		}
		// Its StatefulSet may give it its owner again.
		if kept && data.ScaledAway(o.Meta) {
			p.Retain = append(p.Retain, data.Of(s, o.Meta).OptOut...)
		}
		if owned && (o.Ground == inventory.NeededByData || keep && kept) {
			p.Detach = append(p.Detach, o.Meta)
		}
		// Without the annotation, its marks, its owner or its opt-out would let whoever looks next delete it.
		forData := o.Ground == inventory.KeptData && (marked || owned && !o.Is(object.Claim)) || o.Ground == inventory.NeededByData && (marked || owned)
		if forData && o.Annotations[object.KeptAnnotation] == "" && len(c.Items) > 0 {
			p.Annotate = append(p.Annotate, o.Meta)
		}
	}
	for _, ref := range listed {
		if m, err := s.Lookup(ref); err == nil && data.IsVolumeOrClaim(m) && c.Options.Data != cascade.DeleteData {
			p.Kept = append(p.Kept, m)
		}
	}
	refusals := append(p.guardLeaving(s, c), p.guardKept(s, c, hooks)...)
	if !keep {
		return p, refusals
	}
	for _, item := range c.OfKind(object.StatefulSet) {
		if set, _ := observe.Set(s, item.Ref); inventory.DeletesClaims(set) || set != nil && inventory.DeletesClaimsWhenScaled(set) {
			p.Sets = append(p.Sets, item.Meta)
		}
	}
	return p, append(refusals, p.optOut(s, c)...)
}

// optOut is for the data that is deleted in spite of --keep-data, with its namespace or its CRD.
func (p *Protection) optOut(s *snapshot.Snapshot, c *cascade.Cascade) (refusals []finding.Finding) {
	edited := map[types.UID]bool{}
	for _, item := range c.Where(func(item *cascade.Item) bool { return item.Data }) {
		h := data.Of(s, item.Meta)
		if h.Obstacle != "" {
			refusals = append(refusals, finding.Finding{
				ID: DataCannotStay, Object: item.Ref, Evidence: []string{describeData(s, item), h.Obstacle},
				Summary: fmt.Sprintf("%s is data, and what it holds cannot be kept when %s is deleted", item.Ref, item.Via),
				Fix:     fmt.Sprintf("Copy what it holds, or leave %s and name only the targets that are to be deleted", item.Via),
			})
		}
		for _, edit := range h.OptOut {
			if !edited[edit.Object.UID] {
				edited[edit.Object.UID], p.OptOuts = true, append(p.OptOuts, edit)
			}
		}
	}
	return refusals
}

func ties(c *cascade.Cascade) (edits []data.Edit) {
	for _, item := range slices.Concat(c.Where(func(item *cascade.Item) bool { return item.Reason == cascade.AsSetClaim }), c.Volumes) {
		if tie := c.Tie(item); tie != "" && item.Annotations[object.ClaimedAnnotation] != tie {
			edits = append(edits, data.Annotate(item.Meta, object.ClaimedAnnotation, tie))
		}
	}
	return edits
}

// Edited returns the objects that are edited, records aside.
func (p Protection) Edited() []*object.Meta {
	return slices.Concat(objectsOf(slices.Concat(p.OptOuts, p.Retain, p.Spare, p.Ties, p.Spared)), p.Sets, p.Detach, p.Annotate)
}

func objectsOf(edits []data.Edit) []*object.Meta {
	objects := make([]*object.Meta, len(edits))
	for i, edit := range edits {
		objects[i] = edit.Object
	}
	return objects
}

func exposedEntries(c *cascade.Cascade) map[*cascade.Unit][]object.Ref {
	exposed := map[*cascade.Unit][]object.Ref{}
	for _, u := range c.Units {
		for _, o := range u.Inventory.Objects {
			if u.Origin != nil && u.GitOps() == nil && c.Item(o.UID) == nil && o.Entry != nil && o.Entry.Current && !o.Entry.Keep && u.Progress.Phase != manager.Uninstalled {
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
	say := func(objects []*object.Meta, change string) {
		names := make([]string, len(objects))
		for i, m := range objects {
			names[i] = m.Path()
		}
		if len(objects) > 0 {
			changes = append(changes, change+": "+finding.Some(names))
		}
	}
	sayEdits := func(edits []data.Edit, why string) {
		bySetting := map[string][]data.Edit{}
		for _, edit := range edits {
			bySetting[edit.Setting()] = append(bySetting[edit.Setting()], edit)
		}
		for _, setting := range slices.Sorted(maps.Keys(bySetting)) {
			say(objectsOf(bySetting[setting]), "Set "+setting+", "+why)
		}
	}
	sayEdits(p.OptOuts, "so that the data outlasts its objects")
	sayEdits(slices.Concat(p.Retain, p.Spare), "in case something else deletes what is to stay")
	sayEdits(p.Spared, "so that their manager leaves them")
	say(objectsOf(p.Ties), "Annotate, so that a resumed run finds them")
	say(p.Sets, "Stop StatefulSets from deleting their claims")
	say(p.Detach, "Detach from their owners")
	say(p.Annotate, "Annotate as kept")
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
