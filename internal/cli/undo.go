package cli

import (
	"path/filepath"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/report"
)

// undoing is the part of a JSON document that says how to undo a run.
type undoing struct {
	Backups []string         `json:"backups,omitempty"`
	Undo    []advice.Command `json:"undo,omitempty"`
}

// printUndo ends a run that has made backups with the commands that put them back, and with what those cannot.
func (a *app) printUndo(s *session, w *writing, cannot string) (u undoing) {
	followed := map[string]bool{}
	for _, f := range w.saved {
		u.Backups, followed[f.Follows] = append(u.Backups, f.Path), true
	}
	var local []advice.Command
	for _, f := range w.saved {
		switch elsewhere := f.Server != s.Config().Host; {
		case followed[filepath.Base(f.Path)]:
		case elsewhere:
			u.Undo = append(u.Undo, a.inContext(advice.Restore(f.Path, true)))
		default:
			local = append(local, a.inContext(advice.Restore(f.Path, false)))
		}
	}
	// A release in another cluster has to be back before its owner is.
	if u.Undo = append(u.Undo, local...); len(u.Undo) == 0 {
		return u
	}
	a.progress.Done()
	if cannot != "" {
		cannot = " (it cannot bring back " + cannot + ")"
	}
	a.out.Linef(report.Heading, "To undo%s:", cannot)
	for _, command := range u.Undo {
		a.out.Hang(report.Code, "$ ", "", command.String())
	}
	return u
}

func (a *app) printResume(command advice.Command) {
	a.out.Linef(report.Heading, "To resume:")
	a.out.Hang(report.Code, "$ ", "", command.String())
}
