package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// Beyond returns what a plan would delete or run that an approved one did not show. Known are the UIDs that have been
// approved besides. Dependents that controllers have made meanwhile do not count, unless they need a decision.
func (p *Plan) Beyond(approved *Plan, known map[types.UID]bool) []object.Ref {
	var beyond []object.Ref
	for _, step := range p.Steps {
		for _, item := range slices.Concat(step.Items, step.Along) {
			shown, madeMeanwhile := approved.Item(item.UID), !approved.Existed[item.UID] && needsNoAnswer(item)
			if !known[item.UID] && !madeMeanwhile && (shown == nil || item.Foreign && !shown.Foreign || item.Data && !shown.Data) {
				beyond = append(beyond, item.Ref)
			}
		}
		var earlier []Step
		for _, other := range approved.Steps {
			if other.Stage == step.Stage && len(step.Units) == 1 && len(other.Units) == 1 && other.Units[0].ID == step.Units[0].ID {
				earlier = append(earlier, other)
			}
		}
		for _, hook := range step.Hooks {
			if !slices.ContainsFunc(earlier, func(other Step) bool { return slices.ContainsFunc(other.Hooks, hook.Same) }) {
				beyond = append(beyond, hook.Ref)
			}
		}
		for _, u := range step.Units {
			shown := func(other *cascade.Unit) bool {
				return other.ID == u.ID && other.Owner != nil && len(other.Owner.Sync.Hooks) > 0
			}
			if step.Stage == StageDeleteOwners && p.Options.Hooks == cascade.RunHooks && len(u.Owner.Sync.Hooks) > 0 && !slices.ContainsFunc(approved.Units, shown) {
				beyond = append(beyond, u.ID)
			}
		}
		if step.Remote != nil {
			i := slices.IndexFunc(earlier, func(other Step) bool { return other.Units[0].Ref() == step.Units[0].Ref() && other.Remote != nil })
			if i < 0 {
				return append(beyond, step.Units[0].Ref())
			}
			beyond = append(beyond, step.Remote.Beyond(earlier[i].Remote, known)...)
		}
	}
	return beyond
}

func uidsOf(objects []*object.Meta) map[types.UID]bool {
	uids := make(map[types.UID]bool, len(objects))
	for _, m := range objects {
		uids[m.UID] = true
	}
	return uids
}

// needsNoAnswer reports whether an item is only what a controller has made for another.
func needsNoAnswer(item *cascade.Item) bool {
	if item.Foreign || item.Data || item.Is(object.Namespace, object.CRD) {
		return false
	}
	return item.Reason == cascade.AsDependent || item.Reason == cascade.AsBelonging || item.Reason == cascade.AsVolume ||
		item.Reason == cascade.InNamespace && (item.MadeByKubernetes() || item.Is(object.Lease))
}

// Watched returns the kinds on which it rests whether the plan still holds: those that it deletes, those of
// the entries, claims and volumes.
func (p *Plan) Watched() map[schema.GroupKind]bool {
	kinds := map[schema.GroupKind]bool{object.Claim: true, object.Volume: true}
	for _, item := range p.Items {
		kinds[item.GroupKind()] = true
	}
	for kind := range p.Kinds {
		kinds[kind] = true
	}
	for _, u := range p.Units {
		for _, entry := range u.Entries {
			kinds[entry.GroupKind()] = true
		}
	}
	return kinds
}
