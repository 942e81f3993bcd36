package cli

import (
	"cmp"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// deleteQuestion asks for a name where data or others' objects are at stake. That of several targets is the context's.
func deleteQuestion(s *session, p *plan.Plan) question {
	q := question{action: "delete " + deletedCounts(p), target: someRefs(p.Targets), effects: deleteEffects(p), lost: irreversible(p)}
	if len(q.effects) > 0 {
		if q.name = cmp.Or(s.context, "delete"); len(p.Targets) == 1 {
			q.name = p.Targets[0].Name
		}
	}
	if kept := keptData(p); len(kept) > 0 {
		q.effects = append(q.effects, effect{label: "Kept", text: "The data in: " + report.Briefly(kept)})
	}
	return q
}

// keptData returns the data that stays, and the data whose volume or cloud resource outlives its object.
func keptData(planned *plan.Plan) (kept []object.Ref) {
	for _, p := range withRemotes(planned) {
		for _, item := range p.Where(func(item *cascade.Item) bool { return item.Data && p.Options.Data == cascade.KeepData }) {
			kept = append(kept, item.Ref)
		}
		for _, staying := range p.Stays {
			if staying.IsData() {
				kept = append(kept, staying.Objects...)
			}
		}
	}
	return kept
}

const inUseLabel = "Still in use"

// withRemotes returns a plan, and those for the other clusters that it reaches.
func withRemotes(p *plan.Plan) []*plan.Plan {
	all := []*plan.Plan{p}
	for _, step := range p.Steps {
		if step.Remote != nil {
			all = append(all, withRemotes(step.Remote)...)
		}
	}
	return all
}

func deletedCounts(planned *plan.Plan) string {
	releases, objects := 0, 0
	for _, p := range withRemotes(planned) {
		objects += len(p.Items) + len(p.Volumes)
		for _, u := range p.Units {
			if u.ID.Is(object.Release) && !u.Elsewhere() {
				releases++
			}
		}
	}
	if releases == 0 {
		return finding.Count(objects, "object")
	}
	return finding.Count(releases, "release") + " and " + finding.Count(objects, "object")
}

// deleteEffects returns what a plan costs beyond its target's own objects. It is empty for a routine one.
func deleteEffects(planned *plan.Plan) []effect {
	var lost, foreign, users []object.Ref
	for _, p := range withRemotes(planned) {
		for _, item := range p.Items {
			if item.Data && p.Options.Data == cascade.DeleteData {
				lost = append(lost, item.Ref)
			}
			if item.Foreign || item.Reason == cascade.AsOwner && item.Unit.Foreign {
				foreign = append(foreign, item.Ref)
			}
		}
		for _, volume := range p.Volumes {
			if p.At(volume.Via) == nil { // Its claim is gone already.
				lost = append(lost, volume.Ref)
			}
		}
		for _, u := range p.Units {
			if u.Foreign && u.Owner == nil {
				foreign = append(foreign, u.ID)
			}
		}
		for _, f := range p.InUse {
			users = append(users, f.Objects...)
		}
	}
	return slices.DeleteFunc([]effect{
		{inUseLabel, "These stay, and can break", users},
		{"Also deleted", "These are not part of the target", foreign},
		{"LOST FOR GOOD", "The data in", lost},
	}, func(e effect) bool { return len(e.objects) == 0 })
}
