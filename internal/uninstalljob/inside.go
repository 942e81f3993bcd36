package uninstalljob

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// ErrNoMandate means that a Job's owner no longer asks for an uninstall, so that the Job must not go on.
var ErrNoMandate = errors.New("the uninstall is not wanted")

// Mandate returns a Job's owner if it is still that very object, being deleted and fenced, and if no other owner has
// taken its release. Otherwise the error wraps [ErrNoMandate], unless one of these could not be read.
func Mandate(ctx context.Context, c *cluster.Client, ref object.Ref, uid types.UID) (manager.Owner, error) {
	o, err := owners.Get(ctx, c, ref)
	switch {
	case errors.Is(err, cluster.ErrAbsent), err == nil && o.UID != uid:
		return o, fmt.Errorf("%w: the %s with UID %s is gone", ErrNoMandate, ref, uid)
	case err != nil:
		return o, err
	case !o.Terminating() || !hold.Fenced(o.Meta):
		return o, fmt.Errorf("%w: %s is not being deleted under a fence", ErrNoMandate, ref)
	case o.Suspended:
		return o, fmt.Errorf("%w: %s is suspended", ErrNoMandate, ref)
	}
	successor, taken, err := owners.Successor(ctx, c, o)
	if taken {
		return o, fmt.Errorf("%w: %s has taken %s", ErrNoMandate, successor.Ref, o.Release())
	}
	return o, err
}

// WhileMandated returns a context that ends, with the reason as its cause, once [Mandate] no longer holds. It does not
// count on the controller to stop the Job, since that may be down.
func WhileMandated(ctx context.Context, c *cluster.Client, o manager.Owner) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	// The owner is watched, since a successor of the same name can follow it at once. Rivals are polled for.
	go func() {
		err := owners.Keeper(c, "").Adopt(o).Until(ctx, func(manager.Owner) bool { return false })
		cancel(fmt.Errorf("%w: %s", ErrNoMandate, err.Error()))
	}()
	go func() {
		const every = 5 * time.Second
		// Each look lists all owners, so in a large fleet it may take a tenth of the time at most.
		for took := time.Duration(0); ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(max(every, 10*took)):
			}
			began := time.Now()
			_, err := Mandate(ctx, c, o.Ref, o.UID)
			if took = time.Since(began); errors.Is(err, ErrNoMandate) {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// RemoveBelongings deletes what a manager made for an owner that acts as an admin, and left. A Job does this first: none of it is needed any
// more, and a cluster-admin binding must not outlive an owner whose fence is taken off by force.
func RemoveBelongings(ctx context.Context, c *cluster.Client, o manager.Owner) ([]object.Ref, error) {
	if !o.Admin {
		return nil, nil // Its manager removes them, also when it skips the uninstall.
	}
	live, err := owners.Belongings(ctx, c, o)
	var removed []object.Ref
	for _, m := range live {
		if err := c.Delete(ctx, m); err != nil && !errors.Is(err, cluster.ErrAbsent) {
			return removed, err
		}
		removed = append(removed, m.Ref)
	}
	return removed, err
}
