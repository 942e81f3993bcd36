package kustomize

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	inventoryid "github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// kustomization is the part of a Kustomization that unmoor reads. Flux's whole type would fail to decode a duration that
// the CRD accepts, and an owner that cannot be read could not have its fence lifted.
type kustomization struct {
	Spec struct {
		Prune              bool                                      `json:"prune"`
		DeletionPolicy     string                                    `json:"deletionPolicy"`
		Path               string                                    `json:"path"`
		SourceRef          kustomizev1.CrossNamespaceSourceReference `json:"sourceRef"`
		TargetNamespace    string                                    `json:"targetNamespace"`
		ServiceAccountName string                                    `json:"serviceAccountName"`
		Suspend            bool                                      `json:"suspend"`
		Timeout            string                                    `json:"timeout"`
		KubeConfig         *meta.KubeConfigReference                 `json:"kubeConfig"`
		DependsOn          []meta.NamespacedObjectReference          `json:"dependsOn"`
	} `json:"spec"`
	Status struct {
		Inventory              kustomizev1.ResourceInventory `json:"inventory"`
		LastHandledReconcileAt string                        `json:"lastHandledReconcileAt"`
		Conditions             []metav1.Condition            `json:"conditions"`
	} `json:"status"`
}

// Parse reads nothing more.
func (by Manager) Parse(_ context.Context, _ cluster.Reader, u *unstructured.Unstructured) (manager.Owner, error) {
	k, err := cluster.As[kustomization](u)
	if err != nil {
		return manager.Owner{}, err
	}
	o, spec := manager.NewOwner(by, u), k.Spec
	o.TargetNamespace, o.ServiceAccount, o.Timeout = spec.TargetNamespace, spec.ServiceAccountName, manager.ParseTimeout(spec.Timeout)
	if o.Remote = spec.KubeConfig != nil; o.Remote && spec.KubeConfig.ConfigMapRef != nil {
		o.KubeConfig.ConfigMap = spec.KubeConfig.ConfigMapRef.Name
	} else if o.Remote && spec.KubeConfig.SecretRef != nil {
		o.KubeConfig = manager.SecretKey{Name: spec.KubeConfig.SecretRef.Name, Key: spec.KubeConfig.SecretRef.Key}
	}
	if o.Suspended = spec.Suspend; o.Suspended {
		o.SuspendedBy = manager.FieldOwners(u.GetManagedFields(), by.Suspension().Path...)
	}
	for _, d := range spec.DependsOn {
		o.DependsOn = append(o.DependsOn, object.NewRef(object.Kustomization, cmp.Or(d.Namespace, o.Namespace), d.Name))
	}
	o.Ready, o.Stalled = k.condition(meta.ReadyCondition), k.condition(meta.StalledCondition)
	o.RequestToken, o.HandledToken = o.Annotations[meta.ReconcileRequestAnnotation], k.Status.LastHandledReconcileAt
	o.Finalizer = slices.Contains(o.Finalizers, by.Finalizer())

	now := deletion{Prune: spec.Prune, Policy: spec.DeletionPolicy}
	if before, disarmed := manager.Disarmed[deletion](o.Meta); disarmed && !now.prunes() {
		now.before = &before
	}
	source := spec.SourceRef
	o.Sync = manager.Sync{
		Settings: now, Listed: k.listed(), Armed: now.prunes(), Leaves: now.Withholds(nil), Automatic: !o.Suspended,
		// Flux writes the inventory before it prunes, and before it checks health.
		Incomplete: !o.Ready.True && o.Ready.Reason != meta.HealthCheckFailedReason && o.Ready.Reason != meta.PruneFailedReason,
		Source:     fmt.Sprintf("path %s of %s %s/%s", cmp.Or(spec.Path, "./"), source.Kind, cmp.Or(source.Namespace, o.Namespace), source.Name),
	}
	return o, nil
}

func (k kustomization) listed() (all []manager.Listed) {
	for _, entry := range k.Status.Inventory.Entries {
		// What Flux cannot parse it does not prune, and the labels still find it.
		if id, err := inventoryid.ParseObjMetadata(entry.ID); err == nil {
			all = append(all, manager.Listed{Ref: object.NewRef(id.GroupKind, id.Namespace, id.Name), Wanted: true})
		}
	}
	return all
}

func (k kustomization) condition(name string) manager.Condition {
	c := apimeta.FindStatusCondition(k.Status.Conditions, name)
	if c == nil {
		return manager.Condition{}
	}
	return manager.Condition{True: c.Status == metav1.ConditionTrue, Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime.Time}
}
