// Package k3s runs the real k3s helm-controller on a test cluster, as a Deployment in kube-system.
//
// The Pods of its Jobs run the real helm, and choose what to do as klipper-helm does. They take
// a chart from spec.chartContent only, and do not rewrite removed APIs before an upgrade.
//
//	k := k3s.Start(e)
//	k.Chart("web", chart, "failurePolicy: retry")
//	k.AwaitInstalled("web")
//	e.Delete(k3s.Ref("web"))
package k3s

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

const (
	// Controller is the name of the Deployment and its ServiceAccount.
	Controller = "k3s-helm-controller"
	// Type is the type of a HelmChart.
	Type = "helmcharts.helm.cattle.io"
	// ConfigType is the type of a HelmChartConfig.
	ConfigType = "helmchartconfigs.helm.cattle.io"
	// Finalizer is the one that the controller puts on each HelmChart.
	Finalizer = "wrangler.cattle.io/on-helm-chart-remove"
)

// Ref is a HelmChart's TYPE/NAME.
func Ref(name string) string { return Type + "/" + name }

// K3s is one test's view of the controller. Its methods take the names of HelmCharts in the Env's namespace.
type K3s struct{ env *cluster.Env }

// Start makes sure that the controller runs on the Env's cluster, and has installed its CRDs.
func Start(e *cluster.Env) *K3s {
	e.T.Helper()
	cluster.Once(e, "k3s", func() bool {
		_, err := binaries.K3sHelmController.Path() // It may take longer than a Pod is given to start.
		e.Check(err)
		e.Node.Register("klipper-helm", func(ctx context.Context, c *node.Container) int { return runJob(ctx, e.Cluster, c) })
		e.In(metav1.NamespaceSystem).Controller(Controller, func(ctx context.Context, c *node.Container) int {
			// A predecessor that was killed would keep its Lease for most of a minute.
			_ = e.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(ctx, "helm-controller-lock", metav1.DeleteOptions{})
			return e.Exec(ctx, c, binaries.K3sHelmController)
		})
		e.AwaitCondition("crd/"+Type, "Established", "True")
		e.AwaitCondition("crd/"+ConfigType, "Established", "True")
		return true
	})
	return &K3s{e}
}

// Manifest is a HelmChart of a chart's directory. Each of spec is one more field, as YAML: "failurePolicy: retry".
func (k *K3s) Manifest(name, chart string, spec ...string) string {
	k.env.T.Helper()
	fields := append([]string{"chartContent: " + base64.StdEncoding.EncodeToString(k.env.Package(chart))}, spec...)
	return fmt.Sprintf("---\napiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata:\n  name: %s\nspec:\n  %s\n",
		name, strings.ReplaceAll(strings.Join(fields, "\n"), "\n", "\n  "))
}

// Chart applies a Manifest.
func (k *K3s) Chart(name, chart string, spec ...string) {
	k.env.T.Helper()
	k.env.Apply(k.Manifest(name, chart, spec...))
}

// AwaitInstalled waits until the HelmChart's install Job is complete, its newest record is deployed,
// and the controller has seen both. A record wedged after that stays so until the HelmChart or Job is written to.
func (k *K3s) AwaitInstalled(name string) {
	e := k.env
	e.T.Helper()
	target := e
	if namespace, _, _ := unstructured.NestedString(e.Get(Ref(name)).Object, "spec", "targetNamespace"); namespace != "" {
		target = e.In(namespace)
	}
	installed := e.Poll(func() bool {
		return strings.HasSuffix(target.Statuses(name), "deployed") &&
			cluster.Condition(e.Find("job/helm-install-"+name), "Complete").Status == metav1.ConditionTrue && k.atRest(name, target.Namespace)
	})
	if !installed {
		e.T.Fatalf("HelmChart %s was never installed; records %q, log:\n%s", name, target.Statuses(name), k.Log(name))
	}
}

// AwaitJobsSeen waits until the controller's cache has every Job as it is now. The controller starts the Job of a new
// HelmChart only once its cache has that, and the cache gets changes in their order.
func (k *K3s) AwaitJobsSeen() {
	e := k.env.In(k.env.NewNamespace())
	e.T.Helper()
	other := &K3s{e}
	other.Chart("later", e.ChartOf(cluster.ConfigMap("later")))
	other.AwaitInstalled("later")
}

// atRest reports whether the controller has read the release's records since the Job last changed.
// It leaves no other trace of that, and reads once for each change, so a moment's quiet is asked too.
func (k *K3s) atRest(name, targetNamespace string) bool {
	const quiet = 500 * time.Millisecond
	for _, r := range slices.Backward(k.env.History()) {
		if r.IsWrite() && r.Type() == "jobs.batch" && r.Namespace == k.env.Namespace && r.Name == "helm-install-"+name {
			break
		}
		if r.Verb == "list" && r.Namespace == targetNamespace && strings.HasSuffix(r.User, ":"+Controller) && strings.Contains(r.URI, "name%3D"+name+"%2C") {
			return time.Since(r.Completed) > quiet
		}
	}
	return false
}

// Log returns the logs of the HelmChart's Pods that still exist.
func (k *K3s) Log(name string) string {
	k.env.T.Helper()
	var log strings.Builder
	for _, pod := range k.env.Pods("helmcharts.helm.cattle.io/chart=" + name) {
		log.WriteString(k.env.PodLog(pod))
	}
	return log.String()
}
