package run

import (
	"context"

	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// remoteError is the stall of a teardown in another cluster.
type remoteError struct {
	unit  *cascade.Unit
	stall *Stall
}

func (e *remoteError) Error() string {
	return "the teardown stalled in the remote cluster of " + e.unit.Ref().String()
}

func (r *run) runRemote(ctx context.Context, step plan.Step) error {
	result, err := Run(ctx, r.plan.Remotes[step.Remote], r.Tools)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Gone = append(r.result.Gone, result.Gone...)
	r.result.Releases = append(r.result.Releases, result.Releases...)
	r.result.Left = append(r.result.Left, result.Left...)
	r.result.Unverified = append(r.result.Unverified, result.Unverified...)
	if result.Stall != nil {
		return &remoteError{step.Units[0], result.Stall}
	}
	return nil
}
