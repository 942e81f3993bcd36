// Package k3s holds the rules of the helm-controller in k3s and RKE2: which release a HelmChart means, when its Job
// would uninstall it, and which of its Jobs are stale.
package k3s

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Finalizer is k3s's own.
const Finalizer = "wrangler.cattle.io/on-helm-chart-remove"

// ChartConfig is the kind that overrides the HelmChart of the same name.
var ChartConfig = schema.GroupKind{Group: object.HelmChart.Group, Kind: "HelmChartConfig"}

// The failure policies. Both a HelmChart and a HelmChartConfig default to Reinstall.
const (
	Reinstall = "reinstall"
	Retry     = "retry"
	Abort     = "abort"
)

// Override is what a HelmChart's HelmChartConfig says. It is zero if there is none.
type Override struct {
	FailurePolicy string
	// Unreadable is why it is not known whether there is one.
	Unreadable error
}

// helmChart is the part of a HelmChart, or of a HelmChartConfig, that unmoor reads.
type helmChart struct {
	Spec struct {
		TargetNamespace string `json:"targetNamespace"`
		FailurePolicy   string `json:"failurePolicy"`
		Timeout         string `json:"timeout"`
		Driver          string `json:"driver"`
	} `json:"spec"`
	Status struct {
		Conditions []struct {
			Type    string `json:"type"`
			Status  string `json:"status"`
			Reason  string `json:"reason"`
			Message string `json:"message"`
		} `json:"conditions"`
	} `json:"status"`
}

// ReadOverride reads a HelmChart's HelmChartConfig.
func ReadOverride(ctx context.Context, c cluster.Reader, chart object.Ref) Override {
	config, err := cluster.Get[helmChart](ctx, c, object.NewRef(ChartConfig, chart.Namespace, chart.Name))
	if cluster.Absent(err) {
		return Override{}
	}
	return Override{FailurePolicy: config.Spec.FailurePolicy, Unreadable: err}
}

// Parse reads a HelmChart.
func Parse(u *unstructured.Unstructured, override Override) (manager.Owner, error) {
	chart, err := cluster.As[helmChart](u)
	if err != nil {
		return manager.Owner{}, err
	}
	o := manager.NewOwner(Manager{}, u)
	o.Admin, o.InstallJob = true, InstallJob(o.Ref)
	o.ReleaseName, o.TargetNamespace = o.Name, cmp.Or(chart.Spec.TargetNamespace, o.Namespace)
	o.StorageNamespace, o.Driver = o.TargetNamespace, history.Secrets
	if chart.Spec.Driver == string(history.ConfigMaps) {
		o.Driver = history.ConfigMaps
	}
	o.ServiceAccount = "helm-" + o.Name
	if _, o.Suspended = o.Annotations[Unmanaged]; o.Suspended {
		o.SuspendedBy = manager.FieldOwners(u.GetManagedFields(), o.Manager.Suspension().Path...)
	}
	o.Timeout = manager.ParseTimeout(chart.Spec.Timeout)
	o.Uninstall.Propagation = metav1.DeletePropagationBackground
	o.FailurePolicy = cmp.Or(override.FailurePolicy, chart.Spec.FailurePolicy, Reinstall)
	if o.UninstallRisk, o.PolicyFrom = risk(o, override), o.Ref; override.Unreadable != nil || override.FailurePolicy != "" {
		o.PolicyFrom = object.NewRef(ChartConfig, o.Namespace, o.Name)
	}
	for _, c := range chart.Status.Conditions {
		if c.Type == "Failed" && c.Status == string(metav1.ConditionTrue) {
			o.Stalled = manager.Condition{True: true, Reason: c.Reason, Message: c.Message}
		}
	}
	o.Finalizer = slices.Contains(o.Finalizers, Finalizer)
	o.Belongings = []object.Ref{
		InstallJob(o.Ref), DeleteJob(o.Ref),
		object.NewRef(object.ClusterRoleBinding, "", "helm-"+o.Namespace+"-"+o.Name),
		object.NewRef(object.ServiceAccount, o.Namespace, o.ServiceAccount),
		object.NewRef(object.ConfigMap, o.Namespace, "chart-content-"+o.Name),
		object.NewRef(object.Secret, o.Namespace, "chart-values-"+o.Name),
	}
	return o, nil
}

func risk(o manager.Owner, override Override) string {
	switch {
	case override.Unreadable != nil:
		return fmt.Sprintf("a HelmChartConfig may set failurePolicy to reinstall (%v)", override.Unreadable)
	case o.FailurePolicy != Reinstall:
		return ""
	case override.FailurePolicy != "":
		return fmt.Sprintf("spec.failurePolicy of HelmChartConfig %s is reinstall, which is its default", o.Path())
	default:
		return "spec.failurePolicy is reinstall, which is its default"
	}
}
