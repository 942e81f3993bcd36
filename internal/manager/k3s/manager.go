package k3s

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Unmanaged is the annotation that suspends a HelmChart, whatever its value.
const Unmanaged = "helmcharts.helm.cattle.io/unmanaged"

// Manager is the [manager.Helm] for k3s's helm-controller.
type Manager struct{}

func (Manager) String() string { return "k3s" }

// Kind is the HelmChart.
func (Manager) Kind() schema.GroupKind { return object.HelmChart }

// Finalizer is [Finalizer].
func (Manager) Finalizer() string { return Finalizer }

// Controller is helm-controller, which is part of the k3s server.
func (Manager) Controller() string { return "helm-controller" }

// Parse also reads the HelmChartConfig.
func (Manager) Parse(ctx context.Context, c cluster.Reader, u *unstructured.Unstructured) (manager.Owner, error) {
	if c == nil {
		return Parse(u, Override{})
	}
	return Parse(u, ReadOverride(ctx, c, cluster.MetaOf(u).Ref))
}

// Confidential is never true: Helm's output stays in the Job's log.
func (Manager) Confidential(string) bool { return false }

// Discreet cuts nothing.
func (Manager) Discreet(text string) string { return text }

// Unit is a Helm release.
func (Manager) Unit(s *snapshot.Snapshot, o *manager.Owner) (*manager.Unit, error) {
	return release.Read(s, o.Release(), o.Driver, o)
}

// Dial fails: no HelmChart is remote.
func (Manager) Dial(_ context.Context, _ cluster.Reader, o manager.Owner) (*cluster.Client, error) {
	return nil, fmt.Errorf("%s installs into its own cluster only", o.Ref)
}

// Origin is never known: k3s labels nothing that a chart makes.
func (Manager) Origin(map[string]string) object.Ref { return object.Ref{} }

// Active is true of every HelmChart, since each acts as an admin.
func (Manager) Active(manager.Owner) bool { return true }

// Suspension is an annotation.
func (Manager) Suspension() manager.Field {
	return manager.Field{Path: []string{"metadata", "annotations", Unmanaged}, Value: "true"}
}

// Request has nothing to ask.
func (Manager) Request(string, bool) map[string]string { return nil }

// ResumeCommand removes the annotation.
func (Manager) ResumeCommand(o manager.Owner) advice.Command {
	return advice.ResumeByAnnotation(o.Ref, Unmanaged)
}

// CheckWrite knows that k3s answers every write to a HelmChart whose newest record is not deployed by running its Job again.
func (Manager) CheckWrite(ctx context.Context, c cluster.Reader, o manager.Owner) error {
	if o.UninstallRisk == "" || o.Terminating() {
		return nil
	}
	releases, err := history.IndexOf(ctx, c, o.Driver, o.StorageNamespace, o.ReleaseName)
	if err != nil {
		return fmt.Errorf("checking whether a write to %s is safe: %w", o.Ref, err)
	}
	for _, stored := range releases {
		if stored.Newest().LabelStatus() != history.Deployed {
			return &manager.ProvokesError{Owner: o.Ref, Risk: o.UninstallRisk}
		}
	}
	return nil
}

// ReadRisks looks for the policy retry in the CRD. helm-controller has it since 0.16.25 and 0.17.6. An older one rejects
// it or, if its CRD lists no policies, takes it for abort. If the CRD cannot be read, the owner's own policy is the only sign.
func (Manager) ReadRisks(ctx context.Context, c cluster.Reader, o manager.Owner) manager.Owner {
	crd, err := c.GetObject(ctx, object.NewRef(object.CRD, "", "helmcharts."+o.Group))
	if err != nil {
		o.CannotRetry = o.FailurePolicy != Retry
		return o
	}
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	o.CannotRetry = !slices.ContainsFunc(versions, func(version any) bool {
		fields, _ := version.(map[string]any)
		policies, _, _ := unstructured.NestedStringSlice(fields, "schema", "openAPIV3Schema", "properties", "spec", "properties", "failurePolicy", "enum")
		return slices.Contains(policies, Retry)
	})
	return o
}

// KeepInstalled replaces the policy reinstall.
func (Manager) KeepInstalled(o manager.Owner) (manager.Field, advice.Command) {
	if o.UninstallRisk == "" {
		return manager.Field{}, advice.Command{}
	}
	return manager.Field{Path: []string{"spec", "failurePolicy"}, Value: safePolicy(o)}, advice.SetFailurePolicy(o.PolicyFrom, safePolicy(o))
}

func safePolicy(o manager.Owner) string {
	if o.CannotRetry {
		return Abort
	}
	return Retry
}

// Finished is true once k3s has dropped its finalizer.
func (Manager) Finished(manager.Owner) bool { return true }

// KeepHistoryCommand is zero: k3s always purges.
func (Manager) KeepHistoryCommand(manager.Owner) advice.Command { return advice.Command{} }

// Owns goes by k3s's annotations, or an owner reference.
func (Manager) Owns(o manager.Owner, m object.Meta) bool {
	return manager.Applier(m) == o.Ref || slices.ContainsFunc(m.Owners, func(r metav1.OwnerReference) bool { return r.UID == o.UID })
}

// StaleBinding means that the cluster-admin binding which k3s made for a HelmChart has outlived it.
const StaleBinding finding.ID = "stale-binding"

// LeftBehind finds the binding of a HelmChart's account.
func (Manager) LeftBehind(m object.Meta) (object.Ref, finding.Finding, bool) {
	chart := manager.Applier(m)
	if !m.Is(object.ClusterRoleBinding) || !chart.Is(object.HelmChart) {
		return chart, finding.Finding{}, false
	}
	return chart, finding.Finding{
		ID: StaleBinding, Object: m.Ref, Summary: fmt.Sprintf("%s has outlived %s", m.Ref, chart),
		Evidence: []string{fmt.Sprintf("whoever can make ServiceAccount %s/helm-%s gets its rights", chart.Namespace, chart.Name)},
		Fix:      "Delete it:", Command: advice.DeleteLeftover(m.Ref),
	}, true
}

// Jobs are those in which k3s runs Helm.
func (Manager) Jobs() manager.Jobs { return jobs{} }
