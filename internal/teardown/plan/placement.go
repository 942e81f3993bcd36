package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// slot is a stage of a wave.
type slot struct {
	wave  int
	stage Stage
}

// placement says when each item goes.
type placement struct {
	*cascade.Cascade
	waves
	// dead are the webhooks and APIServices that have no backend.
	dead          map[types.UID]bool
	direct, along map[slot][]*cascade.Item
	// volumes are waited for after the slot of their claims.
	volumes map[slot][]*cascade.Item
	// deletedWith maps each item that goes along to the one that is deleted.
	deletedWith map[*cascade.Item]*cascade.Item
	// cleansUp are the roots whose deletion waits for an outside controller, on themselves or on a dependent.
	cleansUp map[*cascade.Item]bool
}

// place gives every item its slot. neededLate are the namespaces that records, owners or post-delete hooks need,
// each with the last wave that does. Early is from [beforeProvisioner].
func place(c *cascade.Cascade, w waves, dead map[types.UID]bool, neededLate map[string]int, early map[*cascade.Item]*cascade.Item) placement {
	p := placement{
		Cascade: c, waves: w, dead: dead, direct: map[slot][]*cascade.Item{}, along: map[slot][]*cascade.Item{},
		deletedWith: map[*cascade.Item]*cascade.Item{}, cleansUp: map[*cascade.Item]bool{}, volumes: map[slot][]*cascade.Item{},
	}
	carriers := make(map[*cascade.Item]*cascade.Item, len(c.Items))
	slots := make(map[*cascade.Item]slot, len(c.Items))
	occupied := map[string]bool{}
	for _, item := range c.Items {
		if carriers[item] = p.carrier(item); carriers[item] == item {
			slots[item] = slot{p.waveOf(item), p.stageOf(item)}
		}
		occupied[item.Namespace] = occupied[item.Namespace] || item.IsWorkload() && item.Root().Reason == cascade.InNamespace
	}
	for _, claim := range c.OfKind(object.Claim) {
		// A Pod that goes only with its namespace may be using the claim, which then cannot go any sooner.
		if occupied[claim.Namespace] && carriers[claim] == claim {
			slots[claim] = slot{}
		}
	}
	for _, item := range c.Items {
		if carrier := carriers[item]; p.urgent(item) && movable(carrier) {
			slots[carrier] = slot{min(slots[carrier].wave, p.deadline(item)), StageCustom}
			p.cleansUp[carrier] = p.cleansUp[carrier] || len(item.OutsideFinalizers()) > 0
		}
	}
	for _, item := range c.Items {
		if namespace, carrier := c.Namespaces[item.Namespace], carriers[item]; namespace != nil && carrier.Unit == nil {
			slots[carrier] = slot{min(slots[carrier].wave, p.waveOf(namespace)), slots[carrier].stage}
		}
	}
	for _, item := range c.Items {
		carrier := carriers[item]
		if provisioner := early[item]; provisioner != nil && (carrier.IsWorkload() || carrier.Is(object.Claim) || movable(carrier)) {
			slots[carrier] = slot{min(p.waveOf(carrier), p.waveOf(provisioner)), StageStorage}
		}
	}
	p.placeNeeds(slots, carriers)
	p.placeContainers(slots, carriers, neededLate)
	for _, item := range c.Items {
		// The rest of a namespace goes with it, and a namespace may itself go with an owner.
		carrier := carriers[item]
		for range len(c.Namespaces) {
			if slots[carrier].stage != "" {
				break
			}
			carrier = carriers[c.Namespaces[carrier.Namespace]]
		}
		if at := slots[carrier]; carrier == item {
			p.direct[at] = append(p.direct[at], item)
		} else {
			p.along[at], p.deletedWith[item] = append(p.along[at], item), carrier
		}
	}
	p.placeVolumes(slots, early)
	return p
}

func (p placement) placeVolumes(slots map[*cascade.Item]slot, early map[*cascade.Item]*cascade.Item) {
	for _, volume := range p.Volumes {
		at := slot{p.waveOf(volume), StageConfig}
		if claim := p.At(volume.Via); claim != nil {
			at = slots[cmp.Or(p.deletedWith[claim], claim)]
		} else if provisioner := early[volume]; provisioner != nil {
			at = slot{min(at.wave, p.waveOf(provisioner)), StageStorage}
		}
		p.volumes[at] = append(p.volumes[at], volume)
	}
}

// urgent reports whether an object must be gone before its controller or its CRD goes.
func (p placement) urgent(item *cascade.Item) bool {
	if item.Reason == cascade.AsOwner || item.Reason == cascade.AsRecord || item.Reason == cascade.AsBelonging || isPostDelete(item) || data.IsVolumeOrClaim(item.Meta) ||
		item.Is(object.Namespace, object.CRD, object.Pod) {
		return false
	}
	return len(item.OutsideFinalizers()) > 0 || p.Kinds[item.GroupKind()] != nil || item.IsCustom() && item.Parent == nil
}

