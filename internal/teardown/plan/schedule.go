package plan

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// scheduler turns a placement into steps.
type scheduler struct {
	placement
	protection Protection
	hooks      hookPlan

	steps []Step
	// previous are the steps that the next one has to follow.
	previous []int
	opened   map[*cascade.Unit]bool
	// track is that of the next step.
	track object.Ref
}

// schedule returns the steps of a plan. Each follows those of the stage before, so the edges cost nothing for each object.
func schedule(placed placement, protection Protection, hooks hookPlan) []Step {
	s := &scheduler{placement: placed, protection: protection, hooks: hooks, opened: map[*cascade.Unit]bool{}}
	dead := Step{Stage: StageDeadBackends}
	for wave := range s.last + 1 {
		for _, item := range s.direct[slot{wave, StageDeadBackends}] {
			dead.Items, dead.Along = append(dead.Items, item), append(dead.Along, s.along[item]...)
		}
	}
	s.add(dead)
	// A record is edited under its owner's hold. That is too late where the owner is being deleted already, or could be
	// by the manager of the unit around it.
	early := slices.DeleteFunc(slices.Clone(s.Units), func(u *cascade.Unit) bool {
		return len(protection.Entries[u]) == 0 || u.Parent == nil && u.Owner != nil && !u.Owner.Terminating()
	})
	s.add(Step{Stage: StageKeepData, Units: early, Changes: append(protection.describe(), protection.describeEntries(early)...)})
	if s.apart() {
		s.addApart()
		return s.steps
	}
	for wave := range s.last + 1 {
		s.open(slices.Concat(s.touched(wave), s.stoppedFirst()))
		s.closeWave(wave)
	}
	return s.steps
}

// addApart adds each wave after those that it follows, and no others.
func (s *scheduler) addApart() {
	first, openedAt, ends, names := s.previous, map[*cascade.Unit][]int{}, map[int][]int{}, map[int]object.Ref{}
	for group, wave := range s.loose {
		names[wave] = group
	}
	for _, u := range s.Units {
		names[s.of[u]] = u.Ref()
	}
	var open func(u *cascade.Unit, after []int) []int
	open = func(u *cascade.Unit, after []int) []int {
		if !s.opened[u] {
			if u.Parent != nil {
				after = slices.Concat(after, open(u.Parent, first))
			}
			s.previous, s.track = after, names[s.of[u]]
			s.open([]*cascade.Unit{u})
			openedAt[u] = s.previous
		}
		return openedAt[u]
	}
	for _, u := range s.stoppedFirst() {
		open(u, first)
	}
	for wave := range s.last + 1 {
		var after, opened []int
		for _, earlier := range s.follows[wave] {
			after = append(after, ends[earlier]...)
		}
		if len(after) == 0 {
			after = first
		}
		for _, u := range s.touched(wave) {
			opened = append(opened, open(u, after)...)
		}
		s.previous, s.track = slices.Concat(after, opened), names[wave]
		s.closeWave(wave)
		ends[wave] = s.previous
	}
}

// add adds steps that can run side by side, after all that have been added.
func (s *scheduler) add(steps ...Step) {
	var added []int
	for _, step := range steps {
		if step.Idle() && len(step.Units)+len(step.Emptied) == 0 {
			continue
		}
		step.Track = s.track
		for _, previous := range slices.Compact(slices.Sorted(slices.Values(s.previous))) {
			step.After = append(step.After, Edge{previous, reasons[step.Stage]})
		}
		added, s.steps = append(added, len(s.steps)), append(s.steps, step)
	}
	if len(added) > 0 {
		s.previous = added
	}
}

func (s *scheduler) closing(wave int) []*cascade.Unit {
	return slices.DeleteFunc(slices.Clone(s.Units), func(u *cascade.Unit) bool { return s.of[u] != wave })
}

// touched returns the units that lose an object in a wave. Their pre-delete hooks must have had their say by then.
func (s *scheduler) touched(wave int) []*cascade.Unit {
	units := s.closing(wave)
	for _, stage := range []Stage{StageCustom, StageExtensions, StageWorkloads, StageConfig} {
		for _, item := range s.direct[slot{wave, stage}] {
			if item.Unit != nil && s.of[item.Unit] != wave && !slices.Contains(units, item.Unit) {
				units = append(units, item.Unit)
			}
		}
	}
	return units
}

