package unblock

import (
	"slices"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestDecide(t *testing.T) {
	waiting := func(verdicts ...diagnose.Fitness) []diagnose.Waiting {
		var all []diagnose.Waiting
		for _, fitness := range verdicts {
			all = append(all, diagnose.Waiting{Objects: []object.Meta{{}}, Verdict: diagnose.Verdict{Fitness: fitness}})
		}
		return all
	}
	obstructed := waiting(diagnose.Gone)
	obstructed[0].Obstacles = []finding.Finding{{ID: diagnose.WebhookDead}}
	named, assumed := Request{Finalizer: "x.dev/hold"}, Request{Finalizer: "x.dev/hold", AssumeDead: true}
	for name, c := range map[string]struct {
		request Request
		waiting []diagnose.Waiting
		refused []finding.ID
	}{
		"gone":                      {named, waiting(diagnose.Gone), nil},
		"unknown":                   {named, waiting(diagnose.Unknown), []finding.ID{diagnose.ControllerUnknown}},
		"unknown, assumed dead":     {assumed, waiting(diagnose.Unknown), nil},
		"unfit, assumed dead":       {assumed, waiting(diagnose.Unfit), []finding.ID{diagnose.ControllerUnfit}},
		"working, assumed dead":     {assumed, waiting(diagnose.Working), []finding.ID{diagnose.ControllerWorking}},
		"gone in one namespace":     {named, waiting(diagnose.Gone, diagnose.Working), []finding.ID{diagnose.ControllerWorking}},
		"a webhook is in the way":   {named, obstructed, []finding.ID{diagnose.WebhookDead}},
		"no finalizer named":        {Request{AssumeDead: true}, waiting(diagnose.Gone), []finding.ID{FinalizerUnnamed}},
		"Kubernetes' own":           {Request{Finalizer: "foregroundDeletion", AssumeDead: true}, waiting(diagnose.Gone), []finding.ID{FinalizerBuiltIn}},
		"an API with no backend":    {Request{Target: object.NewRef(object.APIService, "", "v1.x.dev")}, waiting(diagnose.Gone), nil},
		"an API whose Pod is ready": {Request{Target: object.NewRef(object.APIService, "", "v1.x.dev")}, waiting(diagnose.Working), []finding.ID{diagnose.ControllerWorking}},
	} {
		plan := decide(c.request, diagnose.Holdup{Waiting: c.waiting})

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
