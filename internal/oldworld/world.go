// Package inventory finds out what exists: the metadata of a part of the cluster, what of it belongs to a release,
// and the few facts about CRDs, claims and backends that metadata does not give. It keeps absent apart from unknown.
package inventory

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// ErrNotRead means that nothing has looked for the object.
var ErrNotRead = errors.New("it was not read")

// Scope is what one list covers. An empty Namespace means the whole cluster.
type Scope struct {
	Kind      schema.GroupKind
	Namespace string
	// Marked limits the list to objects with Helm's marks.
	Marked bool
}

// World is the metadata that has been read from one cluster, and a note of where it was looked for. Only its Fetch
// methods do I/O. It is not safe for concurrent use.
type World struct {
	APIs *cluster.APIs

	objects map[object.Ref]*object.Meta
	listed  map[Scope]error
	read    map[object.Ref]error
	index   *index
}

type index struct {
	all         []*object.Meta
	byUID       map[types.UID]*object.Meta
	byKind      map[schema.GroupKind][]*object.Meta
	byNamespace map[string][]*object.Meta
	byOwner     map[types.UID][]*object.Meta
	byMarks     map[object.Marks][]*object.Meta
}

// NewWorld returns a world of which nothing is known but its APIs.
func NewWorld(apis *cluster.APIs) *World {
	return &World{APIs: apis, objects: map[object.Ref]*object.Meta{}, listed: map[Scope]error{}, read: map[object.Ref]error{}}
}

// Record notes the result of a list.
func (w *World) Record(scope Scope, metas []object.Meta, err error) {
	w.listed[scope] = err
	w.put(metas...)
}

func (w *World) put(metas ...object.Meta) {
	for i := range metas {
		w.objects[metas[i].Ref] = &metas[i]
		w.index = nil
	}
}

// Blind returns why a scope has not been seen whole, or nil if it has.
func (w *World) Blind(scope Scope) error {
	cause := ErrNotRead
	for _, wider := range []Scope{{Kind: scope.Kind}, {Kind: scope.Kind, Namespace: scope.Namespace}, scope} {
		if err, tried := w.listed[wider]; tried && err == nil {
			return nil
		} else if tried {
			cause = err
		}
	}
	return cause
}

// Lookup returns an object. The error wraps [cluster.ErrAbsent] if it is known not to exist, and
// [cluster.ErrNotServed] if its kind does not. Any other error means that it is unknown.
func (w *World) Lookup(ref object.Ref) (*object.Meta, error) {
	if m, ok := w.objects[ref]; ok {
		return m, nil
	}
	if _, err := w.APIs.Kind(ref.GroupKind()); err != nil {
		return nil, err
	}
	blind := w.Blind(Scope{Kind: ref.GroupKind(), Namespace: ref.Namespace})
	if blind == nil {
		return nil, cluster.ErrAbsent
	}
	if err, ok := w.read[ref]; ok {
		return nil, err
	}
	return nil, blind
}

// Absent reports whether an error from a read means that there is no such object.
func Absent(err error) bool {
	return errors.Is(err, cluster.ErrAbsent) || errors.Is(err, cluster.ErrNotServed)
}

// All returns every object, in the order of [object.Compare]. So do the other methods that return several.
func (w *World) All() []*object.Meta {
	return w.indexed().all
}

// ByUID returns the object with a UID, or nil.
func (w *World) ByUID(uid types.UID) *object.Meta {
	return w.indexed().byUID[uid]
}

// OfKind returns the objects of a kind.
func (w *World) OfKind(kind schema.GroupKind) []*object.Meta {
	return w.indexed().byKind[kind]
}

// InNamespace returns the objects in a namespace.
func (w *World) InNamespace(namespace string) []*object.Meta {
	return w.indexed().byNamespace[namespace]
}

// Dependents returns the objects that name a UID as an owner.
func (w *World) Dependents(owner types.UID) []*object.Meta {
	return w.indexed().byOwner[owner]
}

// MarkedBy returns the objects that carry a release's marks.
func (w *World) MarkedBy(marks object.Marks) []*object.Meta {
	return w.indexed().byMarks[marks]
}

func (w *World) indexed() *index {
	if w.index != nil {
		return w.index
	}
	x := &index{
		byUID: make(map[types.UID]*object.Meta, len(w.objects)), byKind: map[schema.GroupKind][]*object.Meta{},
		byNamespace: map[string][]*object.Meta{}, byOwner: map[types.UID][]*object.Meta{}, byMarks: map[object.Marks][]*object.Meta{},
	}
	x.all = slices.SortedFunc(maps.Values(w.objects), func(a, b *object.Meta) int { return object.Compare(a.Ref, b.Ref) })
	for _, m := range x.all {
		x.byUID[m.UID] = m
		x.byKind[m.GroupKind()] = append(x.byKind[m.GroupKind()], m)
		x.byNamespace[m.Namespace] = append(x.byNamespace[m.Namespace], m)
		if marks, ok := m.Marks(); ok {
			x.byMarks[marks] = append(x.byMarks[marks], m)
		}
		for _, owner := range m.Owners {
			x.byOwner[owner.UID] = append(x.byOwner[owner.UID], m)
		}
	}
	w.index = x
	return x
}
