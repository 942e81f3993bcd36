package rules

import (
	"fmt"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// StaleJob means that an uninstall Job is left from an earlier owner. Its manager would take it for the next uninstall.
const StaleJob finding.ID = "stale-delete-job"

// leftByManagers finds what managers made for owners that are gone. Each owner is read after what names it.
func leftByManagers(s *facts.Facts, in facts.Contents, aged func(time.Time) bool) []finding.Finding {
	var findings []finding.Finding
	for _, by := range owners.Those[manager.Helm]() {
		for _, m := range facts.Where(in.Objects, func(m *object.Meta) bool { return aged(m.Created) }) {
			if owner, f, harmful := by.LeftBehind(*m); harmful && s.Absent(owner) {
				findings = append(append(findings, f), orphansByName(s, by, *m, owner)...)
			}
			if by.Jobs() == nil || !m.Is(object.Job) {
				continue
			}
			if ref, uninstalls := by.Jobs().OwnerOf(*m); uninstalls {
				if owner, err := s.MetaOf(ref); cluster.Absent(err) || err == nil && by.Jobs().Stale(*m, &owner) {
					findings = append(findings, staleJob(by, *m, ref))
				}
			}
		}
	}
	return findings
}

func staleJob(by manager.Manager, job object.Meta, owner object.Ref) finding.Finding {
	return finding.Finding{
		ID: StaleJob, Object: job.Ref, Summary: fmt.Sprintf("%s is left from an earlier %s", job.Ref, owner),
		Evidence: []string{by.String() + " would mistake it for the next uninstall of that name, and leave the release installed"},
		Fix:      "Delete it:", Command: advice.DeleteLeftover(job.Ref),
	}
}

// orphansByName finds the release of an owner that is gone, where its manager leaves no label. What that
// did not get to remove is the only trace, and the name the only tie.
func orphansByName(s *facts.Facts, by manager.Manager, left object.Meta, owner object.Ref) []finding.Finding {
	var findings []finding.Finding
	releases, _ := s.Releases("", history.AnyDriver)
	listing, err := s.OwnerListing("")
	for _, r := range facts.Where(releases, func(r history.Release) bool { return r.Name == owner.Name }) {
		_, managed, several := listing.Of(r.Ref())
		if err != nil || managed || several != nil || r.Newest().Ended() || r.Newest().Created.Before(left.Created) {
			continue
		}
		loaded, err := s.Load(r.Ref(), history.AnyDriver)
		if note, running := runs(s, loaded, fmt.Sprintf("%s is gone", owner), "It may have been taken over on purpose"); running || err != nil {
			findings = append(findings, note...)
			continue
		}
		findings = append(findings, finding.Finding{
			ID: ReleaseOrphaned, Object: r.Ref(), Summary: fmt.Sprintf("%s is probably that of %s, which is gone", r.Ref(), owner),
			Evidence: []string{fmt.Sprintf("it has that name and no owner, and %s never removed %s", by, left.Ref)},
			Fix:      "Create the " + owner.Kind + " again to adopt the release. This shows what removing it would delete:", Command: advice.PreviewDelete(r.Ref()),
			Caution: "Only the name connects them. Check that nobody installed this release by hand.",
		})
	}
	return findings
}
