package observe

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Mention is a string in an object that is the name of another in the teardown. Kubernetes has no one way to write
// a reference, so the field's name and its neighbours are all there is to go by.
type Mention struct {
	Name string
	// Kind and Namespace are from fields of those names beside it.
	Kind, Namespace string
	// Field is the last two keys on the way to it, in lower case, such as "providerconfigref.name".
	Field string
}

// walkStrings visits each string with the map that holds it, and the last two keys on the way to it.
func walkStrings(value any, in map[string]any, outer, key string, visit func(value string, in map[string]any, outer, key string)) {
	switch value := value.(type) {
	case map[string]any:
		for _, inner := range slices.Sorted(maps.Keys(value)) {
			walkStrings(value[inner], value, key, inner, visit)
		}
	case []any:
		for _, element := range value {
			walkStrings(element, in, outer, key, visit)
		}
	case string:
		visit(value, in, outer, key)
	}
}

// mentionsIn returns the places outside an object's metadata and status where one of the names stands.
func mentionsIn(u *unstructured.Unstructured, names map[string]bool) []Mention {
	var found []Mention
	visit := func(value string, in map[string]any, outer, key string) {
		m := Mention{Name: value, Field: strings.ToLower(outer + "." + key)}
		if key == "name" {
			m.Kind, _ = in["kind"].(string)
			m.Namespace, _ = in["namespace"].(string)
		} else if namespace, name, ok := strings.Cut(value, "/"); ok {
			m.Namespace, m.Name = namespace, name
		}
		if names[m.Name] {
			found = append(found, m)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(u.Object)) {
		if key != "metadata" && key != "status" && key != "data" {
			walkStrings(u.Object[key], u.Object, "", key, visit)
		}
	}
	return found
}

// Mentions returns, for each object in a scope, the places where one of the names stands. A snapshot is asked about
// one set of names only.
func Mentions(s *snapshot.Snapshot, scope snapshot.Scope, names map[string]bool) (map[types.UID][]Mention, error) {
	return snapshot.Ask(s, scope, func(ctx context.Context, c cluster.Reader) (map[types.UID][]Mention, error) {
		found := map[types.UID][]Mention{}
		_, err := cluster.Collect(ctx, c, cluster.Query{Kind: scope.Kind, Namespace: scope.Namespace}, func(u *unstructured.Unstructured) (struct{}, bool, error) {
			if mentions := mentionsIn(u, names); len(mentions) > 0 {
				found[u.GetUID()] = mentions
			}
			return struct{}{}, false, nil
		})
		return found, err
	})
}
