package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/unblock"
)

type unblockFlags struct {
	writing
	finalizers []string
	assumeDead bool
	deleteData bool
}

type unblockDocument struct {
	report.Header
	Target    object.Ref        `json:"target"`
	Finalizer string            `json:"finalizer,omitempty"`
	DryRun    bool              `json:"dryRun,omitempty"`
	Grounds   []finding.Finding `json:"grounds,omitempty"`
	Refusals  []finding.Finding `json:"refusals,omitempty"`
	unblock.Result
	BlindSpots []facts.BlindSpot `json:"blindSpots,omitempty"`
	undoing
}

func (a *app) unblockCommand() *cobra.Command {
	var f unblockFlags
	cmd := &cobra.Command{
		Use:   "unblock TARGET",
		Short: "Last resort: remove one named blocker whose controller is gone",
		Long: `Remove one finalizer from an object that is being deleted, or from all that wait
under a namespace or CRD. Or, with no --finalizer, delete one webhook
configuration or APIService that has no backend.

It acts if the controller is gone, and with --assume-dead if that is unknown.
It never acts against one that is working or only down, never removes
Kubernetes' own finalizers, and never forces a namespace or CRD.`,
		Example: `  unmoor unblock namespace/shop --finalizer finalizer.keda.sh
  unmoor unblock validatingwebhookconfiguration/old-policy
  unmoor unblock apiservice/v1beta1.metrics.k8s.io --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			named, err := oneTarget(args)
			switch {
			case err != nil:
				return err
			case named.isRelease():
				return fmt.Errorf("a release has no finalizer; unmoor why release/%s names what to unblock", named.name)
			case len(f.finalizers) > 1:
				return errors.New("unblock removes one finalizer at a time; give --finalizer once")
			case len(f.finalizers) == 1 && f.finalizers[0] == "":
				return errors.New("--finalizer is empty")
			}
			return a.unblock(cmd.Context(), named, &f)
		},
	}
	f.addFlags(cmd.Flags())
	cmd.Flags().StringArrayVar(&f.finalizers, "finalizer", nil, "The one finalizer to remove")
	cmd.Flags().BoolVar(&f.assumeDead, "assume-dead", false, "Remove the finalizer even if unmoor cannot tell whether its controller still runs")
	cmd.Flags().BoolVar(&f.deleteData, "delete-data", false, "Allow that Kubernetes then deletes the claims and other data that the objects own")
	return cmd
}

func (a *app) unblock(parent context.Context, named target, f *unblockFlags) error {
	store, err := a.backupStore(&f.writing)
	if err != nil {
		return err
	}
	ctx, cancel := a.bounded(parent)
	defer cancel()
	s, ref, err := a.connectTo(ctx, named)
	if err != nil {
		return err
	}
	request := unblock.Request{Target: ref, AssumeDead: f.assumeDead, DeleteData: f.deleteData, Options: s.diagnosisOptions()}
	if len(f.finalizers) > 0 {
		request.Finalizer = f.finalizers[0]
	}
	d := unblockDocument{
		Header: report.NewHeader("Unblock"), Target: request.Target, Finalizer: request.Finalizer, DryRun: f.dryRun,
		Result: unblock.Result{Gone: []object.Ref{}},
	}
	plan, err := unblock.Prepare(ctx, s.Client, request)
	switch absent := errors.Is(err, cluster.ErrAbsent); {
	case absent && f.ignoreNotFound:
		a.out.Linef(report.Good, "%s does not exist. Nothing to do.", request.Target)
		return finish(a, d, statusOK)
	case absent:
		return s.notFound(ctx, request.Target)
	case err != nil:
		return err
	}
	d.Grounds, d.BlindSpots = plan.Grounds, plan.BlindSpots
	if len(plan.Objects)+len(plan.Refusals) == 0 {
		return a.nothingToUnblock(plan, d)
	}

	a.printUnblockPlan(a.planPrinter(&f.writing), plan, s.where)
	if d.Refusals = a.approve(parent, s, &f.writing, unblockQuestion(plan), plan.Refusals); len(d.Refusals) > 0 {
		a.printBlindSpots(d.BlindSpots)
		return finish(a, d, statusRefused)
	}
	if f.dryRun {
		a.out.Linef(report.Plain, "Dry run. Nothing was changed.")
		a.printBlindSpots(d.BlindSpots)
		return finish(a, d, statusOK)
	}
	ctx, cancelApply := a.bounded(parent)
	defer cancelApply()
	if d.Result, err = unblock.Apply(ctx, s.Client, plan, store); err != nil {
		return err
	}
	d.Refusals = d.Result.Refusals
	exit := a.printUnblocked(plan, d)
	d.undoing = a.printUndo(s, &f.writing, unblockLoses)
	return finish(a, d, exit)
}

const unblockLoses = "what Kubernetes deletes with these objects"

func unblockQuestion(plan unblock.Plan) question {
	q := question{action: "delete the target", target: plan.Target.String(), lost: unblockLoses}
	if plan.Finalizer != "" {
		q.action = fmt.Sprintf("remove the finalizer %s from %s", plan.Finalizer, finding.Count(len(plan.Objects), "object"))
	}
	if len(plan.Grounds) > 0 {
		q.effects = []effect{{label: "Caution", text: plan.Grounds[0].Caution}}
	}
	if plan.DeleteData {
		q.name, q.effects = plan.Target.Name, append(q.effects, effect{label: "LOST FOR GOOD", text: "Any data that these objects own, because of --delete-data"})
	}
	return q
}
