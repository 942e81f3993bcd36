// Package flux holds the rules of Flux's helm-controller: which release a HelmRelease means, when Flux would
// uninstall it, how to ask for a reconcile, and how to reach a remote cluster.
package flux

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Finalizer is Flux's own.
const Finalizer = "finalizers.fluxcd.io"

// helmRelease is the part of a HelmRelease that unmoor reads. Flux's own type would fail to decode a duration that
// the CRD accepts, and an owner that cannot be read could not have its fence lifted.
type helmRelease struct {
	Metadata struct {
		Generation int64 `json:"generation"`
	} `json:"metadata"`
	Spec struct {
		ReleaseName        string `json:"releaseName"`
		TargetNamespace    string `json:"targetNamespace"`
		StorageNamespace   string `json:"storageNamespace"`
		ServiceAccountName string `json:"serviceAccountName"`
		Suspend            bool   `json:"suspend"`
		Timeout            string `json:"timeout"`
		KubeConfig         *struct {
			SecretRef    reference  `json:"secretRef"`
			ConfigMapRef *reference `json:"configMapRef"`
		} `json:"kubeConfig"`
		Chart *struct {
			Spec struct {
				Chart     string    `json:"chart"`
				SourceRef reference `json:"sourceRef"`
			} `json:"spec"`
		} `json:"chart"`
		ChartRef  reference   `json:"chartRef"`
		DependsOn []reference `json:"dependsOn"`
		Install   action      `json:"install"`
		Upgrade   action      `json:"upgrade"`
		Rollback  action      `json:"rollback"`
		Uninstall struct {
			Timeout             string `json:"timeout"`
			KeepHistory         bool   `json:"keepHistory"`
			DisableHooks        bool   `json:"disableHooks"`
			DeletionPropagation string `json:"deletionPropagation"`
		} `json:"uninstall"`
	} `json:"spec"`
	Status struct {
		StorageNamespace           string         `json:"storageNamespace"`
		HelmChart                  string         `json:"helmChart"`
		LastAttemptedReleaseAction string         `json:"lastAttemptedReleaseAction"`
		LastAttemptedGeneration    int64          `json:"lastAttemptedGeneration"`
		LastHandledReconcileAt     string         `json:"lastHandledReconcileAt"`
		History                    []historyEntry `json:"history"`
		Conditions                 []condition    `json:"conditions"`
	} `json:"status"`
}

type reference struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Key       string `json:"key"`
}

type historyEntry struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Version   int64  `json:"version"`
	ChartName string `json:"chartName"`
}

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Since   string `json:"lastTransitionTime"`
}

// Parse reads a HelmRelease.
func Parse(u *unstructured.Unstructured) (manager.Owner, error) {
	hr, err := cluster.As[helmRelease](u)
	if err != nil {
		return manager.Owner{}, err
	}
	spec := hr.Spec
	o := manager.NewOwner(Manager{}, u)
	o.Signs, o.RequestToken = true, o.Annotations[RequestedAt]
	moved := hr.identify(&o)
	o.Driver, o.ServiceAccount = history.Secrets, spec.ServiceAccountName
	if o.Remote = spec.KubeConfig != nil; o.Remote && spec.KubeConfig.ConfigMapRef == nil {
		o.KubeConfig = manager.SecretKey{Name: spec.KubeConfig.SecretRef.Name, Key: spec.KubeConfig.SecretRef.Key}
	} else if o.Remote {
		o.KubeConfig.ConfigMap = spec.KubeConfig.ConfigMapRef.Name
	}
	// Every later Flux prefers another version.
	if u.GroupVersionKind().Version == "v2beta1" {
		o.TooOld = "Flux 2.1 and older do not acknowledge a suspension, and have other rules for remediation; unmoor needs Flux 2.2"
	}
	if o.Suspended = spec.Suspend; o.Suspended {
		o.SuspendedBy = manager.FieldOwners(u.GetManagedFields(), o.Manager.Suspension().Path...)
	}
	for _, d := range spec.DependsOn {
		o.DependsOn = append(o.DependsOn, object.NewRef(object.HelmRelease, cmp.Or(d.Namespace, o.Namespace), d.Name))
	}
	for _, timeout := range []string{spec.Install.Timeout, spec.Upgrade.Timeout, spec.Rollback.Timeout, spec.Uninstall.Timeout} {
		o.Timeout = max(o.Timeout, manager.ParseTimeout(cmp.Or(timeout, spec.Timeout)))
	}
	o.Uninstall = manager.Uninstall{
		KeepHistory: spec.Uninstall.KeepHistory, DisableHooks: spec.Uninstall.DisableHooks,
		Propagation: propagation(spec.Uninstall.DeletionPropagation),
	}
	o.UninstallRisk, o.InstallRisk = hr.risks(moved)
	o.FailurePolicy, o.PolicyFrom = hr.failurePolicy(), o.Ref
	o.Ready, o.Stalled = hr.condition("Ready"), hr.condition("Stalled")
	o.HandledToken, o.Tracking = hr.Status.LastHandledReconcileAt, hr.Status.StorageNamespace != ""
	o.Finalizer = slices.Contains(o.Finalizers, Finalizer)
	o.Belongings = hr.sourceCharts(o.Ref)
	return o, nil
}

