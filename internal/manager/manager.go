package manager

import (
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Manager is what each manager has to answer. There is no default answer.
type Manager interface {
	// Unit returns what an owner applied, from the snapshot of the cluster that it applies to.
	Unit(*snapshot.Snapshot, *Owner) (*Unit, error)
	// Origin returns the owner for which, by an object's labels, the manager applied it. The name is empty if none.
	Origin(labels map[string]string) object.Ref
	// ResumeCommand ends an owner's suspension.
	ResumeCommand(Owner) finding.Command
	// KeepHistoryCommand makes the manager keep the records when it uninstalls. It is nil if the manager cannot.
	KeepHistoryCommand(Owner) finding.Command
}
