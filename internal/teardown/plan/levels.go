package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/graph"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/needs"
)

// precedence is which carriers are deleted before which, by the needs of all that they carry. It has no cycle.
type precedence struct {
	graph.Graph
	nodes []*cascade.Item
	index map[*cascade.Item]int
	// strength is that of each edge's strongest need.
	strength map[[2]int]needs.Strength
	cycles   []finding.Finding
}

func newPrecedence(relation needs.Relation, carrierOf func(*cascade.Item) *cascade.Item) *precedence {
	o := &precedence{index: map[*cascade.Item]int{}, strength: map[[2]int]needs.Strength{}}
	nodesOf := func(items []*cascade.Item) []int {
		nodes := make([]int, len(items))
		for i, item := range items {
			carrier := carrierOf(item)
			if _, known := o.index[carrier]; !known {
				o.index[carrier], o.nodes, o.Graph = len(o.nodes), append(o.nodes, carrier), append(o.Graph, nil)
			}
			nodes[i] = o.index[carrier]
		}
		slices.Sort(nodes)
		return slices.Compact(nodes)
	}
	tried := map[[2]int]bool{}
	for _, need := range relation.Needs {
		providers := nodesOf(need.Providers)
		for _, user := range nodesOf(need.Users) {
			for _, provider := range providers {
				edge := [2]int{user, provider}
				switch {
				case user == provider || tried[edge]:
				case o.Prefer(user, provider):
					o.strength[edge] = need.Strength
				case need.Strength == needs.Sure:
					first, second := o.nodes[provider].Ref, o.nodes[user].Ref
					o.cycles = append(o.cycles, finding.Finding{
						ID: DependencyCycle, Objects: []object.Ref{first, second},
						Summary:  fmt.Sprintf("%s and %s are in a cycle: each needs the other", first, second),
						Evidence: []string{fmt.Sprintf("%s is deleted first, so the deletion of %s may stall", first, second)},
					})
				}
				tried[edge] = true
			}
		}
	}
	return o
}

// each visits the edges of at least a strength. A provider's own edges come before those that lead to it.
func (o *precedence) each(weakest needs.Strength, visit func(user, provider *cascade.Item)) {
	components, _ := o.Components()
	for _, component := range components {
		for _, provider := range o.Graph[component[0]] {
			if o.strength[[2]int{component[0], provider}] <= weakest {
				visit(o.nodes[component[0]], o.nodes[provider])
			}
		}
	}
}

// levels sorts the carriers of one slot into steps, with users before their providers. In the custom stage, an object
// that has no cleanup to wait for, and needs none that has, is last: a cleanup may need it.
func (p placement) levels(at slot, items []*cascade.Item) [][]*cascade.Item {
	index := make(map[*cascade.Item]int, len(items))
	for i, item := range items {
		index[item] = i
	}
	g := make(graph.Graph, len(items))
	for from, item := range items {
		if node, ok := p.order.index[item]; ok {
			for _, provider := range p.order.Graph[node] {
				if to, ok := index[p.order.nodes[provider]]; ok {
					g.Add(from, to)
				}
			}
		}
	}
	idle := make([]bool, len(items))
	if at.stage == StageCustom {
		for from, item := range items {
			// What takes a namespace or a CRD with it waits for their contents.
			for _, container := range []*cascade.Item{p.Namespaces[item.Namespace], p.Kinds[item.GroupKind()]} {
				if container != nil {
					if to, ok := index[container.Root()]; ok {
						g.Prefer(from, to)
					}
				}
			}
		}
		idle = idleNodes(g, func(i int) bool { return p.cleansUp[items[i]] })
	}
	level, _ := g.Levels()
	byLevel := map[int][]*cascade.Item{}
	for i, item := range items {
		if idle[i] {
			level[i] += len(items)
		}
		byLevel[level[i]] = append(byLevel[level[i]], item)
	}
	var sorted [][]*cascade.Item
	for _, n := range slices.Sorted(maps.Keys(byLevel)) {
		sorted = append(sorted, byLevel[n])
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
