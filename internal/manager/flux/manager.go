package flux

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// The annotations by which Flux is told what to do.
const (
	// RequestedAt asks for a reconcile whenever its value changes.
	RequestedAt = "reconcile.fluxcd.io/requestedAt"
	// ForceAt makes that reconcile an upgrade, if it equals RequestedAt.
	ForceAt = "reconcile.fluxcd.io/forceAt"
)

// Manager is the [manager.Helm] for Flux's helm-controller.
type Manager struct{}

func (Manager) String() string { return "Flux" }

// Kind is the HelmRelease.
func (Manager) Kind() schema.GroupKind { return object.HelmRelease }

// Finalizer is [Finalizer].
func (Manager) Finalizer() string { return Finalizer }

// Parse reads nothing more.
func (Manager) Parse(_ context.Context, _ cluster.Reader, u *unstructured.Unstructured) (manager.Owner, error) {
	return Parse(u)
}

// Unit is a Helm release.
func (Manager) Unit(s *snapshot.Snapshot, o *manager.Owner) (*manager.Unit, error) {
	return release.Read(s, o.Release(), o.Driver, o)
}

// Controller is helm-controller.
func (Manager) Controller() string { return "helm-controller" }

// Dial follows spec.kubeConfig.
func (Manager) Dial(ctx context.Context, c cluster.Reader, o manager.Owner) (*cluster.Client, error) {
	return manager.DialKubeConfig(ctx, c, o)
}

// Origin reads the labels that Flux puts on all that it applies.
func (Manager) Origin(labels map[string]string) object.Ref {
	return object.Origin(object.HelmRelease, labels)
}

// Active goes by the status, which names a release once Flux has worked on it.
func (Manager) Active(o manager.Owner) bool { return o.Tracking }

// Suspension is spec.suspend. An action that is in flight goes on.
func (Manager) Suspension() manager.Field {
	return manager.Field{Path: []string{"spec", "suspend"}, Value: true}
}

// Request is answered also while the HelmRelease is suspended.
func (Manager) Request(token string, force bool) map[string]string {
	if force {
		return map[string]string{RequestedAt: token, ForceAt: token}
	}
	return map[string]string{RequestedAt: token}
}

// ResumeCommand removes the field, so that no field manager is left owning it.
func (Manager) ResumeCommand(o manager.Owner) advice.Command {
	return advice.Resume(o.Ref)
}

// CheckWrite allows every write: Flux acts only on a new spec or a request.
func (Manager) CheckWrite(context.Context, cluster.Reader, manager.Owner) error { return nil }

// Finished allows for Flux dropping its finalizer while it is suspended, and still uninstalling once it is resumed.
func (Manager) Finished(o manager.Owner) bool {
	return o.Answered() && (!o.Tracking || o.Ready.Reason != "UninstallFailed")
}

// KeepHistoryCommand sets spec.uninstall.keepHistory.
func (Manager) KeepHistoryCommand(o manager.Owner) advice.Command {
	return advice.KeepHistory(o.Ref)
}

// Owns goes by Flux's labels.
func (f Manager) Owns(o manager.Owner, m object.Meta) bool { return f.Origin(m.Labels) == o.Ref }

// LeftBehind finds nothing: Flux removes its own objects, also when it skips the uninstall.
func (Manager) LeftBehind(object.Meta) (object.Ref, finding.Finding, bool) {
	return object.Ref{}, finding.Finding{}, false
}

// Jobs is nil: Flux runs Helm itself.
func (Manager) Jobs() manager.Jobs { return nil }
