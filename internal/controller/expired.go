package controller

import (
	"context"
	"time"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/uninstalljob"
)

// liftExpired is all that the controller does for an owner whose manager applies objects itself: it lifts the hold of a
// command that has died. It deletes nothing.
func (r *reconciler) liftExpired(ctx context.Context, ref object.Ref) (time.Duration, error) {
	if cached, found := r.cache.owner(ref); !found || !hold.Marked(*cached) {
		r.memory.forget(ref)
		return 0, nil
	}
	o, err := owners.Get(ctx, r.client, ref)
	if cluster.Absent(err) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	now, h := r.client.Now(), r.keeper.Adopt(o)
	if term, _ := hold.TermOn(o.Meta); term.Commanded(now) {
		return term.Expires.Sub(now) + time.Second, nil
	}
	if !o.Terminating() || !hold.Fenced(o.Meta) {
		return 0, h.Drop(ctx)
	}
	if left := o.Deleted.Add(r.FenceTimeout).Sub(now); left > 0 {
		return left + time.Second, nil
	}
	r.warn(ctx, r.memory.of(ref, o.UID), o.Meta, uninstalljob.ReasonLetGo, uninstalljob.LetGoMessage(o, uninstalljob.Disarmed))
	return 0, h.LiftFence(ctx)
}
