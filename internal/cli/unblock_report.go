package cli

import (
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/unblock"
)

func (a *app) printUnblockPlan(out *report.Printer, plan unblock.Plan, where string) {
	switch {
	case len(plan.Objects) == 0:
		return
	case plan.Finalizer == "":
		out.Linef(report.Heading, "Plan: delete %s, in %s.", plan.Target, where)
	default:
		out.Linef(report.Heading, "Plan: remove finalizer %s from %s, in %s.", plan.Finalizer, finding.Count(len(plan.Objects), "object"), where)
	}
	out.Findings(report.Warn, plan.Grounds)
}

// nothingToUnblock ends a run that found no object with the finalizer. A rerun cannot be told from a misspelling, so
// it succeeds, and names the finalizers that there are.
func (a *app) nothingToUnblock(plan unblock.Plan, d unblockDocument) error {
	exit := statusOK
	if len(plan.BlindSpots) > 0 {
		exit = statusStuck
	}
	a.out.Linef(report.Plain, "Nothing that was seen at %s waits on finalizer %s.", plan.Target, plan.Finalizer)
	if len(plan.Others) > 0 {
		a.out.Linef(report.Plain, "Objects there wait on: %s", strings.Join(plan.Others, ", "))
	}
	a.printBlindSpots(plan.BlindSpots)
	return finish(a, d, exit)
}

func (a *app) printUnblocked(plan unblock.Plan, d unblockDocument) status {
	exit := statusOK
	if len(d.Gone) > 0 {
		a.out.Linef(report.Good, "Unblocked, and confirmed gone:")
		a.out.Objects("  ", d.Gone)
	}
	if len(d.Remaining) > 0 {
		a.out.Linef(report.Warn, "Unblocked, and not gone yet; unmoor why says what else they wait for:")
		a.out.Objects("  ", d.Remaining)
	}
	if len(d.Unverified) > 0 {
		exit = statusStuck
		a.out.Linef(report.Warn, "Unverified: written to, and could not be read afterwards:")
		a.out.Objects("  ", d.Unverified)
	}
	switch {
	case len(d.Refusals) > 0 && len(d.Gone)+len(d.Remaining)+len(d.Unverified) == 0:
		exit = statusRefused
		a.printRefusals(d.Refusals)
	case len(d.Refusals)+len(d.Failures) > 0:
		exit = statusStuck
		a.localize(d.Refusals)
		a.out.Linef(report.Bad, "Stopped short:")
		a.out.Findings(report.Warn, append(d.Failures, d.Refusals...))
	case plan.Partial:
		exit = statusStuck
		a.out.Linef(report.Warn, "Unverified: more may wait on it where unmoor could not look.")
	}
	a.printBlindSpots(plan.BlindSpots)
	return exit
}
