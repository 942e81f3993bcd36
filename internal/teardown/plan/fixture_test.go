package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/test/paper"
)

var widget, gadget = paper.Widget, paper.Gadget

// scene is a cluster on paper. Its releases are targets too.
type scene struct {
	paper.Cluster
	targets []object.Ref
}

func (s *scene) decide(t *testing.T, options cascade.Options) *Plan {
	t.Helper()
	request := cascade.Request{Options: options, Targets: slices.Clone(s.targets)}
	for _, r := range s.Releases {
		request.Targets = append(request.Targets, r.Ref())
	}
	return paper.Decide(t, &s.Cluster, func(seen *snapshot.Snapshot) (*Plan, error) { return Decide(seen, request) })
}

func dependsOn(names ...string) string {
	var refs []string
	for _, name := range names {
		refs = append(refs, "{name: "+name+"}")
	}
	return "dependsOn: [" + strings.Join(refs, ", ") + "]"
}

// outline gives the plan's deletes by name: steps are apart by " > ", and what is deleted along is in brackets.
func outline(p *Plan) string {
	names := func(items []*cascade.Item) string {
		var all []string
		for _, item := range items {
			all = append(all, item.Name)
		}
		slices.Sort(all)
		return strings.Join(all, " ")
	}
	var steps []string
	for _, step := range p.Steps {
		if text, along := names(step.Items), strings.TrimSpace(names(step.Along)+" "+names(step.Attachments)); along != "" {
			steps = append(steps, text+" ("+along+")")
		} else if text != "" {
			steps = append(steps, text)
		}
	}
	return strings.Join(steps, " > ")
}
