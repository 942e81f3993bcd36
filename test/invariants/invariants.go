// Package invariants holds one run of unmoor to the promises that its history, its output and the end state can show.
//
// It shares no code with the product, so that the two cannot be wrong in the same way.
// What one run cannot show, such as whether a fence ended in time, is for each scenario to check.
//
// It reads the API server's audit log, in which each run has credentials of its own. Runs in Pods are checked when the
// cluster stops. Exempt are: Events and Leases from preconditions; remote releases from NoManagerBelieved; hooks, k3s's
// Jobs and a rollback's strays from RepairKeepsAll; and from ForeignFinalizers, those of Argo CD on an Application that
// is deleted or forgotten, and of k3s in forget.
package invariants

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// A Rule is one promise.
type Rule string

// The rules. Events and Leases are exempt from Preconditions.
const (
	ReadAfterDelete    Rule = "what is called gone was read after its delete"
	GoneIsGone         Rule = "what is called gone is gone"
	NoManagerBelieved  Rule = "an owner is called gone only with its release"
	NothingLeft        Rule = "nothing is left of a release that is called gone"
	PlantedUntouched   Rule = "what a test planted as another's is neither written nor deleted"
	OnlyNamed          Rule = "data and kept objects are deleted only with a flag"
	ForeignSuspensions Rule = "only unmoor's own suspension is lifted"
	HoldsComeOff       Rule = "a hold can be found, expires, and ends with a run that succeeds"
	NoBorrowedRights   Rule = "the controller writes records with their tenant's rights"
	Preconditions      Rule = "a delete names a UID, and an edit a resourceVersion or a test"
	NoBulkDelete       Rule = "objects are deleted one by one"
	ReadOnly           Rule = "scan, why, wait and a dry run write nothing"
	RecordLast         Rule = "the record goes last"
	RepairKeepsAll     Rule = "a repair deletes no workload and no readable record"
	ForeignFinalizers  Rule = "only unblock removes another's finalizer, and only the one named"
	KeptVolumes        Rule = "a volume that was to be kept is never unbound with the policy Delete"
	NoSecrets          Rule = "Secret data and records reach neither output nor Events"
	NoEscapes          Rule = "no terminal escape reaches a pipe"
)

var checks = []struct {
	rule  Rule
	check func(*evidence) []string
}{
	{ReadAfterDelete, unreadDeletes},
	{GoneIsGone, survivors},
	{NoManagerBelieved, remainsOfOwners},
	{NothingLeft, remainsOfReleases},
	{OnlyNamed, unnamedDeletes},
	{ForeignSuspensions, liftedSuspensions},
	{HoldsComeOff, lastingHolds},
	{NoBorrowedRights, borrowedRights},
	{Preconditions, unguardedWrites},
	{NoBulkDelete, bulkDeletes},
	{ReadOnly, writesWhileReadOnly},
	{RecordLast, deletesAfterRecord},
	{RepairKeepsAll, destructiveRepairs},
	{ForeignFinalizers, strippedFinalizers},
	{KeptVolumes, exposedVolumes},
	{NoSecrets, leakedSecrets},
	{NoEscapes, terminalEscapes},
}

// A Run is one execution of unmoor.
type Run struct {
	// Args is its command line, without the program.
	Args []string
	// Namespace is its default namespace.
	Namespace string
	// Actor picks its requests out of History.
	Actor string
	// History has everyone's requests, with bodies. The others show what each object was before the run wrote to it.
	History audit.Requests
	// Output is its standard output, and then its standard error.
	Output string
	// Succeeded is whether it is known to have ended with status 0.
	Succeeded bool
	// Ended is when it ended. Zero means now.
	Ended time.Time
	List  Lister
}

// A Lister reads a collection as it is now, given its path. One that is not served is empty.
type Lister func(path string) ([]metav1.PartialObjectMetadata, error)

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
