package diagnose

import (
	"errors"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// scan runs every rule over a namespace, or over the cluster if that is empty. It leaves out what began less than
// minAge ago, so that work in flight is not taken for a fault.
func (s *Facts) scan(namespace string, minAge time.Duration) []finding.Finding {
	in := s.contents(namespace)
	if slices.ContainsFunc(s.Everything(), func(scope snapshot.Scope) bool { return errors.Is(in.failed[scope.Kind], snapshot.ErrPending) }) {
		return nil // All else is asked for in the light of these lists.
	}
	aged := func(since time.Time) bool { return s.olderThan(since, minAge) }
	findings := slices.Concat(
		s.wedgedReleases(namespace, in, aged), s.stuckDeletions(namespace, in, aged),
		s.allGhosts(namespace, in), s.orphans(in, aged), s.allLeftovers(namespace, in, aged), s.leftByManagers(in, aged),
	)
	if namespace == "" {
		findings = append(findings, s.deadExtensions(in, aged)...)
	}
	return withoutRepeats(findings)
}

// wedgedReleases reads the payloads of only those releases whose labels, or whose owner, give cause.
func (s *Facts) wedgedReleases(namespace string, in contents, aged func(time.Time) bool) []finding.Finding {
	var findings []finding.Finding
	releases, _ := s.releases(namespace, s.Driver)
	byRef := indexBy(releases, history.Release.Ref)
	load := func(indexed history.Release) (history.Release, error) {
		if len(byRef[indexed.Ref()]) > 1 { // In both drivers, which load reports.
			return s.load(indexed.Ref(), s.Driver)
		}
		return s.fill(indexed, s.Driver)
	}
	for _, indexed := range where(releases, func(r history.Release) bool { return recovery.MayBeWedged(r) && aged(r.Newest().Written) }) {
		listing, _ := s.owners(namespace)
		var owner *manager.Owner
		if o, managed, _ := listing.Of(indexed.Ref()); managed {
			owner = &o
		}
		if release, err := load(indexed); err == nil && len(release.Records) > 0 {
			findings = append(findings, s.wedges(release, owner)...)
		}
	}
	if !slices.ContainsFunc(in.objects, func(m *object.Meta) bool { return owners.Is(m.Ref) }) {
		return findings
	}
	listing, _ := s.owners(namespace)
	for _, o := range where(listing.Owners, func(o manager.Owner) bool { return !o.Terminating() && (namespace == "" || o.Namespace == namespace) }) {
		findings = append(findings, s.scanOwner(o, listing, aged)...)
	}
	return findings
}

func (s *Facts) scanOwner(o manager.Owner, listing owners.Listing, aged func(time.Time) bool) []finding.Finding {
	findings := s.expiredHold(o)
	wedges := func(in *Facts) []finding.Finding {
		release, err := in.load(o.Release(), o.Driver)
		if err != nil || len(release.Records) == 0 || !aged(release.Newest().Written) {
			return nil
		}
		return in.wedges(release, &o)
	}
	_, _, err := listing.Of(o.Release())
	several, contest := errors.AsType[*owners.SeveralError](err)
	switch {
	case o.Stalled.True && !o.Suspended:
		return s.owner(o)
	case o.Remote:
		return append(findings, s.inRemote(o, wedges)...)
	case contest:
		return append(findings, contested(several))
	case !o.Ready.True && o.Ready.Reason != "":
		return append(findings, wedges(s)...)
	}
	return findings
}

// stuckDeletions explains each deletion that no other one waits for, so that every object is told of once.
func (s *Facts) stuckDeletions(namespace string, in contents, aged func(time.Time) bool) []finding.Finding {
	stuck := func(m *object.Meta) bool { return m != nil && m.Terminating() && aged(m.Deleted) }
	if namespace != "" {
		if m, err := s.tryMeta(namespaceRef(namespace)); err == nil && stuck(&m) {
			return s.deletions(s.detailed([]*object.Meta{&m}), place{})
		}
	}
	lookup := func(ref object.Ref) *object.Meta {
		m, _ := s.Lookup(ref)
		return m
	}
	tops := where(in.objects, func(m *object.Meta) bool {
		if !stuck(m) || m.Namespace != "" && stuck(lookup(namespaceRef(m.Namespace))) {
			return false
		}
		crd, custom := s.crdOf(m.GroupKind())
		return !custom || !stuck(lookup(crd))
	})
	return s.deletions(s.detailed(tops), place{})
}

func (s *Facts) allGhosts(namespace string, in contents) []finding.Finding {
	if namespace != "" {
		return s.ghosts(namespace, in.objects)
	}
	var findings []finding.Finding
	for _, objects := range groupBy(in.objects, func(m *object.Meta) string { return m.Namespace }) {
		if name := objects[0].Namespace; name != "" {
			if _, err := s.Lookup(namespaceRef(name)); cluster.Absent(err) {
				findings = append(findings, s.ghosts(name, objects)...)
			}
		}
	}
	return findings
}

// deadExtensions finds the webhooks, APIs and converters that do not answer. A kind that is served at one version,
// and can be listed, needs no converter.
func (s *Facts) deadExtensions(in contents, aged func(time.Time) bool) []finding.Finding {
	findings := slices.Concat(
		s.deadAPIs(func(api apiService) bool { return aged(api.Created) }),
		s.deadWebhooks(func(config webhookConfig) bool { return aged(config.Created) }),
	)
	for _, kind := range s.APIs.Stored() {
		crd, err := s.Lookup(object.NewRef(object.CRD, "", kind.FullName()))
		if failed := in.failed[kind.GroupKind]; err == nil && aged(crd.Created) && (len(kind.Versions) > 1 || refused(failed)) {
			findings = append(findings, s.converter(kind.GroupKind, failed)...)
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
	findings = distinct(findings)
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
