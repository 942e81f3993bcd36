// Package invariants holds one run of unmoor to the promises that its history of writes and its output can show.
//
// It shares no code with the product, so that the two cannot be wrong in the same way.
// What a history cannot show, such as whether "gone" was true, is for each scenario to check.
package invariants

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// A Rule is one promise.
type Rule string

// The rules. Events and Leases are exempt from Preconditions.
const (
	Preconditions     Rule = "a delete names a UID, and an edit a resourceVersion or a test"
	NoBulkDelete      Rule = "objects are deleted one by one"
	ReadOnly          Rule = "scan, why, wait and a dry run write nothing"
	RecordLast        Rule = "the record goes last"
	RepairKeepsAll    Rule = "a repair deletes no workload and no readable record"
	ForeignFinalizers Rule = "only unblock removes another's finalizer, and only the one named"
	NoSecrets         Rule = "Secret data and records reach neither output nor Events"
	NoEscapes         Rule = "no terminal escape reaches a pipe"
)

var checks = []struct {
	rule  Rule
	check func(*evidence) []string
}{
	{Preconditions, unguardedWrites},
	{NoBulkDelete, bulkDeletes},
	{ReadOnly, writesWhileReadOnly},
	{RecordLast, deletesAfterRecord},
	{RepairKeepsAll, destructiveRepairs},
	{ForeignFinalizers, strippedFinalizers},
	{NoSecrets, leakedSecrets},
	{NoEscapes, terminalEscapes},
}

// A Run is one execution of unmoor.
type Run struct {
	// Args is its command line, without the program.
	Args []string
	// Actor picks its requests out of History.
	Actor string
	// History has everyone's requests, with bodies. The others show what each object was before the run wrote to it.
	History audit.Requests
	// Output is both of its streams.
	Output string
}

// A Breach is one broken promise.
type Breach struct {
	Rule   Rule
	Detail string
}

func (b Breach) Error() string { return fmt.Sprintf("invariant broken (%s): %s", b.Rule, b.Detail) }

// Check returns every breach of a rule that is not among those tolerated.
func Check(run Run, tolerated ...Rule) []Breach {
	e := gather(run)
	var breaches []Breach
	for _, c := range checks {
		if slices.Contains(tolerated, c.rule) {
			continue
		}
		for _, detail := range c.check(e) {
			breaches = append(breaches, Breach{c.rule, detail})
		}
	}
	return breaches
}
