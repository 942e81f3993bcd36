package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/diagnose/rules"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
)

type whyDocument struct {
	report.Header
	Target object.Ref `json:"target"`
	diagnose.Report
	// Hint says what to run if the cause is in no record.
	Hint *finding.Finding `json:"hint,omitempty"`
}

func (a *app) whyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "why TARGET",
		Short: "Trace a stuck release or deletion to its root causes",
		Long: `Trace a stuck release, a failed upgrade or a deletion to every root cause, each
with its evidence and its safe fix. TARGET is a namespace, a CRD, a release, a
HelmRelease, a HelmChart or any other object. Nothing is changed.

Exit status: 0 nothing is stuck, though something may be slow; 2 something is
stuck; 4 nothing stuck was seen, but not everything could be seen.`,
		Example: `  unmoor why namespace/shop
  unmoor why release/web -n shop
  unmoor why pvc data-db-0 -n shop -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			named, err := oneTarget(args)
			if err != nil {
				return err
			}
			ctx, cancel := a.bounded(cmd.Context())
			defer cancel()
			s, ref, err := a.connectTo(ctx, named)
			if err != nil {
				return err
			}
			a.progress.Status("Looking at " + ref.String())
			options := s.diagnosisOptions()
			options.Remote, options.TryUpgrades = true, true
			diagnosis, err := diagnose.Explain(ctx, s.Client, []object.Ref{ref}, options)
			if err != nil {
				return err
			}
			if len(diagnosis.Absent) > 0 {
				if err = s.notFound(ctx, ref); ref.Is(object.Release) {
					err = fmt.Errorf("%w (after an install that failed before Helm stored a record, use unmoor check)", err)
				}
				return err
			}
			exit := a.printDiagnosis(": "+ref.String(), diagnosis)
			document := whyDocument{Header: report.NewHeader("Diagnosis"), Target: ref, Report: diagnosis}
			if hints := rules.UpgradeHint(ref, slices.Concat(diagnosis.Findings, diagnosis.Notes)); len(hints) > 0 {
				a.localize(hints)
				a.out.Blank()
				a.out.Findings(report.Faint, hints)
				document.Hint = &hints[0]
			}
			return finish(a, document, exit)
		},
	}
}

func (s *session) diagnosisOptions() facts.Options {
	return facts.Options{Driver: s.driver, OlderThan: diagnose.DefaultOlderThan}
}
