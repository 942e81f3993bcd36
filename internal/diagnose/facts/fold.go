package facts

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// foldAbove is how many like findings are told one by one.
const foldAbove = 3

// Distinct drops findings that repeat an earlier one.
func Distinct(findings []finding.Finding) []finding.Finding {
	type identity struct {
		id               finding.ID
		object, first    object.Ref
		summary, command string
	}
	var kept []finding.Finding
	for _, group := range GroupBy(findings, func(f finding.Finding) identity {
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

// FoldAlike makes one finding of many that have the same likeness, unless that is empty. Their causes are all kept, and
// folded in turn.
func FoldAlike(findings []finding.Finding, likeness func(finding.Finding) string) []finding.Finding {
	var folded []finding.Finding
	alone := 0
	for _, group := range GroupBy(Distinct(findings), func(f finding.Finding) string {
		alone++
		return cmp.Or(likeness(f), strconv.Itoa(alone))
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
		one.Causes = FoldAlike(one.Causes, likeness)
		folded = append(folded, one)
	}
	return folded
}
