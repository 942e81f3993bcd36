package owners

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// ErrRestricted means that nothing says whose rights a HelmRelease has, so unmoor lends it none of its own.
var ErrRestricted = errors.New("it has no spec.serviceAccountName, and unmoor has neither --default-service-account nor --unrestricted")

// Rights say as whom unmoor acts for an owner when no person asked it to. They should match Flux's own flags.
type Rights struct {
	DefaultAccount string
	// Unrestricted says that Flux acts as an admin for a HelmRelease that has no account.
	Unrestricted bool
}

// Confined reports whether unmoor may do no more for an owner than repair records in the owner's namespace.
func (r Rights) Confined(o manager.Owner) bool {
	return !o.Admin && !o.Remote && r.account(o) == "" && !r.Unrestricted
}

// NeedsAdmin reports whether an owner has neither an account nor a kubeconfig to uninstall with.
func (r Rights) NeedsAdmin(o manager.Owner) bool {
	return o.Admin || !o.Remote && r.account(o) == ""
}

// Check returns an error that wraps [ErrRestricted] if unmoor may not even read the owner's records.
func (r Rights) Check(o manager.Owner) error {
	if r.Confined(o) && o.StorageNamespace != o.Namespace {
		return fmt.Errorf("%s stores its release in namespace %s, but %w", o.Ref, o.StorageNamespace, ErrRestricted)
	}
	return nil
}

// Reach returns the client with which to work on an owner's release. An account that is missing is an error, and
// never a reason to use other rights. A HelmChart gets c itself: k3s removes its account before unmoor's work begins.
func (r Rights) Reach(ctx context.Context, c *cluster.Client, o manager.Owner) (*cluster.Client, error) {
	if err := r.Check(o); err != nil {
		return nil, err
	}
	switch account := r.account(o); {
	case o.Admin:
		return c, nil
	case r.Confined(o):
		return c.Confine(o.Namespace)
	case account != "" && !o.Remote:
		// A binding outlives its account, and impersonation would still use it.
		if _, err := c.GetMeta(ctx, object.NewRef(object.ServiceAccount, o.Namespace, account)); errors.Is(err, cluster.ErrAbsent) {
			return nil, fmt.Errorf("acting as the account of %s: %s", o.Ref, err.Error()) // It must not pass for an absent release.
		} else if err != nil {
			return nil, fmt.Errorf("acting as the account of %s: %w", o.Ref, err)
		}
	}
	return ClientAs(ctx, c, o, r.DefaultAccount)
}

// Flags returns the flags that give another process the same rights.
func (r Rights) Flags() []string {
	var flags []string
	if r.DefaultAccount != "" {
		flags = append(flags, "--default-service-account="+r.DefaultAccount)
	}
	if r.Unrestricted {
		flags = append(flags, "--unrestricted")
	}
	return flags
}

func (r Rights) account(o manager.Owner) string {
	return cmp.Or(o.ServiceAccount, r.DefaultAccount)
}
