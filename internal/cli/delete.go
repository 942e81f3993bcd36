package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/teardown"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

const ignoreManagerUsage = "Continue even if a manager that unmoor cannot stop, such as Fleet or AKS, manages the release"

type deleteFlags struct {
	writing
	selecting
	options                                 cascade.Options
	except                                  []string
	deleteData, keepData, runHooks, noHooks bool
}

func (a *app) deleteCommand() *cobra.Command {
	var f deleteFlags
	cmd := &cobra.Command{
		Use:   "delete TARGET...",
		Short: "Delete releases, namespaces, CRDs or any object in order, and prove that they are gone",
		Long: `Delete shows its plan, asks, and makes a backup. It refuses to delete data or
others' objects until you give the flag for that. It deletes in stages, so that
operators can clean up, and confirms each stage. A release's history is deleted
last. If it stops for any reason, the same command resumes.

TARGET is TYPE/NAME or TYPE NAME. release/NAME is a Helm release. A Flux
Kustomization or an Argo CD Application is deleted with all that it has applied.

With --all or -l, give types in place of targets. That leaves out what the platform
manages, the network plugin, DNS and unmoor itself.`,
		Example: `  unmoor delete release/shop -n shop --dry-run
  unmoor delete release/db -n shop --keep-data
  unmoor delete helmrelease/shop -n flux-system
  unmoor delete kustomization/shop -n flux-system --keep-data
  unmoor delete application/shop -n argocd --run-hooks
  unmoor delete namespace/tenant --delete-data --yes
  unmoor delete crd/widgets.example.com --instances-only
  unmoor delete release --all -A --except release/flux --keep-going --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.hasSelector = cmd.Flags().Changed("selector")
			return a.runDelete(cmd.Context(), &f, args)
		},
	}
	flags := cmd.Flags()
	f.writing.addFlags(flags)
	f.selecting.addFlags(flags, "Delete")
	flags.StringSliceVar(&f.except, "except", nil, "With -l or --all, leave out this `TYPE/NAME` or TYPE/NAMESPACE/NAME, and all that would delete it")
	flags.BoolVar(&f.options.EvenIfInUse, "even-if-in-use", false, "Delete what others still use, although that can break them")
	flags.BoolVar(&f.options.KeepGoing, "keep-going", false, "After a stall, continue with all that the stalled release does not need")
	flags.BoolVar(&f.deleteData, "delete-data", false, "Destroy data for good: volumes, snapshots, buckets and cloud resources")
	flags.BoolVar(&f.keepData, "keep-data", false, "Keep data; if its namespace is deleted, retain its volume or cloud resource")
	flags.StringSliceVar(&f.options.Foreign, "delete-foreign", nil, "Allow the deletion of objects that are not part of the target; =KIND,... limits it to those kinds")
	flags.Lookup("delete-foreign").NoOptDefVal = cascade.AnyKind
	flags.BoolVar(&f.options.DeleteCRDs, "delete-crds", false, "Also delete the CRDs of a chart's crds/ folder, and those of an Application")
	flags.BoolVar(&f.options.Cascade, "cascade", false, "Also delete what a Kustomization or an Application is set to leave, or to ask about")
	flags.BoolVar(&f.options.InstancesOnly, "instances-only", false, "Delete a CRD's instances, and leave the CRD")
	flags.BoolVar(&f.runHooks, "run-hooks", false, "Run delete hooks, even those that reach outside the release's namespace")
	flags.BoolVar(&f.noHooks, "no-hooks", false, "Run no delete hook")
	flags.BoolVar(&f.options.KeepHistory, "keep-history", false, "Keep the release's records, marked as uninstalled")
	flags.StringSliceVar(&f.options.IgnoreAPIs, "ignore-api", nil, "Continue even if this API `GROUP` cannot be read")
	flags.BoolVar(&f.options.AssumeDead, "assume-dead", false, "Continue even if Helm may still be running, or if the manager is not seen to run")
	flags.BoolVar(&f.options.IgnoreManager, "ignore-manager", false, ignoreManagerUsage+", or would put an object back")
	return cmd
}

func (f *deleteFlags) teardownOptions() (cascade.Options, error) {
	options := f.options
	switch {
	case f.deleteData && f.keepData:
		return options, errors.New("--delete-data and --keep-data contradict each other")
	case f.deleteData:
		options.Data = cascade.DeleteData
	case f.keepData:
		options.Data = cascade.KeepData
	}
	switch {
	case f.runHooks && f.noHooks:
		return options, errors.New("--run-hooks and --no-hooks contradict each other")
	case f.runHooks:
		options.Hooks = cascade.RunHooks
	case f.noHooks:
		options.Hooks = cascade.NoHooks
	}
	return options, nil
}

func (a *app) runDelete(ctx context.Context, f *deleteFlags, args []string) error {
	targets, err := f.parse(args)
	if err != nil {
		return err
	}
	request := cascade.Request{}
	if request.Options, err = f.teardownOptions(); err != nil {
		return err
	}
	store, err := a.backupStore(&f.writing)
	if err != nil {
		return err
	}
	s, err := a.connectToWrite(ctx)
	if err != nil {
		return err
	}
	request.Options.Driver = s.driver
	resolving, cancel := a.bounded(ctx)
	defer cancel()
	if f.selects() {
		request.Selection, err = s.selection(resolving, f, targets)
	} else {
		request.Targets, err = s.resolve(resolving, targets)
	}
	if err != nil {
		return err
	}
	asker := &deleteAsker{app: a, flags: f, session: s}
	a.progress.Status("reading the cluster")
	outcome, err := teardown.Delete(ctx, s.Client, request, teardown.Terms{
		Timeout: a.timeout, IgnoreNotFound: f.ignoreNotFound, Answered: f.yes, Asker: asker, Backup: store, Progress: a.progress,
	})
	if err != nil {
		return a.withSuggestion(ctx, s, err)
	}
	document := newDeleteDocument(append([]object.Ref{}, outcome.Plan.Targets...), outcome.Plan, f.dryRun)
	switch document.Refusals = asker.refusals; {
	case len(document.Refusals) > 0:
		document.Outcome = deleteRefused
		if slices.ContainsFunc(document.Refusals, func(f finding.Finding) bool { return f.ID == plan.RemoteUnverified }) {
			return finish(a, document, statusStuck)
		}
		return finish(a, document, statusRefused)
	case outcome.Plan.Empty():
		document.Outcome, document.Outside = deleteNothing, a.readOutside(ctx, s, request.Selection, nil)
		a.printOutside(document.Outside)
		return finish(a, document, statusOK)
	case outcome.Result == nil:
		a.out.Linef(report.Heading, "Dry run. Nothing was changed.")
		return finish(a, document, statusOK)
	}
	if stall := outcome.Result.Stall; stall != nil {
		document.Diagnosis = a.explainShortfall(ctx, s, slices.Concat(stall.Stuck, stall.Unfinished), len(stall.Unfinished) == 0)
	}
	left := slices.Clone(outcome.Result.Left)
	for _, f := range outcome.Result.Staying {
		left = append(left, f.Objects...)
	}
	document.Outside, document.selected = a.readOutside(ctx, s, request.Selection, left), f.selects()
	// Who empties a cluster has to see last what stays on the bill. Anyone else needs the result last.
	if a.progress.Done(); !f.selects() {
		a.printOutside(document.Outside)
	}
	exit := a.reportDelete(&document, *outcome.Result)
	if document.undoing = a.printUndo(s, &f.writing, irreversible(outcome.Plan)); f.selects() {
		a.printOutside(document.Outside)
	}
	return finish(a, document, exit)
}

// deleteAsker shows plans, and asks about them.
type deleteAsker struct {
	*app
	flags   *deleteFlags
	session *session
	// refusals are those of the last plan that was shown before the run.
	refusals []finding.Finding
}

func (d *deleteAsker) show(p *plan.Plan, heading string, beyond []object.Ref) {
	d.localize(p.Refusals, p.Notes)
	d.localizeStaying(p.Stays)
	printer := d.planPrinter(&d.flags.writing)
	if heading != "" {
		printer.Linef(report.Warn, "%s", heading)
		if len(beyond) > 0 {
			printer.Linef(report.Plain, "These were not in the plan before:")
			printer.Objects("  ", beyond)
		}
		printer.Blank()
	}
	printPlan(printer, d.session, p.Targets, p)
}

func (d *deleteAsker) Approve(ctx context.Context, p *plan.Plan, changed bool, beyond []object.Ref) bool {
	heading := ""
	if changed {
		heading = "The cluster has changed since that plan was made. Nothing has been deleted, and there is a new plan."
	}
	if d.show(p, heading, beyond); p.Empty() && len(p.Refusals) == 0 {
		return false
	}
	d.refusals = d.approve(ctx, d.session, &d.flags.writing, deleteQuestion(d.session, p), p.Refusals)
	return len(d.refusals) == 0 && !d.flags.dryRun
}

func (d *deleteAsker) ApproveMore(ctx context.Context, p *plan.Plan, beyond []object.Ref) bool {
	d.show(p, "The cluster has changed during the teardown, and there is a new plan.", beyond)
	return d.ask(ctx, d.session, &d.flags.writing, deleteQuestion(d.session, p))
}

func joinRefs[T fmt.Stringer](refs []T) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.String()
	}
	return strings.Join(names, ", ")
}
