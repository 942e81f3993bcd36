package plan

import (
	"bytes"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// scheduler turns a placement into steps.
type scheduler struct {
	placement
	protection Protection
	hooks      hookPlan
	mentions   map[types.UID][]observe.Mention

	steps []Step
	// previous are the steps that the next one has to follow.
	previous []int
	opened   map[*cascade.Unit]bool
}

// schedule returns the steps of a plan. Each follows those of the stage before, so the edges cost nothing for each object.
func schedule(placed placement, protection Protection, hooks hookPlan, mentions map[types.UID][]observe.Mention) []Step {
	s := &scheduler{placement: placed, protection: protection, hooks: hooks, mentions: mentions, opened: map[*cascade.Unit]bool{}}
	dead := Step{Stage: StageDeadBackends}
	for wave := range s.last + 1 {
		dead.Items = append(dead.Items, s.direct[slot{wave, StageDeadBackends}]...)
		dead.Along = append(dead.Along, s.along[slot{wave, StageDeadBackends}]...)
	}
	s.add(dead)
	// A record is edited under its owner's hold. That is too late where the owner is being deleted already, or could be
	// by the manager of the unit around it.
	early := slices.DeleteFunc(slices.Clone(s.Units), func(u *cascade.Unit) bool {
		return len(protection.Entries[u]) == 0 || u.Parent == nil && u.Owner != nil && !u.Owner.Terminating()
	})
	s.add(Step{Stage: StageKeepData, Units: early, Changes: append(protection.describe(), protection.describeEntries(early)...)})
	for wave := range s.last + 1 {
		closing := slices.DeleteFunc(slices.Clone(s.Units), func(u *cascade.Unit) bool { return s.of[u] != wave })
		s.open(s.touched(wave, closing))
		s.closeWave(wave, closing)
	}
	return s.steps
}

// add adds steps that can run side by side, after all that have been added.
func (s *scheduler) add(steps ...Step) {
	var added []int
	for _, step := range steps {
		if step.Idle() && len(step.Units)+len(step.Emptied) == 0 {
			continue
		}
		for _, previous := range s.previous {
			step.After = append(step.After, Edge{previous, reasons[step.Stage]})
		}
		added, s.steps = append(added, len(s.steps)), append(s.steps, step)
	}
	if len(added) > 0 {
		s.previous = added
	}
}

// touched returns the units that lose an object in a wave. Their pre-delete hooks must have had their say by then.
func (s *scheduler) touched(wave int, closing []*cascade.Unit) []*cascade.Unit {
	units := slices.Clone(closing)
	for _, u := range s.Units {
		switch {
		case u.Owner == nil || u.GitOps() == nil:
		case u.Owner.Cascading():
			return slices.Clone(s.Units) // It can delete the owners that it applied, so all must be held at once.
		case !slices.Contains(units, u):
			units = append(units, u) // Its manager has to answer, and may be among what an earlier wave deletes.
		}
	}
	for _, item := range slices.Concat(s.direct[slot{wave, StageStorage}], s.direct[slot{wave, StageCustom}]) {
		if item.Unit != nil && !slices.Contains(units, item.Unit) {
			units = append(units, item.Unit)
		}
	}
	return units
}

// open begins the teardown of units that have not begun, each after the unit that it is nested in.
func (s *scheduler) open(units []*cascade.Unit) {
	var parents []*cascade.Unit
	for _, u := range units {
		if u.Parent != nil && !s.opened[u.Parent] && !slices.Contains(parents, u.Parent) {
			parents = append(parents, u.Parent)
		}
	}
	if len(parents) > 0 {
		s.open(parents)
	}
	units = slices.DeleteFunc(units, func(u *cascade.Unit) bool { return s.opened[u] })
	owners, begin := Step{Stage: StageDeleteOwners}, Step{Stage: StageBegin}
	for _, u := range units {
		if s.opened[u] = true; u.Owner != nil {
			owners.Units, owners.Items = append(owners.Units, u), append(owners.Items, s.Item(u.Owner.UID))
		}
		if u.Progress.Record.UID != "" && u.Progress.Phase != manager.Uninstalled {
			begin.Units = append(begin.Units, u)
		}
	}
	owners.Changes = s.protection.describeEntries(owners.Units)
	s.add(owners)
	s.add(begin)
	s.addHooks(StagePreDelete, units, s.hooks.before)
	if changes := s.ownHooks(units, hooks.PreDelete); len(changes) > 0 {
		s.add(Step{Stage: StagePreDelete, Units: slices.DeleteFunc(units, func(u *cascade.Unit) bool { return !u.RunsOwnHooks(s.Options, hooks.PreDelete) }), Changes: changes})
	}
}

// ownHooks says which managers run their own hooks of an event.
func (s *scheduler) ownHooks(units []*cascade.Unit, event string) (changes []string) {
	for _, u := range units {
		if u.RunsOwnHooks(s.Options, event) {
			changes = append(changes, fmt.Sprintf("%s runs the %s hooks of %s, from %s", u.Owner.Manager, event, u.ID, u.Owner.Sync.Source))
		}
	}
	return changes
}

func (s *scheduler) addHooks(stage Stage, units []*cascade.Unit, of map[*cascade.Unit][]hooks.Hook) {
	for _, u := range units {
		if len(of[u]) > 0 {
			s.add(Step{Stage: stage, Units: []*cascade.Unit{u}, Hooks: of[u]})
		}
	}
}

func (s *scheduler) closeWave(wave int, closing []*cascade.Unit) {
	at := func(stage Stage, units ...*cascade.Unit) Step {
		return Step{Stage: stage, Units: units, Items: s.direct[slot{wave, stage}], Along: s.along[slot{wave, stage}]}
	}
	var owned []*cascade.Unit
	var remote []Step
	for _, u := range closing {
		if u.Owner != nil {
			owned = append(owned, u)
		}
		if u.Elsewhere() && u.Leave == "" {
			remote = append(remote, Step{Stage: StageRemote, Units: []*cascade.Unit{u}})
		}
	}
	awaitVolumes := func(after ...Stage) {
		step := Step{Stage: StageVolumes}
		for _, stage := range after {
			step.Along = append(step.Along, s.volumes[slot{wave, stage}]...)
		}
		s.add(step)
	}
	s.add(remote...)
	s.add(at(StageStorage))
	awaitVolumes(StageStorage)
	custom := at(StageCustom)
	s.addSplit(custom, referrersFirst(s.Cascade, custom.Items, s.mentions, s.cleansUp))
	s.add(at(StageExtensions))
	s.add(at(StageWorkloads, closing...))
	s.addConfig(at(StageConfig))
	awaitVolumes(StageCustom, StageWorkloads, StageConfig)
	containers := at(StageContainers)
	if wave == s.last {
		containers.Emptied = s.Emptied
	}
	s.add(containers)
	awaitVolumes(StageContainers)
	s.addHooks(StagePostDelete, closing, s.hooks.after)
	s.add(at(StageLeftovers, closing...))
	awaitVolumes(StageLeftovers)
	s.add(keepingHistory(at(StageHistory, closing...), s.Options))
	finish := at(StageFinishOwners, owned...)
	finish.Changes = s.ownHooks(owned, hooks.PostDelete)
	s.add(finish)
	s.add(at(StageLast))
	awaitVolumes(StageHistory, StageFinishOwners, StageLast)
}

// addConfig puts aggregating ClusterRoles before the rest. Kubernetes fills them by server-side apply whenever one of
// their parts changes, so if both were deleted together it could make them again, without marks.
func (s *scheduler) addConfig(all Step) {
	var first, rest []*cascade.Item
	for _, item := range all.Items {
		if item.Is(object.ClusterRole) && item.Entry != nil && bytes.Contains(item.Entry.JSON, []byte(`"aggregationRule":{`)) {
			first = append(first, item)
		} else {
			rest = append(rest, item)
		}
	}
	s.addSplit(all, [][]*cascade.Item{first, rest})
}

// addSplit adds a stage as one step for each level of its items.
func (s *scheduler) addSplit(all Step, levels [][]*cascade.Item) {
	steps, levelOf := make([]Step, len(levels)), map[*cascade.Item]int{}
	for i, level := range levels {
		steps[i] = Step{Stage: all.Stage, Items: level}
		for _, item := range level {
			levelOf[item] = i
		}
	}
	for _, item := range all.Along {
		i := levelOf[s.deletedWith[item]]
		steps[i].Along = append(steps[i].Along, item)
	}
	for _, step := range steps {
		s.add(step)
	}
}

// keepingHistory takes the records that stay out of the history step.
func keepingHistory(step Step, options cascade.Options) Step {
	step.Items = slices.DeleteFunc(slices.Clone(step.Items), func(item *cascade.Item) bool { return item.Unit.KeepsHistory(options) })
	for _, u := range step.Units {
		if len(u.Records) > 0 && u.Recorded && u.KeepsHistory(options) && u.Progress.Phase != manager.Uninstalled {
			step.Changes = append(step.Changes, fmt.Sprintf("%s keeps its %s, marked as uninstalled", u.ID, finding.Count(len(u.Records), "record")))
		}
	}
	return step
}
