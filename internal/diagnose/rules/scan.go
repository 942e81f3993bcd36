package rules

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// scanNamespace runs every rule over a namespace, or over the cluster if that is empty. It leaves out what began less than
// minAge ago, so that work in flight is not taken for a fault.
func scanNamespace(s *facts.Facts, namespace string, minAge time.Duration) []finding.Finding {
	in := s.ContentsOf(namespace)
	if listsPending(s, in) {
		return nil
	}
	aged := func(since time.Time) bool { return s.Elapsed(since, minAge) }
	findings := slices.Concat(
		wedgedReleases(s, namespace, in, aged), stuckDeletions(s, namespace, in, aged),
		allGhosts(s, namespace, in), orphans(s, in, aged), allLeftovers(s, namespace, in, aged), leftByManagers(s, in, aged),
		allStrays(s, namespace, in, aged), failedReleases(s, namespace, aged), scanApplying(s, namespace, in, aged), allVanished(s, in, aged),
	)
	if namespace == "" {
		findings = append(findings, deadExtensions(s, in, aged)...)
	}
	findings = withoutRepeats(findings)
	return append(findings, costsAndGrants(s, namespace, in, aged, findings)...)
}

// listsPending reports whether the lists of a scan are yet to be read. A rule that ran before that would send lists of its own.
func listsPending(s *facts.Facts, in facts.Contents) bool {
	return slices.ContainsFunc(s.Everything(), func(scope snapshot.Scope) bool { return errors.Is(in.Failed[scope.Kind], snapshot.ErrPending) })
}

// wedgedReleases reads the payloads of only those releases whose labels, outline or owner give cause.
func wedgedReleases(s *facts.Facts, namespace string, in facts.Contents, aged func(time.Time) bool) []finding.Finding {
	var findings []finding.Finding
	releases, _ := s.Releases(namespace, s.Driver)
	byRef := facts.IndexBy(releases, history.Release.Ref)
	load := func(indexed history.Release) (history.Release, error) {
		if len(byRef[indexed.Ref()]) > 1 { // In both drivers, which load reports.
			return s.Load(indexed.Ref(), s.Driver)
		}
		return s.Fill(indexed, s.Driver)
	}
	for _, indexed := range facts.Where(releases, func(r history.Release) bool { return aged(r.Newest().Written) && mayBeWedged(s, r, namespace) }) {
		listing, _ := s.OwnerListing(namespace)
		var owner *manager.Owner
		if o, managed, _ := listing.Of(indexed.Ref()); managed {
			owner = &o
		}
		if release, err := load(indexed); err == nil && len(release.Records) > 0 {
			findings = append(findings, wedges(s, release, owner)...)
		}
	}
	if !slices.ContainsFunc(in.Objects, func(m *object.Meta) bool { return owners.Is(m.Ref) && owners.GitOpsOf(m.Ref) == nil }) {
		return findings
	}
	listing, _ := s.OwnerListing(namespace)
	for _, o := range facts.Where(listing.Owners, func(o manager.Owner) bool { return !o.Terminating() && (namespace == "" || o.Namespace == namespace) }) {
		findings = append(findings, scanOwner(s, o, listing, aged)...)
	}
	return findings
}

// failedReleases goes by the labels alone. A release that has failed is not wedged, so it is only noted.
func failedReleases(s *facts.Facts, namespace string, aged func(time.Time) bool) (notes []finding.Finding) {
	releases, _ := s.Releases(namespace, s.Driver)
	for _, r := range facts.Where(releases, func(r history.Release) bool {
		return r.Newest().LabelStatus() == history.Failed && aged(r.Newest().Written)
	}) {
		notes = append(notes, finding.Finding{
			ID: ReleaseFailed, Note: true, Object: r.Ref(), Summary: fmt.Sprintf("%s failed at revision %d", r.Ref(), r.Newest().Revision),
			Fix: "To see why it failed, and whether it is safe to upgrade:", Command: advice.Why(r.Ref()),
		})
	}
	return notes
}

func mayBeWedged(s *facts.Facts, indexed history.Release, namespace string) bool {
	outline, read := s.Outline(indexed, namespace)
	return recovery.MayBeWedged(indexed) || read && (!outline.Sound || slices.ContainsFunc(outline.Entries, func(entry history.Entry) bool {
		kind, err := s.APIs.Kind(entry.GroupKind())
		return errors.Is(err, cluster.ErrNotServed) || err == nil && !slices.Contains(kind.Versions, entry.Version)
	}))
}

