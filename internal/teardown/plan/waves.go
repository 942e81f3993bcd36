package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/graph"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/needs"
)

// DependencyCycle notes units, or objects, that need each other.
const DependencyCycle finding.ID = "dependency-cycle"

// waves orders units. Those of one wave go through the stages together, so that every operator among them outlives
// every custom resource among them. A wave is gone before the next begins.
//
// Under --keep-going the waves are apart: each unit has its own, which waits only for those that need it.
type waves struct {
	c  *cascade.Cascade
	of map[*cascade.Unit]int
	// last is the wave after all units. Unless the waves are apart, it has all that belongs to no unit.
	last int
	// loose has the waves of that otherwise, by [waves.groupOf], and follows has the earlier waves that each waits for.
	loose   map[object.Ref]int
	follows map[int][]int
	cycles  []finding.Finding
}

func (w waves) apart() bool {
	return w.c.Options.KeepGoing
}

// groupOf returns the CRD or the namespace with whose other objects one that has no unit is deleted.
func (w waves) groupOf(item *cascade.Item) object.Ref {
	root := item.Root()
	switch crd := w.c.Kinds[root.GroupKind()]; {
	case root.Is(object.Namespace, object.CRD):
		return root.Ref
	case crd != nil && w.c.Namespaces[root.Namespace] == nil:
		return crd.Ref
	case root.Reason == cascade.AsVolume:
		return object.NewRef(object.Namespace, "", root.Via.Namespace)
	}
	return object.NewRef(object.Namespace, "", root.Namespace)
}

func (w waves) waveOf(item *cascade.Item) int {
	if item.Unit != nil {
		return w.of[item.Unit]
	}
	if wave, ok := w.loose[w.groupOf(item)]; ok {
		return wave
	}
	return w.last
}

// link makes the later of two waves wait for the earlier.
func (w waves) link(a, b int) {
	if first, second := min(a, b), max(a, b); w.apart() && a != b && !slices.Contains(w.follows[second], first) {
		w.follows[second] = append(w.follows[second], first)
	}
}

// unitGraph has a node for each unit, and after those one for each group of other objects.
type unitGraph struct {
	waves
	graph.Graph
	units  map[*cascade.Unit]int
	groups map[object.Ref]int
}

// nodesOf returns the nodes of some items, each once.
func (g unitGraph) nodesOf(items ...*cascade.Item) (nodes []int) {
	for _, item := range items {
		node, ok := g.units[item.Unit]
		if !ok && g.c.Item(item.UID) != nil {
			node, ok = g.groups[g.groupOf(item)]
		}
		if ok && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func orderUnits(c *cascade.Cascade, relation needs.Relation) waves {
	w := waves{c: c, of: map[*cascade.Unit]int{}, loose: map[object.Ref]int{}, follows: map[int][]int{}}
	g := unitGraph{waves: w, units: map[*cascade.Unit]int{}, groups: map[object.Ref]int{}}
	for i, u := range c.Units {
		g.units[u] = i
	}
	for _, item := range slices.Concat(c.Items, c.Volumes) {
		if _, known := g.groups[w.groupOf(item)]; w.apart() && item.Unit == nil && !known {
			g.groups[w.groupOf(item)] = len(g.units) + len(g.groups)
		}
	}
	g.Graph = make(graph.Graph, len(g.units)+len(g.groups))
	w.cycles = g.addDeclared()
	dropped := g.addNeeds(relation)
	numbers, _ := g.Levels()
	if w.apart() {
		numbers = g.Sequence()
	}
	for node, number := range numbers {
		w.last = max(w.last, number+1)
		for _, next := range g.Graph[node] {
			w.link(number, numbers[next])
		}
	}
	for u, node := range g.units {
		w.of[u] = numbers[node]
	}
	for group, node := range g.groups {
		w.loose[group] = numbers[node]
	}
	for _, pair := range dropped {
		if user, provider := c.Units[pair[0]], c.Units[pair[1]]; w.of[user] > w.of[provider] {
			w.cycles = append(w.cycles, finding.Finding{
				ID: DependencyCycle, Objects: []object.Ref{user.Ref(), provider.Ref()},
				Summary:  fmt.Sprintf("%s and %s are in a cycle: each needs the other", user.Ref(), provider.Ref()),
				Evidence: []string{fmt.Sprintf("The objects that need %s are deleted first, then that itself, and then the rest of %s", provider.Ref(), user.Ref())},
			})
		}
	}
	return w
}

// addDeclared adds the order that owners declare, and that namespaces force. It returns the cycles of dependsOn.
func (g unitGraph) addDeclared() (notes []finding.Finding) {
	byOwner := map[object.Ref]int{}
	for i, u := range g.c.Units {
		byOwner[u.Ref()] = i
	}
	for i, u := range g.c.Units {
		if u.Owner == nil {
			continue
		}
		for _, dependency := range u.Owner.DependsOn {
			if to, ok := byOwner[dependency]; ok {
				g.Add(i, to)
			}
		}
	}
	_, cycles := g.Levels()
	for _, cycle := range cycles {
		notes = append(notes, cycleNote(g.c, cycle))
	}
	for i, u := range g.c.Units {
		if u.Parent != nil {
			g.Add(i, g.units[u.Parent])
		}
	}
	// A release's history must outlast its namespaces, so what others have in them is deleted no later.
	for _, item := range g.c.Items {
		if namespace := g.c.Namespaces[item.Namespace]; namespace != nil {
			if nodes := g.nodesOf(item, namespace); len(nodes) == 2 {
				g.Add(nodes[0], nodes[1])
			}
		}
	}
	return notes
}

// addNeeds adds the order that is inferred, which gives way to what is declared. It returns the pairs of units whose
// sure need did.
func (g unitGraph) addNeeds(relation needs.Relation) (dropped [][2]int) {
	for _, need := range relation.Needs {
		if need.Strength > needs.Preferred {
			break
		}
		providers := g.nodesOf(need.Providers...)
		for _, user := range g.nodesOf(need.Users...) {
			for _, provider := range providers {
				pair := [2]int{user, provider}
				if user != provider && !g.Prefer(user, provider) && need.Strength == needs.Sure && max(user, provider) < len(g.units) && !slices.Contains(dropped, pair) {
					dropped = append(dropped, pair)
				}
			}
		}
	}
	return dropped
}

func cycleNote(c *cascade.Cascade, cycle []int) finding.Finding {
	var members []object.Ref
	var names []string
	for _, i := range cycle {
		members, names = append(members, c.Units[i].Ref()), append(names, c.Units[i].Ref().Path())
	}
	return finding.Finding{
		ID: DependencyCycle, Objects: members,
		Summary: fmt.Sprintf("dependsOn has a cycle through %s, so these releases are deleted together", strings.Join(names, ", ")),
	}
}
