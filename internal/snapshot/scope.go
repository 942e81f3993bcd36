package snapshot

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// Scope is what one list covers. An empty Namespace means the whole cluster, and empty Labels every object.
type Scope struct {
	Kind      schema.GroupKind
	Namespace string
	Labels    string
}

// ScopeOf returns the narrowest scope that an object is sure to be in.
func ScopeOf(ref object.Ref) Scope {
	return Scope{Kind: ref.GroupKind(), Namespace: ref.Namespace}
}

// coveredBy returns the scopes of which any one covers this one, from the widest to the scope itself.
func (s Scope) coveredBy() [4]Scope {
	return [4]Scope{{Kind: s.Kind}, {Kind: s.Kind, Labels: s.Labels}, {Kind: s.Kind, Namespace: s.Namespace}, s}
}

// Everything returns the scopes that cover the whole cluster.
func (s *Snapshot) Everything() []Scope {
	var scopes []Scope
	for _, kind := range s.APIs.Stored() {
		scopes = append(scopes, Scope{Kind: kind.GroupKind})
	}
	return scopes
}

// Namespace returns the scopes that cover the contents of a namespace. For the empty name they cover the
// cluster-scoped objects.
func (s *Snapshot) Namespace(name string) []Scope {
	var scopes []Scope
	for _, kind := range s.APIs.Stored() {
		if kind.Namespaced == (name != "") {
			scopes = append(scopes, Scope{Kind: kind.GroupKind, Namespace: name})
		}
	}
	return scopes
}

// Selecting narrows scopes, in place, to the objects that match a label selector.
func Selecting(labels string, scopes []Scope) []Scope {
	for i := range scopes {
		scopes[i].Labels = labels
	}
	return scopes
}

// List asks for the metadata in some scopes. It returns the kinds that have not been seen, each with the reason,
// which can be [ErrPending].
func (s *Snapshot) List(scopes ...Scope) map[schema.GroupKind]error {
	blind := map[schema.GroupKind]error{}
	for _, scope := range scopes {
		err := s.Blind(scope)
		if _, tried := s.listed[scope]; err != nil && !tried {
			s.wantedLists[scope], err = true, ErrPending
		}
		if err != nil && !errors.Is(blind[scope.Kind], ErrPending) {
			blind[scope.Kind] = err
		}
	}
	return blind
}

// ListMeanwhile asks for scopes on which none of the decision's other reads depend. [Snapshot.Pending] does not count
// them, so they share a round with those reads. The decision is still called again once they are read.
func (s *Snapshot) ListMeanwhile(scopes ...Scope) {
	for _, scope := range scopes {
		if _, tried := s.listed[scope]; !tried && s.Blind(scope) != nil {
			s.meanwhile[scope] = true
		}
	}
}

// ListOne is [Snapshot.List] for one scope.
func (s *Snapshot) ListOne(scope Scope) error {
	return s.List(scope)[scope.Kind]
}

// Blind returns why a scope has not been seen whole, or nil if it has. It asks for nothing.
func (s *Snapshot) Blind(scope Scope) error {
	cause := ErrPending
	for _, wider := range scope.coveredBy() {
		if err, tried := s.listed[wider]; tried && err == nil {
			return nil
		} else if tried {
			cause = err
		}
	}
	return cause
}

// Record notes the result of a list.
func (s *Snapshot) Record(scope Scope, metas []object.Meta, err error) {
	s.listed[scope] = err
	s.put(metas...)
}

// Scopes is a set of scopes.
type Scopes map[Scope]bool

// Add adds the narrowest scope that an object is sure to be in.
func (set Scopes) Add(ref object.Ref) {
	set[ScopeOf(ref)] = true
}

// Fewest returns the lists that cover a set. A kind in many namespaces takes one, if this snapshot could list it so.
func (s *Snapshot) Fewest(set Scopes) []Scope {
	counts, fewest := map[schema.GroupKind]int{}, Scopes{}
	for scope := range set {
		counts[scope.Kind]++
	}
	for scope := range set {
		if whole := (Scope{Kind: scope.Kind}); counts[scope.Kind] >= widenFrom && s.Blind(whole) == nil {
			scope = whole
		}
		fewest[scope] = true
	}
	return slices.Collect(maps.Keys(fewest))
}
