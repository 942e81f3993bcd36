package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/rescue"
)

type rescueResult struct {
	Outcome recoverOutcome `json:"outcome"`
	rescue.Plan
	Failures []finding.Finding `json:"failures,omitempty"`
}

func (r *recoverRun) planRescues(ctx context.Context, refs []object.Ref) (results []rescueResult, err error) {
	ctx, cancel := r.bounded(ctx)
	defer cancel()
	for _, ref := range refs {
		plan, err := rescue.Prepare(ctx, r.session.Client, ref)
		if errors.Is(err, cluster.ErrAbsent) {
			err = r.missing(ctx, ref)
		} else if err == nil && !slices.ContainsFunc(results, func(other rescueResult) bool { return other.Claim == plan.Claim && other.Volume == plan.Volume }) {
			results = append(results, rescueResult{Outcome: outcomeSound, Plan: plan})
		}
		if err != nil {
			return nil, err
		}
	}
	claims := make([]object.Ref, len(results))
	for i, result := range results {
		claims[i] = result.Claim
	}
	for i := range results {
		results[i].NoteOthers(claims)
	}
	return results, nil
}

func (r *recoverRun) rescue(ctx context.Context, refs []object.Ref) error {
	results, err := r.planRescues(ctx, refs)
	if err != nil {
		return err
	}
	document := recoverDocument{
		Header: report.NewHeader("Recovery"), DryRun: r.flags.dryRun, Checked: len(results), Releases: []recoverResult{}, Rescues: results, NotFound: r.notFound,
	}
	due, refusals := r.printRescues(results)
	if len(due) == 0 {
		return finish(r.app, document, statusOK)
	}
	q := question{action: "retain the volume, and make its claim again", target: someRefs(refs), final: true}
	if all := r.approve(ctx, r.session, &r.flags.writing, q, refusals); len(all) > 0 {
		for _, result := range due {
			result.Outcome = outcomeRefused
		}
		document.Refusals = all[len(refusals):]
		return finish(r.app, document, statusRefused)
	}
	if r.flags.dryRun {
		r.out.Linef(report.Plain, "Dry run. Nothing was changed.")
		return finish(r.app, document, statusOK)
	}
	ctx, cancel := r.bounded(ctx)
	defer cancel()
	// Every volume is retained before any wait begins.
	for _, result := range due {
		if err := result.Retain(ctx, r.session.Client, r.store); err != nil {
			result.Failures = []finding.Finding{{
				ID: recoveryFailed, Object: result.Volume, Summary: result.Volume.String() + " was NOT retained. Do not stop its Pods", Evidence: []string{err.Error()},
			}}
		}
	}
	cluster.Each(context.WithoutCancel(ctx), due, func(_ int, result *rescueResult) error {
		if result.Failures == nil {
			result.Failures = result.Finish(ctx, r.session.Client, r.progress)
		}
		return nil
	})
	exit := r.printRescued(due)
	for _, f := range r.flags.saved { // No restore undoes a rescue: to delete the claim again is for delete.
		document.Backups = append(document.Backups, f.Path)
	}
	return finish(r.app, document, exit)
}

func (r *recoverRun) printRescues(results []rescueResult) (due []*rescueResult, refusals []finding.Finding) {
	printer := r.planPrinter(&r.flags.writing)
	for _, ref := range r.notFound {
		r.out.Linef(report.Plain, "%s does not exist, so there is nothing to recover.", ref)
	}
	for i := range results {
		result := &results[i]
		if len(result.Steps)+len(result.Refusals) == 0 {
			r.out.Linef(report.Good, "%s needs no rescue.", cmp.Or(result.Claim, result.Volume))
			continue
		}
		if result.Outcome, due, refusals = outcomePlanned, append(due, result), append(refusals, result.Refusals...); len(result.Steps) == 0 {
			continue
		}
		r.localize(result.Notes)
		printer.Findings(report.Warn, result.Faults)
		printer.Linef(report.Heading, "Plan, in %s:", r.session.where)
		for n, step := range result.Steps {
			printer.Hang(report.Plain, fmt.Sprintf("  %d. ", n+1), "     ", step)
		}
		printSection(printer, "Notes:", report.Warn, result.Notes)
		printer.Blank()
	}
	return due, refusals
}

func (r *recoverRun) printRescued(results []*rescueResult) (exit status) {
	r.progress.Done()
	for _, result := range results {
		if result.Outcome = outcomeRecovered; len(result.Failures) == 0 {
			r.out.Linef(report.Good, "Rescued: %s is bound to %s again. Its Pods can start.", result.Claim, result.Volume)
			continue
		}
		result.Outcome, exit = outcomeFailed, statusStuck
		r.localize(result.Failures)
		r.out.Findings(report.Warn, result.Failures)
	}
	if exit != statusOK {
		r.printResume(r.again())
	}
	return exit
}
