package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// needsCare reports whether an owner's fence, term or suspension is not as it should be at rest.
func (r *reconciler) needsCare(o manager.Owner) bool {
	if o.Terminating() {
		return hold.Marked(o)
	}
	guard := r.policyFor(o).guard
	return leftOver(o) || guard != hold.Fenced(o.Meta) || guard && r.lacksGrant(o)
}

// leftOver reports whether an owner carries more of unmoor's than a standing fence.
func leftOver(o manager.Owner) bool {
	_, hasTerm := hold.TermOn(o.Meta)
	return hasTerm || hold.SuspensionOf(o) == hold.Ours
}

func (r *reconciler) lacksGrant(o manager.Owner) bool {
	return o.Admin && r.adminJobs() && len(r.cache.grants.with(o.Ref)) == 0
}

// settleFence lifts a hold whose holder is gone, and puts the standing fence on or takes it off.
func (r *reconciler) settleFence(ctx context.Context, o manager.Owner) (time.Duration, error) {
	n := r.memory.of(o.Ref, o.UID)
	guard := r.policyFor(o).guard
	if err := r.Rights.Check(o); guard && err != nil {
		r.warn(ctx, n, o.Meta, reasonRestricted, "It is not guarded: "+err.Error())
		guard = false
	}
	if guard && o.TooOld != "" {
		r.warn(ctx, n, o.Meta, reasonUnguarded, "It is not guarded: "+o.TooOld)
		guard = false
	}
	var err error
	switch h := r.keeper.Adopt(o); {
	case !guard:
		err = h.Drop(ctx)
	case leftOver(o):
		if err = h.Release(ctx); err == nil {
			err = r.keeper.Stand(ctx, h.Owner())
		}
	default:
		err = r.keeper.Stand(ctx, o)
	}
	if err == nil && leftOver(o) {
		logr.FromContextOrDiscard(ctx).Info("Removed a hold whose holder is gone")
	}
	if provokes := new(manager.ProvokesError); errors.As(err, &provokes) {
		// A change to the records wakes the controller. One to a HelmChartConfig does not.
		if later, quiet := r.settling(o); quiet {
			return later, nil
		}
		r.warn(ctx, n, o.Meta, reasonUnguarded, fmt.Sprintf("Its fence is left as it is until the release is deployed: %v", err))
		return time.Minute, nil
	}
	if err == nil && guard && o.Admin && r.adminJobs() {
		_, err = r.jobs.Granted(ctx, o)
	}
	return 0, err
}

// settling reports whether an owner's newest record is so young that its manager is probably still at work.
func (r *reconciler) settling(o manager.Owner) (time.Duration, bool) {
	release := r.cache.history(o.Release(), o.Driver)
	if len(release.Records) == 0 {
		return r.OlderThan + time.Second, true
	}
	later := release.Newest().Written.Add(o.Timeout).Sub(r.client.Now())
	return later, later > 0
}
