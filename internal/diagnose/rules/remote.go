package rules

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// remoteContact bounds the wait for a remote cluster's first answer.
const remoteContact = 5 * time.Second

// remoteRelease explains a release in the cluster that its owner's kubeConfig names.
func remoteRelease(s *facts.Facts, o manager.Owner) []finding.Finding {
	return inRemote(s, o, func(there *facts.Facts) []finding.Finding { return ExplainOwnersRelease(there, o) })
}

// inRemote runs rules on a snapshot of an owner's remote cluster.
func inRemote(s *facts.Facts, o manager.Owner, rules func(*facts.Facts) []finding.Finding) []finding.Finding {
	if !s.Remote {
		s.NoteBlind("in another cluster, which --remote reads", "the release of "+o.String())
		return nil
	}
	options, lenient := s.Options, s.Lenient
	options.Remote = false // A chain of clusters could lead back here.
	report, err := snapshot.Ask(s.Snapshot, o.UID, func(ctx context.Context, c cluster.Reader) (remoteResult, error) {
		remote, err := owners.Remote(ctx, c, o)
		if err != nil {
			return remoteResult{}, err
		}
		contact, cancel := context.WithTimeout(ctx, remoteContact)
		defer cancel()
		if _, err := remote.APIs(contact); err != nil {
			return remoteResult{}, err
		}
		return facts.Gather(ctx, remote, options, func(there *facts.Facts) remoteResult {
			there.Lenient = lenient
			return remoteResult{elsewhere(rules(there), o), there.BlindSpots()}
		})
	})
	if err != nil {
		return []finding.Finding{{
			ID: plan.RemoteUnverified, Object: o.Ref,
			Summary:  fmt.Sprintf("The cluster of %s cannot be reached, so its release is unverified, not gone", o.Ref),
			Evidence: []string{facts.Brief(err.Error())},
			Fix:      "Bring that cluster back, or correct the kubeconfig. If the cluster was destroyed, suspend the " + o.Kind + " and delete it.",
			Caution:  "If the cluster still exists, that leaves the release installed there, with no owner.",
		}}
	}
	for _, spot := range report.blindSpots {
		s.NoteBlind(spot.Reason+", in the cluster of "+o.String(), spot.Unseen...)
	}
	return report.findings
}

// elsewhere marks findings as another cluster's. Pasted here, their commands would hit objects of the same names in
// the wrong cluster, so only those on the owner stay.
func elsewhere(findings []finding.Finding, o manager.Owner) []finding.Finding {
	finding.Walk(findings, func(f *finding.Finding) {
		if !f.Command.IsZero() && !f.Command.IsUnmoorOn(o.Ref) {
			f.Caution = strings.TrimSpace(f.Command.Loses() + " " + f.Caution)
			f.Fix, f.Command = fmt.Sprintf("%s %s (with the remote cluster's kubeconfig)", f.Fix, f.Command), advice.Command{}
		}
	})
	for i := range findings {
		findings[i].Summary += ", in the cluster of " + o.String()
	}
	return findings
}

// remoteResult is what was found in another cluster.
type remoteResult struct {
	findings   []finding.Finding
	blindSpots []facts.BlindSpot
}
