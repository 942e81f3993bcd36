package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/drain"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// keptForLifting is the part of a drain that the listing may not use. The API server needs most of the rest to list 50,000 owners.
const keptForLifting = 5 * time.Second

// drain waits for the reconcilers, so that none takes a hold behind its back, and then gives up the repair holds.
func (r *reconciler) drain(ctx context.Context) {
	stopped := make(chan struct{})
	go func() {
		r.working.Lock() // It is never unlocked: no reconcile may begin after this.
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(drain.StopBound):
		r.log.Info("Draining although a reconciler has not stopped", "waited", drain.StopBound.String())
	}
	ctx, cancel := context.WithTimeout(ctx, r.DrainTimeout)
	defer cancel()
	drainer := &drain.Drainer{Keeper: r.keeper, Reach: r.Rights.Reach}
	listing, stop := context.WithTimeout(ctx, r.DrainTimeout-min(r.DrainTimeout/2, keptForLifting))
	defer stop()
	held, err := drainer.List(listing)
	if err != nil {
		// The cache lacks at most the holds of the last moments, and each is read again before it is lifted.
		for _, o := range r.cache.owners() {
			if drainer.Lifts(*o) && !slices.ContainsFunc(held, func(listed manager.Owner) bool { return listed.Ref == o.Ref }) {
				held = append(held, *o)
			}
		}
	}
	var left []string
	for _, result := range drainer.Lift(ctx, held, time.Time{}) {
		if result.Outcome == drain.NotReleased {
			left = append(left, fmt.Sprintf("%s (%s): %s", result.Owner, result.Release, result.Why))
		}
	}
	switch {
	case err != nil:
		r.log.Error(err, "The listing of owners went unanswered, so the drain may have left holds; unmoor sweep removes them", "left", left)
	case len(left) > 0:
		r.log.Error(errors.New("not every hold was removed"), "The drain left holds; the next leader or unmoor sweep removes them", "left", left)
	default:
		r.log.Info("Drained", "holds", len(held))
	}
}
