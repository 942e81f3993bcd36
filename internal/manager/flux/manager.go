package flux

import (
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Manager is Flux's helm-controller.
type Manager struct{}

// Unit implements [manager.Manager].
func (Manager) Unit(s *snapshot.Snapshot, o *manager.Owner) (*manager.Unit, error) {
	return release.Read(s, o.Release(), o.Driver, o)
}

// Origin implements [manager.Manager].
func (Manager) Origin(labels map[string]string) object.Ref {
	return object.Origin(object.HelmRelease, labels)
}

// ResumeCommand implements [manager.Manager].
func (Manager) ResumeCommand(o manager.Owner) finding.Command {
	return finding.Kubectl("patch", o.Ref, "--type=merge", "-p", `{"spec":{"suspend":null}}`)
}

// KeepHistoryCommand implements [manager.Manager].
func (Manager) KeepHistoryCommand(o manager.Owner) finding.Command {
	return finding.Kubectl("patch", o.Ref, "--type=merge", "-p", `{"spec":{"uninstall":{"keepHistory":true}}}`)
}
