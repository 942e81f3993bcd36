package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/operation"
	"github.com/unmoor-dev/unmoor/internal/report"
)

type operationResult struct {
	Outcome recoverOutcome `json:"outcome"`
	operation.Plan
	Failures []finding.Finding `json:"failures,omitempty"`
}

func (r *recoverRun) planOperations(ctx context.Context, refs []object.Ref) (results []operationResult, err error) {
	ctx, cancel := r.bounded(ctx)
	defer cancel()
	given := r.flags.options
	for _, ref := range refs {
		plan, err := operation.Prepare(ctx, r.session.Client, ref, operation.Options{OlderThan: given.OlderThan, AssumeDead: given.AssumeDead, StopHooks: given.StopHooks})
		if errors.Is(err, cluster.ErrAbsent) {
			err = r.missing(ctx, ref)
		} else if err == nil {
			results = append(results, operationResult{Outcome: outcomeSound, Plan: plan})
		}
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (r *recoverRun) recoverOperations(ctx context.Context, refs []object.Ref) error {
	results, err := r.planOperations(ctx, refs)
	if err != nil {
		return err
	}
	document := recoverDocument{Header: report.NewHeader("Recovery"), DryRun: r.flags.dryRun, Checked: len(results), Releases: []recoverResult{}, NotFound: r.notFound}
	printer := r.planPrinter(&r.flags.writing)
	var due []*operationResult
	var refusals []finding.Finding
	for i := range results {
		result := &results[i]
		if r.localize(result.Faults, result.Refusals); !result.Ends && len(result.Refusals) == 0 {
			r.out.Linef(report.Good, "%s has no operation running, so there is nothing to recover.", result.Owner)
			continue
		}
		result.Outcome, due, refusals = outcomePlanned, append(due, result), append(refusals, result.Refusals...)
		printer.Findings(report.Warn, result.Faults)
		printer.Linef(report.Heading, "Plan: end the operation of %s, in %s", result.Owner, r.session.where)
		if len(result.Deletes) > 0 {
			printer.Linef(report.Plain, "  Its manager then deletes these hooks:")
			printer.Objects("    ", result.Deletes)
		}
		printer.Blank()
	}
	exit := statusOK
	if len(due) > 0 {
		var targets, hooks []object.Ref
		for _, result := range due {
			targets, hooks = append(targets, result.Owner), append(hooks, result.Deletes...)
		}
		q := question{action: "end a running sync", target: someRefs(targets), lost: operationLoses}
		if len(hooks) > 0 {
			q.effects = []effect{{"Also deleted", "These hooks", hooks}}
		}
		if all := r.approve(ctx, r.session, &r.flags.writing, q, refusals); len(all) > 0 {
			document.Refusals, exit = all[len(refusals):], statusRefused
		}
	}
	ctx, cancel := r.bounded(ctx)
	defer cancel()
	for _, result := range due {
		switch {
		case exit == statusRefused:
			result.Outcome = outcomeRefused
		case r.flags.dryRun:
			r.out.Linef(report.Plain, "Dry run. Nothing was changed.")
		case !r.endOperation(ctx, result):
			exit = statusStuck
		}
	}
	document.Operations, document.undoing = results, r.printUndo(r.session, &r.flags.writing, operationLoses)
	return finish(r.app, document, exit)
}

func (r *recoverRun) endOperation(ctx context.Context, result *operationResult) bool {
	r.progress.Status("waiting for the operation of " + result.Owner.String() + " to end")
	err := operation.Apply(ctx, r.session.Client, result.Plan, r.store)
	if r.progress.Done(); err == nil {
		result.Outcome = outcomeRecovered
		r.out.Linef(report.Good, "Ended the operation of %s. The next commit, or a sync by hand, is applied.", result.Owner)
		return true
	}
	result.Outcome, result.Failures = outcomeFailed, []finding.Finding{{
		ID: recoveryFailed, Object: result.Owner, Evidence: []string{err.Error()}, Summary: fmt.Sprintf("The operation of %s has not ended", result.Owner),
		Fix: "To see why:", Command: r.inContext(advice.Why(result.Owner)),
	}}
	r.out.Findings(report.Bad, result.Failures)
	return false
}

const operationLoses = "the sync; start it again for that"
