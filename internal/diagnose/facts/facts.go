package facts

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Get returns one object, in the form that convert gives it.
func Get[T any](s *Facts, ref object.Ref, convert func(*unstructured.Unstructured) (T, error)) (T, error) {
	value, err := snapshot.Ask(s.Snapshot, ref, func(ctx context.Context, c cluster.Reader) (value T, err error) {
		u, err := c.GetObject(ctx, ref)
		if err != nil {
			return value, err
		}
		return convert(u)
	})
	s.Unseen(ref.String(), err)
	return value, err
}

// List returns the objects that match, in the form that convert gives them. A kind that is not served has none.
func List[T any](s *Facts, query cluster.Query, convert func(*unstructured.Unstructured) (T, error)) ([]T, error) {
	values, err := TryList(s, query, convert)
	s.unseenKind(query.Kind, query.Namespace, err)
	return values, err
}

// TryList is list for a read whose failure leaves no blind spot.
func TryList[T any](s *Facts, query cluster.Query, convert func(*unstructured.Unstructured) (T, error)) ([]T, error) {
	return snapshot.Ask(s.Snapshot, query, func(ctx context.Context, c cluster.Reader) ([]T, error) {
		values, err := cluster.Collect(ctx, c, query, func(u *unstructured.Unstructured) (T, bool, error) {
			value, err := convert(u)
			return value, true, err
		})
		if errors.Is(err, cluster.ErrNotServed) {
			return nil, nil
		}
		return values, err
	})
}

// Everywhere lists a kind in all namespaces. Where that is forbidden it returns what one namespace has, and the error.
func Everywhere[T any](s *Facts, kind schema.GroupKind, fallback string, convert func(*unstructured.Unstructured) (T, error)) ([]T, error) {
	values, err := List(s, cluster.Query{Kind: kind}, convert)
	if apierrors.IsForbidden(err) && fallback != "" {
		values, _ = TryList(s, cluster.Query{Kind: kind, Namespace: fallback}, convert)
	}
	return values, err
}

// MetaOf reads one object's metadata by itself, and so later than any list that led to it.
func (s *Facts) MetaOf(ref object.Ref) (object.Meta, error) {
	m, err := s.TryMeta(ref)
	s.Unseen(ref.String(), err)
	return m, err
}

// TryMeta is meta for a read whose failure leaves no blind spot.
func (s *Facts) TryMeta(ref object.Ref) (object.Meta, error) {
	return snapshot.Ask(s.Snapshot, ref, ReadAgain(ref))
}

// Absent reports whether an object is confirmed not to exist.
func (s *Facts) Absent(ref object.Ref) bool {
	_, err := s.MetaOf(ref)
	return cluster.Absent(err)
}

// See lists some scopes, and returns the kinds that could not be listed, with the reasons.
func (s *Facts) See(scopes ...snapshot.Scope) map[schema.GroupKind]error {
	failed := s.List(scopes...)
	for _, scope := range scopes {
		if failed[scope.Kind] != nil {
			s.unseenKind(scope.Kind, scope.Namespace, s.ListOne(scope))
		}
	}
	return failed
}

// Contents is what a namespace, or the whole cluster, holds.
type Contents struct {
	Objects []*object.Meta
	Failed  map[schema.GroupKind]error
}

// ContentsOf lists every kind in a namespace, or in the whole cluster if that is empty.
func (s *Facts) ContentsOf(namespace string) Contents {
	return snapshot.Derive(s.Snapshot, namespace, func() Contents {
		for _, group := range s.APIs.Down() {
			s.Unseen(group, cluster.ErrDiscovery)
		}
		if namespace == "" {
			return Contents{Failed: s.See(s.Everything()...), Objects: s.All()}
		}
		return Contents{Failed: s.See(s.Namespace(namespace)...), Objects: s.InNamespace(namespace)}
	})
}

// Marked looks for a release's marks in the whole cluster or, failing that, in the release's namespace.
func (s *Facts) Marked(marks object.Marks) []*object.Meta {
	for _, err := range s.See(snapshot.Selecting(object.MarkedSelector, s.Everything())...) {
		if !errors.Is(err, snapshot.ErrPending) {
			s.ContentsOf(marks.Namespace)
		}
	}
	return s.WithMarks(marks)
}

// WithMarks returns the objects with a release's marks that have been seen.
func (s *Facts) WithMarks(marks object.Marks) []*object.Meta {
	return release.ByMarks(s.Snapshot, marks).Marked(s.Snapshot)
}

// InventoryOf returns what a release's own uninstall would delete, and what it would leave.
func (s *Facts) InventoryOf(records history.Release, owner *manager.Owner) inventory.Inventory {
	return inventory.Of(s.Snapshot, release.New(s.Snapshot, records, owner), inventory.Operation{})
}

// Whole reports whether every list succeeded.
func (c Contents) Whole() bool {
	return len(c.Failed) == 0
}

// NamespaceGone reports whether a namespace is confirmed absent. Tenants may often not ask, which is no blind spot:
// rights within a namespace end with it.
func (s *Facts) NamespaceGone(name string) bool {
	if _, err := s.Lookup(NamespaceRef(name)); err == nil {
		return false
	}
	_, err := s.TryMeta(NamespaceRef(name))
	return errors.Is(err, cluster.ErrAbsent)
}

// ReadAgain is a read of metadata to put under a question of its own, so that no earlier answer serves.
func ReadAgain(ref object.Ref) func(context.Context, cluster.Reader) (object.Meta, error) {
	return func(ctx context.Context, c cluster.Reader) (object.Meta, error) { return c.GetMeta(ctx, ref) }
}

// Refused reports whether a read failed for a reason that lies in the cluster, not in the user's rights.
func Refused(err error) bool {
	return err != nil && !errors.Is(err, snapshot.ErrPending) && !apierrors.IsForbidden(err) && !cluster.Absent(err)
}

// NamespaceRef names a Namespace.
func NamespaceRef(name string) object.Ref {
	return object.NewRef(object.Namespace, "", name)
}
