package teardown

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// schedule fills in the plan's steps.
func (p *Plan) schedule() {
	c := p.cascade
	w := c.orderReleases()
	p.Notes = append(p.Notes, w.cycles...)
	before, after := map[*Unit][]hooks.Hook{}, map[*Unit][]hooks.Hook{}
	neededLate := map[string]int{}
	for _, u := range c.units {
		before[u], after[u] = p.hooksToRun(u)
		for _, hook := range after[u] {
			neededLate[hook.Namespace] = max(neededLate[hook.Namespace], w.of[u])
		}
	}
	placed := place(c, w, neededLate)

	dead := Step{Stage: StageDeadBackends}
	for wave := range w.last + 1 {
		dead.Items = append(dead.Items, placed.direct[slot{wave, StageDeadBackends}]...)
		dead.Along = append(dead.Along, placed.along[slot{wave, StageDeadBackends}]...)
	}
	p.add(dead)
	p.add(Step{Stage: StageKeepData, Changes: p.protection.describe()})

	opened := map[*Unit]bool{}
	for wave := range w.last + 1 {
		closing := slices.DeleteFunc(slices.Clone(c.units), func(u *Unit) bool { return w.of[u] != wave })
		p.open(placed.touched(wave, closing), opened, before)
		p.closeWave(placed, wave, closing, after)
	}
}

// touched returns the releases that lose an object in a wave. Their pre-delete hooks must have had their say by then.
func (p placement) touched(wave int, closing []*Unit) []*Unit {
	units := slices.Clone(closing)
	for _, item := range p.direct[slot{wave, StageCustom}] {
		if item.Is(manager.Kustomization) {
			return slices.Clone(p.units) // It prunes the owners that it applied, so all must be held by then.
		}
		if item.unit != nil && !slices.Contains(units, item.unit) {
			units = append(units, item.unit)
		}
	}
	return units
}

// open begins the teardown of releases that have not begun, each after the release that it is nested in.
func (p *Plan) open(units []*Unit, opened map[*Unit]bool, before map[*Unit][]hooks.Hook) {
	var parents []*Unit
	for _, u := range units {
		if u.parent != nil && !opened[u.parent] && !slices.Contains(parents, u.parent) {
			parents = append(parents, u.parent)
		}
	}
	if len(parents) > 0 {
		p.open(parents, opened, before)
	}
	owners, begin := Step{Stage: StageDeleteOwners}, Step{Stage: StageBegin}
	var hookSteps []Step
	for _, u := range units {
		if opened[u] {
			continue
		}
		opened[u] = true
		if u.Owner != nil {
			owners.Units, owners.Items = append(owners.Units, u), append(owners.Items, p.cascade.items[u.Owner.UID])
		}
		if record, ok := u.Release.NewestReadable(); ok && record.Status() != history.Uninstalled {
			begin.Units = append(begin.Units, u)
		}
		if len(before[u]) > 0 {
			hookSteps = append(hookSteps, Step{Stage: StagePreDelete, Units: []*Unit{u}, Hooks: before[u]})
		}
	}
	p.add(owners)
	p.add(begin)
	p.Steps = append(p.Steps, hookSteps...)
}

func (p *Plan) closeWave(placed placement, wave int, closing []*Unit, after map[*Unit][]hooks.Hook) {
	at := func(stage Stage, units ...*Unit) Step {
		return Step{Stage: stage, Units: units, Items: placed.direct[slot{wave, stage}], Along: placed.along[slot{wave, stage}]}
	}
	var owned []*Unit
	for _, u := range closing {
		if u.Owner != nil {
			owned = append(owned, u)
		}
		if u.remote != nil {
			p.add(Step{Stage: StageRemote, Units: []*Unit{u}, Remote: Decide(u.remote)})
		}
	}
	custom := at(StageCustom)
	p.addSplit(placed, custom, p.cascade.referrersFirst(custom.Items, placed.cleansUp))
	p.add(at(StageExtensions))
	p.add(at(StageWorkloads, closing...))
	p.addConfig(placed, at(StageConfig))
	containers := at(StageContainers)
	if wave == placed.last {
		containers.emptied = p.cascade.emptied
	}
	p.add(containers)
	for _, u := range closing {
		if len(after[u]) > 0 {
			p.add(Step{Stage: StagePostDelete, Units: []*Unit{u}, Hooks: after[u]})
		}
	}
	p.add(at(StageLeftovers, closing...))
	p.add(p.keepingHistory(at(StageHistory, closing...)))
	p.add(at(StageFinishOwners, owned...))
	p.add(at(StageLast))
}

// addConfig puts aggregating ClusterRoles before the rest. Kubernetes fills them by server-side apply whenever one of
// their parts changes, so if both went together it could make them again, without marks.
func (p *Plan) addConfig(placed placement, all Step) {
	var first, rest []*Item
	for _, item := range all.Items {
		if item.Is(object.ClusterRole) && item.named != nil && bytes.Contains(item.named.JSON, []byte(`"aggregationRule":{`)) {
			first = append(first, item)
		} else {
			rest = append(rest, item)
		}
	}
	p.addSplit(placed, all, [][]*Item{first, rest})
}

// addSplit adds a stage as one step for each level of its items.
func (p *Plan) addSplit(placed placement, all Step, levels [][]*Item) {
	steps, levelOf := make([]Step, len(levels)), map[*Item]int{}
	for i, level := range levels {
		steps[i] = Step{Stage: all.Stage, Items: level}
		for _, item := range level {
			levelOf[item] = i
		}
	}
	for _, item := range all.Along {
		i := levelOf[placed.goesWith[item]]
		steps[i].Along = append(steps[i].Along, item)
	}
	for _, step := range steps {
		p.add(step)
	}
}

// keepingHistory takes the records that stay out of the history step.
func (p *Plan) keepingHistory(step Step) Step {
	options := p.cascade.Options
	step.Items = slices.DeleteFunc(slices.Clone(step.Items), func(item *Item) bool { return item.unit.keepsHistory(options) })
	for _, u := range step.Units {
		if record, ok := u.Release.NewestReadable(); ok && u.keepsHistory(options) && record.Status() != history.Uninstalled {
			step.Changes = append(step.Changes, fmt.Sprintf("%s keeps its %s, marked as uninstalled",
				u.Release.Ref(), finding.Count(len(u.Release.Records), "record")))
		}
	}
	return step
}

func (p *Plan) add(step Step) {
	if !step.Idle() || len(step.Units)+len(step.emptied) > 0 {
		p.Steps = append(p.Steps, step)
	}
}
