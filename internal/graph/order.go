// Package graph orders nodes by "must come before" edges, and runs them in that order.
package graph

import (
	"cmp"
	"slices"
)

// Graph orders nodes, numbered from zero. Graph[a] lists the nodes that a must come before.
type Graph [][]int

// Add adds an edge.
func (g Graph) Add(before, after int) {
	if before != after && !slices.Contains(g[before], after) {
		g[before] = append(g[before], after)
	}
}

// Prefer adds an edge unless that would make a cycle. It reports whether the graph has the edge then.
func (g Graph) Prefer(before, after int) bool {
	if !slices.Contains(g[before], after) && g.reaches(after, before, map[int]bool{}) {
		return false
	}
	g.Add(before, after)
	return true
}

func (g Graph) reaches(from, to int, seen map[int]bool) bool {
	if from == to {
		return true
	}
	if seen[from] {
		return false
	}
	seen[from] = true
	return slices.ContainsFunc(g[from], func(next int) bool { return g.reaches(next, to, seen) })
}

// Levels gives each node the earliest level that is after all that must come before it. The nodes of a cycle share a
// level, and are also returned.
func (g Graph) Levels() (level []int, cycles [][]int) {
	level = make([]int, len(g))
	components, componentOf := g.Components()
	for _, component := range slices.Backward(components) {
		if len(component) > 1 {
			cycles = append(cycles, component)
		}
		own := 0
		for _, node := range component {
			own = max(own, level[node])
		}
		for _, node := range component {
			level[node] = own
			for _, next := range g[node] {
				if componentOf[next] != componentOf[node] {
					level[next] = max(level[next], own+1)
				}
			}
		}
	}
	return level, cycles
}

// Sequence is [Graph.Levels] with a number of its own for each node. Only the nodes of a cycle share one.
func (g Graph) Sequence() []int {
	level, _ := g.Levels()
	components, _ := g.Components()
	slices.SortFunc(components, func(a, b []int) int { return cmp.Or(level[a[0]]-level[b[0]], slices.Min(a)-slices.Min(b)) })
	numbers := make([]int, len(g))
	for number, component := range components {
		for _, node := range component {
			numbers[node] = number
		}
	}
	return numbers
}

// Components returns the strongly connected components by Tarjan's method, each after all that it has edges to.
func (g Graph) Components() (components [][]int, componentOf []int) {
	entered, low := make([]int, len(g)), make([]int, len(g))
	componentOf = slices.Repeat([]int{-1}, len(g))
	var stack []int
	clock := 0
	var visit func(node int)
	visit = func(node int) {
		clock++
		entered[node], low[node] = clock, clock
		base := len(stack)
		stack = append(stack, node)
		for _, next := range g[node] {
			if entered[next] == 0 {
				visit(next)
			}
			if componentOf[next] < 0 {
				low[node] = min(low[node], low[next])
			}
		}
		if low[node] == entered[node] {
			for _, member := range stack[base:] {
				componentOf[member] = len(components)
			}
			components, stack = append(components, slices.Clone(stack[base:])), stack[:base]
		}
	}
	for node := range g {
		if entered[node] == 0 {
			visit(node)
		}
	}
	return components, componentOf
}
