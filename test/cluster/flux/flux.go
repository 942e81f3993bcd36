// Package flux runs Flux's helm-controller on a test cluster, as a Deployment in flux-system.
//
// By default its program is the stand-in of package standin. FLUX_HELM_CONTROLLER=PATH runs that
// binary instead, which is the authority. Either way this package plays source-controller.
//
//	fx := flux.Start(e)
//	fx.Release("web", chart, "releaseName: site")
//	fx.AwaitReady("web")
//	fx.Wedge("web")
//	e.Unmoor("recover", flux.Ref("web"), "--yes", "--assume-dead").OK()
//	fx.AwaitReady("web")
package flux

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/google/uuid"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/flux/standin"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

const (
	// Namespace holds the controllers.
	Namespace = "flux-system"
	// Controller is the name of helm-controller's Deployment and ServiceAccount, and its field manager.
	Controller = standin.Name
	// Type is the type of a HelmRelease.
	Type = "helmreleases.helm.toolkit.fluxcd.io"
	// ChartType is the type of a HelmChart of Flux, not of k3s.
	ChartType = "helmcharts." + sourceGroup
)

//go:embed crds/helm.toolkit.fluxcd.io_helmreleases.yaml
var releaseCRD string

// Ref is a HelmRelease's TYPE/NAME.
func Ref(name string) string { return Type + "/" + name }

// Flux is one test's view of the controller. Its methods take the names of HelmReleases in the Env's namespace.
type Flux struct {
	env     *cluster.Env
	sources *sources
}

// InstallCRDs installs Flux's CRDs and no controller, for a test that writes their status itself.
func InstallCRDs(e *cluster.Env) {
	e.T.Helper()
	e.Apply(releaseCRD + sourceCRDs())
}

// Start makes sure that Flux runs on the Env's cluster.
func Start(e *cluster.Env) *Flux {
	e.T.Helper()
	return &Flux{env: e, sources: cluster.Once(e, "Flux", func() *sources {
		InstallCRDs(e)
		system, s := e.CreateNamespace(Namespace), &sources{}
		system.Controller("source-controller", s.run)
		system.Controller(Controller, program(e.Cluster))
		return s
	})}
}

func program(c *cluster.Cluster) node.Program {
	path := os.Getenv("FLUX_HELM_CONTROLLER")
	return func(ctx context.Context, container *node.Container) int {
		if path != "" {
			return c.Exec(ctx, container, binaries.Binary{Name: Controller, Path: func() (string, error) { return filepath.Abs(path) }},
				"--metrics-addr=0", "--health-addr=0", "--log-encoding=console",
				fmt.Sprint("--concurrent=", standin.Workers), fmt.Sprint("--requeue-dependency=", standin.DependencyInterval),
				fmt.Sprint("--min-retry-delay=", standin.MinRetryDelay))
		}
		if err := standin.Run(ctx, container.Config, container.Log); err != nil {
			fmt.Fprintln(container.Log, err)
			return 1
		}
		return 0
	}
}

// Scale stops the controller, with 0, or starts it again, with 1. That affects the whole cluster.
func (f *Flux) Scale(replicas int) {
	f.env.T.Helper()
	f.env.In(Namespace).Scale(Controller, replicas)
}

// Release publishes a chart's directory as an OCIRepository, and applies a HelmRelease of it, both
// called name. Each of spec is one more field, as YAML: "timeout: 3s". The interval is an hour.
func (f *Flux) Release(name, chart string, spec ...string) {
	f.env.T.Helper()
	f.Publish(name, chart)
	f.env.Apply(Manifest(name, spec...))
}

// ReleaseFromRepository is Release through spec.chart and a HelmRepository, so that
// Flux makes a HelmChart of its own, called NAMESPACE-NAME.
func (f *Flux) ReleaseFromRepository(name, chart string, spec ...string) {
	f.env.T.Helper()
	f.publish("HelmRepository", name, f.env.Package(chart))
	f.env.Apply(manifest(name, fmt.Sprintf("chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: %s}}}", name), spec))
}

