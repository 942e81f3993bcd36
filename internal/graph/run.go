package graph

import "slices"

// Run calls work for each node of a graph without cycles, as soon as it has succeeded for all nodes that must come
// before. A failure stops only the nodes that follow it. Run returns the first node that failed, and its error.
func (g Graph) Run(work func(node int) error) (failed int, err error) {
	type end struct {
		node int
		err  error
	}
	waiting, ends, running := make([]int, len(g)), make(chan end), 0
	start := func(node int) {
		running++
		go func() { ends <- end{node, work(node)} }()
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
		if e.err != nil {
			if err == nil {
				failed, err = e.node, e.err
			}
			continue
		}
		for _, next := range g[e.node] {
			if waiting[next]--; waiting[next] == 0 {
				start(next)
			}
		}
	}
	return failed, err
}
