package inventory

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// A custom kind whose converter or API server is down can hang, or ask for retries without end. These bound what
// one page of such a kind costs before it counts as a blind spot.
const (
	customListLimit = time.Minute
	markedListLimit = 5 * time.Second
)

// Everything returns the scopes that cover the whole cluster.
func (w *World) Everything() []Scope {
	return w.scopes(func(kind cluster.Kind) (Scope, bool) { return Scope{Kind: kind.GroupKind}, true })
}

// Marked returns the scopes that cover every object with Helm's marks.
func (w *World) Marked() []Scope {
	return w.scopes(func(kind cluster.Kind) (Scope, bool) { return Scope{Kind: kind.GroupKind, Marked: true}, true })
}

// Namespace returns the scopes that cover the contents of a namespace.
func (w *World) Namespace(name string) []Scope {
	return w.scopes(func(kind cluster.Kind) (Scope, bool) {
		return Scope{Kind: kind.GroupKind, Namespace: name}, kind.Namespaced
	})
}

func (w *World) scopes(of func(cluster.Kind) (Scope, bool)) []Scope {
	var scopes []Scope
	for _, kind := range w.APIs.Stored() {
		if scope, ok := of(kind); ok {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

// Fetch lists, in parallel, the scopes that have been neither seen nor tried, and reports whether there were any.
// A list that fails is a blind spot, not an error: see [World.Blind].
func (w *World) Fetch(ctx context.Context, c cluster.Reader, scopes ...Scope) bool {
	var wanted []Scope
	for _, scope := range scopes {
		if _, tried := w.listed[scope]; !tried && w.Blind(scope) != nil {
			w.listed[scope] = ErrNotRead
			wanted = append(wanted, scope)
		}
	}
	lists := make([][]object.Meta, len(wanted))
	errs := cluster.Each(ctx, wanted, func(i int, scope Scope) (err error) {
		lists[i], err = listScope(ctx, c, scope)
		return err
	})
	for i, scope := range wanted {
		w.Record(scope, lists[i], errs[i])
	}
	return len(wanted) > 0
}

func listScope(ctx context.Context, c cluster.Reader, scope Scope) ([]object.Meta, error) {
	query, limit := cluster.Query{Kind: scope.Kind, Namespace: scope.Namespace}, customListLimit
	if scope.Marked {
		query.Labels, limit = object.MarkedSelector, markedListLimit
	}
	if _, err := c.Kind(ctx, scope.Kind); errors.Is(err, cluster.ErrNotServed) {
		return nil, nil
	}
	if !object.NewRef(scope.Kind, "", "").IsCustom() {
		return c.ListMeta(ctx, query)
	}
	metas, err := c.ListMeta(cluster.WithPatience(ctx, limit), query)
	if apierrors.IsNotFound(err) && removed(ctx, c, scope.Kind) {
		err = nil
	}
	return metas, err
}

// removed reports whether a kind that discovery still shows is confirmed to have neither a CRD nor an API server of
// its own any more.
func removed(ctx context.Context, c cluster.Reader, name schema.GroupKind) bool {
	kind, err := c.Kind(ctx, name)
	if err != nil {
		return errors.Is(err, cluster.ErrNotServed)
	}
	if _, err := c.GetMeta(ctx, object.NewRef(object.CRD, "", kind.FullName())); !errors.Is(err, cluster.ErrAbsent) {
		return false
	}
	service, err := c.GetMeta(ctx, object.NewRef(object.APIService, "", kind.Version+"."+kind.Group))
	return errors.Is(err, cluster.ErrAbsent) || service.Labels["kube-aggregator.kubernetes.io/automanaged"] != ""
}

// FetchObjects makes sure that each object has been looked for, and reports whether any had not been. It lists a kind
// of which many are wanted, and reads one at a time where there are few or the list is refused.
func (w *World) FetchObjects(ctx context.Context, c cluster.Reader, refs []object.Ref) bool {
	const listFrom = 4
	unknown := func() []object.Ref {
		return slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool {
			_, tried := w.read[ref]
			_, err := w.Lookup(ref)
			return tried || err == nil || Absent(err) || errors.Is(err, cluster.ErrDiscovery)
		})
	}
	counts := map[Scope]int{}
	var scopes []Scope
	for _, ref := range unknown() {
		scope := Scope{Kind: ref.GroupKind(), Namespace: ref.Namespace}
		if counts[scope]++; counts[scope] == listFrom {
			scopes = append(scopes, scope)
		}
	}
	listed := w.Fetch(ctx, c, scopes...)
	rest := unknown()
	metas := make([]object.Meta, len(rest))
	errs := cluster.Each(ctx, rest, func(i int, ref object.Ref) (err error) {
		metas[i], err = c.GetMeta(ctx, ref)
		return err
	})
	for i, ref := range rest {
		if w.read[ref] = errs[i]; errs[i] == nil {
			w.put(metas[i])
		}
	}
	return listed || len(rest) > 0
}

// BlindSpots returns the kinds among some scopes that have not been seen, each with the reason.
func (w *World) BlindSpots(scopes []Scope) map[schema.GroupKind]error {
	blind := map[schema.GroupKind]error{}
	for _, scope := range scopes {
		if err := w.Blind(scope); err != nil {
			blind[scope.Kind] = err
		}
	}
	return blind
}
