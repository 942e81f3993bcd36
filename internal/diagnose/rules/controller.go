package rules

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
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
	f.Caution = LeakRisk(d.Meta, finalizer)
	unblock := finding.Unmoor("unblock", unblockTarget(s, group, at), "--finalizer", finalizer)
	switch v.Fitness {
	case controllers.Gone:
		f.Fix, f.Command = "Reinstall it, and it cleans up. To go on without it:", unblock
	case controllers.Unfit:
		f.Fix = "Restore it, and it cleans up. If it is not coming back, remove it first; unmoor unblock then acts."
	case controllers.Unknown:
		f.Fix, f.Command = "Find out what serves the finalizer. Only if you know that it is gone:", slices.Concat(unblock, finding.Command{"--assume-dead"})
	case controllers.Working:
		f.Fix, f.Command = "It holds on for a reason, which its log may give:", finding.Kubectl("logs", v.Workloads[0], "--tail=50")
	}
	objected := slices.ContainsFunc(says, facts.Condition.Objects)
	if objected && v.Fitness == controllers.Working {
		f.Fix, f.Command = "It holds on on purpose. Settle what it says, and it lets go.", nil
	}
	if !objected && !s.Overdue(d.Deleted) && (v.Fitness == controllers.Working || v.Fitness == controllers.Unknown && !v.Missed) {
		f.ID, f.Summary = InProgress, f.Summary+", and may only need time"
		f.Fix, f.Command, f.Caution = "", nil, ""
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

// LeakRisk says what is lost when a finalizer is taken off an object before its controller has cleaned up.
func LeakRisk(m object.Meta, finalizer string) string {
	const lead = "Without the finalizer, "
	switch {
	case owners.Is(m.Ref):
		return lead + "the release stays installed, with no owner."
	case finalizer == "service.kubernetes.io/load-balancer-cleanup":
		return lead + "the load balancer stays in the cloud, and on the bill."
	case m.Is(facts.AttachmentKind):
		return lead + "the disk may stay attached to its node."
	case m.Is(object.Volume):
		return lead + "the disk stays in the storage system, and may stay attached."
	}
	return lead + "all that it guards, in the cluster or outside, is left behind."
}
