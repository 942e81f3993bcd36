package controllers

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// removal returns the evidence that the controller ran in this cluster and was taken away. There is none for a third
// party's finalizer, since nothing says where that party came from.
func removal(s *facts.Facts, q inquiry) []string {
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
		for _, w := range facts.Where(o.operators, func(w facts.Workload) bool { return s.Absent(w.Ref) }) {
			evidence = append(evidence, fmt.Sprintf("%s, of the CRD's %s, no longer exists", w.Ref, o.release))
		}
	}
	for _, g := range q.reaching() {
		if account, ok := g.Account(); ok && g.Specific && s.Absent(account) {
			evidence = append(evidence, fmt.Sprintf("%s is for %s, which no longer exists", g.Binding, account))
		}
	}
	return evidence
}

// doubts returns every reason to think that a controller which was not found may exist all the same.
func doubts(s *facts.Facts, q inquiry) []string {
	var doubts []string
	if q.err != nil || !q.read {
		doubts = append(doubts, "not all roles, workloads, Leases and releases could be read, so it may be among those")
	}
	if len(q.origin.umbrellas) > 0 {
		doubts = append(doubts, "a subchart's crds/ are in no record, and these have subcharts: "+facts.SomeRefs(q.origin.umbrellas))
	}
	if q.active {
		doubts = append(doubts, "a controller wrote to the object a moment ago, and may run outside the cluster")
	}
	for _, l := range facts.Where(q.leases, func(l facts.Lease) bool { return s.Live(l) && (q.isItsLease(l) || q.isOfItsDomain(l)) }) {
		// A holder that is a known workload has been weighed as one, by rights that it may not need.
		removed := func(w facts.Workload) bool { return l.HeldBy(w) && s.Absent(w.Ref) }
		weighed := slices.ContainsFunc(q.workloads, l.HeldBy) && (!q.own || !strings.Contains(l.Name, q.clues.kind.Group))
		if !weighed && !slices.ContainsFunc(q.origin.operators, removed) {
			doubts = append(doubts, fmt.Sprintf("%s is being renewed by %s, which may run outside the cluster", l.Ref, l.Holder))
		}
	}
	if !q.own {
		return doubts
	}
	var holders []string
	for _, g := range q.reaching() {
		holders = append(holders, holdersOf(s, q, g)...)
	}
	if holders = facts.SortedSet(holders); len(holders) > 0 {
		doubts = append(doubts, fmt.Sprintf("these may edit %s, and could be it: %s", q.kind.FullName(), finding.Some(holders)))
	}
	return doubts
}

// holdersOf names those who have a grant and could be the controller.
func holdersOf(s *facts.Facts, q inquiry, g facts.Grant) []string {
	var names []string
	running := facts.Where(q.workloads, func(w facts.Workload) bool { return g.IsFor(w.Account) })
	for _, w := range running {
		held := holdingsOf(s, q, w).leases
		// With rights to everything, a workload is cleared by being a known engine, or by the controller being known.
		engine := slices.ContainsFunc(w.Names, isEngine) && !isEngine(q.controllerName())
		// A name of its own does not clear one that was given this very kind: it may be the controller, renamed.
		if !engine && !namesake(s, q) && (g.Specific || !q.writesAsAnother(held)) || g.Specific && !q.writesAsAnother(held) {
			names = append(names, w.String())
		}
	}
	if !g.Specific || len(running) > 0 {
		return names // Every cluster has administrators, and they are no evidence of a controller.
	}
	account, isAccount := g.Account()
	switch {
	case !isAccount && g.Subject.Kind != rbacv1.ServiceAccountKind:
		return []string{g.Subject.Kind + " " + g.Subject.Name}
	case s.Absent(account) || wasUsedByOperator(s, q, account):
		return nil
	}
	return []string{account.String() + " (no Pod uses it, but its token works from outside)"}
}

func wasUsedByOperator(s *facts.Facts, q inquiry, account object.Ref) bool {
	return slices.ContainsFunc(q.origin.operators, func(w facts.Workload) bool { return w.Account == account && s.Absent(w.Ref) })
}