// movable reports whether a root can be deleted early for the sake of a dependent. What an operator runs on cannot.
func movable(root *cascade.Item) bool {
	if root.Reason == cascade.AsOwner || root.Reason == cascade.AsRecord || root.Reason == cascade.AsBelonging || data.IsVolumeOrClaim(root.Meta) || root.Is(object.Namespace, object.CRD) {
		return false
	}
	essential := root.IsWorkload() || root.Is(object.ServiceAccount, object.Role, object.RoleBinding, object.ClusterRole, object.ClusterRoleBinding)
	return !essential || len(root.OutsideFinalizers()) > 0
}

// carrier returns the item whose deletion takes this one: the top of its chain of owners, since a controller would
// make again what was deleted from under a live owner. An object that cannot wait for that one is its own carrier.
func (p placement) carrier(item *cascade.Item) *cascade.Item {
	switch {
	case item.Parent == nil:
		return item
	case data.IsVolumeOrClaim(item.Meta):
		// A claim lasts as long as any Pod uses it, so it is confirmed only after the workloads.
		return item
	}
	carrier := p.carrier(item.Parent)
	cannotWait := p.urgent(item) && !item.IsWorkload() && (!movable(carrier) || sharedBelow(item, carrier))
	if cannotWait || snapshot.IsExtension(item.Ref) && (p.dead[item.UID] || !p.urgent(carrier)) {
		return item
	}
	return carrier
}

// sharedBelow reports whether a dependent could outlast an ancestor, through a second owner on the way down.
func sharedBelow(i, ancestor *cascade.Item) bool {
	for ; i != ancestor; i = i.Parent {
		if len(i.Owners) > 1 {
			return true
		}
	}
	return false
}

// stageOf returns a carrier's stage, or none if it goes with its namespace.
func (p placement) stageOf(item *cascade.Item) Stage {
	switch {
	case item.Reason == cascade.AsRecord:
		return StageHistory
	case item.Reason == cascade.AsOwner || item.Reason == cascade.AsBelonging:
		return StageFinishOwners
	case item.Is(object.Namespace, object.CRD):
		return StageContainers
	case p.dead[item.UID]:
		return StageDeadBackends
	case snapshot.IsExtension(item.Ref):
		return StageExtensions
	case item.Root().Reason == cascade.InNamespace:
		return ""
	case isPostDelete(item):
		return StageLeftovers
	case item.IsWorkload():
		// Hooks' too, since even a finished Pod holds the claims that it mounted.
		return StageWorkloads
	case item.Reason == cascade.AsHook:
		// A post-delete hook may use an account or a Secret that an install hook made.
		return StageLeftovers
	}
	return StageConfig
}

func (p placement) waveOf(item *cascade.Item) int {
	if item.Unit == nil {
		return p.last
	}
	return p.of[item.Unit]
}

// deadline returns the last wave in which an urgent object still has its controller and its CRD.
func (p placement) deadline(item *cascade.Item) int {
	wave := p.waveOf(item)
	if item.Unit == nil && len(p.servers[item.Group]) == 0 {
		return 0 // Any release may be its operator.
	}
	for _, server := range p.servers[item.Group] {
		wave = min(wave, p.of[server])
	}
	return wave
}

// placeContainers puts each CRD and namespace after all that it holds.
func (p placement) placeContainers(slots map[*cascade.Item]slot, carriers map[*cascade.Item]*cascade.Item, neededLate map[string]int) {
	for _, item := range p.Items {
		for _, container := range []*cascade.Item{p.Namespaces[item.Namespace], p.Kinds[item.GroupKind()]} {
			if container == nil || p.Item(container.UID) == nil {
				continue
			}
			held, holder := slots[carriers[item]], carriers[container]
			at := slots[holder]
			if held.stage == "" || held.stage == StageContainers || !holder.Is(object.Namespace, object.CRD) {
				continue
			}
			late := slices.Contains([]Stage{StageLeftovers, StageHistory, StageFinishOwners, StageLast}, held.stage)
			if held.wave > at.wave {
				at = slot{held.wave, StageContainers}
			}
			if late && held.wave == at.wave {
				at.stage = StageLast
			}
			slots[holder] = at
		}
	}
	for name, namespace := range p.Namespaces {
		holder := carriers[namespace]
		if wave, ok := neededLate[name]; ok && holder.Is(object.Namespace) && wave >= slots[holder].wave {
			slots[holder] = slot{wave, StageLast}
		}
	}
	// A namespace with an outside finalizer needs its controller too. It can go early if nothing runs in it.
	for name, namespace := range p.Namespaces {
		if at := slots[namespace]; len(namespace.OutsideFinalizers()) > 0 && at.stage == StageContainers && !p.inUse(name) {
			slots[namespace] = slot{at.wave, StageCustom}
		}
	}
}

// inUse reports whether a namespace holds anything that a workload of a unit may need.
func (p placement) inUse(namespace string) bool {
	return slices.ContainsFunc(p.Items, func(item *cascade.Item) bool {
		return item.Namespace == namespace && item.Reason != cascade.InNamespace &&
			(item.IsWorkload() || item.Is(object.ServiceAccount) || data.IsVolumeOrClaim(item.Meta))
	})
}

// isPostDelete reports whether an item is the object of a post-delete hook, which a resumed run may be waiting on.
func isPostDelete(item *cascade.Item) bool {
	return item.Reason == cascade.AsHook && item.Entry != nil && item.Entry.PostDelete
}
