package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/controlplane"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

// Options adjust a cluster. The zero value suits tests.
type Options = controlplane.Options

// A Cluster is a control plane with the test node. Its clients have every right;
// their writes are in the history, as the user "harness", and their reads are not.
type Cluster struct {
	Config *rest.Config
	// Kubeconfig is the path of a file with the same credentials as Config.
	Kubeconfig string
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface

	Plane *controlplane.Plane
	Node  *node.Node

	options    Options
	types      typeCache
	unmoorPods sync.Map // UID to podRun
	addOns     sync.Map
}

// Start returns a running cluster. It ends with Stop, or with this process.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	silenceClients()
	plane, err := controlplane.Start(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("starting the test cluster: %w", err)
	}
	c := &Cluster{Plane: plane, options: options, Kubeconfig: filepath.Join(plane.Processes.Dir, "kubeconfig")}
	if err := c.connect(ctx); err != nil {
		return nil, errors.Join(err, plane.Stop())
	}
	return c, nil
}

// silenceClients keeps client-go's notes on cut watches and dead APIs, which tests provoke, out of their output.
var silenceClients = sync.OnceFunc(func() { klog.SetLogger(logr.Discard()) })

func (c *Cluster) connect(ctx context.Context) (err error) {
	if c.Config, err = c.Plane.ConfigFor(audit.HarnessUser, "system:masters", audit.BackgroundGroup); err != nil {
		return err
	}
	if err := controlplane.WriteKubeconfig(c.Kubeconfig, c.Config, "default"); err != nil {
		return err
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if c.Dynamic, err = dynamic.NewForConfig(c.Config); err != nil {
		return err
	}
	if c.Node, err = node.Start(ctx, c.Plane); err != nil {
		return err
	}
	c.Node.Register("unmoor", c.runUnmoor)
	return nil
}

// Stop ends every process of the cluster and removes its files.
// Its error includes any invariant that unmoor broke in a Pod.
func (c *Cluster) Stop() error {
	c.Node.Stop()
	return errors.Join(c.checkPods(), c.Plane.Stop())
}

var shared struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

// Main is the whole of a TestMain. It runs the tests, and stops the shared cluster if one used it.
func Main(m interface{ Run() int }) {
	code := m.Run()
	if shared.cluster != nil {
		if err := shared.cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stopping the test cluster:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// Shared returns a fresh namespace on the package's one cluster, which the first call starts.
func Shared(t T) *Env {
	t.Helper()
	shared.once.Do(func() { shared.cluster, shared.err = Start(context.Background(), Options{}) })
	if shared.err != nil {
		t.Fatalf("%v", shared.err)
	}
	return shared.cluster.Env(t)
}

// Private returns a fresh namespace on a new cluster, which ends with the test. It costs seconds of CPU.
func Private(t T) *Env {
	t.Helper()
	return PrivateWith(t, Options{})
}

// PrivateWith is Private with options.
func PrivateWith(t T, options Options) *Env {
	t.Helper()
	c, err := Start(context.Background(), options)
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Errorf("stopping the test cluster: %v", err)
		}
	})
	return c.Env(t)
}

// Parallel is Shared for a test that runs beside others.
func Parallel(t *testing.T) *Env {
	t.Helper()
	t.Parallel()
	return Shared(t)
}
