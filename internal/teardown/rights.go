package teardown

import (
	"context"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// RightsMissing refuses a plan that the user could only carry out in part.
const RightsMissing finding.ID = "rights-missing"

// Prepare observes, decides, and checks that the user may do all that the plan does. It writes nothing.
func Prepare(ctx context.Context, c *cluster.Client, request Request) (*Plan, error) {
	snapshot, err := Observe(ctx, c, request)
	if err != nil {
		return nil, err
	}
	plan := Decide(snapshot)
	refusals, err := plan.checkRights(ctx)
	plan.Refusals = append(plan.Refusals, refusals...)
	return plan, err
}

// Missing returns the targets that do not exist.
func (p *Plan) Missing() []object.Ref {
	return p.cascade.Missing
}

func (p *Plan) checkRights(ctx context.Context) ([]finding.Finding, error) {
	denied, err := p.cascade.client.Denied(ctx, p.needs())
	if err != nil {
		return nil, err
	}
	var refusals []finding.Finding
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
			refusals = append(refusals, finding.Finding{ID: RightsMissing, Object: objects[0], Summary: fmt.Sprintf("You may not %s %s", verb, objects[0])})
		default:
			refusals = append(refusals, finding.Finding{ID: RightsMissing, Objects: objects, Summary: fmt.Sprintf("You may not %s these objects", verb)})
		}
	}
	for _, step := range p.Steps {
		if step.Remote != nil {
			remote, err := step.Remote.checkRights(ctx)
			if err != nil {
				return nil, err
			}
			refusals = append(refusals, inRemote(step.Units[0], remote)...)
		}
	}
	return refusals, nil
}

// needs returns the writes that the plan cannot do without. Dependents are not among them, since the garbage
// collector removes those that the user may not.
func (p *Plan) needs() []cluster.Need {
	var needs []cluster.Need
	need := func(verb string, ref object.Ref) { needs = append(needs, cluster.Need{Verb: verb, Ref: ref}) }
	for _, step := range p.Steps {
		for _, item := range step.Items {
			if step.Stage == StageDeleteOwners {
				need("patch", item.Ref)
			} else if !item.Terminating() {
				need("delete", item.Ref)
			}
			if p.cascade.needsTie(item) {
				need("patch", item.Ref)
			}
		}
		for _, hook := range step.Hooks {
			need("create", hook.Ref)
			need("delete", hook.Ref)
		}
		for _, u := range step.Units {
			if record, ok := u.Release.NewestReadable(); ok && step.Stage == StageBegin {
				need("patch", record.Ref)
			}
		}
	}
	for _, m := range slices.Concat(p.protection.retain, p.protection.sets, p.protection.detach) {
		need("patch", m.Ref)
	}
	return needs
}
