package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manifestfile"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
)

type checkDocument struct {
	report.Header
	Target  object.Ref `json:"target"`
	Install bool       `json:"install"`
	// Findings fail the check. Allowed would, were it not for --allow.
	Findings   []finding.Finding `json:"findings"`
	Allowed    []finding.Finding `json:"allowed,omitempty"`
	Notes      []finding.Finding `json:"notes,omitempty"`
	Deleted    []object.Ref      `json:"deleted,omitempty"`
	Kept       []object.Ref      `json:"kept,omitempty"`
	BlindSpots []facts.BlindSpot `json:"blindSpots,omitempty"`
}

func (a *app) checkCommand() *cobra.Command {
	var files, allow []string
	cmd := &cobra.Command{
		Use:   "check TARGET -f FILE",
		Short: "Say what an upgrade would destroy, and what the server would reject",
		Long: `Say what the next upgrade, or the first install, of a release would destroy, what
the server would reject, and what Helm would skip. FILE is the output of helm
template, or of helm upgrade --dry-run=server -o json. Nothing is changed.

Exit status: 0 nothing was found; 2 something was; 4 nothing was found, but not
everything could be tried.`,
		Example: `  helm upgrade --install web ./chart -n shop --dry-run=server -o json | unmoor check release/web -n shop -f -
  helm template web ./chart -n shop --is-upgrade --include-crds > next.yaml
  unmoor check release/web -n shop -f next.yaml --allow crd-skipped`,
		RunE: func(cmd *cobra.Command, args []string) error {
			named, err := oneTarget(args)
			if err != nil {
				return err
			}
			if len(files) != 1 {
				return errors.New("give one -f, with the output of helm template, or - for standard input")
			}
			rendered, err := a.readRendered(files[0])
			if err != nil {
				return err
			}
			ctx, cancel := a.bounded(cmd.Context())
			defer cancel()
			return a.check(ctx, named, rendered, allow)
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "The rendered chart; - is standard input")
	cmd.Flags().StringSliceVar(&allow, "allow", nil, "Accept the findings with these ids")
	return cmd
}

func (a *app) readRendered(path string) (*manifestfile.Rendered, error) {
	if path == "-" {
		return manifestfile.ReadRendered("standard input", a.In)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return manifestfile.ReadRendered(path, file)
}

func (a *app) check(ctx context.Context, named target, rendered *manifestfile.Rendered, allow []string) error {
	s, ref, err := a.connectTo(ctx, named)
	if err != nil {
		return err
	}
	a.progress.Status("Trying the upgrade of " + ref.String())
	forecast, err := diagnose.Check(ctx, s.Client, ref, rendered, s.diagnosisOptions())
	if err != nil {
		return err
	}
	a.progress.Done()
	a.localize(forecast.Rejected, forecast.Destroyed, forecast.Skipped)
	d := checkDocument{
		Header: report.NewHeader("Check"), Target: ref, Install: forecast.Install, Findings: []finding.Finding{},
		Notes: forecast.Notes, Deleted: forecast.Deleted, Kept: forecast.Kept, BlindSpots: forecast.BlindSpots,
	}
	a.printObjects("The upgrade deletes:", d.Deleted)
	a.printObjects("The chart no longer has these, and they stay because of their keep policy:", d.Kept)
	a.printSection("Notes:", report.Plain, d.Notes)
	titles := []string{"Rejected:", "Destroyed:", "Skipped:"}
	for i, findings := range [][]finding.Finding{forecast.Rejected, forecast.Destroyed, forecast.Skipped} {
		allowed := func(f finding.Finding) bool { return slices.Contains(allow, string(f.ID)) }
		failing := slices.DeleteFunc(slices.Clone(findings), allowed)
		d.Findings, d.Allowed = append(d.Findings, failing...), append(d.Allowed, facts.Where(findings, allowed)...)
		a.printSection(titles[i], report.Warn, failing)
	}
	a.printSection("Accepted by --allow:", report.Plain, d.Allowed)
	return finish(a, d, a.printVerdict(d, forecast.Objects))
}

func (a *app) printObjects(title string, refs []object.Ref) {
	if len(refs) > 0 {
		a.out.Linef(report.Heading, "%s", title)
		a.out.Objects("  ", refs)
		a.out.Blank()
	}
}

func (a *app) printSection(title string, tone report.Tone, findings []finding.Finding) {
	if len(findings) > 0 {
		a.out.Linef(report.Heading, "%s", title)
		a.out.Findings(tone, findings)
		a.out.Blank()
	}
}

func (a *app) printVerdict(d checkDocument, objects int) status {
	defer a.printBlindSpots(d.BlindSpots)
	subject := fmt.Sprintf("the upgrade of %s, with %s", d.Target, finding.Count(objects, "object"))
	if d.Install {
		subject = fmt.Sprintf("a first install of %s, with %s. No revision of it is installed", d.Target, finding.Count(objects, "object"))
	}
	switch {
	case len(d.Findings) > 0:
		a.out.Linef(report.Bad, "%s in %s.", finding.Count(len(d.Findings), "finding"), subject)
		return statusStuck
	case len(d.BlindSpots) > 0:
		a.out.Linef(report.Warn, "No finding in what could be tried of %s.", subject)
		return statusBlind
	case len(d.Allowed) > 0:
		a.out.Linef(report.Warn, "No other finding in %s.", subject)
	default:
		a.out.Linef(report.Good, "No finding in %s.", subject)
	}
	return statusOK
}
