package recovery

import (
	"context"
	"errors"
	"reflect"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// takeAttempts bounds how often one plan tries to take its hold.
const takeAttempts = 4

// takeHold tries again if only the manager's progress has been written since the plan. Flux reports on a wedged
// release without pause, and planning again for each report would use up a run's attempts.
func (a *applier) takeHold(ctx context.Context, take func(context.Context, manager.Owner) (*hold.Hold, error)) (*hold.Hold, error) {
	owner := *a.owner
	for attempt := 1; ; attempt++ {
		taken, err := take(ctx, owner)
		if !errors.Is(err, cluster.ErrChanged) || attempt == takeAttempts {
			return taken, err
		}
		live, readErr := owners.Get(ctx, a.Keeper.Client, owner.Ref)
		owner.ResourceVersion, owner.Ready, owner.HandledToken = live.ResourceVersion, live.Ready, live.HandledToken
		if readErr != nil || !reflect.DeepEqual(live, owner) {
			return nil, err
		}
	}
}
