package rules

import (
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// NodeDown means that a Pod waits for a kubelet that is not there to confirm its end.
	NodeDown finding.ID = "node-down"
	// PodNotStopping means that a Pod has outlasted its grace period on a node that is not known to be down.
	PodNotStopping finding.ID = "pod-not-stopping"
)

// stoppingPods explains terminating Pods of one node that wait for its kubelet.
func stoppingPods(s *facts.Facts, group []facts.Detail) []finding.Finding {
	d := group[0]
	if p, err := facts.Get(s, d.Ref, facts.NewPod); err != nil || p.StopConfirmed || d.Node == "" {
		return nil
	}
	ref := object.NewRef(object.Node, "", d.Node)
	node, err := s.DetailOf(ref)
	f := finding.Finding{ID: NodeDown, Object: ref}
	switch ready := node.Condition("Ready"); {
	case cluster.Absent(err):
		f.Summary = ref.String() + " no longer exists, so no kubelet can confirm that its Pods have stopped"
	case err == nil && ready.Status != "True":
		f.Summary = ref.String() + " is not ready, so its kubelet does not confirm that its Pods have stopped"
		f.Evidence = []string{fmt.Sprintf("for %s it has said %s", s.Age(ready.Changed), ready)}
	case !s.Overdue(d.Deleted):
		return []finding.Finding{{ID: InProgress, Object: ref, Summary: "The kubelet of " + ref.String() + " is stopping the containers"}}
	default:
		return []finding.Finding{{
			ID: PodNotStopping, Object: ref, Summary: "The kubelet of " + ref.String() + " has not confirmed the end of the containers",
			Evidence: warnings(s, d), Fix: "Read that kubelet's log: a process or an unmount is hanging.",
			Caution: "A forced delete leaves the containers running, with their volumes mounted.",
		}}
	}
	f.Fix = "Bring the node back. Only if the machine is off for certain:"
	here := facts.Where(group, func(p facts.Detail) bool { return p.Namespace == d.Namespace })
	f.Command = advice.ForcePods(facts.RefsOf(here[:min(len(here), facts.MaxForced)]))
	if len(group) > min(len(here), facts.MaxForced) {
		f.Fix = "Bring the node back. Only if the machine is off for certain, and then again for the rest:"
	}
	return []finding.Finding{f}
}
