package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// Findings about what an upgrade deletes.
const (
	// DestroysData means that an upgrade deletes data.
	DestroysData finding.ID = "destroys-data"
	// DestroysObjects means that it deletes objects that the chart has not dropped, or that are another's now.
	DestroysObjects finding.ID = "destroys-objects"
	// ClaimsLeft notes the claims of a StatefulSet that an upgrade drops.
	ClaimsLeft finding.ID = "claims-left"
)

// Drop is what Helm, or Kubernetes for it, deletes in an upgrade.
type Drop struct {
	Unit *manager.Unit
	// Dropped are the objects that the next manifest lacks.
	Dropped []object.Ref
	// Others are deleted whatever their annotations say, each with the reason, such as "is a hook".
	Others map[object.Ref]string
}

// Losses is the teardown plan of a [Drop].
type Losses struct {
	// Deleted and Kept are the dropped objects that exist.
	Deleted, Kept   []object.Ref
	Findings, Notes []finding.Finding
	// Unknown are the parts that could not be read.
	Unknown []finding.Finding
}

// LossesOf follows what an upgrade drops to all that is deleted with it.
func LossesOf(s *snapshot.Snapshot, drop Drop) (l Losses) {
	var targets []object.Ref
	for i, ref := range append(slices.Clone(drop.Dropped), sortedRefs(drop.Others)...) {
		dropped := i < len(drop.Dropped)
		switch m, err := s.Find(ref); {
		case cluster.Absent(err):
		case err != nil:
			l.Unknown = append(l.Unknown, finding.Finding{Summary: fmt.Sprintf("%s cannot be read", ref)})
		case dropped && drop.Unit.Store.Spares(true, nil, m) != "":
			l.Kept = append(l.Kept, ref)
		default:
			if targets = append(targets, ref); dropped {
				l.Deleted = append(l.Deleted, ref)
			}
		}
	}
	if len(targets) == 0 {
		return l
	}
	c, err := cascade.Of(s, cascade.Request{Targets: targets})
	if err != nil {
		l.Unknown = append(l.Unknown, finding.Finding{Summary: err.Error()})
	}
	if err != nil || s.Pending() {
		return l
	}
	l.Findings = slices.Concat(lostData(s, c, drop), lostObjects(c, drop))
	l.Unknown = append(l.Unknown, judgeBlindSpots(s, &Plan{Cascade: c}).refusals...)
	left := finding.Finding{ID: ClaimsLeft, Summary: "The chart drops a StatefulSet. Its claims stay, and one with another name starts with empty claims"}
	for _, o := range c.SortedStaying() {
		if o.Ground == inventory.SetClaimLeft {
			left.Objects = append(left.Objects, o.Ref)
		}
	}
	if len(left.Objects) > 0 {
		l.Notes = append(l.Notes, left)
	}
	return l
}

func sortedRefs(byRef map[object.Ref]string) []object.Ref {
	return slices.SortedFunc(maps.Keys(byRef), object.Compare)
}

// droppedFor returns the target that takes an item along.
func droppedFor(c *cascade.Cascade, item *cascade.Item) *cascade.Item {
	for range c.Items {
		next := c.At(item.Via)
		if next == nil && item.Unit != nil {
			next = c.At(item.Unit.Ref())
		}
		if item.Reason == cascade.AsTarget || next == nil || next == item {
			break
		}
		item = next
	}
	return item
}

// byCause groups the items that match by the target that takes them along.
func byCause(c *cascade.Cascade, match func(*cascade.Item) bool) (causes []*cascade.Item, items map[*cascade.Item][]*cascade.Item) {
	items = map[*cascade.Item][]*cascade.Item{}
	for _, item := range c.Where(match) {
		cause := droppedFor(c, item)
		if items[cause] == nil {
			causes = append(causes, cause)
		}
		items[cause] = append(items[cause], item)
	}
	return causes, items
}

// loss begins a finding on all that is deleted with one target.
func loss(id finding.ID, cause *cascade.Item, drop Drop, items []*cascade.Item, what string) finding.Finding {
	f := finding.Finding{ID: id, Object: cause.Ref}
	if len(items) > 1 || items[0] != cause {
		f.Objects = cascade.Refs(items)
	}
	if why, other := drop.Others[cause.Ref]; other {
		f.Summary, f.Fix = fmt.Sprintf("%s %s, so the upgrade destroys %s", cause.Ref, why, what), "Change the chart, or its values."
		return f
	}
	f.Summary = fmt.Sprintf("The chart no longer has %s, so the upgrade destroys %s", cause.Ref, what)
	f.Fix, f.Command = "Keep it in the chart, under the same name. Or tell Helm to leave it:", advice.Keep(cause.Ref)
	if policy, set := cause.Annotations[object.ResourcePolicyAnnotation]; set {
		f.Evidence = []string{fmt.Sprintf("Its resource policy is %q, and an upgrade leaves an object only for exactly \"keep\"", policy)}
	}
	return f
}

func lostData(s *snapshot.Snapshot, c *cascade.Cascade, drop Drop) (findings []finding.Finding) {
	causes, items := byCause(c, func(item *cascade.Item) bool { return item.Data && !item.Terminating() })
	for _, cause := range causes {
		f := loss(DestroysData, cause, drop, items[cause], "data")
		for _, item := range items[cause][:min(len(items[cause]), 5)] {
			f.Evidence = append(f.Evidence, strings.Replace(describeData(s, item), " is a target", " is deleted", 1))
		}
		findings = append(findings, f)
	}
	return findings
}

func lostObjects(c *cascade.Cascade, drop Drop) (findings []finding.Finding) {
	causes, items := byCause(c, func(item *cascade.Item) bool {
		if _, other := drop.Others[item.Ref]; item.Reason == cascade.AsTarget {
			return !other && !item.Data && !item.MarkedBy(drop.Unit.Marks)
		}
		contained := c.Namespaces[item.Namespace] != nil || c.Kinds[item.GroupKind()] != nil
		return contained && !item.Data && item.Parent == nil && !item.MadeByKubernetes() && !item.Is(object.Lease) && !item.Terminating()
	})
	for _, cause := range causes {
		what := finding.Count(len(items[cause]), "other object")
		if items[cause][0] == cause {
			what = "it, although it no longer has the release's marks"
		}
		findings = append(findings, loss(DestroysObjects, cause, drop, items[cause], what))
	}
	return findings
}
