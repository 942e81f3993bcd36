package wait

import (
	"context"
	"math"
	"time"

	utilwait "k8s.io/apimachinery/pkg/util/wait"
)

const (
	firstPause = 50 * time.Millisecond
	lastPause  = 2 * time.Second

	// readTimeout abandons a request that a dead connection has swallowed.
	readTimeout = time.Minute
	// watchTimeout does the same for a watch. The list that follows also
	// renews verdicts that depend on the time or on other objects.
	watchTimeout = time.Minute
	// replayTimeout bounds the search for a vanished object's outcome.
	replayTimeout = 10 * time.Second
	// refusalGrace lets a new RoleBinding take effect before a refusal counts.
	refusalGrace = 2 * time.Second
)

// Jitter keeps scopes that failed together from retrying together. With it, no pause is longer than lastPause.
var pauses = utilwait.Backoff{Duration: firstPause, Factor: 2, Jitter: 0.25, Cap: lastPause * 4 / 5, Steps: math.MaxInt}

// backoff spaces out polls and retries. The zero value is ready to use.
type backoff struct{ delay utilwait.DelayFunc }

// pause sleeps, longer each time, and reports whether ctx is still live.
func (b *backoff) pause(ctx context.Context) bool {
	if b.delay == nil {
		b.delay = pauses.DelayFunc()
	}
	return b.delay.Until(ctx, false, true, func(context.Context) (bool, error) { return true, nil }) == nil
}
