package teardown

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// scopeSet gathers the kinds and namespaces of some objects.
type scopeSet map[schema.GroupKind]map[string]bool

func (s scopeSet) add(ref object.Ref) {
	if s[ref.GroupKind()] == nil {
		s[ref.GroupKind()] = map[string]bool{}
	}
	s[ref.GroupKind()][ref.Namespace] = true
}

// merged returns the lists that cover the set. A kind in many namespaces takes one, if the world could list it so.
func (s scopeSet) merged(seen *inventory.World) []inventory.Scope {
	var scopes []inventory.Scope
	for kind, namespaces := range s {
		if whole := (inventory.Scope{Kind: kind}); len(namespaces) > manyNamespaces && seen.Blind(whole) == nil {
			scopes = append(scopes, whole)
			continue
		}
		for namespace := range namespaces {
			scopes = append(scopes, inventory.Scope{Kind: kind, Namespace: namespace})
		}
	}
	return scopes
}
