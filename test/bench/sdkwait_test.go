package bench

import (
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/wait/helmwait"
)

// A waiter is a library, so to be measured it runs in a copy of this test binary. The variable tells the copy
// which waiter, in which namespace, for how many objects.
const sdkWaitVariable = "UNMOOR_BENCH_SDK_WAIT"

func TestMain(m *testing.M) {
	if order := os.Getenv(sdkWaitVariable); order == "" {
		cluster.Main(m)
	} else if err := sdkWait(order); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func startSDKWait(e *cluster.Env, waiter string, n int) *cluster.Command {
	order := fmt.Sprintf("%s=%s %s %d", sdkWaitVariable, waiter, e.Namespace, n)
	return e.WithEnv(order).Start(binaries.Binary{Name: waiter, Path: os.Executable})
}

func sdkWait(order string) error {
	var which, namespace string
	var n int
	if _, err := fmt.Sscan(order, &which, &namespace, &n); err != nil {
		return err
	}
	flags := genericclioptions.NewConfigFlags(true)
	flags.KubeConfig = new(os.Getenv("KUBECONFIG"))
	cfg := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	if err := cfg.Init(flags, namespace, "secret"); err != nil {
		return err
	}
	if which == "helmwait" {
		if err := helmwait.Use(cfg); err != nil {
			return err
		}
	}
	waiter, err := cfg.KubeClient.GetWaiter(kube.StatusWatcherStrategy)
	if err != nil {
		return err
	}
	resources := make(kube.ResourceList, n)
	for i := range resources {
		resources[i] = &resource.Info{Namespace: namespace, Name: gadgetName(i), Object: gadget(namespace, i)}
	}
	return waiter.WaitForDelete(resources, 5*time.Minute)
}
