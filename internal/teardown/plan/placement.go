package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/needs"
)

// slot is a stage of a wave.
type slot struct {
	wave  int
	stage Stage
}

// placement says when each item is deleted.
type placement struct {
	*cascade.Cascade
	waves
	// dead are the webhooks and APIServices that have no backend.
	dead  map[types.UID]bool
	order *precedence
	// beside is from [besideProviders].
	beside map[*cascade.Item]bool
	// carriers has, for each item, the one whose deletion takes it, and slots has a place for each of those.
	carriers map[*cascade.Item]*cascade.Item
	slots    map[*cascade.Item]slot
	// direct are the carriers of each slot, and along what each of those takes with it. A volume whose claim is gone, and
	// an attachment, are among the first, although they are only waited for.
	direct map[slot][]*cascade.Item
	along  map[*cascade.Item][]*cascade.Item
	// cleansUp are the roots whose deletion waits for an outside controller, on themselves or on a dependent.
	cleansUp map[*cascade.Item]bool
}

// place gives every item its slot.
func place(c *cascade.Cascade, w waves, dead map[types.UID]bool, hooks hookPlan, relation needs.Relation) placement {
	p := placement{
		Cascade: c, waves: w, dead: dead, beside: besideProviders(relation), cleansUp: map[*cascade.Item]bool{},
		carriers: make(map[*cascade.Item]*cascade.Item, len(c.Items)), slots: make(map[*cascade.Item]slot, len(c.Items)),
		direct: map[slot][]*cascade.Item{}, along: map[*cascade.Item][]*cascade.Item{},
	}
	p.placeByStage()
	for _, volume := range c.Volumes {
		if p.carriers[volume] = p.carriers[p.At(volume.Via)]; p.carriers[volume] == nil {
			p.carriers[volume], p.slots[volume] = volume, slot{p.waveOf(volume), StageConfig}
		}
	}
	for _, attachment := range relation.Attachments {
		p.carriers[attachment], p.slots[attachment] = attachment, slot{p.last + 1, StageConfig} // Only a provider gives it a place.
	}
	p.order = newPrecedence(relation, func(item *cascade.Item) *cascade.Item { return p.carriers[item] })
	p.placeUrgent()
	p.moveUsers()
	p.placeNeeds()
	p.placeContainers(hooks)
	if p.apart() {
		p.linkWaves(hooks)
	}
	for _, item := range slices.Concat(c.Items, c.Volumes, relation.Attachments) {
		if holder := p.holder(p.carriers[item]); holder == item {
			p.direct[p.slots[item]] = append(p.direct[p.slots[item]], item)
		} else {
			p.along[holder] = append(p.along[holder], item)
		}
	}
	return p
}

// holder returns a carrier if it has a stage. The rest of a namespace is deleted with it, and that may be with an owner.
func (p placement) holder(carrier *cascade.Item) *cascade.Item {
	for range len(p.Namespaces) {
		if p.slots[carrier].stage != "" {
			break
		}
		carrier = p.carriers[p.Namespaces[carrier.Namespace]]
	}
	return carrier
}

func (p placement) placeByStage() {
	occupied := map[string]bool{}
	for _, item := range p.Items {
		if p.carriers[item] = p.carrier(item); p.carriers[item] == item {
			p.slots[item] = slot{p.waveOf(item), p.stageOf(item)}
		}
		occupied[item.Namespace] = occupied[item.Namespace] || item.IsWorkload() && item.Root().Reason == cascade.InNamespace
	}
	for _, claim := range p.OfKind(object.Claim) {
		// A Pod that is deleted only with its namespace may be using the claim, which then cannot be deleted any sooner.
		if occupied[claim.Namespace] && p.carriers[claim] == claim {
			p.slots[claim] = slot{}
		}
	}
}

// placeUrgent puts what has to be cleaned up in the custom stage.
func (p placement) placeUrgent() {
	served := map[*cascade.Item]bool{}
	p.order.each(needs.Likely, func(user, provider *cascade.Item) {
		served[user] = served[user] || provider.Unit != nil && provider.IsWorkload()
	})
	for _, item := range p.Items {
		if carrier := p.carriers[item]; p.urgent(item) && movable(carrier) {
			wave := p.waveOf(carrier)
			if carrier.Unit == nil && !served[carrier] && !p.apart() {
				wave = 0 // Any release may be its operator.
			}
			p.slots[carrier] = slot{wave, StageCustom}
			p.cleansUp[carrier] = p.cleansUp[carrier] || len(item.OutsideFinalizers()) > 0
		}
	}
	for _, item := range p.Items {
		if namespace, carrier := p.Namespaces[item.Namespace], p.carriers[item]; namespace != nil && carrier.Unit == nil {
			p.slots[carrier] = slot{min(p.slots[carrier].wave, p.waveOf(namespace)), p.slots[carrier].stage}
		}
	}
}

// urgent reports whether an object must be gone before its controller or its CRD is deleted.
func (p placement) urgent(item *cascade.Item) bool {
	if ofOwnStage(item) || isPostDelete(item) || data.IsVolumeOrClaim(item.Meta) ||
		item.Is(object.Namespace, object.CRD, object.Pod) {
		return false
	}
	return len(item.OutsideFinalizers()) > 0 || p.Kinds[item.GroupKind()] != nil || item.IsCustom() && item.Parent == nil
}

// movable reports whether a root can be deleted early for the sake of a dependent. What an operator runs on cannot.
func movable(root *cascade.Item) bool {
	if ofOwnStage(root) || data.IsVolumeOrClaim(root.Meta) || root.Is(object.Namespace, object.CRD) {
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
	cannotWait := p.urgent(item) && !item.IsWorkload() && (!movable(carrier) || sharedBelow(item, carrier) || p.beside[item])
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

// stageOf returns a carrier's stage, or none if it is deleted with its namespace.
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

// placeContainers puts each CRD and namespace after all that it holds.
func (p placement) placeContainers(hooks hookPlan) {
	slots, carriers := p.slots, p.carriers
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
	for _, u := range p.Units {
		for _, name := range hooks.lateNamespaces(p.Cascade, u) {
			if holder := carriers[p.Namespaces[name]]; holder != nil && holder.Is(object.Namespace) && p.of[u] >= slots[holder].wave {
				slots[holder] = slot{p.of[u], StageLast}
			}
		}
	}
	// A namespace with an outside finalizer needs its controller too. It can go early if nothing runs in it.
	for name, namespace := range p.Namespaces {
		if at := slots[namespace]; len(namespace.OutsideFinalizers()) > 0 && at.stage == StageContainers && !p.inUse(name) {
			slots[namespace] = slot{at.wave, StageCustom}
		}
	}
}

// inUse reports whether a namespace holds a provider, or anything that a workload of a unit may need.
func (p placement) inUse(namespace string) bool {
	provides := false
	p.order.each(needs.Sure, func(_, provider *cascade.Item) {
		provides = provides || provider.Namespace == namespace && provider.IsWorkload()
	})
	return provides || slices.ContainsFunc(p.Items, func(item *cascade.Item) bool {
		return item.Namespace == namespace && item.Reason != cascade.InNamespace &&
			(item.IsWorkload() || item.Is(object.ServiceAccount) || data.IsVolumeOrClaim(item.Meta))
	})
}

// isPostDelete reports whether an item is the object of a post-delete hook, which a resumed run may be waiting on.
func isPostDelete(item *cascade.Item) bool {
	return item.Reason == cascade.AsHook && item.Entry != nil && item.Entry.PostDelete
}
