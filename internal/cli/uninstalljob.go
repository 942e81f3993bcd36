package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/teardown"
	"github.com/unmoor-dev/unmoor/internal/uninstalljob"
)

func (a *app) uninstallJobCommand() *cobra.Command {
	var uid string
	var rights owners.Rights
	cmd := &cobra.Command{
		Use:    uninstalljob.Verb + " OWNER --uid UID",
		Short:  "Uninstall the release of a fenced owner that is being deleted; the controller's Jobs run this",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			named, err := oneTarget(args)
			if err != nil {
				return err
			}
			if uid == "" {
				return errors.New("--uid is missing; an uninstall belongs to one owner, not to a name")
			}
			ctx, cancel := a.bounded(cmd.Context())
			defer cancel()
			s, ref, err := a.connectTo(ctx, named)
			if err != nil {
				return err
			}
			err = a.runUninstallJob(ctx, s, ref, types.UID(uid), rights)
			if errors.Is(err, uninstalljob.ErrNoMandate) || errors.Is(err, owners.ErrRestricted) {
				a.out.Linef(report.Bad, "Refused: %v", err)
				return statusRefused
			}
			return err
		},
	}
	cmd.Flags().StringVar(&uid, "uid", "", "UID of the owner")
	addRightsFlags(cmd.Flags(), &rights)
	return cmd
}

func (a *app) runUninstallJob(ctx context.Context, s *session, ref object.Ref, uid types.UID, rights owners.Rights) error {
	o, err := uninstalljob.Mandate(ctx, s.Client, ref, uid)
	if err != nil {
		return err
	}
	if rights.Confined(o) {
		return fmt.Errorf("%s: %w", o.Ref, owners.ErrRestricted)
	}
	ctx, stop := uninstalljob.WhileMandated(ctx, s.Client, o)
	defer stop()
	client, err := rights.Reach(ctx, s.Client, o)
	if err != nil {
		return err
	}
	removed, err := uninstalljob.RemoveBelongings(ctx, s.Client, o)
	if err != nil {
		return err
	}
	if len(removed) > 0 {
		a.progress.Step(fmt.Sprintf("Deleted what %s left: %s", o.Manager, joinRefs(removed)))
	}
	plan, err := teardown.PrepareUnattended(ctx, client, o)
	if err != nil {
		return err
	}
	targets := []object.Ref{o.Release()}
	printPlan(a.out, s, targets, plan.Plan)
	if len(plan.Refusals) > 0 {
		a.printRefusals(plan.Refusals)
		a.printCause("Refused", plan.Refusals)
		return statusRefused
	}
	if plan.Empty() {
		return nil
	}
	result, err := teardown.RunUnattended(ctx, plan, a.progress)
	if err != nil {
		return err
	}
	if cause := context.Cause(ctx); result.Stall != nil && errors.Is(cause, uninstalljob.ErrNoMandate) {
		return cause
	}
	document := newDeleteDocument(targets, plan.Plan, false)
	exit := a.reportDelete(&document, result)
	if err = finish(a, document, exit); result.Stall != nil {
		a.printCause("Stalled", result.Stall.Findings)
	}
	return err
}

// printCause ends the log with one line, which the controller puts in its Warning.
func (a *app) printCause(what string, findings []finding.Finding) {
	const most = 3
	var summaries []string
	for _, f := range findings[:min(len(findings), most)] {
		summaries = append(summaries, f.Summary)
	}
	a.out.Linef(report.Bad, "%s: %s", what, strings.Join(summaries, "; "))
}
