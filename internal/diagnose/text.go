package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// briefLength bounds one message from the cluster.
	briefLength = 300
	// foldAbove is how many like things are told one by one.
	foldAbove = 3
)

func brief(text string) string {
	runes := []rune(strings.TrimSpace(object.Clean(text)))
	if len(runes) > briefLength {
		return string(runes[:briefLength]) + "…"
	}
	return string(runes)
}

func forbidden(err error) bool {
	return apierrors.IsForbidden(err)
}

func (s *snapshot) age(since time.Time) string {
	return duration.HumanDuration(max(s.now.Sub(since), 0))
}

// overdue reports whether something has had its time. A Pod's deletion counts from the end of its grace period.
func (s *snapshot) overdue(since time.Time) bool {
	return s.olderThan(since, s.OlderThan)
}

func (s *snapshot) olderThan(since time.Time, age time.Duration) bool {
	const lag = 2 * time.Second // The server's clock is read to the second, and a moment ago.
	return s.now.Add(lag).Sub(since) >= age
}

// Some joins the first few of some names, and counts the rest.
func Some(names []string) string {
	if len(names) <= foldAbove+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:foldAbove], ", "), len(names)-foldAbove)
}

func someRefs(refs []object.Ref) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.String()
	}
	return Some(names)
}

// about begins a finding on one object or on several of one kind, with the predicate that fits their number.
func about(id finding.ID, refs []object.Ref, one, many string) finding.Finding {
	if len(refs) == 1 {
		return finding.Finding{ID: id, Object: refs[0], Summary: refs[0].String() + " " + one}
	}
	return finding.Finding{ID: id, Objects: refs, Summary: fmt.Sprintf("%d %s objects %s", len(refs), refs[0].Kind, many)}
}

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