// identify names the release. If the spec has since come to name another, it returns the fields that may have changed.
func (hr helmRelease) identify(o *manager.Owner) (moved string) {
	name := o.Name
	if hr.Spec.TargetNamespace != "" {
		name = hr.Spec.TargetNamespace + "-" + name
	}
	o.ReleaseName = shorten(cmp.Or(hr.Spec.ReleaseName, name))
	o.TargetNamespace = cmp.Or(hr.Spec.TargetNamespace, o.Namespace)
	storage := cmp.Or(hr.Spec.StorageNamespace, o.Namespace)
	o.StorageNamespace = cmp.Or(hr.Status.StorageNamespace, storage)
	if len(hr.Status.History) == 0 {
		return ""
	}
	latest := slices.MaxFunc(hr.Status.History, func(a, b historyEntry) int { return cmp.Compare(a.Version, b.Version) })
	wanted := o.Marks()
	o.ChartSource, o.ChartName = hr.chartSource(o.Ref), latest.ChartName
	o.ReleaseName, o.TargetNamespace = cmp.Or(latest.Name, o.ReleaseName), cmp.Or(latest.Namespace, o.TargetNamespace)
	switch {
	case o.Marks() != wanted || o.StorageNamespace != storage:
		return "spec.releaseName, spec.targetNamespace or spec.storageNamespace"
	case hr.chartRenamed(latest):
		return "spec.chart.spec.chart"
	}
	return ""
}

// chartRenamed reports whether Flux has yet to act on a change of chart. Only a repository's charts are called what
// the spec calls them: for any other, see [Manager.ReadRisks].
func (hr helmRelease) chartRenamed(latest historyEntry) bool {
	chart := hr.Spec.Chart
	return chart != nil && chart.Spec.SourceRef.Kind == "HelmRepository" && path.Base(chart.Spec.Chart) != latest.ChartName &&
		hr.Status.LastAttemptedGeneration != hr.Metadata.Generation && hr.Spec.Upgrade.ChartNameChangeStrategy != "InPlaceUpdate"
}

// chartSource returns the HelmChart whose status has the chart's name, unless the name does not matter.
func (hr helmRelease) chartSource(owner object.Ref) object.Ref {
	switch chart, ref := hr.Spec.Chart, hr.Spec.ChartRef; {
	case hr.Spec.Upgrade.ChartNameChangeStrategy == "InPlaceUpdate":
	case ref.Kind == object.SourceChart.Kind:
		return object.NewRef(object.SourceChart, cmp.Or(ref.Namespace, owner.Namespace), ref.Name)
	case chart != nil:
		return object.NewRef(object.SourceChart, cmp.Or(chart.Spec.SourceRef.Namespace, owner.Namespace), owner.Namespace+"-"+owner.Name)
	}
	return object.Ref{}
}

// shorten fits a name into Helm's limit the way Flux does.
func shorten(name string) string {
	const limit, hashLength = 53, 12
	if len(name) <= limit {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return name[:limit-hashLength-1] + "-" + hex.EncodeToString(sum[:])[:hashLength]
}

func (hr helmRelease) condition(name string) manager.Condition {
	for _, c := range hr.Status.Conditions {
		if c.Type == name {
			since, _ := time.Parse(time.RFC3339, c.Since) // The CRD checks its format.
			return manager.Condition{True: c.Status == string(metav1.ConditionTrue), Reason: c.Reason, Message: c.Message, Since: since}
		}
	}
	return manager.Condition{}
}

// sourceCharts returns the HelmChart that Flux made from spec.chart, and the one it is going to make if that differs.
func (hr helmRelease) sourceCharts(owner object.Ref) []object.Ref {
	var charts []object.Ref
	if namespace, name, ok := strings.Cut(hr.Status.HelmChart, "/"); ok {
		charts = append(charts, object.NewRef(object.SourceChart, namespace, name))
	}
	if chart := hr.Spec.Chart; chart != nil {
		namespace := cmp.Or(chart.Spec.SourceRef.Namespace, owner.Namespace)
		charts = append(charts, object.NewRef(object.SourceChart, namespace, owner.Namespace+"-"+owner.Name))
	}
	return slices.Compact(charts)
}

func propagation(name string) metav1.DeletionPropagation {
	switch name {
	case "foreground":
		return metav1.DeletePropagationForeground
	case "orphan":
		return metav1.DeletePropagationOrphan
	default:
		return metav1.DeletePropagationBackground
	}
}
