package graph

import "slices"

// Failure is the error of one node.
type Failure struct {
	Node int
	Err  error
}

// Run calls work for each node of a graph without cycles, as soon as it has succeeded for all nodes that must come
// before. A failure stops only the nodes that follow it. Run returns the failures in the order of their ends.
func (g Graph) Run(work func(node int) error) (failures []Failure) {
	waiting, ends, running := make([]int, len(g)), make(chan Failure), 0
	start := func(node int) {
		running++
		go func() { ends <- Failure{node, work(node)} }()
	}
	for _, next := range slices.Concat(g...) {
		waiting[next]++
	}
	for node := range g {
		if waiting[node] == 0 {
			start(node)
		}
	}
	for ; running > 0; running-- {
		e := <-ends
		if e.Err != nil {
			failures = append(failures, e)
			continue
		}
		for _, next := range g[e.Node] {
			if waiting[next]--; waiting[next] == 0 {
				start(next)
			}
		}
	}
	return failures
}
