package rules

import (
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
)

// Slow reports whether every root cause of a finding is only time.
func Slow(f finding.Finding) bool {
	if len(f.Causes) == 0 {
		return f.ID == InProgress
	}
	// A fault stays one, whatever else is under way beneath it.
	symptom := []finding.ID{InProgress, ObjectHeld, NamespaceTerminating, CRDTerminating, ClaimInUse, VolumeBound, ReleaseUnhealthy}
	return slices.Contains(symptom, f.ID) && AllSlow(f.Causes)
}

// AllSlow reports whether [Slow] is true of every finding.
func AllSlow(findings []finding.Finding) bool {
	return !slices.ContainsFunc(findings, func(f finding.Finding) bool { return !Slow(f) })
}
