package diagnose

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// remoteContact bounds the wait for a remote cluster's first answer.
const remoteContact = 5 * time.Second

// remoteRelease explains a release in the cluster that its owner's kubeConfig names.
func (s *Facts) remoteRelease(o manager.Owner) []finding.Finding {
	return s.inRemote(o, func(there *Facts) []finding.Finding { return there.releaseHere(o) })
}

// inRemote runs rules on a snapshot of an owner's remote cluster.
func (s *Facts) inRemote(o manager.Owner, rules func(*Facts) []finding.Finding) []finding.Finding {
	if !s.Remote {
		const reason = "in another cluster, which --remote reads"
		s.blind[reason] = append(s.blind[reason], "the release of "+o.String())
		return nil
	}
	options, lenient := s.Options, s.lenient
	options.Remote = false // A chain of clusters could lead back here.
	report, err := snapshot.Ask(s.Snapshot, o.UID, func(ctx context.Context, c cluster.Reader) (Report, error) {
		remote, err := owners.Remote(ctx, c, o)
		if err != nil {
			return Report{}, err
		}
		contact, cancel := context.WithTimeout(ctx, remoteContact)
		defer cancel()
		if _, err := remote.APIs(contact); err != nil {
			return Report{}, err
		}
		return gather(ctx, remote, options, func(there *Facts) Report {
			there.lenient = lenient
			return there.report(elsewhere(rules(there), o))
		})
	})
	if err != nil {
		return []finding.Finding{{
			ID: plan.RemoteUnverified, Object: o.Ref,
			Summary:  fmt.Sprintf("The cluster of %s cannot be reached, so its release is unverified, not gone", o.Ref),
			Evidence: []string{brief(err.Error())},
			Fix:      "Bring that cluster back, or mend the kubeconfig. If the cluster was destroyed, suspend the HelmRelease and delete it.",
			Caution:  "If the cluster still exists, that leaves the release installed there, with no owner.",
		}}
	}
	for _, spot := range report.BlindSpots {
		reason := spot.Reason + ", in the cluster of " + o.String()
		s.blind[reason] = append(s.blind[reason], spot.Unseen...)
	}
	return report.Findings
}

// elsewhere marks findings as another cluster's. Pasted here, their commands would hit objects of the same names in
// the wrong cluster, so only those on the owner stay.
func elsewhere(findings []finding.Finding, o manager.Owner) []finding.Finding {
	finding.Walk(findings, func(f *finding.Finding) {
		onOwner := len(f.Command) > 2 && f.Command[0] == "unmoor" && slices.Equal(f.Command[2:min(5, len(f.Command))], o.Args())
		if f.Command != nil && !onOwner {
			f.Fix, f.Command = fmt.Sprintf("%s %s (with the remote cluster's kubeconfig)", f.Fix, f.Command), nil
		}
	})
	for i := range findings {
		findings[i].Summary += ", in the cluster of " + o.String()
	}
	return findings
}
