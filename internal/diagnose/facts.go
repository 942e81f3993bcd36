package diagnose

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	inventory "github.com/unmoor-dev/unmoor/internal/oldworld"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// get returns one object, in the form that convert gives it.
func get[T any](s *snapshot, ref object.Ref, convert func(*unstructured.Unstructured) (T, error)) (T, error) {
	value, err := ask(s, ref, func(ctx context.Context, c cluster.Reader) (value T, err error) {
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
func list[T any](s *snapshot, query cluster.Query, convert func(*unstructured.Unstructured) (T, error)) ([]T, error) {
	values, err := tryList(s, query, convert)
	s.unseenKind(query.Kind, query.Namespace, err)
	return values, err
}

// tryList is list for a read whose failure leaves no blind spot.
func tryList[T any](s *snapshot, query cluster.Query, convert func(*unstructured.Unstructured) (T, error)) ([]T, error) {
	return ask(s, query, func(ctx context.Context, c cluster.Reader) ([]T, error) {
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
func everywhere[T any](s *snapshot, kind schema.GroupKind, fallback string, convert func(*unstructured.Unstructured) (T, error)) ([]T, error) {
	values, err := list(s, cluster.Query{Kind: kind}, convert)
	if apierrors.IsForbidden(err) && fallback != "" {
		values, _ = tryList(s, cluster.Query{Kind: kind, Namespace: fallback}, convert)
	}
	return values, err
}

// meta reads one object's metadata by itself, and so later than any list that led to it.
func (s *snapshot) meta(ref object.Ref) (object.Meta, error) {
	m, err := s.tryMeta(ref)
	s.unseen(ref.String(), err)
	return m, err
}

// tryMeta is meta for a read whose failure leaves no blind spot.
func (s *snapshot) tryMeta(ref object.Ref) (object.Meta, error) {
	return ask(s, ref, readAgain(ref))
}

// absent reports whether an object is confirmed not to exist.
func (s *snapshot) absent(ref object.Ref) bool {
	_, err := s.meta(ref)
	return inventory.Absent(err)
}

// see has the world list some scopes, and returns the kinds that could not be listed, with the reasons.
func (s *snapshot) see(scopes ...inventory.Scope) map[schema.GroupKind]error {
	failed := map[schema.GroupKind]error{}
	for _, scope := range scopes {
		err := s.world.Blind(scope)
		if !s.listed[scope] && (errors.Is(err, errPending) || apierrors.IsForbidden(err)) {
			s.wantedLists, err = append(s.wantedLists, scope), errPending
		}
		if err != nil {
			failed[scope.Kind] = err
			s.unseenKind(scope.Kind, scope.Namespace, err)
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
func (s *snapshot) contents(namespace string) contents {
	return derive(s, namespace, func() contents {
		for _, group := range s.apis.Down() {
			s.unseen(group, cluster.ErrDiscovery)
		}
		if namespace == "" {
			return contents{failed: s.see(s.world.Everything()...), objects: s.world.All()}
		}
		return contents{failed: s.see(s.world.Namespace(namespace)...), objects: s.world.InNamespace(namespace)}
	})
}

// marked returns the objects with a release's marks: those of the cluster or, failing that, of the release's namespace.
func (s *snapshot) marked(marks object.Marks) []*object.Meta {
	for _, err := range s.see(s.world.Marked()...) {
		if !errors.Is(err, errPending) {
			s.contents(marks.Namespace)
		}
	}
	return s.world.MarkedBy(marks)
}

// whole reports whether every list succeeded.
func (c contents) whole() bool {
	return len(c.failed) == 0
}

// namespaceGone reports whether a namespace is confirmed absent. Tenants may often not ask, which is no blind spot:
// rights within a namespace end with it.
func (s *snapshot) namespaceGone(name string) bool {
	if _, err := s.world.Lookup(namespaceRef(name)); err == nil {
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
	return err != nil && !errors.Is(err, errPending) && !apierrors.IsForbidden(err) && !inventory.Absent(err)
}
