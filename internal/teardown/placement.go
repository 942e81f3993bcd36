package teardown

import (
	"slices"

	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// slot is a stage of a wave.
type slot struct {
	wave  int
	stage Stage
}

// placement says when each item goes.
type placement struct {
	*cascade
	waves
	direct, along map[slot][]*Item
	// goesWith maps each item that goes along to the one that is deleted.
	goesWith map[*Item]*Item
	// cleansUp are the roots whose deletion waits for an outside controller, on themselves or on a dependent.
	cleansUp map[*Item]bool
}

// place gives every item its slot. neededLate are the namespaces that records, owners or post-delete hooks need,
// each with the last wave that does.
func place(c *cascade, w waves, neededLate map[string]int) placement {
	p := placement{
		cascade: c, waves: w, direct: map[slot][]*Item{}, along: map[slot][]*Item{},
		goesWith: map[*Item]*Item{}, cleansUp: map[*Item]bool{},
	}
	carriers := make(map[*Item]*Item, len(c.order))
	slots := make(map[*Item]slot, len(c.order))
	occupied := map[string]bool{}
	for _, item := range c.order {
		if carriers[item] = c.carrier(item); carriers[item] == item {
			slots[item] = slot{p.waveOf(item), c.stageOf(item)}
		}
		occupied[item.Namespace] = occupied[item.Namespace] || item.IsWorkload() && item.root().Reason == InNamespace
	}
	for _, claim := range c.ofKind(object.Claim) {
		// A Pod that goes only with its namespace may be using the claim, which then cannot go any sooner.
		if occupied[claim.Namespace] && carriers[claim] == claim {
			slots[claim] = slot{}
		}
	}
	for _, item := range c.order {
		if carrier := carriers[item]; c.urgent(item) && movable(carrier) {
			slots[carrier] = slot{min(slots[carrier].wave, p.deadline(item)), StageCustom}
			p.cleansUp[carrier] = p.cleansUp[carrier] || len(item.OutsideFinalizers()) > 0
		}
	}
	for _, item := range c.order {
		if namespace, carrier := c.namespaces[item.Namespace], carriers[item]; namespace != nil && carrier.unit == nil {
			slots[carrier] = slot{min(slots[carrier].wave, p.waveOf(namespace)), slots[carrier].stage}
		}
	}
	p.placeContainers(slots, carriers, neededLate)
	for _, item := range c.order {
		// The rest of a namespace goes with it, and a namespace may itself go with an owner.
		carrier := carriers[item]
		for range len(c.namespaces) {
			if slots[carrier].stage != "" {
				break
			}
			carrier = carriers[c.namespaces[carrier.Namespace]]
		}
		if at := slots[carrier]; carrier == item {
			p.direct[at] = append(p.direct[at], item)
		} else {
			p.along[at], p.goesWith[item] = append(p.along[at], item), carrier
		}
	}
	return p
}

// urgent reports whether an object must be gone before its controller or its CRD goes.
func (c *cascade) urgent(item *Item) bool {
	if item.Reason == AsOwner || item.Reason == AsRecord || item.Reason == AsBelonging || item.isPostDelete() || isData(item.Meta) ||
		item.Is(object.Namespace, object.CRD, object.Pod) {
		return false
	}
	return len(item.OutsideFinalizers()) > 0 || c.kinds[item.GroupKind()] != nil || item.IsCustom() && item.parent == nil
}

// movable reports whether a root can be deleted early for the sake of a dependent. What an operator runs on cannot.
func movable(root *Item) bool {
	if root.Reason == AsOwner || root.Reason == AsRecord || root.Reason == AsBelonging || isData(root.Meta) || root.Is(object.Namespace, object.CRD) {
		return false
	}
	essential := root.IsWorkload() || root.Is(object.ServiceAccount, object.Role, object.RoleBinding, object.ClusterRole, object.ClusterRoleBinding)
	return !essential || len(root.OutsideFinalizers()) > 0
}

// carrier returns the item whose deletion takes this one: the top of its chain of owners, since a controller would
// make again what was deleted from under a live owner. An object that cannot wait for that one is its own carrier.
func (c *cascade) carrier(item *Item) *Item {
	switch {
	case item.parent == nil:
		return item
	case isData(item.Meta):
		// A claim lasts as long as any Pod uses it, so it is confirmed only after the workloads.
		return item
	}
	carrier := c.carrier(item.parent)
	cannotWait := c.urgent(item) && !item.IsWorkload() && (!movable(carrier) || item.sharedBelow(carrier))
	if cannotWait || inventory.IsExtension(item.Ref) && (c.dead[item.UID] || !c.urgent(carrier)) {
		return item
	}
	return carrier
}

// sharedBelow reports whether a dependent could outlast an ancestor, through a second owner on the way down.
func (i *Item) sharedBelow(ancestor *Item) bool {
	for ; i != ancestor; i = i.parent {
		if len(i.Owners) > 1 {
			return true
		}
	}
	return false
}

// stageOf returns a carrier's stage, or none if it goes with its namespace.
func (c *cascade) stageOf(item *Item) Stage {
	switch {
	case item.Reason == AsRecord:
		return StageHistory
	case item.Reason == AsOwner || item.Reason == AsBelonging:
		return StageFinishOwners
	case item.Is(object.Namespace, object.CRD):
		return StageContainers
	case c.dead[item.UID]:
		return StageDeadBackends
	case inventory.IsExtension(item.Ref):
		return StageExtensions
	case item.root().Reason == InNamespace:
		return ""
	case item.isPostDelete():
		return StageLeftovers
	case item.IsWorkload():
		// Hooks' too, since even a finished Pod holds the claims that it mounted.
		return StageWorkloads
	case item.Reason == AsHook:
		// A post-delete hook may use an account or a Secret that an install hook made.
		return StageLeftovers
	}
	return StageConfig
}

func (p placement) waveOf(item *Item) int {
	if item.unit == nil {
		return p.last
	}
	return p.of[item.unit]
}

// deadline returns the last wave in which an urgent object still has its controller and its CRD.
func (p placement) deadline(item *Item) int {
	wave := p.waveOf(item)
	if item.unit == nil && len(p.servers[item.Group]) == 0 {
		return 0 // Any release may be its operator.
	}
	for _, server := range p.servers[item.Group] {
		wave = min(wave, p.of[server])
	}
	return wave
}

// placeContainers puts each CRD and namespace after all that it holds.
func (p placement) placeContainers(slots map[*Item]slot, carriers map[*Item]*Item, neededLate map[string]int) {
	for _, item := range p.order {
		for _, container := range []*Item{p.namespaces[item.Namespace], p.kinds[item.GroupKind()]} {
			if container == nil || p.items[container.UID] == nil {
				continue
			}
			held, holder := slots[carriers[item]], carriers[container]
			at := slots[holder]
			if held.stage == "" || held.stage == StageContainers || !holder.Is(object.Namespace, object.CRD) {
				continue
			}
			late := slices.Contains([]Stage{StageLeftovers, StageHistory, StageFinishOwners}, held.stage)
			if held.wave > at.wave {
				at = slot{held.wave, StageContainers}
			}
			if late && held.wave == at.wave {
				at.stage = StageLast
			}
			slots[holder] = at
		}
	}
	for name, namespace := range p.namespaces {
		holder := carriers[namespace]
		if wave, ok := neededLate[name]; ok && holder.Is(object.Namespace) && wave >= slots[holder].wave {
			slots[holder] = slot{wave, StageLast}
		}
	}
	// A namespace with an outside finalizer needs its controller too. It can go early if nothing runs in it.
	for name, namespace := range p.namespaces {
		if at := slots[namespace]; len(namespace.OutsideFinalizers()) > 0 && at.stage == StageContainers && !p.inUse(name) {
			slots[namespace] = slot{at.wave, StageCustom}
		}
	}
}

// inUse reports whether a namespace holds anything that a workload of a release may need.
func (p placement) inUse(namespace string) bool {
	return slices.ContainsFunc(p.world.InNamespace(namespace), func(m *object.Meta) bool {
		item := p.items[m.UID]
		return item != nil && item.Reason != InNamespace && (item.IsWorkload() || item.Is(object.ServiceAccount) || isData(m))
	})
}
