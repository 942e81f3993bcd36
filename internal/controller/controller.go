package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	runtimecontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	runtimemanager "sigs.k8s.io/controller-runtime/pkg/manager"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/drain"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// workers is how many owners are worked on at once.
const workers = 8

// Options are the controller's flags.
type Options struct {
	// Namespace is unmoor's own. It holds the Lease and the uninstall Jobs.
	Namespace string
	// OwnRelease is the release, in Namespace, that installed the controller. Its owner is never fenced.
	OwnRelease string

	OlderThan    time.Duration
	FenceTimeout time.Duration
	DrainTimeout time.Duration
	Rights       owners.Rights

	// Uninstaller names the PodTemplate of the uninstall Jobs. Without it none is run.
	Uninstaller string
	// ImpersonatesOnly says that the Jobs' account is not cluster-admin.
	ImpersonatesOnly bool
	MaxJobs          int

	LeaderElect bool
	Lease       string
	// LeaseDuration is how long a dead leader holds the others up.
	LeaseDuration  time.Duration
	MetricsAddress string
	ProbeAddress   string
}

// adminJobs reports whether a Job can uninstall for an owner that acts as an admin.
func (o Options) adminJobs() bool {
	return o.Uninstaller != "" && !o.ImpersonatesOnly
}

// Run runs the controller until the context ends, and then drains.
func Run(ctx context.Context, config *rest.Config, options Options, logger logr.Logger) error {
	log.SetLogger(logger)
	client, err := cluster.New(config)
	if err != nil {
		return err
	}
	mgr, err := runtimemanager.New(config, runtimemanager.Options{
		Logger: logger, Metrics: metricsserver.Options{BindAddress: options.MetricsAddress}, HealthProbeBindAddress: options.ProbeAddress,
		LeaderElection: options.LeaderElect, LeaderElectionID: options.Lease, LeaderElectionNamespace: options.Namespace,
		LeaseDuration: &options.LeaseDuration, RenewDeadline: new(options.LeaseDuration * 2 / 3), RetryPeriod: new(options.LeaseDuration * 2 / 15),
		// The manager gives the Lease up once its runnables have ended, and the drain is one of them.
		LeaderElectionReleaseOnCancel: true, GracefulShutdownTimeout: new(drain.StopBound + options.DrainTimeout + time.Second),
	})
	if err != nil {
		return fmt.Errorf("setting up the controller: %w", err)
	}
	r := newReconciler(client, options, logger)
	if err := register(ctx, mgr, r); err != nil {
		return fmt.Errorf("setting up the controller: %w", err)
	}
	err = mgr.Start(logr.NewContext(ctx, logger))
	select {
	case <-mgr.Elected():
	default:
		logger.Info("This process never led, so it has no holds to drain")
	}
	return err
}

func register(terminated context.Context, mgr runtimemanager.Manager, r *reconciler) error {
	c, err := runtimecontroller.NewTyped("unmoor", mgr, runtimecontroller.TypedOptions[object.Ref]{
		Reconciler: r, MaxConcurrentReconciles: workers,
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[object.Ref](time.Second, time.Minute),
		LogConstructor: func(ref *object.Ref) logr.Logger {
			if ref == nil {
				return r.log
			}
			return r.log.WithValues("object", ref.String())
		},
	})
	if err != nil {
		return err
	}
	return cluster.FirstError([]error{
		c.Watch(source.TypedFunc[object.Ref](func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[object.Ref]) error {
			r.watch(logr.NewContext(ctx, r.log), queue.Add)
			return nil
		})),
		mgr.Add(runtimemanager.RunnableFunc(func(leading context.Context) error {
			// A process that has lost the Lease leaves the holds to the one that has it.
			if <-leading.Done(); terminated.Err() != nil {
				r.drain(context.WithoutCancel(leading))
			}
			return nil
		})),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("caches", r.cache.ready),
		runtimemetrics.Registry.Register(r.metrics),
	})
}
