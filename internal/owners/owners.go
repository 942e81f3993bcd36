// Package owners is the one door to both managers: it reads owners of either kind, finds the owner of a release, and
// gives the client that reaches an owner's release.
package owners

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manager/flux"
	"github.com/unmoor-dev/unmoor/internal/manager/k3s"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Kinds returns the kinds of owner.
func Kinds() []schema.GroupKind {
	return []schema.GroupKind{object.HelmRelease, object.HelmChart}
}

// Is reports whether a ref names an owner.
func Is(ref object.Ref) bool {
	return ref.Is(Kinds()...)
}

// Get reads one owner. If it does not exist, the error wraps [cluster.ErrAbsent].
func Get(ctx context.Context, c cluster.Reader, ref object.Ref) (manager.Owner, error) {
	u, err := c.GetObject(ctx, ref)
	if err != nil {
		return manager.Owner{}, err
	}
	return Parse(ctx, c, u)
}

// Parse turns an object into an owner. For a HelmChart it reads the HelmChartConfig.
func Parse(ctx context.Context, c cluster.Reader, u *unstructured.Unstructured) (manager.Owner, error) {
	switch ref := object.NewRef(u.GroupVersionKind().GroupKind(), u.GetNamespace(), u.GetName()); {
	case ref.Is(object.HelmRelease):
		return flux.Parse(u)
	case ref.Is(object.HelmChart):
		return k3s.Parse(u, k3s.ReadOverride(ctx, c, ref))
	default:
		return manager.Owner{}, fmt.Errorf("%s is neither a Flux HelmRelease nor a k3s HelmChart", ref)
	}
}

// Keeper returns what takes and lifts holds in the holder's name.
func Keeper(c *cluster.Client, holder hold.Holder) *hold.Keeper {
	return &hold.Keeper{Client: c, Parse: Parse, Holder: holder, Events: &hold.Events{Client: c}}
}

// Origin returns the owner for which, by an object's labels, a manager applied it. The name is empty if there is none.
func Origin(labels map[string]string) object.Ref {
	for _, m := range []manager.Manager{flux.Manager{}, k3s.Manager{}} {
		if origin := m.Origin(labels); origin.Name != "" {
			return origin
		}
	}
	return object.Ref{}
}
