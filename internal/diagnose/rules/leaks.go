package rules

import (
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

const (
	// ReleaseOrphaned means that a release is installed, and that the owner which made it is gone.
	ReleaseOrphaned finding.ID = "release-orphaned"
	// ObjectsLeaked means that objects carry the marks of a release that is no longer installed.
	ObjectsLeaked finding.ID = "objects-leaked"
	// ReleaseRuns notes a release that has ready Pods, and whose records or owner are not in this cluster.
	ReleaseRuns finding.ID = "release-runs"
)

func marksOf(m *object.Meta) object.Marks {
	marks, _ := m.Marks()
	return marks
}

// allLeftovers finds objects whose release is gone.
func allLeftovers(s *facts.Facts, namespace string, in facts.Contents, aged func(time.Time) bool) []finding.Finding {
	releases, _ := s.Releases(namespace, s.Driver)
	standing := map[object.Marks]bool{}
	for _, r := range releases {
		standing[r.Marks()] = !r.Newest().Ended()
	}
	var findings []finding.Finding
	for _, objects := range facts.GroupBy(facts.Where(in.Objects, func(m *object.Meta) bool { return marksOf(m).Name != "" && aged(m.Created) }), marksOf) {
		if marks := marksOf(objects[0]); !standing[marks] {
			findings = append(findings, leftovers(s, marks, objects)...)
		}
	}
	return findings
}

// leftovers reports those of some marked objects that are members of a release, if that
// is confirmed gone and no owner is about to install it again.
func leftovers(s *facts.Facts, marks object.Marks, objects []*object.Meta) []finding.Finding {
	if len(objects) == 0 {
		return nil
	}
	listing, err := s.OwnerListing(marks.Namespace)
	if errors.Is(err, snapshot.ErrPending) || listing.Installs(marks) {
		return nil
	}
	release, err := s.ReleaseOf(marks)
	if apierrors.IsForbidden(err) && owners.Origin(objects[0].Labels).Name == "" {
		// Plain Helm stores a release in its own namespace, so a tenant can tell without the wider list.
		release, err = s.Load(release.Ref(), history.AnyDriver)
	}
	if err != nil || len(release.Records) > 0 && !release.Newest().Ended() {
		return nil
	}
	objects = membersAmong(s, release, objects)
	// The list may be from just before an ordinary uninstall ended, so the objects are read again.
	var refs []object.Ref
	for _, m := range objects {
		refs = append(refs, m.Ref)
	}
	found, absent := s.DetailsOf(refs)
	objects = facts.Where(objects, func(m *object.Meta) bool {
		d, read := found[m.Ref]
		return !absent[m.Ref] && (!read || d.MarkedBy(marks))
	})
	if len(objects) == 0 {
		return nil
	}
	if note, running := runs(s, release, "no record in a Secret or ConfigMap says that it is installed", "Its records may be in Helm's SQL driver"); running {
		return note
	}
	f := finding.Finding{
		ID: ObjectsLeaked, Object: release.Ref(),
		Summary: fmt.Sprintf("%s is no longer installed, and has left %s behind", release.Ref(), finding.Count(len(objects), "object")),
		Fix:     "Delete them:", Command: advice.Delete(release.Ref()),
		Causes: deletions(s, s.Detailed(facts.Where(objects, (*object.Meta).Terminating)), place{}),
	}
	if !AllSlow(f.Causes) {
		f.Fix = "Fix the causes below first. Then delete what is left:"
	}
	for _, m := range objects {
		f.Objects = append(f.Objects, m.Ref)
	}
	return []finding.Finding{f}
}

// orphans finds releases whose owner is gone, by the labels that its manager puts on what it installs.
func orphans(s *facts.Facts, in facts.Contents, aged func(time.Time) bool) []finding.Finding {
	var findings []finding.Finding
	signed := facts.Where(in.Objects, func(m *object.Meta) bool {
		return marksOf(m).Name != "" && owners.Origin(m.Labels).Name != "" && aged(m.Created)
	})
	for _, objects := range facts.GroupBy(signed, marksOf) {
		findings = append(findings, orphan(s, objects[0])...)
	}
	return findings
}

// orphanOf is orphans for one release.
func orphanOf(s *facts.Facts, release history.Release) []finding.Finding {
	record, ok := release.NewestReadable()
	if !ok {
		return nil
	}
	refs := namedBy(s, record.Payload.Manifest, release)
	found, _ := s.DetailsOf(refs)
	for _, ref := range refs {
		if d, ok := found[ref]; ok && d.MarkedBy(release.Marks()) && owners.Origin(d.Labels).Name != "" {
			return orphan(s, &d.Meta)
		}
	}
	return nil
}

func orphan(s *facts.Facts, m *object.Meta) []finding.Finding {
	owner, marks := owners.Origin(m.Labels), marksOf(m)
	// With no such kind here, the owner is in another cluster, which manages this one. A forgotten one leaves its labels too.
	if _, err := s.APIs.Kind(owner.GroupKind()); err != nil || m.Labels[object.ForgottenLabel] != "" {
		return nil
	}
	listing, err := s.OwnerListing(marks.Namespace)
	if listing.Installs(marks) || errors.Is(err, snapshot.ErrPending) || !s.Absent(owner) {
		return nil
	}
	release, err := s.ReleaseOf(marks)
	if err != nil || len(release.Records) == 0 || release.Newest().Ended() {
		return nil
	}
	members := membersAmong(s, release, s.WithMarks(marks))
	i := slices.IndexFunc(members, func(member *object.Meta) bool { return owners.Origin(member.Labels) == owner })
	if i < 0 {
		return nil
	}
	by := owners.ManagerOf(owner)
	if note, running := runs(s, release, fmt.Sprintf("its %s is not in this cluster", owner), fmt.Sprintf("A %s in another cluster may manage it", by)); running {
		return note
	}
	return []finding.Finding{{
		ID: ReleaseOrphaned, Object: release.Ref(),
		Summary:  fmt.Sprintf("%s is still installed, and its %s is gone", release.Ref(), owner),
		Evidence: []string{fmt.Sprintf("%s labelled %s with that name; it skips the uninstall of one that is suspended or wedged", by, members[i].Ref)},
		Fix:      "Create the " + owner.Kind + " again to adopt the release, or remove it:", Command: advice.Delete(release.Ref()),
		Caution: "A " + by.String() + " in another cluster leaves the same labels. Check that none manages this one.",
	}}
}

// runs reports whether a release has a ready Pod, or may have. What runs is never called leaked, since records and owners
// can be where unmoor cannot look.
func runs(s *facts.Facts, release history.Release, lacks, maybe string) ([]finding.Finding, bool) {
	evidence := readyPod(s, s.InventoryOf(release, nil))
	if evidence == "" {
		return nil, false
	}
	return []finding.Finding{{
		ID: ReleaseRuns, Note: true, Object: release.Ref(), Summary: fmt.Sprintf("%s is running, but %s", release.Ref(), lacks), Evidence: []string{evidence},
		Fix: maybe + ". Find out who uses it before you change anything.",
	}}, true
}

// readyPod says what shows that a unit runs, or may. It is empty if nothing does.
func readyPod(s *facts.Facts, found inventory.Inventory) string {
	members := found.With(inventory.Member)
	leaving := map[object.Ref]bool{}
	for _, member := range members { // An owner comes before its dependents.
		leaving[member.Ref] = member.Terminating() || member.Ground == inventory.Dependent && (leaving[member.Via] || inventory.OwnersAreGone(s.Snapshot, member.Meta))
		if !member.IsWorkload() || leaving[member.Ref] {
			continue
		}
		pods, err := facts.List(s, cluster.Query{Kind: object.Pod, Namespace: member.Namespace}, facts.NewPod)
		if err != nil {
			return "its Pods cannot be read"
		}
		if member.Is(object.Pod) && slices.ContainsFunc(pods, func(p facts.Pod) bool { return p.UID == member.UID && p.Ready > 0 }) {
			return member.Ref.String() + " is ready"
		}
	}
	return ""
}

// membersAmong returns those of some objects that a release's uninstall would delete itself. What a manager that unmoor
// only recognizes has installed is never called leaked.
func membersAmong(s *facts.Facts, records history.Release, objects []*object.Meta) []*object.Meta {
	found, members := s.InventoryOf(records, nil), map[types.UID]bool{}
	for _, member := range found.With(inventory.Member) {
		members[member.UID] = len(member.Owners) == 0 && !found.OtherManager.Found()
	}
	return facts.Where(objects, func(m *object.Meta) bool { return members[m.UID] })
}
