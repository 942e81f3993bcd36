package diagnose

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// obstacle matches the types and reasons by which operators say that they are not getting on.
var obstacle = regexp.MustCompile(`(?i)block|fail|error|inuse|protect|depend|denied|forbid`)

// reasons returns the conditions that bear on an object's deletion.
func (d detail) reasons() []condition {
	if !d.IsCustom() || owners.Is(d.Ref) {
		return nil
	}
	return where(d.conditions, func(c condition) bool {
		// Times are whole seconds, so one that became ready just before its deletion can seem to have done so after.
		ready := c.typ == "Ready" && c.status == "True"
		return !ready && !c.changed.Before(d.Deleted) && c.changed.After(d.Created) || c.objects()
	})
}

// objects reports whether a condition says that something is in the way. "Failed=False" does not.
func (c condition) objects() bool {
	return c.status == "True" && obstacle.MatchString(c.typ) || c.status != "True" && !obstacle.MatchString(c.typ) && obstacle.MatchString(c.reason)
}

// controller explains a finalizer that is not Kubernetes' own, on like objects of which d has waited longest.
func (s *Facts) controller(finalizer string, d detail, group []detail, at place) finding.Finding {
	v := s.verdict(d, finalizer)
	f := v.Finding("finalizer " + finalizer)
	says := d.reasons()
	for _, c := range says {
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s says %s", d.Ref, c))
	}
	f.Evidence = append(f.Evidence, s.warnings(d)...)
	f.Caution = LeakRisk(d.Meta, finalizer)
	unblock := finding.Unmoor("unblock", unblockTarget(s, group, at), "--finalizer", finalizer)
	switch v.Fitness {
	case Gone:
		f.Fix, f.Command = "Reinstall it, and it cleans up. To go on without it:", unblock
	case Unfit:
		f.Fix = "Restore it, and it cleans up. If it is not coming back, remove it first; unmoor unblock then acts."
	case Unknown:
		f.Fix, f.Command = "Find out what serves the finalizer. Only if you know that it is gone:", slices.Concat(unblock, finding.Command{"--assume-dead"})
	case Working:
		f.Fix, f.Command = "It holds on for a reason, which its log may give:", finding.Kubectl("logs", v.Workloads[0], "--tail=50")
	}
	objected := slices.ContainsFunc(says, condition.objects)
	if objected && v.Fitness == Working {
		f.Fix, f.Command = "It holds on on purpose. Settle what it says, and it lets go.", nil
	}
	if !objected && !s.overdue(d.Deleted) && (v.Fitness == Working || v.Fitness == Unknown && !v.missed) {
		f.ID, f.Summary = InProgress, f.Summary+", and may only need time"
		f.Fix, f.Command, f.Caution = "", nil, ""
	}
	return f
}

// unblockTarget returns the narrowest target that covers like objects, or the first of them if none does.
func unblockTarget(s *Facts, group []detail, at place) object.Ref {
	first := group[0]
	crd, custom := s.crdOf(first.GroupKind())
	switch namespace := sharedNamespace(refsOf(group)); {
	case len(group) == 1:
		return first.Ref
	case custom && (namespace == "" || at.under == crd):
		return crd
	case namespace != "":
		return namespaceRef(namespace)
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
	case m.Is(attachmentKind):
		return lead + "the disk may stay attached to its node."
	case m.Is(object.Volume):
		return lead + "the disk stays in the storage system, and may stay attached."
	}
	return lead + "all that it guards, in the cluster or outside, is left behind."
}
