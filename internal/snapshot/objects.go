package snapshot

import (
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

type index struct {
	all         []*object.Meta
	byUID       map[types.UID]*object.Meta
	byKind      map[schema.GroupKind][]*object.Meta
	byNamespace map[string][]*object.Meta
	byOwner     map[types.UID][]*object.Meta
}

func (s *Snapshot) put(metas ...object.Meta) {
	for i := range metas {
		s.objects[metas[i].Ref] = &metas[i]
		s.index = nil
	}
}

// Lookup returns an object's metadata, and asks for nothing. The error wraps [cluster.ErrAbsent] if the object is
// known not to exist, and [cluster.ErrNotServed] if its kind does not. Any other error means that it is unknown.
//
// An object is its UID. Where two APIs serve one, as OpenShift serves each Namespace again as a Project, every method
// returns it under the one name that unmoor has rules for.
func (s *Snapshot) Lookup(ref object.Ref) (*object.Meta, error) {
	if m, ok := s.objects[ref]; ok {
		return s.indexed().principal(m), nil
	}
	if _, err := s.APIs.Kind(ref.GroupKind()); err != nil {
		return nil, err
	}
	blind := s.Blind(ScopeOf(ref))
	if blind == nil {
		return nil, cluster.ErrAbsent
	}
	if err, ok := s.read[ref]; ok {
		return nil, err
	}
	return nil, blind
}

// Find is [Snapshot.Lookup] that asks for the object if it is unknown and has not been read by itself.
func (s *Snapshot) Find(ref object.Ref) (*object.Meta, error) {
	m, err := s.Lookup(ref)
	_, tried := s.read[ref]
	switch {
	case tried && apierrors.IsForbidden(err) && errors.Is(s.ListOne(ScopeOf(ref)), ErrPending):
		return nil, ErrPending // A role can allow list without get.
	case err == nil, tried, cluster.Absent(err), errors.Is(err, cluster.ErrDiscovery):
		return m, err
	}
	s.wantedObjects[ref] = true
	return nil, ErrPending
}

// All returns every object, in the order of [object.Compare]. So do the other methods that return several.
func (s *Snapshot) All() []*object.Meta { return s.indexed().all }

// ByUID returns the object with a UID, or nil.
func (s *Snapshot) ByUID(uid types.UID) *object.Meta { return s.indexed().byUID[uid] }

// OfKind returns the objects of a kind.
func (s *Snapshot) OfKind(kind schema.GroupKind) []*object.Meta { return s.indexed().byKind[kind] }

// InNamespace returns the objects in a namespace.
func (s *Snapshot) InNamespace(namespace string) []*object.Meta {
	return s.indexed().byNamespace[namespace]
}

// Dependents returns the objects that name a UID as an owner.
func (s *Snapshot) Dependents(owner types.UID) []*object.Meta { return s.indexed().byOwner[owner] }

func (x *index) principal(m *object.Meta) *object.Meta {
	if m.UID == "" {
		return m
	}
	return x.byUID[m.UID]
}

// rank orders the names of one object: a built-in kind, then the kind of a CRD, then that of an aggregated API.
func (s *Snapshot) rank(m *object.Meta) int {
	switch kind, _ := s.APIs.Kind(m.GroupKind()); {
	case !m.IsCustom():
		return 0
	case s.objects[object.NewRef(object.CRD, "", kind.FullName())] != nil:
		return 1
	default:
		return 2
	}
}

func (s *Snapshot) indexed() *index {
	if s.index != nil {
		return s.index
	}
	x := &index{
		byUID: make(map[types.UID]*object.Meta, len(s.objects)), byKind: map[schema.GroupKind][]*object.Meta{},
		byNamespace: map[string][]*object.Meta{}, byOwner: map[types.UID][]*object.Meta{},
	}
	sorted := slices.SortedFunc(maps.Values(s.objects), func(a, b *object.Meta) int { return object.Compare(a.Ref, b.Ref) })
	for _, m := range sorted {
		if other := x.byUID[m.UID]; other == nil || s.rank(m) < s.rank(other) {
			x.byUID[m.UID] = m
		}
	}
	for _, m := range sorted {
		x.byKind[m.GroupKind()] = append(x.byKind[m.GroupKind()], x.principal(m))
		if x.principal(m) != m {
			continue
		}
		x.all = append(x.all, m)
		x.byNamespace[m.Namespace] = append(x.byNamespace[m.Namespace], m)
		for _, owner := range m.Owners {
			x.byOwner[owner.UID] = append(x.byOwner[owner.UID], m)
		}
	}
	s.index = x
	return x
}
