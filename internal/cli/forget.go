package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/forget"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
)

type forgetFlags struct {
	writing
	request forget.Request
}

type forgetDocument struct {
	report.Header
	Outcome  string            `json:"outcome"`
	DryRun   bool              `json:"dryRun"`
	Units    []forgottenUnit   `json:"releases"`
	Missing  []object.Ref      `json:"missing,omitempty"`
	Notes    []finding.Finding `json:"notes,omitempty"`
	Refusals []finding.Finding `json:"refusals,omitempty"`
	Gone     []object.Ref      `json:"gone,omitempty"`
	Findings []finding.Finding `json:"findings,omitempty"`
	Resume   advice.Command    `json:"resume,omitzero"`
	undoing
}

type forgottenUnit struct {
	object.Ref
	Deletes []object.Ref `json:"deletes"`
	Leaves  []object.Ref `json:"leaves"`
}

func (a *app) forgetCommand() *cobra.Command {
	var f forgetFlags
	cmd := &cobra.Command{
		Use:   "forget TARGET...",
		Short: "Remove a release's records and owner, and leave every object running",
		Long: `Forget is for moving to another manager or name. It deletes the owner without an
uninstall, and then Helm's records. No hook runs, and no Pod restarts.

TARGET is a release, a helmrelease, a k3s helmchart, a kustomization or an
application. It is refused while something would make the owner again.`,
		Example: `  unmoor forget release/web -n shop
  unmoor forget helmrelease/web -n shop --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, err := parseTargets(args)
			if err != nil {
				return err
			}
			return a.forget(cmd.Context(), &f, targets)
		},
	}
	f.addFlags(cmd.Flags())
	cmd.Flags().BoolVar(&f.request.AssumeDead, "assume-dead", false, "Continue even if Helm may still be running, or if the manager does not answer")
	cmd.Flags().BoolVar(&f.request.IgnoreManager, "ignore-manager", false, ignoreManagerUsage)
	return cmd
}

func (a *app) planForget(ctx context.Context, f *forgetFlags, targets []target) (s *session, plan *forget.Plan, err error) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	if s, err = a.connectToWrite(ctx); err != nil {
		return nil, nil, err
	}
	f.request.Driver = s.driver
	if f.request.Targets, err = s.resolve(ctx, targets); err != nil {
		return nil, nil, err
	}
	a.progress.Status("reading the cluster")
	if plan, err = forget.Prepare(ctx, s.Client, f.request); err == nil && len(plan.Missing) > 0 && !f.ignoreNotFound {
		err = s.notFound(ctx, plan.Missing[0])
	}
	return s, plan, err
}

func (a *app) forget(ctx context.Context, f *forgetFlags, targets []target) error {
	store, err := a.backupStore(&f.writing)
	if err != nil {
		return err
	}
	s, plan, err := a.planForget(ctx, f, targets)
	if err != nil {
		return err
	}
	a.localize(plan.Notes)
	d := newForgetDocument(plan, f.dryRun)
	if len(plan.Units)+len(plan.Refusals) == 0 {
		d.Outcome = deleteNothing
		a.out.Linef(report.Heading, "Nothing to forget.")
		return finish(a, d, statusOK)
	}
	printForgetPlan(a.planPrinter(&f.writing), s, d)
	if d.Refusals = a.approve(ctx, s, &f.writing, question{
		action: "delete the owner and the Helm history, and leave the objects running", target: someRefs(plan.Targets),
	}, plan.Refusals); len(d.Refusals) > 0 {
		d.Outcome = deleteRefused
		return finish(a, d, statusRefused)
	}
	if f.dryRun {
		a.out.Linef(report.Heading, "Dry run. Nothing was changed.")
		return finish(a, d, statusOK)
	}
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	result, err := forget.Apply(ctx, s.Client, plan, store, a.progress.Status)
	if err != nil {
		return err
	}
	a.progress.Done()
	exit := statusOK
	if d.Gone, d.Outcome = result.Gone, "forgotten"; result.Failure == nil {
		a.out.Linef(report.Good, "Forgotten: %s. The objects keep running. Another manager can adopt them.", joinRefs(d.Units))
	} else {
		d.Outcome, exit = deleteStalled, statusStuck
		d.Findings = []finding.Finding{{ID: forget.Failed, Summary: "It did not finish", Evidence: []string{result.Failure.Error()}}}
		a.out.Findings(report.Bad, d.Findings)
		if d.Resume = a.again(); len(targets) > 1 && !f.ignoreNotFound {
			d.Resume = a.again("--ignore-not-found")
		}
		a.printResume(d.Resume)
	}
	d.undoing = a.printUndo(s, &f.writing, "")
	return finish(a, d, exit)
}

func newForgetDocument(plan *forget.Plan, dryRun bool) forgetDocument {
	refs := func(objects []object.Meta) []object.Ref {
		all := make([]object.Ref, len(objects))
		for i, m := range objects {
			all[i] = m.Ref
		}
		return all
	}
	d := forgetDocument{Header: report.NewHeader("Forget"), Outcome: deletePlanned, DryRun: dryRun, Units: []forgottenUnit{}, Missing: plan.Missing, Notes: plan.Notes}
	for _, u := range plan.Units {
		d.Units = append(d.Units, forgottenUnit{u.ID, refs(u.Deleted()), refs(u.Objects)})
	}
	return d
}

func printForgetPlan(p *report.Printer, s *session, d forgetDocument) {
	for _, u := range d.Units {
		p.Linef(report.Heading, "Plan: forget %s, in %s", u.Ref, s.where)
		p.Linef(report.Plain, "  Deleted, with no uninstall and no hook:")
		if p.Objects("    ", u.Deletes); len(u.Leaves) > 0 {
			p.Linef(report.Plain, "  Left running, with the label %s:", object.ForgottenLabel)
			p.Objects("    ", u.Leaves)
		}
	}
	printSection(p, "Notes:", report.Warn, d.Notes)
	p.Blank()
}
