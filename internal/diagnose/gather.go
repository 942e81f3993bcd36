package diagnose

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// requestLimit is what a request that hangs can cost before it becomes a blind spot.
const requestLimit = 30 * time.Second

// Facts is one pass over what has been read from one cluster. Its methods do no I/O: they ask the snapshot, and note
// what could not be seen.
type Facts struct {
	*snapshot.Snapshot
	Options
	// lenient gives a Helm that may be at work the benefit of the doubt, where nobody has asked about its release.
	lenient bool
	// within has the owners whose releases are being explained.
	within map[types.UID]bool
	// dryRuns and eventReads count what the pass has asked for, so that a rule can bound it.
	dryRuns    int
	eventReads int

	blind     map[string][]string
	manifests *history.ManifestParser
}

// gather runs rules, and reads what they ask for, until they have all that they need.
func gather[T any](ctx context.Context, c cluster.Reader, options Options, rules func(*Facts) T) (result T, err error) {
	s, err := snapshot.Open(ctx, c)
	if err != nil {
		return result, err
	}
	var manifests history.ManifestParser
	return snapshot.DecideInTime(ctx, c, s, requestLimit, func(s *snapshot.Snapshot) T {
		return rules(&Facts{Snapshot: s, Options: options, within: map[types.UID]bool{}, blind: map[string][]string{}, manifests: &manifests})
	})
}
