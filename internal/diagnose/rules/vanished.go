package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// OwnerVanished means that objects carry the marks of a Kustomization or an Application that does not exist.
const OwnerVanished finding.ID = "owner-vanished"

// allVanished finds objects whose owner applied them itself, and is gone.
func allVanished(s *facts.Facts, in facts.Contents, aged func(time.Time) bool) (findings []finding.Finding) {
	for _, by := range owners.Those[manager.GitOps]() {
		// With no such kind here, the owner is in another cluster, which manages this one.
		if _, err := s.APIs.Kind(by.Kind()); err != nil {
			continue
		}
		markedFor := func(m *object.Meta) object.Ref { return by.MarkedFor(s.Snapshot, m) }
		marked := facts.Where(in.Objects, func(m *object.Meta) bool {
			return len(m.Owners) == 0 && aged(m.Created) && markedFor(m).Namespace != ""
		})
		for _, objects := range facts.GroupBy(marked, markedFor) {
			// A tenant may not see the owners of another namespace, and that is no blind spot.
			ref := markedFor(objects[0])
			if _, err := s.Lookup(ref); err != nil && s.WithoutBlindSpots().Absent(ref) {
				byUID := facts.IndexBy(objects, func(m *object.Meta) types.UID { return m.UID })
				findings = append(findings, vanished(s, ref, func(m *object.Meta) bool { return byUID[m.UID] != nil })...)
			}
		}
	}
	return findings
}

// vanished reports the objects that an owner which does not exist has left. They may have been left on purpose, or a
// manager in another cluster may apply them, so it gives no command that deletes.
func vanished(s *facts.Facts, ref object.Ref, match func(*object.Meta) bool) []finding.Finding {
	by := owners.GitOpsOf(ref)
	found := appliedInventory(s, by.Vanished(ref))
	left := facts.Where(ownMembers(found), match)
	if len(left) == 0 || found.OtherManager.Found() {
		return nil
	}
	f := finding.Finding{
		ID: OwnerVanished, Object: ref, Summary: fmt.Sprintf("%s does not exist, and has left %s behind", ref, finding.Count(len(left), "object")),
		Fix: "Create it again to adopt them. This shows what removing them would delete:", Command: advice.PreviewDelete(ref),
		Caution: fmt.Sprintf("They may have been left on purpose, and %s in another cluster sets the same marks.", by),
		Causes:  deletions(s, s.Detailed(facts.Where(left, (*object.Meta).Terminating)), place{}),
	}
	for _, m := range left {
		f.Objects = append(f.Objects, m.Ref)
	}
	// What an owner among them has deployed may well run.
	deploys := slices.ContainsFunc(left, func(m *object.Meta) bool { return (owners.Is(m.Ref) || m.IsCustom()) && !m.Terminating() })
	if evidence := readyPod(s, found); evidence != "" || deploys {
		f.Note, f.Evidence = true, []string{cmp.Or(evidence, "a controller may run something for one of them")}
		f.Fix, f.Command = "Find out who uses them before you change anything.", advice.Command{}
	}
	return []finding.Finding{f}
}
