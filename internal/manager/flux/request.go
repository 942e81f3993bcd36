package flux

import (
	"context"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// ForceReconcile asks Flux for one upgrade, even if it is out of retries. Where a failure of that upgrade could end in
// an uninstall, it writes nothing and returns a [manager.ProvokesError]. The error wraps [cluster.ErrChanged] if the
// owner changed since it was read.
func ForceReconcile(ctx context.Context, c *cluster.Client, o manager.Owner) error {
	if o.UninstallRisk != "" {
		return &manager.ProvokesError{Owner: o.Ref, Risk: o.UninstallRisk}
	}
	token := manager.NewToken()
	_, err := c.Patch(ctx, o.Meta, o.Annotate(map[string]string{manager.RequestedAt: token, manager.ForceAt: token})...)
	return err
}
