package rules

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
)

// fold makes one finding of many that differ only in their objects.
func fold(findings []finding.Finding) []finding.Finding {
	return facts.FoldAlike(findings, func(f finding.Finding) string {
		if f.ID == ConverterDead && f.Command.IsZero() && len(f.Causes) > 0 { // One Service often converts many CRDs.
			return fmt.Sprintln(f.ID, f.Evidence[0])
		}
		if f.Objects != nil || !slices.Contains([]finding.ID{ObjectHeld, ClaimInUse, VolumeBound, controllers.NotReady, controllers.PodFailing, InProgress}, f.ID) {
			return ""
		}
		var causes []string
		finding.Walk(f.Causes, func(cause *finding.Finding) { causes = append(causes, string(cause.ID)) })
		return fmt.Sprintln(f.ID, f.Object.Kind, facts.SortedSet(causes))
	})
}
