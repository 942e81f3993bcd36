package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/graph"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// DependencyCycle notes owners whose dependsOn fields form a cycle.
const DependencyCycle finding.ID = "dependency-cycle"

// waves orders releases. Those of one wave go through the stages together, so that every operator among them
// outlives every custom resource among them. A wave is gone before the next begins.
type waves struct {
	of map[*cascade.Unit]int
	// last is the wave after all releases, for what belongs to none.
	last int
	// servers are the releases that define or may operate each API group.
	servers map[string][]*cascade.Unit
	cycles  []finding.Finding
}

func orderUnits(c *cascade.Cascade) waves {
	w := waves{of: map[*cascade.Unit]int{}, servers: groupServers(c)}
	index, byOwner := map[*cascade.Unit]int{}, map[object.Ref]int{}
	for i, u := range c.Units {
		index[u], byOwner[u.Ref()] = i, i
	}
	g := make(graph.Graph, len(c.Units))
	for i, u := range c.Units {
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
		w.cycles = append(w.cycles, cycleNote(c, cycle))
	}
	for i, u := range c.Units {
		if u.Parent != nil {
			g.Add(i, index[u.Parent])
		}
	}
	// A release's history must outlast its namespaces, so what others have in them goes no later.
	for _, item := range c.Items {
		if namespace := c.Namespaces[item.Namespace]; namespace != nil && namespace.Unit != nil && item.Unit != nil {
			g.Add(index[item.Unit], index[namespace.Unit])
		}
	}
	// The rest is inferred, so it gives way to what is declared.
	for _, need := range needs(c, w.servers) {
		g.Prefer(index[need[0]], index[need[1]])
	}
	levels, _ := g.Levels()
	for i, u := range c.Units {
		w.of[u], w.last = levels[i], max(w.last, levels[i]+1)
	}
	return w
}

// needs returns pairs of releases of which the first cannot be torn down without the second.
func needs(c *cascade.Cascade, servers map[string][]*cascade.Unit) [][2]*cascade.Unit {
	var pairs [][2]*cascade.Unit
	seen := map[[2]*cascade.Unit]bool{}
	need := func(u, other *cascade.Unit) {
		if pair := [2]*cascade.Unit{u, other}; u != nil && other != nil && u != other && !seen[pair] {
			seen[pair], pairs = true, append(pairs, pair)
		}
	}
	for _, item := range c.Items {
		if item.Reason == cascade.AsOwner {
			for _, credential := range credentials(item.Unit.Owner) {
				if holder := c.At(credential); holder != nil {
					need(item.Unit, holder.Unit)
				}
			}
		}
	}
	for _, item := range c.Items {
		for _, server := range servers[item.Group] {
			need(item.Unit, server)
		}
	}
	return pairs
}

// credentials returns what a manager needs in order to act for an owner.
func credentials(owner *manager.Owner) []object.Ref {
	return []object.Ref{
		object.NewRef(object.ServiceAccount, owner.Namespace, owner.ServiceAccount),
		object.NewRef(object.Secret, owner.Namespace, owner.KubeConfig.Name),
	}
}

// groupServers finds the releases that a custom API group depends on: those with its CRDs, and those that run something
// and have a role to write it.
func groupServers(c *cascade.Cascade) map[string][]*cascade.Unit {
	servers := map[string][]*cascade.Unit{}
	serve := func(group string, u *cascade.Unit) {
		if (object.Ref{Group: group}).IsCustom() && !slices.Contains(servers[group], u) {
			servers[group] = append(servers[group], u)
		}
	}
	for _, crd := range c.OfKind(object.CRD) {
		if crd.Unit != nil {
			serve(crdGroup(crd.Name), crd.Unit)
		}
	}
	for _, u := range c.Units {
		if !slices.ContainsFunc(u.Entries, func(n manager.Entry) bool { return n.Source == manager.FromManifest && n.IsWorkload() }) {
			continue
		}
		for _, entry := range u.Entries {
			for _, group := range operatedGroups(entry) {
				serve(group, u)
			}
		}
	}
	return servers
}

func operatedGroups(entry manager.Entry) []string {
	var role rbacv1.ClusterRole
	switch {
	case entry.Is(object.CRD):
		return []string{crdGroup(entry.Name)}
	case entry.Source != manager.FromManifest || !entry.Is(object.Role, object.ClusterRole) || json.Unmarshal(entry.JSON, &role) != nil:
		return nil
	}
	var groups []string
	for _, rule := range role.Rules {
		if slices.ContainsFunc(rule.Verbs, func(verb string) bool { return verb == "*" || verb == "update" || verb == "patch" }) {
			groups = append(groups, rule.APIGroups...)
		}
	}
	return groups
}

func crdGroup(name string) string {
	_, group, _ := strings.Cut(name, ".")
	return group
}

func cycleNote(c *cascade.Cascade, cycle []int) finding.Finding {
	var members []object.Ref
	var names []string
	for _, i := range cycle {
		members, names = append(members, c.Units[i].Ref()), append(names, c.Units[i].Ref().Path())
	}
	return finding.Finding{
		ID: DependencyCycle, Objects: members,
		Summary: fmt.Sprintf("dependsOn has a cycle through %s, so these releases go through the stages together", strings.Join(names, ", ")),
	}
}