func scanOwner(s *facts.Facts, o manager.Owner, listing owners.Listing, aged func(time.Time) bool) []finding.Finding {
	findings := expiredHold(s, o)
	wedges := func(in *facts.Facts) []finding.Finding {
		release, err := in.Load(o.Release(), o.Driver)
		if err != nil || len(release.Records) == 0 || !aged(release.Newest().Written) {
			return nil
		}
		return wedges(in, release, &o)
	}
	_, _, err := listing.Of(o.Release())
	several, contest := errors.AsType[*owners.SeveralError](err)
	switch {
	case o.Stalled.True && !o.Suspended:
		return explainOwner(s, o)
	case o.Remote:
		return append(findings, inRemote(s, o, wedges)...)
	case contest:
		return append(findings, contested(several))
	case !o.Ready.True && o.Ready.Reason != "":
		return append(findings, wedges(s)...)
	}
	return findings
}

// stuckDeletions explains each deletion that no other one waits for, so that every object is told of once.
func stuckDeletions(s *facts.Facts, namespace string, in facts.Contents, aged func(time.Time) bool) []finding.Finding {
	stuck := func(m *object.Meta) bool { return m != nil && m.Terminating() && aged(m.Deleted) }
	if namespace != "" {
		if m, err := s.TryMeta(facts.NamespaceRef(namespace)); err == nil && stuck(&m) {
			return deletions(s, s.Detailed([]*object.Meta{&m}), place{})
		}
	}
	lookup := func(ref object.Ref) *object.Meta {
		m, _ := s.Lookup(ref)
		return m
	}
	tops := facts.Where(in.Objects, func(m *object.Meta) bool {
		urgent := false
		if m.Is(object.Claim) && m.Terminating() {
			_, urgent = data.RiskOf(s.Snapshot, m.Ref) // That cannot wait until the deletion is old.
		}
		if !urgent && !stuck(m) || m.Namespace != "" && stuck(lookup(facts.NamespaceRef(m.Namespace))) {
			return false
		}
		crd, custom := crdOf(s, m.GroupKind())
		return !custom || !stuck(lookup(crd))
	})
	return deletions(s, s.Detailed(tops), place{})
}

func allGhosts(s *facts.Facts, namespace string, in facts.Contents) []finding.Finding {
	if namespace != "" {
		return ghosts(s, namespace, in.Objects)
	}
	var findings []finding.Finding
	for _, objects := range facts.GroupBy(in.Objects, func(m *object.Meta) string { return m.Namespace }) {
		if name := objects[0].Namespace; name != "" {
			if _, err := s.Lookup(facts.NamespaceRef(name)); cluster.Absent(err) {
				findings = append(findings, ghosts(s, name, objects)...)
			}
		}
	}
	return findings
}

// deadExtensions finds the webhooks, APIs and converters that do not answer. A kind that is served at one version,
// and can be listed, needs no converter.
func deadExtensions(s *facts.Facts, in facts.Contents, aged func(time.Time) bool) []finding.Finding {
	findings := slices.Concat(
		deadAPIs(s, func(api apiService) bool { return aged(api.Created) }),
		deadWebhooks(s, func(config webhookConfig) bool { return aged(config.Created) }),
	)
	for _, kind := range s.APIs.Stored() {
		crd, err := s.Lookup(object.NewRef(object.CRD, "", kind.FullName()))
		if failed := in.Failed[kind.GroupKind]; err == nil && aged(crd.Created) && (len(kind.Versions) > 1 || facts.Refused(failed)) {
			findings = append(findings, converter(s, kind.GroupKind, failed)...)
		}
	}
	return fold(findings)
}

// withoutRepeats drops each finding that is also told as the cause of another.
func withoutRepeats(findings []finding.Finding) []finding.Finding {
	type subject struct {
		id     finding.ID
		object object.Ref
	}
	findings = facts.Distinct(findings)
	told := map[subject]bool{}
	var kept []finding.Finding
	// Larger trees go first, so that of two objects that are each other's cause, one is kept.
	for _, i := range bySize(findings) {
		if f := findings[i]; f.Object.Name != "" && told[subject{f.ID, f.Object}] {
			findings[i].ID = ""
			continue
		}
		finding.Walk(findings[i].Causes, func(cause *finding.Finding) { told[subject{cause.ID, cause.Object}] = true })
	}
	for _, f := range findings {
		if f.ID != "" {
			kept = append(kept, f)
		}
	}
	return kept
}

// bySize returns the indexes of findings, those with the most causes first.
func bySize(findings []finding.Finding) []int {
	order, sizes := make([]int, len(findings)), make([]int, len(findings))
	for i := range findings {
		order[i] = i
		finding.Walk(findings[i].Causes, func(*finding.Finding) { sizes[i]++ })
	}
	slices.SortStableFunc(order, func(a, b int) int { return sizes[b] - sizes[a] })
	return order
}
