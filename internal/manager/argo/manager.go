// Package argo holds the rules of Argo CD's application controller: what an Application has applied, when Argo CD would
// delete it, and how to keep it from that.
//
// An object is tracked if its tracking id names the Application and the object itself. A label alone is weak evidence,
// since Helm charts set the same one. A destination is this cluster if its server, or that of the cluster that it names,
// is https://kubernetes.default.svc.
//
// In a teardown, each object that stays gets helm.sh/resource-policy: keep. One write then sets the fence and removes
// Argo CD's finalizers. A sync that runs is ended, with its hooks, and there is a new plan. skip-reconcile is of no use: a
// queued retry still syncs. A sweep leaves Delete=confirm, and the same delete finishes the job.
//
// Delete hooks are only in Git, so Argo CD runs them, and unmoor then deletes their objects. When the source cannot be
// rendered, no hook is known. Argo CD deletes nothing for an Application that has no finalizer, whose cluster was removed,
// or whose project no longer allows the objects.
package argo

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Argo CD's annotations.
const (
	refreshKey     = "argocd.argoproj.io/refresh"
	skipKey        = "argocd.argoproj.io/skip-reconcile"
	approvedKey    = "argocd.argoproj.io/deletion-approved"
	syncOptionsKey = "argocd.argoproj.io/sync-options"
	hookKey        = "argocd.argoproj.io/hook"
	trackingKey    = "argocd.argoproj.io/tracking-id"
	installKey     = "argocd.argoproj.io/installation-id"
)

// What keeps Argo CD from finishing with a deleted Application.
const (
	// ProjectMissing means that the Application's AppProject does not exist.
	ProjectMissing finding.ID = "project-missing"
	// DeletionUnconfirmed means that Argo CD waits for a person to confirm the deletion.
	DeletionUnconfirmed finding.ID = "deletion-unconfirmed"
)

// Manager is the [manager.GitOps] for Argo CD.
type Manager struct{}

func (Manager) String() string { return "Argo CD" }

// Kind is the Application.
func (Manager) Kind() schema.GroupKind { return object.Application }

// Finalizer can also have a suffix that names a propagation policy.
func (Manager) Finalizer() string { return resourcesFinalizer }

// Controller is the application controller.
func (Manager) Controller() string { return "argocd-application-controller" }

// Confidential is true of the errors from rendering or applying, which can quote values.
func (Manager) Confidential(reason string) bool {
	return reason == comparisonError || reason == "SyncError" || reason == "OperationCompleted"
}

// Discreet cuts nothing: an Application's conditions have no reason, and so are never printed in that form.
func (Manager) Discreet(text string) string { return text }

// Dial fails. Argo CD's credentials for a cluster are its own, and are often a command to run.
func (Manager) Dial(_ context.Context, _ cluster.Reader, o manager.Owner) (*cluster.Client, error) {
	return nil, fmt.Errorf("%s: %w: spec.destination is not known to be this cluster, and unmoor does not use Argo CD's credentials", o.Ref, manager.ErrRemote)
}

// Suspension is zero. Under skip-reconcile a queued retry still syncs, and with automated sync off a deletion still cascades.
func (Manager) Suspension() manager.Field { return manager.Field{} }

// Request asks for a refresh. Argo CD answers by removing the annotation.
func (Manager) Request(string, bool) map[string]string {
	return map[string]string{refreshKey: "normal"}
}

// ResumeCommand removes skip-reconcile.
func (Manager) ResumeCommand(o manager.Owner) advice.Command {
	return advice.ResumeByAnnotation(o.Ref, skipKey)
}

// CheckWrite allows every write.
func (Manager) CheckWrite(context.Context, cluster.Reader, manager.Owner) error { return nil }

// Wrote is true of the names that the controller has had.
func (Manager) Wrote(fieldManager string) bool {
	return fieldManager == "argocd-controller" || fieldManager == "argocd-application-controller"
}

// Keys are the tracking id and the sync options.
func (Manager) Keys() []string { return []string{trackingKey, installKey, syncOptionsKey} }

// Vanished lists nothing.
func (Manager) Vanished(ref object.Ref) manager.Owner {
	return manager.Owner{Meta: object.Meta{Ref: ref}, Manager: Manager{}, Sync: manager.Sync{Settings: deletion{}}}
}

// Obstacles are those that an Application's conditions lack, or give only as text.
func (Manager) Obstacles(s *snapshot.Snapshot, o manager.Owner) (findings []finding.Finding) {
	for _, project := range o.Sync.Needs {
		if _, err := s.Find(project); cluster.Absent(err) {
			findings = append(findings, finding.Finding{
				ID: ProjectMissing, Object: project, Summary: fmt.Sprintf("Argo CD does nothing for %s, because %s does not exist", o.Ref, project),
				Fix: "Restore the project.",
			})
		}
	}
	if d, _ := o.Sync.Settings.(deletion); len(d.unconfirmed) > 0 && o.Sync.Armed && !d.before.Gate {
		findings = append(findings, finding.Finding{
			ID: DeletionUnconfirmed, Object: o.Ref, Objects: d.unconfirmed, Fix: "Confirm it in Argo CD.",
			Summary: fmt.Sprintf("Argo CD waits for a person to confirm the deletion of %s, because of the sync option %s", o.Ref, deleteConfirm),
		})
	}
	return findings
}

// DeleteHook knows Argo CD's own annotation, and Helm's.
func (Manager) DeleteHook(m *object.Meta) string {
	switch events := m.Annotations[hookKey] + "," + m.Annotations[object.HookAnnotation]; {
	case strings.Contains(events, "PreDelete"), strings.Contains(events, hooks.PreDelete):
		return hooks.PreDelete
	case strings.Contains(events, "PostDelete"), strings.Contains(events, hooks.PostDelete):
		return hooks.PostDelete
	}
	return ""
}
