package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// foldAbove is how many like findings are told one by one.
const foldAbove = 3

// distinct drops findings that repeat an earlier one.
func distinct(findings []finding.Finding) []finding.Finding {
	type identity struct {
		id               finding.ID
		object, first    object.Ref
		summary, command string
	}
	var kept []finding.Finding
	for _, group := range groupBy(findings, func(f finding.Finding) identity {
		key := identity{id: f.ID, object: f.Object, summary: f.Summary, command: f.Command.String()}
		if len(f.Objects) > 0 {
			key.first = f.Objects[0]
		}
		return key
	}) {
		kept = append(kept, group[0])
	}
	return kept
}

// fold makes one finding of many that differ only in their objects. Their causes are all kept, and folded in turn.
func fold(findings []finding.Finding) []finding.Finding {
	type likeness struct {
		id     finding.ID
		kind   string
		causes string
		alone  int
	}
	var folded []finding.Finding
	alone := 0
	for _, group := range groupBy(distinct(findings), func(f finding.Finding) likeness {
		if f.ID == ConverterDead && f.Command == nil && len(f.Causes) > 0 { // One Service often converts many CRDs.
			return likeness{id: f.ID, causes: f.Evidence[0]}
		}
		if f.Objects != nil || !slices.Contains([]finding.ID{ObjectHeld, ClaimInUse, VolumeBound, NotReady, PodFailing, InProgress}, f.ID) {
			alone++
			return likeness{alone: alone}
		}
		var causes []string
		finding.Walk(f.Causes, func(cause *finding.Finding) { causes = append(causes, string(cause.ID)) })
		return likeness{id: f.ID, kind: f.Object.Kind, causes: strings.Join(sortedSet(causes), " ")}
	}) {
		if len(group) <= foldAbove {
			folded = append(folded, group...)
			continue
		}
		one := group[0]
		one.Summary += fmt.Sprintf(", and likewise %d more", len(group)-1)
		one.Causes = nil
		for _, f := range group {
			one.Objects, one.Causes = append(one.Objects, f.Object), append(one.Causes, f.Causes...)
		}
		one.Causes = fold(one.Causes)
		folded = append(folded, one)
	}
	return folded
}
