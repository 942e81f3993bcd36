package teardown

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// mention is a string in an object that is the name of another in the teardown. Kubernetes has no one way to write
// a reference, so the field's name and its neighbours are all there is to go by.
type mention struct {
	name string
	// kind and namespace are from fields of those names beside it.
	kind, namespace string
	// field is the last two keys on the way to it, in lower case, such as "providerconfigref.name".
	field string
}

// mentionsIn returns the places outside an object's metadata and status where one of the names stands.
func mentionsIn(u *unstructured.Unstructured, names map[string]bool) []mention {
	var found []mention
	var walk func(value any, in map[string]any, outer, key string)
	walk = func(value any, in map[string]any, outer, key string) {
		switch value := value.(type) {
		case map[string]any:
			for _, inner := range slices.Sorted(maps.Keys(value)) {
				walk(value[inner], value, key, inner)
			}
		case []any:
			for _, element := range value {
				walk(element, in, outer, key)
			}
		case string:
			m := mention{name: value, field: strings.ToLower(outer + "." + key)}
			if key == "name" {
				m.kind, _ = in["kind"].(string)
				m.namespace, _ = in["namespace"].(string)
			} else if namespace, name, ok := strings.Cut(value, "/"); ok {
				m.namespace, m.name = namespace, name
			}
			if names[m.name] {
				found = append(found, m)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(u.Object)) {
		if key != "metadata" && key != "status" && key != "data" {
			walk(u.Object[key], u.Object, "", key)
		}
	}
	return found
}

// How sure it is that a mention is a reference.
const (
	unrelated = iota
	possible
	certain
)

func (m mention) refersTo(from, to *Item) int {
	switch {
	case from == to, to.Namespace != "" && to.Namespace != cmp.Or(m.namespace, from.Namespace, to.Namespace):
		return unrelated
	case m.kind != "" && m.kind != to.Kind:
		return unrelated
	case m.kind != "" || strings.Contains(m.field, strings.ToLower(to.Kind)):
		return certain
	case m.name == from.Name && !strings.Contains(m.field, "ref"):
		// A chart gives many objects one name, and an object often repeats its own.
		return unrelated
	}
	return possible
}

// referrersFirst sorts the objects of the custom stage into levels. A referrer goes before what it refers to.
// An object that has no cleanup to wait for, and refers to none that has, goes last: a cleanup may need it.
func (c *cascade) referrersFirst(items []*Item, cleansUp map[*Item]bool) [][]*Item {
	byName, index := map[string][]int{}, map[*Item]int{}
	for i, item := range items {
		byName[item.Name], index[item] = append(byName[item.Name], i), i
	}
	g := make(graph, len(items))
	for _, sureness := range []int{certain, possible} {
		for from, item := range items {
			for _, m := range c.mentions[item.UID] {
				for _, to := range byName[m.name] {
					if m.refersTo(item, items[to]) == sureness {
						g.prefer(from, to)
					}
				}
			}
		}
	}
	for from, item := range items {
		// What takes a namespace or a CRD with it waits for their contents.
		for _, container := range []*Item{c.namespaces[item.Namespace], c.kinds[item.GroupKind()]} {
			if container != nil {
				if to, ok := index[container.root()]; ok {
					g.prefer(from, to)
				}
			}
		}
	}
	idle := idleNodes(g, func(i int) bool { return cleansUp[items[i]] })
	level, _ := g.levels()
	levels := map[int][]*Item{}
	for i, item := range items {
		if idle[i] {
			level[i] += len(items)
		}
		levels[level[i]] = append(levels[level[i]], item)
	}
	var sorted [][]*Item
	for _, n := range slices.Sorted(maps.Keys(levels)) {
		sorted = append(sorted, levels[n])
	}
	return sorted
}

// idleNodes returns the nodes of a graph without cycles that are not busy and lead to none that is.
func idleNodes(g graph, busy func(int) bool) []bool {
	idle := make([]bool, len(g))
	components, _ := g.components()
	for _, component := range components {
		node := component[0]
		idle[node] = !busy(node) && !slices.ContainsFunc(g[node], func(next int) bool { return !idle[next] })
	}
	return idle
}
