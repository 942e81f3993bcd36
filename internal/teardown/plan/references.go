package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/graph"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// How sure it is that a mention is a reference.
const (
	unrelated = iota
	possible
	certain
)

func refersTo(m observe.Mention, from, to *cascade.Item) int {
	switch {
	case from == to, to.Namespace != "" && to.Namespace != cmp.Or(m.Namespace, from.Namespace, to.Namespace):
		return unrelated
	case m.Kind != "" && m.Kind != to.Kind:
		return unrelated
	case m.Kind != "" || strings.Contains(m.Field, strings.ToLower(to.Kind)):
		return certain
	case m.Name == from.Name && !strings.Contains(m.Field, "ref"):
		// A chart gives many objects one name, and an object often repeats its own.
		return unrelated
	}
	return possible
}

// referrersFirst sorts the objects of the custom stage into levels. A referrer goes before what it refers to.
// An object that has no cleanup to wait for, and refers to none that has, goes last: a cleanup may need it.
func referrersFirst(c *cascade.Cascade, items []*cascade.Item, mentions map[types.UID][]observe.Mention, cleansUp map[*cascade.Item]bool) [][]*cascade.Item {
	byName, index := map[string][]int{}, map[*cascade.Item]int{}
	for i, item := range items {
		byName[item.Name], index[item] = append(byName[item.Name], i), i
	}
	g := make(graph.Graph, len(items))
	for _, sureness := range []int{certain, possible} {
		for from, item := range items {
			for _, m := range mentions[item.UID] {
				for _, to := range byName[m.Name] {
					if refersTo(m, item, items[to]) == sureness {
						g.Prefer(from, to)
					}
				}
			}
		}
	}
	for from, item := range items {
		// What takes a namespace or a CRD with it waits for their contents.
		for _, container := range []*cascade.Item{c.Namespaces[item.Namespace], c.Kinds[item.GroupKind()]} {
			if container != nil {
				if to, ok := index[container.Root()]; ok {
					g.Prefer(from, to)
				}
			}
		}
	}
	idle := idleNodes(g, func(i int) bool { return cleansUp[items[i]] })
	level, _ := g.Levels()
	levels := map[int][]*cascade.Item{}
	for i, item := range items {
		if idle[i] {
			level[i] += len(items)
		}
		levels[level[i]] = append(levels[level[i]], item)
	}
	var sorted [][]*cascade.Item
	for _, n := range slices.Sorted(maps.Keys(levels)) {
		sorted = append(sorted, levels[n])
	}
	return sorted
}

// idleNodes returns the nodes of a graph without cycles that are not busy and lead to none that is.
func idleNodes(g graph.Graph, busy func(int) bool) []bool {
	idle := make([]bool, len(g))
	components, _ := g.Components()
	for _, component := range components {
		node := component[0]
		idle[node] = !busy(node) && !slices.ContainsFunc(g[node], func(next int) bool { return !idle[next] })
	}
	return idle
}

// mentionsAmong looks for references among the objects of the custom stage. With no finalizer there, order is moot.
func mentionsAmong(s *snapshot.Snapshot, p placement) (map[types.UID][]observe.Mention, error) {
	early := p.Where(p.urgent)
	if len(early) < 2 || !slices.ContainsFunc(early, func(item *cascade.Item) bool { return len(item.OutsideFinalizers()) > 0 }) {
		return nil, nil //nolint:nilnil // Nothing is mentioned.
	}
	names, scopes := map[string]bool{}, snapshot.Scopes{}
	for _, item := range early {
		carrier := p.carrier(item)
		if names[carrier.Name] = true; !carrier.Is(object.Secret, object.ConfigMap) {
			scopes.Add(carrier.Ref)
		}
	}
	all := map[types.UID][]observe.Mention{}
	var errs []error
	for _, scope := range s.Fewest(scopes) {
		// A user who may not list a kind has read its objects one by one, and does without.
		if s.Blind(scope) == nil {
			found, err := observe.Mentions(s, scope, names)
			maps.Copy(all, found)
			errs = append(errs, err)
		}
	}
	return all, cluster.FirstError(errs)
}
