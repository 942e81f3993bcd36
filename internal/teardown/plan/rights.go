package plan

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// RightsMissing refuses a plan that the user could only carry out in part.
const RightsMissing finding.ID = "rights-missing"

// RefuseDenied adds a refusal for those of the plan's [Plan.Needs] that the user lacks.
func (p *Plan) RefuseDenied(denied []cluster.Need) {
	for _, verb := range []string{"delete", "patch", "create"} {
		var objects []object.Ref
		for _, need := range denied {
			if need.Verb == verb && !slices.Contains(objects[max(len(objects)-1, 0):], need.Ref) {
				objects = append(objects, need.Ref)
			}
		}
		switch len(objects) {
		case 0:
		case 1:
			p.Refusals = append(p.Refusals, finding.Finding{ID: RightsMissing, Object: objects[0], Summary: fmt.Sprintf("You may not %s %s", verb, objects[0])})
		default:
			p.Refusals = append(p.Refusals, finding.Finding{ID: RightsMissing, Objects: objects, Summary: fmt.Sprintf("You may not %s these objects", verb)})
		}
	}
}

// Needs returns the writes that the plan cannot do without. Dependents are not among them, since the garbage
// collector removes those that the user may not.
func (p *Plan) Needs() []cluster.Need {
	var needs []cluster.Need
	need := func(verb string, ref object.Ref) { needs = append(needs, cluster.Need{Verb: verb, Ref: ref}) }
	for _, step := range p.Steps {
		for _, item := range step.Items {
			if step.Stage == StageDeleteOwners {
				need("patch", item.Ref)
			} else if !item.Terminating() {
				need("delete", item.Ref)
			}
			if p.NeedsTie(item) {
				need("patch", item.Ref)
			}
		}
		for _, hook := range step.Hooks {
			need("create", hook.Ref)
			need("delete", hook.Ref)
		}
		for _, u := range step.Units {
			if step.Stage == StageBegin {
				need("patch", u.Progress.Record.Ref)
			}
		}
	}
	for _, m := range slices.Concat(objectsOf(p.Protection.OptOuts), objectsOf(p.Protection.Retain), objectsOf(p.Protection.Spared), p.Protection.Sets, p.Protection.Detach) {
		need("patch", m.Ref)
	}
	return needs
}
