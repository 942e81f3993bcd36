package owners

import (
	"cmp"
	"context"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// Client returns the client that reaches an owner's release: c itself, or one for the remote cluster, where like Flux
// it acts as spec.serviceAccountName if there is one.
func Client(ctx context.Context, c *cluster.Client, o manager.Owner) (*cluster.Client, error) {
	if !o.Remote {
		return c, nil
	}
	return Remote(ctx, c, o)
}

// Remote returns a client for the cluster of a remote owner, as [Client] does.
func Remote(ctx context.Context, c cluster.Reader, o manager.Owner) (*cluster.Client, error) {
	remote, err := o.Manager.Dial(ctx, c, o)
	if err != nil || o.ServiceAccount == "" {
		return remote, err
	}
	return remote.Impersonate(o.User(o.ServiceAccount))
}

// ClientAs is [Client] with the rights of the owner's ServiceAccount, else of the default one, in either cluster.
// With neither it impersonates nobody.
func ClientAs(ctx context.Context, c *cluster.Client, o manager.Owner, defaultAccount string) (*cluster.Client, error) {
	if o.Remote {
		var err error
		if c, err = o.Manager.Dial(ctx, c, o); err != nil {
			return nil, err
		}
	}
	if account := cmp.Or(o.ServiceAccount, defaultAccount); account != "" {
		return c.Impersonate(o.User(account))
	}
	return c, nil
}
