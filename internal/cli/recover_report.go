package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/report"
)

const (
	// recoveryFailed means that a plan was approved and not carried out to its end.
	recoveryFailed finding.ID = "recovery-failed"
	// releaseUnread means that --all could make no plan for a release.
	releaseUnread finding.ID = "release-unread"
)

// recoverOutcome is what became of one release.
type recoverOutcome string

const (
	outcomeSound     recoverOutcome = "sound"
	outcomeLeftAlone recoverOutcome = "left-alone"
	outcomePlanned   recoverOutcome = "planned"
	outcomeRefused   recoverOutcome = "refused"
	outcomeTimedOut  recoverOutcome = "timed-out"
	outcomeRecovered recoverOutcome = "recovered"
	outcomeFailed    recoverOutcome = "failed"
)

type recoverDocument struct {
	report.Header
	DryRun bool `json:"dryRun"`
	// Checked counts the releases that were looked at. Under --all, the sound ones are not in Releases.
	Checked  int             `json:"checked"`
	Releases []recoverResult `json:"releases"`
	// Operations are for the targets that are Applications.
	Operations []operationResult `json:"operations,omitempty"`
	// Rescues are for the targets that are claims or volumes.
	Rescues  []rescueResult    `json:"rescues,omitempty"`
	NotFound []object.Ref      `json:"notFound,omitempty"`
	Refusals []finding.Finding `json:"refusals,omitempty"`
	// Failures are those of the run as a whole.
	Failures []finding.Finding `json:"failures,omitempty"`
	undoing
}

type recoverResult struct {
	Outcome recoverOutcome `json:"outcome"`
	recovery.Plan
	Failures []finding.Finding `json:"failures,omitempty"`
}

func (r *recoverRun) printPlan(p *report.Printer, job *recoverJob) {
	plan := job.plan
	if job.unread != nil || len(plan.Faults)+len(plan.Steps) == 0 {
		return
	}
	if plan.Owner.Name != "" {
		p.Linef(report.Heading, "%s, of %s", plan.Release, plan.Owner)
	} else {
		p.Linef(report.Heading, "%s", plan.Release)
	}
	p.Findings(report.Warn, plan.Faults)
	if len(plan.Steps) > 0 && len(plan.Refusals) > 0 {
		p.Linef(report.Heading, "Plan (refused, see below)")
	} else if len(plan.Steps) > 0 {
		p.Linef(report.Heading, "Plan")
	}
	for i, step := range plan.Steps {
		number := fmt.Sprintf("  %d. ", i+1)
		indent := strings.Repeat(" ", len(number))
		p.Hang(report.Plain, number, indent, step.Summary)
		for _, part := range []struct {
			label string
			refs  []object.Ref
		}{{"applies:", step.Applies}, {"runs as hooks:", step.Hooks}, {"deletes:", step.Deletes}} {
			if len(part.refs) > 0 {
				p.Hang(report.Plain, indent, indent, part.label)
				p.Objects(indent+"  ", part.refs)
			}
		}
	}
	if len(plan.Notes) > 0 {
		p.Linef(report.Heading, "Note")
		p.Findings(report.Plain, plan.Notes)
	}
	p.Blank()
}

// adviseOnWaiting keeps a refusal from offering a --wait that would run out, or that just has.
func (r *recoverRun) adviseOnWaiting(job *recoverJob) {
	refusals := job.plan.Refusals
	if job.timedOut {
		for i := range refusals {
			refusals[i].Flags = slices.DeleteFunc(refusals[i].Flags, func(flag string) bool { return flag == "--wait" })
		}
	}
	if enough := job.plan.Lapses.Round(time.Minute) + 2*time.Minute; job.plan.Lapses > r.timeout-r.repairTime() {
		refusals[len(refusals)-1].Fix = fmt.Sprintf("If you cannot be sure that Helm is dead, give --wait --timeout=%dm.", enough/time.Minute)
	}
}

func (r *recoverRun) printSkipped(p *report.Printer, refusals []finding.Finding) {
	if len(refusals) > 0 {
		p.Linef(report.Bad, "Some releases are refused, and stay as they are.")
		p.Findings(report.Warn, refusals)
		p.Blank()
	}
}

// report prints how each release ended, and returns the exit status.
func (r *recoverRun) report() error {
	document := recoverDocument{
		Header: report.NewHeader("Recovery"), DryRun: r.flags.dryRun, Checked: len(r.jobs), Releases: []recoverResult{},
		NotFound: r.notFound, Refusals: r.refusals,
	}
	exit, changed := statusOK, false
	for _, job := range r.jobs {
		result := r.result(job)
		r.printResult(result)
		switch result.Outcome {
		case outcomeFailed, outcomeTimedOut:
			exit = exit.and(statusStuck)
		case outcomeRefused:
			exit = exit.and(statusRefused)
		}
		if changed = changed || job.begun; result.Outcome != outcomeSound || !r.flags.all {
			document.Releases = append(document.Releases, result)
		}
	}
	if r.unlisted != nil {
		document.Failures, exit = []finding.Finding{{
			ID: recovery.OwnerUnknown, Summary: "The owners could not all be listed, so some that are wedged may have been missed",
			Evidence: strings.Split(r.unlisted.Error(), "\n"),
		}}, exit.and(statusStuck)
		r.out.Findings(report.Bad, document.Failures)
	}
	// A refusal's status promises that nothing was changed.
	if exit == statusRefused && changed {
		exit = statusStuck
	}
	for _, ref := range r.notFound {
		r.out.Linef(report.Plain, "%s does not exist, so there is nothing to recover.", ref)
	}
	if r.flags.all {
		r.printTally(document)
	}
	if r.flags.dryRun && exit == statusOK && len(document.Releases) > 0 {
		r.out.Linef(report.Plain, "Dry run. Nothing was changed.")
	}
	cannot := ""
	if slices.ContainsFunc(r.jobs, func(job *recoverJob) bool { return job.begun && job.plan.Does(recovery.RollBack, recovery.StopHook) }) {
		cannot = "what hooks have done"
	}
	document.undoing = r.printUndo(r.session, &r.flags.writing, cannot)
	return finish(r.app, document, exit)
}

