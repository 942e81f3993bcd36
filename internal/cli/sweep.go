package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/unmoor-dev/unmoor/internal/drain"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/sweep"
)

type sweepDocument struct {
	report.Header
	// Planned are the owners whose holds a dry run would lift.
	Planned  []object.Ref      `json:"planned,omitempty"`
	Refusals []finding.Finding `json:"refusals,omitempty"`
	sweep.Report
	Error string `json:"error,omitempty"`
}

func (a *app) sweepCommand() *cobra.Command {
	var w writing
	var deployment string
	cmd := &cobra.Command{
		Use:   "sweep",
		Short: "Remove unmoor's own fences and suspensions",
		Long: `Remove every fence and suspension that unmoor has put on an owner.
The chart runs this before it is uninstalled.

It uninstalls nothing. An owner that is being deleted keeps its fence while its
manager or an uninstall Job may still finish, until 30s before the sweep ends.
A sweep has 3m, unless --timeout says otherwise, and then lists the owners once more.`,
		Example: "  unmoor sweep --deployment unmoor-system/unmoor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			window := drain.Window
			if cmd.Flags().Changed("timeout") {
				window = a.timeout
			}
			return a.runSweep(cmd.Context(), &w, deployment, window)
		},
	}
	cmd.Flags().StringVar(&deployment, "deployment", "", "The controller's Deployment, as NAMESPACE/NAME, to scale to zero first")
	cmd.Flags().BoolVarP(&w.yes, "yes", "y", false, "Do not ask")
	cmd.Flags().BoolVar(&w.dryRun, "dry-run", false, "List the holds, and write nothing")
	return cmd
}

func (a *app) runSweep(ctx context.Context, w *writing, deployment string, window time.Duration) error {
	namespace, name, _ := strings.Cut(deployment, "/")
	if deployment != "" && len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("--deployment is %q; it takes NAMESPACE/NAME", deployment)
	}
	s, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if deployment == "" {
		namespace = s.namespace
	}
	run := sweep.Sweep{Client: s.Client, Deployment: object.NewRef(object.Deployment, namespace, name), Window: window, Say: a.progress.Step}
	document := sweepDocument{Header: report.NewHeader("Sweep")}
	if !w.yes || w.dryRun {
		if document.Planned, err = a.showSweep(ctx, w, run); err != nil {
			return err
		}
		if document.Refusals = a.approve(ctx, s, w, question{
			action: "remove unmoor's fences and suspensions", target: "Every owner that unmoor holds", final: true,
			effects: []effect{{label: "Caution", text: "The manager of an owner that is being deleted can then uninstall its release"}},
		}, nil); len(document.Refusals) > 0 {
			return finish(a, document, statusRefused)
		}
		if w.dryRun {
			return finish(a, document, statusOK)
		}
	}
	document.Report, err = run.Run(ctx)
	a.progress.Done()
	if err != nil {
		document.Error = err.Error()
		a.out.Linef(report.Bad, "Not swept: %v", err)
		return finish(a, document, statusStuck)
	}
	for i, result := range document.Results {
		document.Results[i].Command = a.inContext(result.Command)
	}
	return finish(a, document, a.printSweep(document.Report))
}

func (a *app) showSweep(ctx context.Context, w *writing, run sweep.Sweep) ([]object.Ref, error) {
	held, err := run.List(ctx)
	if err != nil {
		return nil, err
	}
	refs := make([]object.Ref, len(held))
	for i, o := range held {
		refs[i] = o.Ref
	}
	out := a.planPrinter(w)
	if run.Deployment.Name != "" {
		out.Linef(report.Heading, "Scale %s to zero.", run.Deployment)
	}
	out.Linef(report.Heading, "Remove unmoor's holds from %s.", finding.Count(len(refs), "owner"))
	out.Objects("  ", refs)
	return refs, nil
}

func (a *app) printSweep(swept sweep.Report) status {
	tones := map[drain.Outcome]report.Tone{drain.NotUninstalled: report.Warn, drain.Unreadable: report.Warn, drain.NotReleased: report.Bad}
	for _, result := range swept.Results {
		line := fmt.Sprintf("%s: %s", result.Owner, result.Outcome)
		if result.Why != "" {
			line += ": " + result.Why
		}
		if !result.Command.IsZero() {
			line += "; to finish: " + result.Command.String()
		}
		a.out.Linef(tones[result.Outcome], "%s", line)
	}
	if swept.Unchecked != "" {
		a.out.Linef(report.Bad, "New holds may have appeared: %s", swept.Unchecked)
	}
	var counts []string
	for _, outcome := range []drain.Outcome{drain.Released, drain.NotUninstalled, drain.Unreadable, drain.NotReleased} {
		counts = append(counts, fmt.Sprintf("%d %s", swept.Count(outcome), outcome))
	}
	a.out.Linef(report.Heading, "%s: %s", finding.Count(len(swept.Results), "hold"), strings.Join(counts, "; "))
	if !swept.Clean() {
		return statusStuck
	}
	return statusOK
}
