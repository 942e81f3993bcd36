package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/teardown"
)

type deleteFlags struct {
	writing
	options                                 teardown.Options
	deleteData, keepData, runHooks, noHooks bool
}

func (a *app) deleteCommand() *cobra.Command {
	var f deleteFlags
	cmd := &cobra.Command{
		Use:   "delete TARGET...",
		Short: "Tear down releases, namespaces, CRDs or any object in order, and prove that they are gone",
		Long: `Delete shows all that would go, refuses until a flag decides on data, foreign
objects and hooks, and backs it up. It then deletes in stages, so that operators
outlive what they clean up, and confirms each stage before the next. A release's
history goes last. If it stops for any reason, the same command resumes.

TARGET is TYPE/NAME or TYPE NAME. release/NAME is a Helm release.`,
		Example: `  unmoor delete release/shop -n shop --dry-run
  unmoor delete release/db -n shop --keep-data
  unmoor delete helmrelease/shop -n flux-system
  unmoor delete namespace/tenant --delete-data --yes
  unmoor delete crd/widgets.example.com --instances-only`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.runDelete(cmd.Context(), &f, args) },
	}
	flags := cmd.Flags()
	f.addFlags(flags)
	flags.BoolVar(&f.deleteData, "delete-data", false, "Delete volume claims, a StatefulSet's too")
	flags.BoolVar(&f.keepData, "keep-data", false, "Keep volume claims; where their namespace goes, set their volumes to Retain")
	flags.StringSliceVar(&f.options.Foreign, "delete-foreign", nil, "Also delete what goes without being part of the target; =KIND,... limits it to those kinds")
	flags.Lookup("delete-foreign").NoOptDefVal = teardown.AnyKind
	flags.BoolVar(&f.options.DeleteCRDs, "delete-crds", false, "Also delete the CRDs of the chart's crds/ folder")
	flags.BoolVar(&f.options.InstancesOnly, "instances-only", false, "Delete a CRD's instances, and leave the CRD")
	flags.BoolVar(&f.runHooks, "run-hooks", false, "Run delete hooks, even those that reach outside the release's namespace")
	flags.BoolVar(&f.noHooks, "no-hooks", false, "Run no delete hook")
	flags.BoolVar(&f.options.KeepHistory, "keep-history", false, "Keep the release's records, marked as uninstalled")
	flags.StringSliceVar(&f.options.IgnoreAPIs, "ignore-api", nil, "Go on although this API `GROUP` cannot be read")
	flags.BoolVar(&f.options.AssumeDead, "assume-dead", false, "Delete a pending release although the Helm behind it may still run")
	return cmd
}

func (f *deleteFlags) teardownOptions() (teardown.Options, error) {
	options := f.options
	switch {
	case f.deleteData && f.keepData:
		return options, errors.New("--delete-data and --keep-data contradict each other")
	case f.deleteData:
		options.Data = teardown.DeleteData
	case f.keepData:
		options.Data = teardown.KeepData
	}
	switch {
	case f.runHooks && f.noHooks:
		return options, errors.New("--run-hooks and --no-hooks contradict each other")
	case f.runHooks:
		options.Hooks = teardown.RunHooks
	case f.noHooks:
		options.Hooks = teardown.NoHooks
	}
	return options, nil
}

func (a *app) runDelete(ctx context.Context, f *deleteFlags, args []string) error {
	targets, err := parseTargets(args)
	if err != nil {
		return err
	}
	request := teardown.Request{}
	if request.Options, err = f.teardownOptions(); err != nil {
		return err
	}
	store, err := a.backupStore(&f.writing)
	if err != nil {
		return err
	}
	s, err := a.connect(ctx)
	if err != nil {
		return err
	}
	started := time.Now()
	request.Options.Driver = s.driver
	plan, err := a.planDelete(ctx, s, f, &request, targets)
	if err != nil {
		return err
	}
	spent := time.Since(started)

	document := newDeleteDocument(request.Targets, plan, f.dryRun)
	printPlan(a.planPrinter(&f.writing), s, request.Targets, plan)
	if plan.Empty() && len(plan.Refusals) == 0 {
		document.Outcome = deleteNothing
		return finish(a, document, statusOK)
	}
	if document.Refusals = a.approve(ctx, &f.writing, "Delete all of this?", plan.Refusals); len(document.Refusals) > 0 {
		document.Outcome = deleteRefused
		if slices.ContainsFunc(document.Refusals, func(f finding.Finding) bool { return f.ID == teardown.RemoteUnverified }) {
			return finish(a, document, statusStuck)
		}
		return finish(a, document, statusRefused)
	}
	if f.dryRun {
		a.out.Linef(report.Heading, "Dry run. Nothing was changed.")
		return finish(a, document, statusOK)
	}

	bounded, cancel := context.WithTimeout(ctx, a.timeout-spent)
	defer cancel()
	result, err := teardown.Run(bounded, plan, teardown.Tools{Backup: store, Progress: a.progress})
	if err != nil {
		return err
	}
	document.Backups = f.backups
	if result.Stall != nil {
		document.Diagnosis = a.explainShortfall(ctx, s, result.Stall.Stuck, true)
	}
	return a.reportDelete(document, result)
}

func (a *app) planDelete(ctx context.Context, s *session, f *deleteFlags, request *teardown.Request, targets []target) (*teardown.Plan, error) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	var err error
	if request.Targets, err = s.resolve(ctx, targets); err != nil {
		return nil, err
	}
	a.progress.Status("reading the cluster")
	plan, err := teardown.Prepare(ctx, s.Client, *request)
	if err != nil {
		return nil, err
	}
	// A run that was killed may have finished some of its targets, and the same command has to finish the others.
	if missing := plan.Missing(); len(missing) > 0 && !f.ignoreNotFound && (len(missing) == len(request.Targets) || !plan.Resumes()) {
		return nil, s.notFound(ctx, missing[0])
	}
	a.localize(plan.Refusals, plan.Notes, plan.Staying)
	return plan, nil
}

func joinRefs[T fmt.Stringer](refs []T) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.String()
	}
	return strings.Join(names, ", ")
}
