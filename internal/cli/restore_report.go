package cli

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/restore"
)

const restoreDone = "restored"

type restoreDocument struct {
	report.Header
	Outcome  string            `json:"outcome"`
	DryRun   bool              `json:"dryRun"`
	Files    []backup.File     `json:"files"`
	Steps    []restoreStep     `json:"steps"`
	Present  []object.Ref      `json:"present,omitempty"`
	Left     []finding.Finding `json:"left,omitempty"`
	Blocked  []finding.Finding `json:"blocked,omitempty"`
	Notes    []finding.Finding `json:"notes,omitempty"`
	Refusals []finding.Finding `json:"refusals,omitempty"`

	Restored  []object.Ref      `json:"restored,omitempty"`
	StalledAt restore.Stage     `json:"stalledAt,omitempty"`
	Findings  []finding.Finding `json:"findings,omitempty"`
	Resume    advice.Command    `json:"resume,omitzero"`
	undoing
}

type restoreStep struct {
	Stage   restore.Stage    `json:"stage"`
	Objects []restoredObject `json:"objects"`
}

type restoredObject struct {
	object.Ref
	Action restore.Action `json:"action"`
}

func newRestoreDocument(p *restore.Plan, dryRun bool) restoreDocument {
	d := restoreDocument{
		Header: report.NewHeader("Restore"), Outcome: deletePlanned, DryRun: dryRun, Files: p.Files, Steps: []restoreStep{},
		Present: p.Present, Left: p.Left, Blocked: p.Blocked, Notes: p.Notes,
	}
	for _, step := range p.Steps {
		shown := restoreStep{Stage: step.Stage}
		for _, item := range step.Items {
			shown.Objects = append(shown.Objects, restoredObject{item.Ref, item.Action})
		}
		d.Steps = append(d.Steps, shown)
	}
	return d
}

// actionLabels head the objects of a step that are not simply made.
var actionLabels = map[restore.Action]string{
	restore.Finish: "begun by an earlier run:", restore.Revert: "with unmoor's edits taken back:", restore.Overwrite: "replaced:",
	restore.LiftHold: "with unmoor's hold removed:", restore.Remove: "deleted, as the record of the rollback:",
}

func printRestorePlan(p *report.Printer, s *session, plan *restore.Plan) {
	if len(plan.Steps) > 0 {
		p.Linef(report.Heading, "Plan: restore a backup, in %s", s.where)
		for _, f := range slices.Backward(plan.Files) {
			p.Hang(report.Plain, "  ", "    ", strings.TrimSpace(f.Time.Format(time.DateTime)+" UTC  "+cmp.Or(f.Command, f.Path)))
		}
		p.Blank()
	}
	for i, step := range plan.Steps {
		p.Hang(report.Heading, fmt.Sprintf("%2d. ", i+1), "    ", step.Stage.Title())
		byLabel := map[string][]object.Ref{}
		for _, item := range step.Items {
			label := actionLabels[item.Action]
			if step.Stage == restore.StageOwnerReferences {
				label = ""
			}
			byLabel[label] = append(byLabel[label], item.Ref)
		}
		for _, label := range slices.Sorted(maps.Keys(byLabel)) {
			indent := "    "
			if label != "" {
				p.Hang(report.Warn, indent, indent, label)
				indent += "  "
			}
			p.Objects(indent, byLabel[label])
		}
	}
	printSection(p, "Stays as it is:", report.Plain, plan.Left)
	printSection(p, "Cannot be put back yet:", report.Warn, plan.Blocked)
	printSection(p, "Notes:", report.Warn, plan.Notes)
	if len(plan.Steps)+len(plan.Left)+len(plan.Blocked)+len(plan.Notes) > 0 {
		p.Blank()
	}
}

func countObjects(findings []finding.Finding) (n int) {
	for _, f := range findings {
		n += max(len(f.Objects), 1)
	}
	return n
}

func (a *app) reportRestore(d restoreDocument, s *session, f *restoreFlags, result restore.Result) error {
	a.progress.Done()
	a.out.Findings(report.Plain, result.Left[min(len(d.Left), len(result.Left)):])
	d.Restored, d.Left, d.StalledAt, d.Findings = result.Restored, result.Left, result.StalledAt, result.Failures
	tally := finding.Count(len(result.Restored), "object")
	for _, part := range []struct {
		n    int
		what string
	}{{len(d.Present), "as they were already"}, {countObjects(d.Left), "left as they are"}, {countObjects(d.Blocked), "not yet"}} {
		if part.n > 0 {
			tally += fmt.Sprintf("; %d %s", part.n, part.what)
		}
	}
	exit := statusOK
	switch {
	case len(d.Findings)+len(d.Blocked) > 0:
		if d.Outcome, exit = deleteStalled, statusStuck; d.StalledAt != "" {
			a.out.Linef(report.Bad, "Stalled at: %s.", d.StalledAt.Title())
		}
		a.out.Findings(report.Warn, d.Findings)
		a.out.Linef(report.Warn, "Put back so far: %s.", tally)
		d.Resume = a.again()
		a.printResume(d.Resume)
	case len(d.Steps) == 0:
		d.Outcome = deleteNothing
		a.out.Linef(report.Heading, "Nothing to put back%s.", strings.Replace(strings.TrimPrefix(tally, "0 objects"), ";", ":", 1))
	default:
		d.Outcome = restoreDone
		a.out.Linef(report.Good, "Put back, and confirmed: %s.", tally)
	}
	if f.overwrite { // That takes back what was replaced. What was made again is for delete to remove.
		d.undoing = a.printUndo(s, &f.writing, "")
	}
	return finish(a, d, exit)
}

type backupsDocument struct {
	report.Header
	Backups []backup.File `json:"backups"`
}

// listBackups leaves out a file that a later one follows, since that one restores both.
func (a *app) listBackups(f *restoreFlags) error {
	dir, files, err := a.backups(f)
	if err != nil {
		return err
	}
	followed := map[string]bool{}
	for _, file := range files {
		followed[file.Follows] = true
	}
	files = slices.DeleteFunc(files, func(file backup.File) bool { return followed[filepath.Base(file.Path)] })
	for _, file := range files {
		a.out.Hang(report.Heading, "", "  ", fmt.Sprintf("%s UTC  %s", file.Time.Format(time.DateTime), cmp.Or(file.Server, "format 1")))
		if file.Command != "" {
			a.out.Hang(report.Plain, "  ", "    ", file.Command)
		}
		a.out.Hang(report.Code, "  ", "", file.Path)
	}
	if len(files) == 0 {
		a.out.Linef(report.Plain, "%s has no backup.", dir)
	}
	return finish(a, backupsDocument{report.NewHeader("Backups"), files}, statusOK)
}
