// Package object holds the plain vocabulary that every other package shares: how an object is named, and what its
// metadata says. It does no I/O.
package object

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ref names an object, whatever its API version. It is comparable, so it serves as a map key.
// A name is not an identity: [Meta.UID] is.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// NewRef names an object of the given kind.
func NewRef(kind schema.GroupKind, namespace, name string) Ref {
	return Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// GroupKind returns the object's kind.
func (r Ref) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

// Is reports whether the object is of one of the kinds.
func (r Ref) Is(kinds ...schema.GroupKind) bool {
	for _, kind := range kinds {
		if r.Kind == kind.Kind && r.Group == kind.Group {
			return true
		}
	}
	return false
}

// Path returns "namespace/name", or the bare name of a cluster-scoped object.
func (r Ref) Path() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

// String returns the form used in sentences, such as "Deployment shop/web".
func (r Ref) String() string {
	return r.Kind + " " + r.Path()
}

// Args returns the arguments that name the object to kubectl and unmoor, such as "deployment.apps/web -n shop".
func (r Ref) Args() []string {
	args := []string{strings.ToLower(r.GroupKind().String()) + "/" + r.Name}
	if r.Namespace != "" {
		args = append(args, "-n", r.Namespace)
	}
	return args
}

// Compare orders refs by kind, then namespace, then name.
func Compare(a, b Ref) int {
	return cmp.Or(
		cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
	)
}

// NotFoundError means that an object which the user has named does not exist.
type NotFoundError struct {
	Ref Ref
}

func (e *NotFoundError) Error() string {
	return e.Ref.String() + " was not found"
}
