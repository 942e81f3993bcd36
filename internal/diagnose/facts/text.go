package facts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// briefLength bounds one message from the cluster.
const briefLength = 300

// Brief shortens text from the cluster.
func Brief(text string) string {
	runes := []rune(strings.TrimSpace(object.Clean(text)))
	if len(runes) > briefLength {
		return string(runes[:briefLength]) + "…"
	}
	return string(runes)
}

// SomeRefs names the first few objects, and counts the rest.
func SomeRefs(refs []object.Ref) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.String()
	}
	return finding.Some(names)
}

// About begins a finding on one object or on several of one kind, with the predicate that fits their number.
func About(id finding.ID, refs []object.Ref, one, many string) finding.Finding {
	if len(refs) == 1 {
		return finding.Finding{ID: id, Object: refs[0], Summary: refs[0].String() + " " + one}
	}
	kind := refs[0].Kind + " "
	if slices.ContainsFunc(refs, func(ref object.Ref) bool { return ref.Kind != refs[0].Kind }) {
		kind = ""
	}
	return finding.Finding{ID: id, Objects: refs, Summary: fmt.Sprintf("%d %sobjects %s", len(refs), kind, many)}
}