// Manifest is the HelmRelease that Release applies, for a test that puts it in a chart. Publish its source.
func Manifest(name string, spec ...string) string {
	return manifest(name, fmt.Sprintf("chartRef: {kind: OCIRepository, name: %s}", name), spec)
}

func manifest(name, source string, spec []string) string {
	fields := strings.Join(append([]string{"interval: 1h", source}, spec...), "\n")
	return fmt.Sprintf("---\napiVersion: %s\nkind: HelmRelease\nmetadata:\n  name: %s\nspec:\n  %s\n",
		helmv2.GroupVersion, name, strings.ReplaceAll(fields, "\n", "\n  "))
}

// Get returns a HelmRelease, which must exist.
func (f *Flux) Get(name string) *helmv2.HelmRelease {
	f.env.T.Helper()
	release := &helmv2.HelmRelease{}
	f.env.Check(runtime.DefaultUnstructuredConverter.FromUnstructured(f.env.Get(Ref(name)).Object, release))
	return release
}

// Await waits until holds is true of the HelmRelease, and returns it as it then was.
func (f *Flux) Await(name, what string, holds func(*helmv2.HelmRelease) bool) *helmv2.HelmRelease {
	f.env.T.Helper()
	var release *helmv2.HelmRelease
	if !f.env.Poll(func() bool { release = f.Get(name); return holds(release) }) {
		f.env.T.Fatalf("HelmRelease %s never was %s; its conditions: %+v", name, what, release.Status.Conditions)
	}
	return release
}

// AwaitReady waits until Flux is done with the present generation, and calls it Ready.
func (f *Flux) AwaitReady(name string) *helmv2.HelmRelease {
	f.env.T.Helper()
	return f.Await(name, "Ready", func(r *helmv2.HelmRelease) bool {
		return settled(r) && apimeta.IsStatusConditionTrue(r.Status.Conditions, meta.ReadyCondition)
	})
}

// AwaitStalled waits until Flux has given up on the present generation, and returns its reason.
func (f *Flux) AwaitStalled(name string) string {
	f.env.T.Helper()
	release := f.Await(name, "Stalled", func(r *helmv2.HelmRelease) bool {
		return settled(r) && apimeta.IsStatusConditionTrue(r.Status.Conditions, meta.StalledCondition)
	})
	return apimeta.FindStatusCondition(release.Status.Conditions, meta.StalledCondition).Reason
}

func settled(r *helmv2.HelmRelease) bool {
	return r.Status.ObservedGeneration == r.Generation && !apimeta.IsStatusConditionTrue(r.Status.Conditions, meta.ReconcilingCondition)
}

// Reconcile does what flux reconcile does, and waits until Flux has handled the request, with any outcome.
func (f *Flux) Reconcile(name string) *helmv2.HelmRelease {
	f.env.T.Helper()
	return f.request(name, meta.ReconcileRequestAnnotation)
}

// Force is Reconcile with --force.
func (f *Flux) Force(name string) *helmv2.HelmRelease {
	f.env.T.Helper()
	return f.request(name, meta.ReconcileRequestAnnotation, helmv2.ForceRequestAnnotation)
}

func (f *Flux) request(name string, annotations ...string) *helmv2.HelmRelease {
	f.env.T.Helper()
	token, patch := uuid.NewString(), "metadata:\n  annotations:\n"
	for _, annotation := range annotations {
		patch += fmt.Sprintf("    %s: %q\n", annotation, token)
	}
	f.env.Patch(Ref(name), patch)
	// Another's request may replace this one; having handled that, Flux has handled this too.
	return f.Await(name, "reconciled", func(r *helmv2.HelmRelease) bool {
		return r.Status.LastHandledReconcileAt == r.Annotations[meta.ReconcileRequestAnnotation]
	})
}

// Wedge kills a real helm uninstall of a Ready HelmRelease's local release, and lets Flux find that:
// the record is uninstalling, the status has no history, and upgrades fail with "has no deployed releases".
func (f *Flux) Wedge(name string) {
	f.env.T.Helper()
	status := f.AwaitReady(name).Status
	f.env.In(status.StorageNamespace).KillHelm("uninstalling", "uninstall", status.History.Latest().Name, "--no-hooks")
	f.Reconcile(name)
}
