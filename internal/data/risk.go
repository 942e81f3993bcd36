package data

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// AtRisk means that a deleted claim's volume is destroyed as soon as its Pods stop.
const AtRisk finding.ID = "data-at-risk"

// ClaimsAtRisk returns the claims of a namespace that only their Pods still keep, and whose volumes are not known to be
// retained: those that are deleted or scaled away, and all if the namespace is deleted. A user who may not list claims
// gets none.
func ClaimsAtRisk(s *snapshot.Snapshot, namespace string) (claims []object.Ref) {
	if s.ListOne(snapshot.Scope{Kind: object.Claim, Namespace: namespace}) != nil {
		return nil
	}
	deleted := func() bool {
		m, err := s.Find(object.NewRef(object.Namespace, "", namespace))
		return err == nil && m.Terminating()
	}
	for _, m := range s.InNamespace(namespace) {
		if m.Is(object.Claim) && IsVolumeOrClaim(m) && (m.Terminating() || ScaledAway(m) || deleted()) {
			if _, atRisk := RiskOf(s, m.Ref); atRisk {
				claims = append(claims, m.Ref)
			}
		}
	}
	return slices.SortedFunc(slices.Values(claims), object.Compare)
}

// RiskOf says what becomes of a deleted claim's data.
func RiskOf(s *snapshot.Snapshot, claim object.Ref) (f finding.Finding, atRisk bool) {
	f = finding.Finding{
		ID: AtRisk, Object: claim, Command: advice.Recover(claim),
		Fix: "To keep the data, run this before any Pod stops. It retains the volume at once, and makes the claim again:",
	}
	switch volume, err := VolumeOf(s, claim); {
	case err != nil:
		f.Summary = fmt.Sprintf("When the Pods of %s stop, its data is destroyed, unless the reclaim policy of its volume is Retain", claim)
	case volume.Meta == nil || volume.Policy == corev1.PersistentVolumeReclaimRetain:
		return f, false
	default:
		f.Summary = fmt.Sprintf("When the Pods of %s stop, for any reason, its data is destroyed", claim)
		f.Evidence = []string{fmt.Sprintf("the reclaim policy of %s (%s) is %s", volume.Ref, volume.Size, volume.Policy)}
	}
	return f, true
}

// NoteOnRisk tells of some claims from [ClaimsAtRisk]. One command rescues them all, since each rescue waits for Pods
// that may hold another.
func NoteOnRisk(claims []object.Ref) finding.Finding {
	return finding.Finding{
		ID: AtRisk, Note: true, Objects: claims, Summary: "When the Pods of these claims stop, the claims are deleted, and their data is destroyed",
		Fix: "To keep the data, run this before any Pod stops:", Command: advice.Recover(claims...),
	}
}
