package recovery

import (
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// What a repair cannot put right.
const (
	// Strays are objects that only an interrupted run made, and that no later upgrade prunes.
	Strays finding.ID = "strays"
	// PartlyUninstalled means that an uninstall had already deleted objects or run hooks.
	PartlyUninstalled finding.ID = "partly-uninstalled"
	// InventoryLost means that the list of an unreadable revision's objects is lost with it.
	InventoryLost finding.ID = "inventory-lost"
)

func (p *Plan) noteRisk(s Snapshot) {
	if len(s.AtRisk) > 0 {
		p.note(data.NoteOnRisk(s.AtRisk))
	}
}

func (p *Plan) noteLeftovers(s Snapshot, found Classification) {
	p.noteRisk(s)
	if len(found.unreadable) > 0 {
		note := finding.Finding{
			ID: InventoryLost, Object: s.Release,
			Summary: "No upgrade will prune objects that only an unreadable revision named",
		}
		if _, ok := s.History.NewestReadable(); !ok {
			note.Summary = "No record will be left, so the next run must be an install: helm upgrade --install adopts the objects"
		}
		p.note(note)
	}
	lock, locked := s.lock()
	switch {
	case !locked || p.Does(RollBack) || lock.Status() == history.PendingInstall:
	case lock.Status() == history.Uninstalling:
		p.noteUninstall(s)
	default:
		p.noteStrays(s, lock)
	}
}

// noteStrays rests on how Helm prunes: it compares the new manifest with the last deployed one alone.
func (p *Plan) noteStrays(s Snapshot, lock history.Record) {
	deployed, ok := s.History.LastDeployed()
	if !ok {
		return
	}
	known := setOf(s.refs(deployed.Payload.Manifest))
	var strays []object.Ref
	for _, o := range s.Writer.Objects {
		if !known[o.Ref] && o.MarkedBy(s.History.Marks()) {
			strays = append(strays, o.Ref)
		}
	}
	if len(strays) > 0 {
		p.note(finding.Finding{
			ID: Strays, Object: s.Release, Objects: strays,
			Summary: fmt.Sprintf("Only revision %d has %s, which no upgrade will prune", lock.Revision, finding.Count(len(strays), "object")),
			Fix:     "The next upgrade adopts what its chart still has. After that, unmoor scan lists the rest, with the command that deletes it.",
		})
	}
}

func (p *Plan) noteUninstall(s Snapshot) {
	note := finding.Finding{
		ID: PartlyUninstalled, Object: s.Release, Summary: "The uninstall had begun its work",
		Fix: "The next upgrade makes deleted objects again. It restores no data, and undoes nothing that a hook did.",
	}
	for _, hook := range s.Writer.Hooks {
		if hook.Stored.On("pre-delete", "post-delete") && hook.Stored.LastRun.Phase != "" {
			note.Evidence = append(note.Evidence, fmt.Sprintf("it started hook %s", hook.Ref))
		}
	}
	for _, o := range s.Writer.Objects {
		if o.Err == nil && !o.Exists() || o.Terminating() {
			note.Objects = append(note.Objects, o.Ref)
		}
	}
	if len(note.Objects) > 0 {
		note.Evidence = append(note.Evidence, "these are gone, or are being deleted:")
	}
	if len(note.Evidence) > 0 {
		p.note(note)
	}
}

func setOf(refs []object.Ref) map[object.Ref]bool {
	set := make(map[object.Ref]bool, len(refs))
	for _, ref := range refs {
		set[ref] = true
	}
	return set
}
