package waiting

import (
	"fmt"
	"maps"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// gatherRemains adds what has to be deleted for a release to be gone, by its inventory.
func gatherRemains(s *snapshot.Snapshot, r *waitedRelease, left inventory.Inventory, set *objectSet) {
	for _, entry := range left.Absent {
		if entry.Source == manager.FromManifest && !entry.Keep {
			set.add(byName(entry.Ref))
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(left.Unread), object.Compare) {
		set.add(byName(ref))
		set.unsettled = true
	}
	for _, o := range left.Objects {
		switch marks, marked := o.Marks(); {
		case o.Verdict == inventory.Member, o.Verdict == inventory.Unknown, o.Ground == inventory.TwinRecord && len(left.Unit.Records) == 0:
			set.add(cluster.Awaited(*o.Meta))
			r.had[o.UID], set.unsettled = o.Meta, true
		case o.Ground == inventory.KeptByPolicy && left.Unit.GitOps() == nil:
			set.skipped = append(set.skipped, o.Ref.String()+" is kept by its resource policy")
		case marked && marks != left.Unit.Marks && left.Unit.GitOps() == nil:
			set.skipped = append(set.skipped, fmt.Sprintf("%s now belongs to the release %s", o.Ref, marks))
		case o.Verdict == inventory.Kept && o.Ground != inventory.KeptByPolicy && o.Ground != inventory.KeptData && o.Ground != inventory.NeededByData:
		default:
			set.skipped = append(set.skipped, fmt.Sprintf("%s is left out: %s", o.Ref, o.Evidence))
		}
	}
	// What has been waited for stays in the report.
	for _, m := range slices.SortedFunc(maps.Values(r.had), func(a, b *object.Meta) int { return object.Compare(a.Ref, b.Ref) }) {
		if s.ByUID(m.UID) == nil {
			set.add(cluster.Awaited(*m))
		}
	}
	var causes []string
	for _, err := range left.Blind {
		causes, set.retry = append(causes, err.Error()), set.retry || cluster.MayPass(err)
	}
	if len(causes) > 0 {
		set.blind = append(set.blind, fmt.Sprintf("%s could not be searched everywhere for what is left of %s; the first: %s",
			finding.Count(len(causes), "kind"), r.Ref, slices.Min(causes)))
	}
}

// unitOf returns a release's unit with all that its records have named during the wait, since they can be purged
// before its objects are gone.
func (r *waitedRelease) unitOf(now *manager.Unit) *manager.Unit {
	if r.unit == nil || !r.unit.Recorded {
		return now
	}
	u, named := *now, map[object.Ref]bool{}
	if !u.Recorded {
		u.Recorded, u.Marks, u.Store = true, r.unit.Marks, r.unit.Store
	}
	for _, entry := range u.Entries {
		named[entry.Ref] = true
	}
	u.Entries = slices.Concat(u.Entries, slices.DeleteFunc(slices.Clone(r.unit.Entries), func(entry manager.Entry) bool { return named[entry.Ref] }))
	return &u
}

// namesakes finds objects that may be the release's under other marks. Flux can store a release in one namespace and
// install it in another, and once the records are purged nothing says that it did.
func namesakes(s *snapshot.Snapshot, u *manager.Unit) []string {
	var doubts []string
	seen := map[object.Marks]bool{u.Marks: true}
	for _, m := range s.All() {
		marks, _ := m.Marks()
		if marks.Name != u.Marks.Name || owners.Origin(m.Labels).Name == "" || seen[marks] {
			continue
		}
		seen[marks] = true
		if _, recorded, _ := release.StoredElsewhere(s, marks); recorded { // If that fails, the doubt stands.
			continue
		}
		other := inventory.Of(s, release.ByMarks(s, marks), inventory.Operation{})
		if members := other.With(inventory.Member); len(members) > 0 && !other.OtherManager.Found() {
			doubts = append(doubts, fmt.Sprintf("%s has the marks of %s, which has no records and may be this release; -n %s waits for that one",
				members[0].Ref, marks, marks.Namespace))
		}
	}
	return doubts
}
