// Package standin behaves as Flux's helm-controller 1.6 does, faults included, on Helm's SDK.
//
// It covers install, upgrade, rollback and uninstall with their remediation and retry strategies,
// suspension, reconcile requests, dependsOn, impersonation and kubeconfig Secrets. It emits no Events
// and keeps no status.inventory. A HelmRelease that asks for more, such as tests, valuesFrom, drift
// detection or post-renderers, is Stalled with the reason NotInStandIn.
package standin

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/go-logr/logr"
	"helm.sh/helm/v4/pkg/kube"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// Settings that the real controller is given too.
const (
	Name               = "helm-controller"
	Workers            = 16
	DependencyInterval = time.Second
	MinRetryDelay      = 200 * time.Millisecond
	maxRetryDelay      = 15 * time.Minute
)

var setGlobals = sync.OnceFunc(func() {
	kube.ManagedFieldsManager = Name
	ctrl.SetLogger(logr.Discard())
})

type reconciler struct {
	config *rest.Config
	client client.Client
	cache  client.Reader
}

// Run reconciles HelmReleases until ctx ends. It then writes nothing more, as if it had been killed.
func Run(ctx context.Context, config *rest.Config, log io.Writer) error {
	setGlobals()
	scheme := runtime.NewScheme()
	if err := (&runtime.SchemeBuilder{helmv2.AddToScheme, corev1.AddToScheme}).AddToScheme(scheme); err != nil {
		return err
	}
	r := &reconciler{config: endingWith(ctx, config)}
	manager, err := ctrl.NewManager(r.config, ctrl.Options{
		Scheme: scheme, Logger: logr.FromSlogHandler(slog.NewTextHandler(log, nil)),
		Metrics: server.Options{BindAddress: "0"}, GracefulShutdownTimeout: new(time.Duration),
	})
	if err != nil {
		return err
	}
	r.cache = manager.GetCache()
	if r.client, err = client.New(r.config, client.Options{Scheme: scheme, Mapper: manager.GetRESTMapper()}); err != nil {
		return err
	}
	requested := changed(func(o client.Object) string { return o.GetAnnotations()[meta.ReconcileRequestAnnotation] })
	build := ctrl.NewControllerManagedBy(manager).
		For(&helmv2.HelmRelease{}, builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, requested))).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: Workers, SkipNameValidation: new(true),
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](MinRetryDelay, maxRetryDelay),
		})
	newArtifact := changed(func(o client.Object) string { return artifactField(o.(*unstructured.Unstructured), "digest") })
	for _, kind := range []string{"OCIRepository", helmChartKind} {
		build = build.Watches(newSource(kind, "", ""), handler.EnqueueRequestsFromMapFunc(r.usersOf), builder.WithPredicates(newArtifact))
	}
	if err := build.Complete(r); err != nil {
		return err
	}
	return manager.Start(ctx)
}

func changed(value func(client.Object) string) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return value(e.ObjectOld) != value(e.ObjectNew) }}
}

// endingWith returns a configuration whose requests all fail once ctx has ended.
func endingWith(ctx context.Context, config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.UserAgent, config.QPS, config.WarningHandler = Name, -1, rest.NoWarnings{}
	config.Wrap(transport.ContextCanceller(ctx, context.Canceled))
	return config
}
