package owners

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manager/flux"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// SeveralError means that more than one owner names a release, so that no one manager's rules apply to it.
type SeveralError struct {
	Release object.Ref
	Owners  []object.Ref
}

func (e *SeveralError) Error() string {
	names := make([]string, len(e.Owners))
	for i, owner := range e.Owners {
		names[i] = owner.String()
	}
	return fmt.Sprintf("%s has %d owners: %s", e.Release, len(names), strings.Join(names, ", "))
}

// Of returns the owner of a release of the local cluster, if the listing has one. The error is a [SeveralError].
func (l Listing) Of(release object.Ref) (owner manager.Owner, found bool, err error) {
	var refs []object.Ref
	for _, o := range l.Owners {
		if o.Manages(release) {
			owner, refs = o, append(refs, o.Ref)
		}
	}
	if len(refs) > 1 {
		return manager.Owner{}, false, &SeveralError{Release: release, Owners: refs}
	}
	return owner, len(refs) == 1, nil
}

// Client returns the client that reaches an owner's release: c itself, or one for the remote cluster, where like Flux
// it acts as spec.serviceAccountName if there is one. The error wraps [flux.ErrRemote] if that cluster is unknown.
func Client(ctx context.Context, c *cluster.Client, o manager.Owner) (*cluster.Client, error) {
	if !o.Remote {
		return c, nil
	}
	return ClientAs(ctx, c, o, "")
}

// ClientAs is [Client] with the rights of the owner's ServiceAccount, else of the default one, in either cluster.
// With neither it impersonates nobody.
func ClientAs(ctx context.Context, c *cluster.Client, o manager.Owner, defaultAccount string) (*cluster.Client, error) {
	if o.Remote {
		var err error
		if c, err = flux.Remote(ctx, c, o); err != nil {
			return nil, err
		}
	}
	if account := cmp.Or(o.ServiceAccount, defaultAccount); account != "" {
		return c.Impersonate(o.User(account))
	}
	return c, nil
}
