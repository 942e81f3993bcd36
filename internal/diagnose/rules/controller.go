package rules

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// controller explains a finalizer that is not Kubernetes' own, on like objects of which d has waited longest.
func controller(s *facts.Facts, finalizer string, d facts.Detail, group []facts.Detail, at place) finding.Finding {
	v := controllers.JudgeFinalizer(s, d, finalizer)
	f := v.Finding("finalizer " + finalizer)
	says := d.Reasons()
	for _, c := range says {
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s says %s", d.Ref, c))
	}
	f.Evidence = append(f.Evidence, warnings(s, d)...)
	f.Caution = advice.LossByUnblock(d.GroupKind(), finalizer)
	target := unblockTarget(s, group, at)
	switch v.Fitness {
	case controllers.Gone:
		f.Fix, f.Command = "Reinstall the controller, which then cleans up. To continue without it:", advice.Unblock(target, finalizer, d.GroupKind())
	case controllers.Unfit:
		f.Fix = "Restore it, and it cleans up. If it is not coming back, remove it first; unmoor unblock then acts."
	case controllers.Unknown:
		f.Fix, f.Command = "Find out what serves the finalizer. If you know that it is gone, this shows what removing it would do:", advice.PreviewUnblock(target, finalizer)
	case controllers.Working:
		f.Fix, f.Command = "The controller is running, and keeps its finalizer. Its log may say why:", advice.Logs(v.Workloads[0], "")
	}
	objected := slices.ContainsFunc(says, facts.Condition.Objects)
	if objected && v.Fitness == controllers.Working {
		f.Fix, f.Command = "The controller is running, and keeps its finalizer. Fix the problem in its message above; it then removes the finalizer.", advice.Command{}
	}
	if !objected && !s.Overdue(d.Deleted) && (v.Fitness == controllers.Working || v.Fitness == controllers.Unknown && !v.Missed) {
		f.ID, f.Summary = InProgress, f.Summary+", and may only need time"
		f.Fix, f.Command, f.Caution = "", advice.Command{}, ""
	}
	return f
}

// unblockTarget returns the narrowest target that covers like objects, or the first of them if none does.
func unblockTarget(s *facts.Facts, group []facts.Detail, at place) object.Ref {
	first := group[0]
	crd, custom := crdOf(s, first.GroupKind())
	switch namespace := facts.SharedNamespace(facts.RefsOf(group)); {
	case len(group) == 1:
		return first.Ref
	case custom && (namespace == "" || at.under == crd):
		return crd
	case namespace != "":
		return facts.NamespaceRef(namespace)
	}
	return first.Ref
}
