package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/report"
)

const (
	confirmationNeeded finding.ID = "confirmation-needed"
	declined           finding.ID = "declined"
)

// writing holds the flags of a command that writes, and the paths of its backups. sweep has only yes and dryRun: it
// takes off nothing but what unmoor put on.
type writing struct {
	yes, dryRun, ignoreNotFound, noBackup bool
	backupDir                             string
	saved                                 []backup.File
}

func (w *writing) addFlags(flags *pflag.FlagSet) {
	w.addFlagsForNoTarget(flags)
	flags.BoolVar(&w.ignoreNotFound, "ignore-not-found", false, "Succeed when a target does not exist")
}

func (w *writing) addFlagsForNoTarget(flags *pflag.FlagSet) {
	flags.BoolVarP(&w.yes, "yes", "y", false, "Do not ask; a refusal still needs its own flag")
	flags.BoolVar(&w.dryRun, "dry-run", false, "Show the plan and its refusals, and write nothing")
	flags.StringVar(&w.backupDir, "backup-dir", "", "Folder for backups (default $XDG_STATE_HOME/unmoor)")
	flags.BoolVar(&w.noBackup, "no-backup", false, "Make no backup")
}

// backupStore returns where this run saves what it changes: nil under --no-backup.
func (a *app) backupStore(w *writing) (*backup.Store, error) {
	if w.noBackup {
		if w.backupDir != "" {
			return nil, errors.New("--backup-dir and --no-backup contradict each other")
		}
		return nil, nil //nolint:nilnil // A nil store saves nothing.
	}
	dir, err := a.backupDir(w)
	return &backup.Store{Dir: dir, Command: a.again().String(), Saved: func(f backup.File) {
		w.saved = append(w.saved, f)
		a.progress.Step("Backup (objects, not " + f.Lacks + "): " + f.Path)
	}}, err
}

func (a *app) backupDir(w *writing) (string, error) {
	if w.backupDir != "" {
		return w.backupDir, nil
	}
	return backup.DefaultDir(a.Getenv)
}

// planPrinter returns where to print a plan. Under -o json a person who is about to be asked still has to see it.
func (a *app) planPrinter(w *writing) *report.Printer {
	a.progress.Done()
	if a.output == "json" && !w.yes && !w.dryRun && report.IsTerminal(a.In) {
		return report.NewPrinter(a.Err)
	}
	return a.out
}

// approve decides whether a plan that has been shown may run, asking if need be. It returns the plan's refusals and
// its own, having printed them. With none, the caller may write, unless this is a dry run.
func (a *app) approve(ctx context.Context, s *session, w *writing, q question, refusals []finding.Finding) []finding.Finding {
	if !w.yes && !w.dryRun {
		if !report.IsTerminal(a.In) {
			refusals = append(refusals, finding.Finding{
				ID: confirmationNeeded, Summary: "There is no terminal to ask on", Flags: []string{"--yes"},
			})
		} else if len(refusals) == 0 && !a.ask(ctx, s, w, q) {
			refusals = append(refusals, finding.Finding{ID: declined, Summary: "The answer was not " + cmp.Or(q.name, "yes")})
		}
	}
	if len(refusals) > 0 {
		a.printRefusals(refusals)
	}
	return refusals
}

func (a *app) printRefusals(refusals []finding.Finding) {
	a.localize(refusals)
	a.out.Linef(report.Bad, "Refused. Nothing was changed.")
	a.out.Findings(report.Warn, refusals)
	a.printNeededFlags(refusals)
}

func (a *app) printNeededFlags(refusals []finding.Finding) {
	if needed := finding.NeededFlags(refusals); len(needed) > 0 {
		a.out.Linef(report.Heading, "Flags needed: %s", strings.Join(needed, "; "))
	}
}
