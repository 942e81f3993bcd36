package selection

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/needs"
)

// partsOfStaying returns the objects of the units that have to stay, each with its unit's reason. Another type can select
// one of them, as pvc does the claims of a StatefulSet.
func (l leftOut) partsOfStaying(s *snapshot.Snapshot, c *cascade.Cascade) (map[types.UID]reason, error) {
	candidates, searched := map[object.Ref]bool{}, map[string]bool{}
	for ref := range l {
		candidates[ref] = ref.Is(object.Release) || owners.Is(ref)
	}
	// The units to which the objects of no selected unit may belong.
	for _, item := range c.Where(func(item *cascade.Item) bool { return item.Unit == nil || item.Foreign }) {
		if addUnitsOf(s, item.Meta, candidates); item.Is(object.Claim) && !searched[item.Namespace] {
			searched[item.Namespace] = true
			sets, _ := list(s, object.StatefulSet, item.Namespace, "") // Their claims have no marks. The plan says what follows from a failure.
			for _, set := range sets {
				addUnitsOf(s, set, candidates)
			}
		}
	}
	maps.DeleteFunc(candidates, func(_ object.Ref, isUnit bool) bool { return !isUnit })
	if len(candidates) == 0 || !slices.ContainsFunc(c.Items, func(item *cascade.Item) bool {
		return item.Unit == nil || item.Foreign || item.Reason == cascade.InNamespace
	}) {
		return nil, nil //nolint:nilnil // Each object is its own unit's.
	}
	options := cascade.Options{Driver: c.Options.Driver, Data: cascade.DeleteData}
	others, err := cascade.Of(s, cascade.Request{Targets: slices.SortedFunc(maps.Keys(candidates), object.Compare), Options: options, Selection: c.Selection})
	if err != nil || s.Pending() {
		return nil, err
	}
	templates, _ := needs.Templates(s, others) // A record has them, and addReached fails for a kind that cannot be listed.
	parts := map[types.UID]reason{}
	for _, u := range others.Units {
		r := reasonForUnit(s, c.Selection, u)
		for item, template := range templates {
			if item.Unit == u && item.Applied() {
				r = cmp.Or(r, reasonForWorkload(item, template))
			}
		}
		for _, o := range u.Inventory.Objects {
			if r.summary != "" && (o.Verdict == inventory.Member || o.Verdict == inventory.Kept) {
				parts[o.UID] = reason{r.summary, fmt.Sprintf("%s stays, with all of its objects", u.Ref())}
			}
		}
	}
	return parts, nil
}

// ownerIn returns the owner that has signed an object, if that exists.
func ownerIn(s *snapshot.Snapshot, m *object.Meta) object.Ref {
	if origin := owners.Origin(m.Labels); origin.Name != "" {
		if _, err := s.Find(origin); err == nil {
			return origin
		}
	}
	return object.Ref{}
}

func addUnitsOf(s *snapshot.Snapshot, m *object.Meta, units map[object.Ref]bool) {
	if marks, marked := m.Marks(); marked && history.ValidName(marks.Name) {
		units[cmp.Or(ownerIn(s, m), object.NewRef(object.Release, marks.Namespace, marks.Name))] = true
	}
	for _, applier := range owners.Appliers(s, m) {
		units[applier.Ref] = units[applier.Ref] || applier.Owner != nil
	}
}