// stoppedFirst returns the units whose manager has to answer, and may be among what an earlier wave deletes.
func (s *scheduler) stoppedFirst() (units []*cascade.Unit) {
	for _, u := range s.Units {
		switch {
		case u.Owner == nil || u.GitOps() == nil:
		case u.Owner.Cascading():
			return s.Units // It can delete the owners that it applied, so all must be held at once.
		default:
			units = append(units, u)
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
	units = slices.DeleteFunc(units, func(u *cascade.Unit) (done bool) {
		done, s.opened[u] = s.opened[u], true
		return done
	})
	owners, begin := Step{Stage: StageDeleteOwners}, Step{Stage: StageBegin}
	for _, u := range units {
		if u.Owner != nil {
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
	var steps []Step
	for _, u := range units {
		if len(of[u]) > 0 {
			steps = append(steps, Step{Stage: stage, Units: []*cascade.Unit{u}, Hooks: of[u]})
		}
	}
	s.add(steps...)
}

func (s *scheduler) closeWave(wave int) {
	closing := s.closing(wave)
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
	s.add(remote...)
	custom := Step{Stage: StageCustom}
	if slices.ContainsFunc(s.direct[slot{wave, StageCustom}], func(item *cascade.Item) bool { return item.Is(object.Claim) }) {
		custom.Units = s.touched(wave) // The Pods of their hooks may hold the claim.
	}
	s.addLevels(wave, custom)
	s.addLevels(wave, Step{Stage: StageExtensions})
	s.addLevels(wave, Step{Stage: StageWorkloads, Units: s.touched(wave)})
	s.addLevels(wave, Step{Stage: StageConfig})
	containers := Step{Stage: StageContainers}
	if wave == s.last {
		containers.Emptied = s.Emptied
	}
	s.addWhole(wave, containers)
	s.addHooks(StagePostDelete, closing, s.hooks.after)
	s.addWhole(wave, Step{Stage: StageLeftovers, Units: closing})
	s.addWhole(wave, Step{Stage: StageHistory, Units: closing})
	s.addWhole(wave, Step{Stage: StageFinishOwners, Units: owned, Changes: s.ownHooks(owned, hooks.PostDelete)})
	s.addWhole(wave, Step{Stage: StageLast})
}

// addLevels adds a stage as one step for each level of its carriers. The first has the given step's units.
func (s *scheduler) addLevels(wave int, first Step) {
	at := slot{wave, first.Stage}
	if len(s.direct[at]) == 0 {
		s.add(first)
	}
	for _, level := range s.levels(at, s.direct[at]) {
		s.addCarriers(first, level)
		first.Units = nil
	}
}

func (s *scheduler) addWhole(wave int, step Step) {
	s.addCarriers(step, s.direct[slot{wave, step.Stage}])
}

// addCarriers adds a step that deletes some carriers, and then one that waits for the volumes which that releases.
func (s *scheduler) addCarriers(step Step, carriers []*cascade.Item) {
	volumes := Step{Stage: StageVolumes}
	for _, carrier := range carriers {
		for i, item := range append([]*cascade.Item{carrier}, s.along[carrier]...) {
			switch {
			case s.Item(item.UID) == nil:
				volumes.Attachments = append(volumes.Attachments, item)
			case item.Reason == cascade.AsVolume:
				volumes.Along = append(volumes.Along, item)
			case i == 0:
				step.Items = append(step.Items, item)
			default:
				step.Along = append(step.Along, item)
			}
		}
	}
	if step.Stage == StageHistory {
		step = keepingHistory(step, s.Options)
	}
	if n := len(volumes.Attachments); n > 0 {
		volumes.Changes = []string{fmt.Sprintf("Wait until the driver has removed %s", finding.Count(n, "VolumeAttachment"))}
	}
	s.add(step)
	s.add(volumes)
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
