package controller

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/unmoor-dev/unmoor/internal/history"
)

// allowance is the memory that each worker may take for records. Beyond it, workers take turns.
const allowance = 4 << 20

// recordLimits are for one reconcile, and fit the chart's memory limit whatever records tenants forge. The turn is given
// back when the context ends.
func recordLimits(ctx context.Context, heavy chan struct{}) history.Limits {
	var taken atomic.Int64
	takeTurn := sync.OnceValue(func() error {
		select {
		case heavy <- struct{}{}:
			context.AfterFunc(ctx, func() { <-heavy })
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return history.Limits{Record: 16 << 20, Release: 32 << 20, Page: 10, Charge: func(bytes int) error {
		if taken.Add(int64(bytes)) <= allowance {
			return nil
		}
		return takeTurn()
	}}
}
