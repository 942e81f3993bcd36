package run

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// markTargets leaves owners alone, since a write can provoke their manager. It ignores failures: a target that
// cannot be edited may still be deleted, and --ignore-not-found resumes without the mark.
func (r *run) markTargets(ctx context.Context) {
	c := r.plan
	if c.Selection.Selects() {
		r.markSelected(ctx)
		return
	}
	if len(c.Targets) < 2 {
		return
	}
	var targets []*object.Meta
	for _, item := range c.Items {
		newest := item.Reason == cascade.AsRecord && item.Unit.Via == object.Ref{} && item.UID == item.Unit.Records[len(item.Unit.Records)-1].UID
		if newest || item.Reason == cascade.AsTarget && !item.Terminating() && slices.Contains(c.Targets, item.Ref) {
			targets = append(targets, item.Meta)
		}
	}
	_ = r.editAll(ctx, targets, setAnnotation(plan.SeveralAnnotation, "true"))
}

// markSelected marks what could outlast the last object that matches a selection, and the records whose labels are
// about to change.
func (r *run) markSelected(ctx context.Context) {
	selection := r.plan.Selection
	var marked []*object.Meta
	for _, step := range r.plan.Steps {
		for _, item := range step.Items {
			if step.Stage == plan.StageLast && item.Is(object.Namespace) && item.Applied() {
				marked = append(marked, item.Meta)
			}
		}
		if step.Stage == plan.StageBegin && (strings.Contains(selection.Labels, "status") || strings.Contains(selection.Labels, "modifiedAt")) {
			for _, u := range step.Units {
				if slices.Contains(r.plan.Targets, u.ID) {
					marked = append(marked, &u.Progress.Record)
				}
			}
		}
	}
	if selection.Labels != "" {
		for _, tie := range r.plan.Protection.Ties {
			marked = append(marked, tie.Object)
		}
	}
	_ = r.editAll(ctx, marked, setAnnotation(cascade.SelectedAnnotation, selection.Key()))
}

func setAnnotation(name, value string) func(*unstructured.Unstructured) []cluster.Op {
	return data.Annotate(nil, name, value).Ops
}
