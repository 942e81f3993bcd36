package teardown

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// DependencyCycle notes HelmReleases whose dependsOn fields form a cycle.
const DependencyCycle finding.ID = "dependency-cycle"

// waves orders releases. Those of one wave go through the stages together, so that every operator among them
// outlives every custom resource among them. A wave is gone before the next begins.
type waves struct {
	of map[*Unit]int
	// last is the wave after all releases, for what belongs to none.
	last int
	// servers are the releases that define or may operate each API group.
	servers map[string][]*Unit
	cycles  []finding.Finding
}

func (c *cascade) orderReleases() waves {
	w := waves{of: map[*Unit]int{}, servers: c.groupServers()}
	index, byOwner := map[*Unit]int{}, map[object.Ref]int{}
	for i, u := range c.units {
		index[u], byOwner[u.Ref()] = i, i
	}
	g := make(graph, len(c.units))
	for i, u := range c.units {
		if u.Owner == nil {
			continue
		}
		for _, dependency := range u.Owner.DependsOn {
			if to, ok := byOwner[dependency]; ok {
				g.add(i, to)
			}
		}
	}
	_, cycles := g.levels()
	for _, cycle := range cycles {
		w.cycles = append(w.cycles, c.cycleNote(cycle))
	}
	for i, u := range c.units {
		if u.parent != nil {
			g.add(i, index[u.parent])
		}
	}
	// A release's history must outlast its namespaces, so what others have in them goes no later.
	for _, item := range c.order {
		if namespace := c.namespaces[item.Namespace]; namespace != nil && namespace.unit != nil && item.unit != nil {
			g.add(index[item.unit], index[namespace.unit])
		}
	}
	// The rest is inferred, so it gives way to what is declared.
	for _, need := range c.needs(w.servers) {
		g.prefer(index[need[0]], index[need[1]])
	}
	levels, _ := g.levels()
	for i, u := range c.units {
		w.of[u], w.last = levels[i], max(w.last, levels[i]+1)
	}
	return w
}

// needs returns pairs of releases of which the first cannot be torn down without the second.
func (c *cascade) needs(servers map[string][]*Unit) [][2]*Unit {
	var pairs [][2]*Unit
	seen := map[[2]*Unit]bool{}
	need := func(u, other *Unit) {
		if pair := [2]*Unit{u, other}; u != nil && other != nil && u != other && !seen[pair] {
			seen[pair], pairs = true, append(pairs, pair)
		}
	}
	for _, item := range c.order {
		if item.Reason == AsOwner {
			for _, credential := range credentials(item.unit.Owner) {
				if holder := c.itemAt(credential); holder != nil {
					need(item.unit, holder.unit)
				}
			}
		}
	}
	for _, item := range c.order {
		for _, server := range servers[item.Group] {
			need(item.unit, server)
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
func (c *cascade) groupServers() map[string][]*Unit {
	servers := map[string][]*Unit{}
	serve := func(group string, u *Unit) {
		if (object.Ref{Group: group}).IsCustom() && !slices.Contains(servers[group], u) {
			servers[group] = append(servers[group], u)
		}
	}
	for _, crd := range c.ofKind(object.CRD) {
		if crd.unit != nil {
			serve(crdGroup(crd.Name), crd.unit)
		}
	}
	for _, u := range c.units {
		if !slices.ContainsFunc(u.named, func(n inventory.Named) bool { return n.Source == inventory.FromManifest && n.IsWorkload() }) {
			continue
		}
		for _, named := range u.named {
			for _, group := range operatedGroups(named) {
				serve(group, u)
			}
		}
	}
	return servers
}

func operatedGroups(named inventory.Named) []string {
	var role rbacv1.ClusterRole
	switch {
	case named.Is(object.CRD):
		return []string{crdGroup(named.Name)}
	case named.Source != inventory.FromManifest || !named.Is(object.Role, object.ClusterRole) || json.Unmarshal(named.JSON, &role) != nil:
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

func (c *cascade) cycleNote(cycle []int) finding.Finding {
	var members []object.Ref
	var names []string
	for _, i := range cycle {
		members, names = append(members, c.units[i].Ref()), append(names, c.units[i].Ref().Path())
	}
	return finding.Finding{
		ID: DependencyCycle, Objects: members,
		Summary: fmt.Sprintf("dependsOn has a cycle through %s, so these releases go through the stages together", strings.Join(names, ", ")),
	}
}
