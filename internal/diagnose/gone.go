package diagnose

import (
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// removal returns the evidence that the controller ran in this cluster and was taken away. There is none for a third
// party's finalizer, since nothing says where that party came from.
func (s *Facts) removal(q inquiry) []string {
	if !q.own {
		return nil
	}
	var evidence []string
	switch o := q.origin; {
	case o.uninstalled:
		evidence = append(evidence, fmt.Sprintf("the CRD came from %s, which is no longer installed", o.release))
	case o.unclaimed:
		evidence = append(evidence, "Helm installed the CRD from a chart's crds/ folder, and no release has it any more")
	default:
		for _, w := range where(o.operators, func(w workload) bool { return s.absent(w.Ref) }) {
			evidence = append(evidence, fmt.Sprintf("%s, of the CRD's %s, no longer exists", w.Ref, o.release))
		}
	}
	for _, g := range q.reaching() {
		if account, ok := g.account(); ok && g.specific && s.absent(account) {
			evidence = append(evidence, fmt.Sprintf("%s is for %s, which no longer exists", g.binding, account))
		}
	}
	return evidence
}

// doubts returns every reason to think that a controller which was not found may exist all the same.
func (s *Facts) doubts(q inquiry) []string {
	var doubts []string
	if q.err != nil || !q.read {
		doubts = append(doubts, "not all roles, workloads, Leases and releases could be read, so it may be among those")
	}
	if len(q.origin.umbrellas) > 0 {
		doubts = append(doubts, "a subchart's crds/ are in no record, and these have subcharts: "+someRefs(q.origin.umbrellas))
	}
	if q.active {
		doubts = append(doubts, "a controller wrote to the object a moment ago, and may run outside the cluster")
	}
	for _, l := range where(q.leases, func(l lease) bool { return s.live(l) && q.isItsLease(l) }) {
		// A holder that is a known workload has been weighed as one.
		if !slices.ContainsFunc(slices.Concat(q.workloads, q.origin.operators), l.heldBy) {
			doubts = append(doubts, fmt.Sprintf("%s is being renewed by %s, which may run outside the cluster", l.Ref, l.holder))
		}
	}
	if !q.own {
		return doubts
	}
	var holders []string
	for _, g := range q.reaching() {
		holders = append(holders, s.holders(q, g)...)
	}
	if holders = sortedSet(holders); len(holders) > 0 {
		doubts = append(doubts, fmt.Sprintf("these may edit %s, and could be it: %s", q.kind.FullName(), finding.Some(holders)))
	}
	return doubts
}

// holders names those who have a grant and could be the controller.
func (s *Facts) holders(q inquiry, g grant) []string {
	var names []string
	running := where(q.workloads, func(w workload) bool { return g.isFor(w.account) })
	for _, w := range running {
		held := s.holdings(q, w).leases
		// With rights to everything, a workload is cleared by being a known engine, or by the controller being known.
		engine := slices.ContainsFunc(w.names, isEngine) && !isEngine(q.controllerName())
		// A name of its own does not clear one that was given this very kind: it may be the controller, renamed.
		if !engine && !s.namesake(q) && (g.specific || !q.writesAsAnother(held)) || g.specific && !q.writesAsAnother(held) {
			names = append(names, w.String())
		}
	}
	if !g.specific || len(running) > 0 {
		return names // Every cluster has administrators, and they are no evidence of a controller.
	}
	account, isAccount := g.account()
	switch {
	case !isAccount && g.subject.Kind != rbacv1.ServiceAccountKind:
		return []string{g.subject.Kind + " " + g.subject.Name}
	case s.absent(account) || s.wasUsedByOperator(q, account):
		return nil
	}
	return []string{account.String() + " (no Pod uses it, but its token works from outside)"}
}

func (s *Facts) wasUsedByOperator(q inquiry, account object.Ref) bool {
	return slices.ContainsFunc(q.origin.operators, func(w workload) bool { return w.account == account && s.absent(w.Ref) })
}
