package flux

import (
	"context"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// RequestReconcile asks Flux to look at a HelmRelease now. It returns the token that [manager.Owner.HandledToken]
// takes once Flux has. The error wraps [cluster.ErrChanged] if the owner changed since it was read.
func RequestReconcile(ctx context.Context, c *cluster.Client, o manager.Owner) (string, error) {
	token := manager.NewToken()
	_, err := c.Patch(ctx, o.Meta, o.Annotate(map[string]string{manager.RequestedAt: token})...)
	return token, err
}

// ForceReconcile is [RequestReconcile] for one upgrade, even if Flux is out of retries. Where a failure of that
// upgrade could end in an uninstall, it writes nothing and returns a [manager.ProvokesError].
func ForceReconcile(ctx context.Context, c *cluster.Client, o manager.Owner) (string, error) {
	if o.UninstallRisk != "" {
		return "", &manager.ProvokesError{Owner: o.Ref, Risk: o.UninstallRisk}
	}
	token := manager.NewToken()
	_, err := c.Patch(ctx, o.Meta, o.Annotate(map[string]string{manager.RequestedAt: token, manager.ForceAt: token})...)
	return token, err
}
