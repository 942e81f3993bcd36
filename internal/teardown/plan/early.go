package plan

import (
	"cmp"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/needs"
)

// objectStages are those that delete objects, in their order.
var objectStages = []Stage{
	StageDeadBackends, StageCustom, StageExtensions, StageWorkloads, StageConfig, StageContainers, StageLeftovers, StageHistory, StageFinishOwners, StageLast,
}

func (s slot) compare(other slot) int {
	return cmp.Or(s.wave-other.wave, slices.Index(objectStages, s.stage)-slices.Index(objectStages, other.stage))
}

// moveUsers moves each user that would outlast its provider to the provider's slot, or to an earlier stage of that wave.
func (p placement) moveUsers() {
	p.order.each(needs.Likely, func(user, provider *cascade.Item) {
		due, own := p.slots[p.holder(provider)], p.slots[user]
		switch {
		case ofOwnStage(user), user.Is(object.Namespace, object.CRD), isPostDelete(user), own.stage == StageDeadBackends:
			return
		case ofOwnStage(provider), due.stage == StageDeadBackends, p.slots[p.holder(user)].compare(due) < 0:
			return
		case provider.Is(object.Claim) && p.slots[provider].stage == "":
			return // Kubernetes keeps it until the Pods of its namespace are gone.
		}
		to := slot{due.wave, StageConfig}
		if user.IsWorkload() {
			to.stage = StageWorkloads
		}
		if own.stage == StageCustom || own.stage == StageExtensions {
			to.stage = own.stage
		}
		if due.compare(to) < 0 {
			to = due
		}
		if to.stage == StageExtensions && !snapshot.IsExtension(user.Ref) {
			to.stage = StageCustom
		}
		p.slots[user] = to
	})
}

// ofOwnStage reports whether an item is a unit's record or owner, which no need moves.
func ofOwnStage(item *cascade.Item) bool {
	return item.Reason == cascade.AsOwner || item.Reason == cascade.AsRecord || item.Reason == cascade.AsBelonging
}

// besideProviders returns the users that have the same root as their provider. They cannot wait for that root's deletion.
func besideProviders(relation needs.Relation) map[*cascade.Item]bool {
	beside := map[*cascade.Item]bool{}
	for _, need := range relation.Needs {
		for _, provider := range need.Providers {
			if need.Strength != needs.Sure || provider.Parent == nil || !provider.IsWorkload() {
				continue
			}
			for _, user := range need.Users {
				if user.Root() == provider.Root() && !descends(provider, user) {
					beside[user] = true
				}
			}
		}
	}
	return beside
}

func descends(item, ancestor *cascade.Item) bool {
	for item != nil && item != ancestor {
		item = item.Parent
	}
	return item != nil
}

// linkWaves makes each wave wait for the earlier ones that hold its users, its contents or a part of its unit.
func (p placement) linkWaves(hooks hookPlan) {
	wave := func(item *cascade.Item) int { return p.slots[p.holder(p.carriers[item])].wave }
	p.order.each(needs.Preferred, func(user, provider *cascade.Item) {
		if wave(user) < wave(provider) {
			p.link(wave(user), wave(provider))
		}
	})
	for _, item := range slices.Concat(p.Items, p.Volumes) {
		p.link(wave(item), p.waveOf(item))
		for _, container := range []*cascade.Item{p.Namespaces[item.Namespace], p.Kinds[item.GroupKind()]} {
			if container != nil && p.Item(container.UID) != nil {
				p.link(wave(item), wave(container))
			} else if container != nil {
				p.link(wave(item), p.last) // That is where an emptied CRD is checked.
			}
		}
	}
	for _, u := range p.Units {
		for _, name := range hooks.lateNamespaces(p.Cascade, u) {
			if namespace := p.Namespaces[name]; namespace != nil {
				p.link(p.of[u], wave(namespace))
			}
		}
	}
}
