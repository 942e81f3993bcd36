package rules

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// OwnerCycle means that objects which own each other each wait for the other to be deleted first.
const OwnerCycle finding.ID = "owner-cycle"

// dependents explains a foreground deletion, which waits for every dependent that has blockOwnerDeletion.
func dependents(s *facts.Facts, owner facts.Detail, at place) []finding.Finding {
	s.ContentsOf(owner.Namespace)
	var findings []finding.Finding
	var blocking []*object.Meta
	for _, m := range s.Dependents(owner.UID) {
		i := slices.IndexFunc(m.Owners, func(r metav1.OwnerReference) bool {
			return r.UID == owner.UID && r.BlockOwnerDeletion != nil && *r.BlockOwnerDeletion
		})
		switch {
		case i < 0:
		case slices.Contains(at.path, m.UID) && slices.Contains(m.Finalizers, metav1.FinalizerDeleteDependents):
			findings = append(findings, ownerCycle(owner, m, i))
		default:
			blocking = append(blocking, m)
		}
	}
	if findings = append(findings, deletions(s, s.Detailed(blocking), at)...); len(findings) > 0 {
		return findings
	}
	return collectorBlockers(s, owner)
}

func ownerCycle(owner facts.Detail, dependent *object.Meta, reference int) finding.Finding {
	return finding.Finding{
		ID: OwnerCycle, Object: dependent.Ref,
		Summary: fmt.Sprintf("%s waits for its dependent %s, which in turn waits for it", owner.Ref, dependent.Ref),
		Fix:     "Make one reference non-blocking. The objects are then deleted, and their other finalizers still run:",
		Command: advice.StopBlocking(dependent.Ref, reference, owner.UID),
	}
}

// collectorBlockers finds what may keep the garbage collector from an object that has waited too long for it.
func collectorBlockers(s *facts.Facts, d facts.Detail) []finding.Finding {
	if !s.Overdue(d.Deleted) {
		return nil
	}
	return brokenAPIs(s, s.ContentsOf(d.Namespace))
}
