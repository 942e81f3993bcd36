package k3s

import (
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Manager is k3s's helm-controller.
type Manager struct{}

// Unit implements [manager.Manager].
func (Manager) Unit(s *snapshot.Snapshot, o *manager.Owner) (*manager.Unit, error) {
	return release.Read(s, o.Release(), o.Driver, o)
}

// Origin implements [manager.Manager]. k3s labels nothing that a chart makes.
func (Manager) Origin(map[string]string) object.Ref { return object.Ref{} }

// ResumeCommand implements [manager.Manager].
func (Manager) ResumeCommand(o manager.Owner) finding.Command {
	return finding.Kubectl("annotate", o.Ref, manager.Unmanaged+"-")
}

// KeepHistoryCommand implements [manager.Manager]. k3s always purges.
func (Manager) KeepHistoryCommand(manager.Owner) finding.Command { return nil }
