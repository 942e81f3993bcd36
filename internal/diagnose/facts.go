package diagnose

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

// get returns one object, in the form that convert gives it.
func get[T any](s *Facts, ref object.Ref, convert func(*unstructured.Unstructured) (T, error)) (T, error) {
	value, err := snapshot.Ask(s.Snapshot, ref, func(ctx context.Context, c cluster.Reader) (value T, err error) {
		u, err := c.GetObject(ctx, ref)
		if err != nil {
			return value, err
		}
		return convert(u)
	})
	s.unseen(ref.String(), err)
	return value, err
}

// list returns the objects that match, in the form that convert gives them. A kind that is not served has none.
func list[T any](s *Facts, query cluster.Query, convert func(*unstructured.Unstructured) (T, error)) ([]T, error) {
	values, err := tryList(s, query, convert)
	s.unseenKind(query.Kind, query.Namespace, err)
	return values, err
}

// tryList is list for a read whose failure leaves no blind spot.
func tryList[T any](s *Facts, query cluster.Query, convert func(*unstructured.Unstructured) (T, error)) ([]T, error) {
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

// everywhere lists a kind in all namespaces. Where that is forbidden it returns what one namespace has, and the error.
func everywhere[T any](s *Facts, kind schema.GroupKind, fallback string, convert func(*unstructured.Unstructured) (T, error)) ([]T, error) {
	values, err := list(s, cluster.Query{Kind: kind}, convert)
	if apierrors.IsForbidden(err) && fallback != "" {
		values, _ = tryList(s, cluster.Query{Kind: kind, Namespace: fallback}, convert)
	}
	return values, err
}

// meta reads one object's metadata by itself, and so later than any list that led to it.
func (s *Facts) meta(ref object.Ref) (object.Meta, error) {
	m, err := s.tryMeta(ref)
	s.unseen(ref.String(), err)
	return m, err
}

// tryMeta is meta for a read whose failure leaves no blind spot.
func (s *Facts) tryMeta(ref object.Ref) (object.Meta, error) {
	return snapshot.Ask(s.Snapshot, ref, readAgain(ref))
}

// absent reports whether an object is confirmed not to exist.
func (s *Facts) absent(ref object.Ref) bool {
	_, err := s.meta(ref)
	return cluster.Absent(err)
}

// see lists some scopes, and returns the kinds that could not be listed, with the reasons.
func (s *Facts) see(scopes ...snapshot.Scope) map[schema.GroupKind]error {
	failed := s.List(scopes...)
	for _, scope := range scopes {
		if failed[scope.Kind] != nil {
			s.unseenKind(scope.Kind, scope.Namespace, s.ListOne(scope))
		}
	}
	return failed
}

// contents is what a namespace, or the whole cluster, holds.
type contents struct {
	objects []*object.Meta
	failed  map[schema.GroupKind]error
}

// contents lists every kind in a namespace, or in the whole cluster if that is empty.
func (s *Facts) contents(namespace string) contents {
	return snapshot.Derive(s.Snapshot, namespace, func() contents {
		for _, group := range s.APIs.Down() {
			s.unseen(group, cluster.ErrDiscovery)
		}
		if namespace == "" {
			return contents{failed: s.see(s.Everything()...), objects: s.All()}
		}
		return contents{failed: s.see(s.Namespace(namespace)...), objects: s.InNamespace(namespace)}
	})
}

// marked looks for a release's marks in the whole cluster or, failing that, in the release's namespace.
func (s *Facts) marked(marks object.Marks) []*object.Meta {
	for _, err := range s.see(snapshot.Selecting(object.MarkedSelector, s.Everything())...) {
		if !errors.Is(err, snapshot.ErrPending) {
			s.contents(marks.Namespace)
		}
	}
	return s.withMarks(marks)
}

// withMarks returns the objects with a release's marks that have been seen.
func (s *Facts) withMarks(marks object.Marks) []*object.Meta {
	return inventory.Marked(s.Snapshot, release.ByMarks(s.Snapshot, marks))
}

// inventoryOf returns what a release's own uninstall would delete, and what it would leave.
func (s *Facts) inventoryOf(records history.Release, owner *manager.Owner) inventory.Inventory {
	return inventory.Of(s.Snapshot, release.New(s.Snapshot, records, owner), inventory.Operation{})
}

// whole reports whether every list succeeded.
func (c contents) whole() bool {
	return len(c.failed) == 0
}

// namespaceGone reports whether a namespace is confirmed absent. Tenants may often not ask, which is no blind spot:
// rights within a namespace end with it.
func (s *Facts) namespaceGone(name string) bool {
	if _, err := s.Lookup(namespaceRef(name)); err == nil {
		return false
	}
	_, err := s.tryMeta(namespaceRef(name))
	return errors.Is(err, cluster.ErrAbsent)
}

// readAgain is a read of metadata to put under a question of its own, so that no earlier answer serves.
func readAgain(ref object.Ref) func(context.Context, cluster.Reader) (object.Meta, error) {
	return func(ctx context.Context, c cluster.Reader) (object.Meta, error) { return c.GetMeta(ctx, ref) }
}

// refused reports whether a read failed for a reason that lies in the cluster, not in the user's rights.
func refused(err error) bool {
	return err != nil && !errors.Is(err, snapshot.ErrPending) && !apierrors.IsForbidden(err) && !cluster.Absent(err)
}
