package rules

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// APIServiceDown means that an aggregated API does not answer. No namespace can be deleted meanwhile.
const APIServiceDown finding.ID = "apiservice-down"

type apiService struct {
	object.Meta
	group string
	// service is zero for an API that the API server serves itself.
	service   object.Ref
	available facts.Condition
}

func newAPIService(u *unstructured.Unstructured) (apiService, error) {
	e, err := snapshot.NewExtension(u)
	api := apiService{Meta: e.Meta, group: e.Group, available: facts.Detail{Conditions: facts.ConditionsOf(u)}.Condition("Available")}
	if len(e.Services) > 0 {
		api.service = e.Services[0]
	}
	return api, err
}

// deadAPIs reports those of the chosen APIServices that are down.
func deadAPIs(s *facts.Facts, chosen func(apiService) bool) []finding.Finding {
	var findings []finding.Finding
	all, err := facts.List(s, cluster.Query{Kind: object.APIService}, newAPIService)
	if err != nil {
		// Discovery is open to everyone, and shows the group if not its backend.
		for _, group := range facts.Where(s.APIs.Down(), func(group string) bool { return chosen(apiService{group: group}) }) {
			findings = append(findings, finding.Finding{
				ID: APIServiceDown, Summary: fmt.Sprintf("The API %s is not answering", group),
				Fix: "Ask an administrator to restore it, or to remove its APIService.",
			})
		}
	}
	for _, api := range facts.Where(all, chosen) {
		down := api.available.Status == "False" || api.available.Status != "True" && slices.Contains(s.APIs.Down(), api.group)
		if api.service.Name == "" || !down {
			continue
		}
		v := apiBackend(s, api)
		f := finding.Finding{
			ID: APIServiceDown, Object: api.Ref, Summary: api.String() + " is down, so no namespace can be deleted",
			Evidence: v.Evidence, Causes: v.Causes,
		}
		v.OfferRemoval(&f, api.Ref)
		findings = append(findings, f)
	}
	return findings
}

// apiBackend judges what serves an APIService.
func apiBackend(s *facts.Facts, api apiService) controllers.Verdict {
	if api.service.Name == "" {
		return controllers.Verdict{Fitness: controllers.Working, Evidence: []string{"the API server serves it itself"}}
	}
	if api.available.Status == "True" {
		return controllers.Verdict{Fitness: controllers.Working, Evidence: []string{"it is Available"}}
	}
	v := controllers.JudgeBackend(s, api.service)
	if v.Fitness == controllers.Working {
		v.Fitness, v.Evidence = controllers.Unfit, append(slices.Clip(v.Evidence), "yet it says "+api.available.String())
	}
	return v
}