func (r *recoverRun) result(job *recoverJob) recoverResult {
	result := recoverResult{Plan: job.plan}
	result.Release = job.target.Release
	switch plan := job.plan; {
	case job.unread != nil:
		result.Outcome, result.Failures = outcomeFailed, []finding.Finding{{
			ID: releaseUnread, Object: result.Release, Evidence: []string{job.unread.Error()},
			Summary: fmt.Sprintf("No plan could be made for %s", result.Release),
		}}
	case job.failure != nil:
		result.Outcome, result.Failures = outcomeFailed, []finding.Finding{r.failure(job)}
	case job.timedOut:
		result.Outcome = outcomeTimedOut
	case len(plan.Refusals) > 0:
		result.Outcome = outcomeRefused
	case len(plan.Faults)+len(plan.Steps) == 0:
		result.Outcome = outcomeSound
	case len(plan.Steps) == 0:
		result.Outcome = outcomeLeftAlone
	case job.begun:
		result.Outcome = outcomeRecovered
	case r.flags.dryRun:
		result.Outcome = outcomePlanned
	default:
		result.Outcome = outcomeRefused
	}
	return result
}

func (r *recoverRun) failure(job *recoverJob) finding.Finding {
	f := finding.Finding{
		ID: recoveryFailed, Object: job.plan.Release, Evidence: strings.Split(job.failure.Error(), "\n"),
		Summary: fmt.Sprintf("The recovery of %s did not finish", job.plan.Release),
		Fix:     "Fix the cause. The same command then continues from here:", Command: r.again(),
	}
	if errors.Is(job.failure, hold.ErrTerminating) {
		f.Fix = "Its owner was deleted meanwhile. Finish the deletion, which also removes any fence:"
		f.Command = r.inContext(advice.Delete(job.plan.Owner))
	}
	return f
}

func (r *recoverRun) printResult(result recoverResult) {
	switch outcome := result.Outcome; {
	case outcome == outcomeFailed:
		r.out.Findings(report.Bad, result.Failures)
	case outcome == outcomeTimedOut && r.interrupted:
		r.out.Linef(report.Bad, "Interrupted while waiting for %s.", result.Release)
	case outcome == outcomeTimedOut:
		r.out.Linef(report.Bad, "Gave up waiting for %s: --timeout is %s.", result.Release, r.timeout)
	case outcome == outcomeSound && !r.flags.all && result.Newest.UID == "":
		r.out.Linef(report.Plain, "%s has no release yet, so there is nothing to recover.", result.Owner)
	case outcome == outcomeSound && !r.flags.all:
		r.out.Linef(report.Good, "%s is not wedged: revision %d is %s.", result.Release, result.Newest.Revision, result.Newest.Status())
	case outcome != outcomeRecovered:
	case result.Does(recovery.RollBack):
		r.out.Linef(report.Good, "Recovered release %s, and rolled it back.", result.Release.Path())
	case result.Does(manager.Force):
		r.out.Linef(report.Good, "Asked %s to try %s once more. To follow it:", owners.ManagerOf(result.Owner), result.Owner)
		r.printFollow(result.Owner)
	case result.Does(manager.ReleaseHold):
		r.out.Linef(report.Good, "Recovered release %s. To follow %s:", result.Release.Path(), owners.ManagerOf(result.Owner))
		r.printFollow(result.Owner)
	case result.Does(manager.RerunJob):
		r.out.Linef(report.Good, "Recovered release %s. %s now runs Helm again.", result.Release.Path(), owners.ManagerOf(result.Owner))
	case slices.ContainsFunc(result.Notes, func(f finding.Finding) bool { return f.ID == recovery.AwaitsInstall }):
		r.out.Linef(report.Good, "Recovered release %s. The next helm upgrade --install finishes its install.", result.Release.Path())
	default:
		r.out.Linef(report.Good, "Recovered release %s. It can be upgraded again.", result.Release.Path())
	}
	if slices.ContainsFunc(result.Notes, func(f finding.Finding) bool { return f.ID == data.AtRisk }) {
		r.out.Linef(report.Bad, "That has not rescued its deleted claims. Follow the note [%s] now.", data.AtRisk)
	}
}

func (r *recoverRun) printFollow(owner object.Ref) {
	r.out.Hang(report.Code, "  $ ", "", r.inContext(advice.Wait(owner)).String())
}

func (r *recoverRun) printTally(document recoverDocument) {
	counts := map[recoverOutcome]int{outcomeSound: document.Checked - len(document.Releases)}
	for _, result := range document.Releases {
		counts[result.Outcome]++
	}
	var parts []string
	for _, outcome := range []recoverOutcome{
		outcomeSound, outcomePlanned, outcomeRecovered, outcomeLeftAlone, outcomeRefused, outcomeTimedOut, outcomeFailed,
	} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], strings.ReplaceAll(string(outcome), "-", " ")))
		}
	}
	where := "namespace " + r.session.namespace
	if r.flags.allNamespaces {
		where = "all namespaces"
	}
	line := fmt.Sprintf("%s in %s: %s", finding.Count(document.Checked, "release"), where, strings.Join(parts, ", "))
	r.out.Linef(report.Heading, "%s.", strings.TrimSuffix(line, ": "))
}
