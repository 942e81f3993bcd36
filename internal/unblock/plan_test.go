package unblock

import (
	"slices"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/rules"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestDecide(t *testing.T) {
	waiting := func(verdicts ...controllers.Fitness) []rules.Waiting {
		var all []rules.Waiting
		for _, fitness := range verdicts {
			all = append(all, rules.Waiting{Objects: []object.Meta{{}}, Verdict: controllers.Verdict{Fitness: fitness}})
		}
		return all
	}
	obstructed := waiting(controllers.Gone)
	obstructed[0].Obstacles = []finding.Finding{{ID: rules.WebhookDead}}
	named, assumed := Request{Finalizer: "x.dev/hold"}, Request{Finalizer: "x.dev/hold", AssumeDead: true}
	for name, c := range map[string]struct {
		request Request
		waiting []rules.Waiting
		refused []finding.ID
	}{
		"gone":                      {named, waiting(controllers.Gone), nil},
		"unknown":                   {named, waiting(controllers.Unknown), []finding.ID{controllers.ControllerUnknown}},
		"unknown, assumed dead":     {assumed, waiting(controllers.Unknown), nil},
		"unfit, assumed dead":       {assumed, waiting(controllers.Unfit), []finding.ID{controllers.ControllerUnfit}},
		"working, assumed dead":     {assumed, waiting(controllers.Working), []finding.ID{controllers.ControllerWorking}},
		"gone in one namespace":     {named, waiting(controllers.Gone, controllers.Working), []finding.ID{controllers.ControllerWorking}},
		"a webhook is in the way":   {named, obstructed, []finding.ID{rules.WebhookDead}},
		"no finalizer named":        {Request{AssumeDead: true}, waiting(controllers.Gone), []finding.ID{FinalizerUnnamed}},
		"Kubernetes' own":           {Request{Finalizer: "foregroundDeletion", AssumeDead: true}, waiting(controllers.Gone), []finding.ID{FinalizerBuiltIn}},
		"an API with no backend":    {Request{Target: object.NewRef(object.APIService, "", "v1.x.dev")}, waiting(controllers.Gone), nil},
		"an API whose Pod is ready": {Request{Target: object.NewRef(object.APIService, "", "v1.x.dev")}, waiting(controllers.Working), []finding.ID{controllers.ControllerWorking}},
	} {
		plan := decide(c.request, rules.Holdup{Waiting: c.waiting})

		var refused []finding.ID
		for _, f := range plan.Refusals {
			refused = append(refused, f.ID)
		}
		if !slices.Equal(refused, c.refused) {
			t.Errorf("%s: got the refusals %v, want %v", name, refused, c.refused)
		}
		if c.refused == nil && (len(plan.Objects) != 1 || plan.Grounds[0].Caution == "") {
			t.Errorf("%s: want the object, and what may leak; got %+v", name, plan)
		}
	}
}
