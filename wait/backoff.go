package wait

import (
	"context"
	"math/rand/v2"
	"time"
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

// backoff spaces out polls and retries. The zero value is ready to use.
type backoff struct{ next time.Duration }

// pause sleeps, longer each time, and reports whether ctx is still live.
func (b *backoff) pause(ctx context.Context) bool {
	b.next = min(max(2*b.next, firstPause), lastPause)
	// Jitter keeps scopes that failed together from retrying together.
	timer := time.NewTimer(b.next - rand.N(b.next/4))
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
