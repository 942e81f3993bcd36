// Package owners is the one door to both managers: it reads owners of either kind, finds the owner of a release, and
// gives the client that reaches an owner's release.
package owners

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
func Get(ctx context.Context, c *cluster.Client, ref object.Ref) (manager.Owner, error) {
	u, err := c.GetObject(ctx, ref)
	if err != nil {
		return manager.Owner{}, err
	}
	return Parse(ctx, c, u)
}

// Parse turns an object into an owner. For a HelmChart it reads the HelmChartConfig.
func Parse(ctx context.Context, c *cluster.Client, u *unstructured.Unstructured) (manager.Owner, error) {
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

// Listing is the owners that could be seen, and where there may be more.
type Listing struct {
	// Owners are sorted by kind, namespace and name.
	Owners []manager.Owner
	Unseen []Unseen
}

// Unseen is a list that failed. An empty Namespace means the list of the whole cluster.
type Unseen struct {
	Kind      schema.GroupKind
	Namespace string
	Err       error
}

// Err joins the errors of the lists that failed. It is nil if the listing is complete.
func (l Listing) Err() error {
	errs := make([]error, len(l.Unseen))
	for i, unseen := range l.Unseen {
		errs[i] = unseen.Err
	}
	return errors.Join(errs...)
}

// List returns the owners of a namespace, or of all if it is empty. A manager whose CRD is absent has none.
// If listing the whole cluster is forbidden, that is noted as unseen and the fallback namespaces are listed instead.
func List(ctx context.Context, c *cluster.Client, namespace string, fallback ...string) Listing {
	return ListWhere(ctx, c, func(manager.Owner) bool { return true }, namespace, fallback...)
}

// ListWhere is [List] that keeps in memory only the owners that match.
func ListWhere(ctx context.Context, c *cluster.Client, match func(manager.Owner) bool, namespace string, fallback ...string) Listing {
	var l Listing
	for _, kind := range Kinds() {
		if err := l.add(ctx, c, match, kind, namespace); namespace == "" && apierrors.IsForbidden(err) {
			for _, namespace := range slices.Compact(slices.Sorted(slices.Values(fallback))) {
				_ = l.add(ctx, c, match, kind, namespace) // It is noted as unseen.
			}
		}
	}
	slices.SortFunc(l.Owners, func(a, b manager.Owner) int { return object.Compare(a.Ref, b.Ref) })
	return l
}

func (l *Listing) add(ctx context.Context, c *cluster.Client, match func(manager.Owner) bool, kind schema.GroupKind, namespace string) error {
	query := cluster.Query{Kind: kind, Namespace: namespace}
	found, err := cluster.Collect(ctx, c, query, func(u *unstructured.Unstructured) (manager.Owner, bool, error) {
		o, err := Parse(ctx, c, u)
		return o, match(o), err
	})
	if err != nil && !errors.Is(err, cluster.ErrNotServed) {
		l.Unseen = append(l.Unseen, Unseen{Kind: kind, Namespace: namespace, Err: err})
	}
	l.Owners = append(l.Owners, found...)
	return err
}
