// Package finding holds the result type that every command reports in: a refusal, a stall, a note and a diagnosis
// are all findings.
package finding

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// ID names a kind of finding. Scripts match on it, so an ID never changes once released. Each package declares its
// own as constants of this type, and docs/findings.md describes them all.
type ID string

// Finding is one thing that a user needs to know, with what it rests on and what to do about it.
type Finding struct {
	ID ID `json:"id"`
	// Object is what the finding is about, if it is about one thing.
	Object object.Ref `json:"object,omitzero"`
	// Summary is one sentence that stands alone, so it names the object itself.
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence,omitempty"`
	// Objects lists all that a finding about many objects covers. Text output folds it.
	Objects []object.Ref `json:"objects,omitempty"`
	// Flags lift a refusal. Any one of them is enough.
	Flags []string `json:"flags,omitempty"`
	// Fix says what to do in words, and Command does it.
	Fix     string         `json:"fix,omitempty"`
	Command advice.Command `json:"command,omitzero"`
	// Caution says what the fix, or the usual shortcut, can lose.
	Caution string `json:"caution,omitempty"`
	// Log is the end of a hook's log. It can hold secrets, so it is shown on a terminal only.
	Log []string `json:"-"`
	// Note is whether a diagnosis has it as worth knowing, and not as a fault.
	Note bool `json:"-"`
	// Causes are the findings behind this one. A finding with none is a root cause.
	Causes []Finding `json:"causes,omitempty"`
}

// Walk visits every finding and cause, parents first. The visitor may change them in place.
func Walk(findings []Finding, visit func(*Finding)) {
	for i := range findings {
		visit(&findings[i])
		Walk(findings[i].Causes, visit)
	}
}

// NeededFlags returns each choice of flags that the refusals ask for, once, such as "--delete-data or --keep-data".
func NeededFlags(refusals []Finding) []string {
	var choices []string
	for _, refusal := range refusals {
		if choice := strings.Join(refusal.Flags, " or "); choice != "" && !slices.Contains(choices, choice) {
			choices = append(choices, choice)
		}
	}
	return choices
}

// Count returns "1 claim" or "3 claims". The noun must take a plain s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some joins the first few of some names, and counts the rest.
func Some(names []string) string {
	const few = 3
	if len(names) <= few+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
