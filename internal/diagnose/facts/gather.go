// Package facts gathers what a diagnosis goes by. Only what a rule asks for is read, and a read that fails is a blind
// spot, never an error.
package facts

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Options adjust a diagnosis.
type Options struct {
	Driver history.Driver
	// OlderThan is how long a deletion or a lock is taken to be merely slow. See [DefaultOlderThan].
	OlderThan time.Duration
	// Remote follows HelmReleases into the clusters that their kubeConfig names.
	Remote bool
	// Deleting says that the targets should be gone, so that one which is not being deleted is a symptom too.
	Deleting bool
	// TryUpgrades sends a failed revision as dry runs. It is for a person who has named the release: whoever wrote the
	// record chooses what is sent, with the user's rights.
	TryUpgrades bool
}

// requestLimit is what a request that hangs can cost before it becomes a blind spot.
const requestLimit = 30 * time.Second

// Facts is one pass over what has been read from one cluster. Its methods do no I/O: they ask the snapshot, and note
// what could not be seen.
type Facts struct {
	*snapshot.Snapshot
	Options
	// Lenient gives a Helm that may be at work the benefit of the doubt, where nobody has asked about its release.
	Lenient bool
	// Within has the owners whose releases are being explained.
	Within map[types.UID]bool
	// DryRuns and eventReads count what the pass has asked for, so that a rule can bound it.
	DryRuns    int
	EventReads int

	blind     map[string][]string
	Manifests *history.ManifestParser
}

// Gather runs rules, and reads what they ask for, until they have all that they need.
func Gather[T any](ctx context.Context, c cluster.Reader, options Options, rules func(*Facts) T) (result T, err error) {
	s, err := snapshot.Open(ctx, c)
	if err != nil {
		return result, err
	}
	var manifests history.ManifestParser
	return snapshot.DecideInTime(ctx, c, s, requestLimit, func(s *snapshot.Snapshot) T {
		return rules(&Facts{Snapshot: s, Options: options, Within: map[types.UID]bool{}, blind: map[string][]string{}, Manifests: &manifests})
	})
}
