// Package kustomize holds the rules of Flux's kustomize-controller: what a Kustomization has applied, when Flux would
// prune it, and how to keep it from that.
//
// In a teardown, each object that stays gets prune: disabled. One write then sets the fence, a suspension,
// deletionPolicy: Orphan and prune: false. If the inventory has grown when Flux answers, there is a new plan. A
// Kustomization that is being deleted already takes no fence, and Flux may prune beside the teardown.
//
// Flux deletes nothing if the Kustomization is suspended or its account is missing. If the account may not delete, it tries
// for ever, and still says Ready. "reconcile: disabled" that is added in Git never reaches an object that exists, because
// Flux then skips it.
package kustomize

import (
	"context"
	"fmt"
	"regexp"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/applied"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

const controller = "kustomize-controller"

// The labels that Flux puts on all that it applies, and its opt-outs, which can be labels or annotations.
var (
	nameLabel      = object.Kustomization.Group + "/name"
	namespaceLabel = object.Kustomization.Group + "/namespace"
	pruneKey       = object.Kustomization.Group + "/prune"
	optOuts        = [][2]string{
		{pruneKey, kustomizev1.DisabledValue},
		{object.Kustomization.Group + "/reconcile", kustomizev1.DisabledValue},
		{object.Kustomization.Group + "/ssa", kustomizev1.IgnoreValue},
	}
)

// KubeConfigMissing means that Flux cannot prune, since the Secret that names the cluster is gone.
const KubeConfigMissing finding.ID = "kubeconfig-missing"

// Manager is the [manager.GitOps] for Flux's kustomize-controller.
type Manager struct{}

func (Manager) String() string { return "Flux" }

// Kind is the Kustomization.
func (Manager) Kind() schema.GroupKind { return object.Kustomization }

// Finalizer is on every Kustomization, whether it prunes or not.
func (Manager) Finalizer() string { return kustomizev1.KustomizationFinalizer }

// Controller is kustomize-controller.
func (Manager) Controller() string { return controller }

// The message of a failed build or apply can quote a manifest, a substituted variable or a decrypted value.
var quotingMessage = regexp.MustCompile(`(?s)(\((?:Build|Reconciliation)Failed\)): .*`)

// Confidential is true of a failed build or apply.
func (Manager) Confidential(reason string) bool {
	return reason == meta.BuildFailedReason || reason == meta.ReconciliationFailedReason
}

// Discreet cuts their messages.
func (Manager) Discreet(text string) string { return quotingMessage.ReplaceAllString(text, "$1") }

// Unit has the entries of status.inventory.
func (Manager) Unit(s *snapshot.Snapshot, o *manager.Owner) (*manager.Unit, error) {
	entries := make([]manager.Entry, len(o.Sync.Listed))
	for i, listed := range o.Sync.Listed {
		entries[i] = manager.Entry{Ref: listed.Ref, Source: manager.FromManifest, Current: true}
	}
	return applied.Unit(s, o, labels{}, "", entries), nil
}

// Dial follows spec.kubeConfig.
func (Manager) Dial(ctx context.Context, c cluster.Reader, o manager.Owner) (*cluster.Client, error) {
	return manager.DialKubeConfig(ctx, c, o)
}

// Suspension is spec.suspend. An apply that is in flight goes on.
func (Manager) Suspension() manager.Field {
	return manager.Field{Path: []string{"spec", "suspend"}, Value: true}
}

// Request is answered also while the Kustomization is suspended.
func (Manager) Request(token string, _ bool) map[string]string {
	return map[string]string{meta.ReconcileRequestAnnotation: token}
}

// ResumeCommand removes the field.
func (Manager) ResumeCommand(o manager.Owner) advice.Command { return advice.Resume(o.Ref) }

// CheckWrite allows every write: Flux acts only on a new spec or a request.
func (Manager) CheckWrite(context.Context, cluster.Reader, manager.Owner) error { return nil }

// MarkedFor goes by Flux's two labels.
func (Manager) MarkedFor(_ *snapshot.Snapshot, m *object.Meta) object.Ref {
	if _, marked := (labels{}).MarksOf(m); !marked || !manager.Wrote(Manager{}, m) {
		return object.Ref{}
	}
	return object.Origin(object.Kustomization, m.Labels)
}

// Wrote is true of the controller's own name.
func (Manager) Wrote(fieldManager string) bool { return fieldManager == controller }

// Keys are the two labels and the opt-outs.
func (Manager) Keys() []string {
	keys := []string{nameLabel, namespaceLabel}
	for _, optOut := range optOuts {
		keys = append(keys, optOut[0])
	}
	return keys
}

// Vanished has no inventory.
func (Manager) Vanished(ref object.Ref) manager.Owner {
	return manager.Owner{Meta: object.Meta{Ref: ref}, Manager: Manager{}, Sync: manager.Sync{Settings: deletion{Prune: true}}}
}

// Obstacles looks for the kubeconfig. Flux says nothing in the status when a prune fails.
func (Manager) Obstacles(s *snapshot.Snapshot, o manager.Owner) []finding.Finding {
	if o.KubeConfig.Name == "" || !o.Sync.Armed {
		return nil
	}
	secret := object.NewRef(object.Secret, o.Namespace, o.KubeConfig.Name)
	if _, err := s.Find(secret); !cluster.Absent(err) {
		return nil
	}
	return []finding.Finding{{
		ID: KubeConfigMissing, Object: secret, Summary: fmt.Sprintf("Flux reaches the cluster of %s through %s, which does not exist", o.Ref, secret),
		Fix: "If that cluster was destroyed, suspend the Kustomization: Flux then removes its finalizer, and deletes nothing.",
	}}
}

// DeleteHook is always empty: a Kustomization has no hooks.
func (Manager) DeleteHook(*object.Meta) string { return "" }

// labels is Flux's [applied.Marking].
type labels struct{}

func (labels) Selector() string { return nameLabel }

func (labels) MarksOf(m *object.Meta) (object.Marks, bool) {
	marks := object.Marks{Kind: object.Kustomization.Kind, Namespace: m.Labels[namespaceLabel], Name: m.Labels[nameLabel]}
	return marks, marks.Namespace != "" && marks.Name != ""
}

func (labels) Copier(m *object.Meta) (string, bool) {
	switch {
	case m.Labels["velero.io/restore-name"] != "": // Velero restores managedFields too.
		return "velero", true
	case !manager.Wrote(Manager{}, m):
		return m.Writers[0].Name, true
	}
	return "", false
}
