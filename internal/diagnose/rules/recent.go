package rules

import (
	"maps"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/recovery"
)

// TooRecent notes the locks and deletions that a scan does not judge yet.
const TooRecent finding.ID = "too-recent"

// Scan finds what is stuck or leaked in a namespace, or in the cluster if that is empty. What may still be under way is
// named in one note.
func Scan(s *facts.Facts, namespace string) []finding.Finding {
	in := s.ContentsOf(namespace)
	if listsPending(s, in) {
		return nil
	}
	var findings []finding.Finding
	recent := map[object.Ref]bool{}
	for _, f := range scanNamespace(s, namespace, s.OlderThan) {
		if !Slow(f) {
			findings = append(findings, f)
		} else if f.Object.Is(object.Release, object.Namespace, object.CRD) {
			recent[f.Object] = true
		}
	}
	releases, _ := s.Releases(namespace, s.Driver)
	for _, r := range facts.Where(releases, func(r history.Release) bool { return !s.Overdue(r.Newest().Written) && recovery.MayBeWedged(r) }) {
		recent[r.Ref()] = true
	}
	var withClaims []string
	for _, m := range in.Objects {
		if m.Is(object.Claim) {
			withClaims = append(withClaims, m.Namespace)
		}
		// Pods are deleted all the time, so an object counts only if it waits for a controller.
		if m.Terminating() && !s.Overdue(m.Deleted) && (m.Is(object.Namespace, object.CRD) || len(m.OutsideFinalizers()) > 0) {
			recent[m.Ref] = true
		}
	}
	finding.Walk(findings, func(f *finding.Finding) { delete(recent, f.Object) })
	if findings = withRisks(s, findings, withClaims...); len(recent) == 0 {
		return findings
	}
	const why = " locked or being deleted, and it is too early to call that stuck"
	refs := slices.SortedFunc(maps.Keys(recent), object.Compare)
	note := facts.About(TooRecent, refs, "is"+why, "are"+why)
	note.Note, note.Fix, note.Command = true, "To judge them now, run why on each:", advice.Why(refs[0])
	return append(findings, note)
}
