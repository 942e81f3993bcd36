package k3s

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/client-go/kubernetes"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

// A job is one run of a helm-install or helm-delete Pod.
type job struct {
	*node.Container
	ctx     context.Context
	cluster *cluster.Cluster
	storage *storage.Storage
	// newest is nil if there is no record, and also if none can be read.
	newest *releasev1.Release
}

func runJob(ctx context.Context, c *cluster.Cluster, container *node.Container) int {
	// klipper-helm ignores SIGTERM, so that Helm is not cut short.
	j := &job{Container: container, ctx: context.WithoutCancel(ctx), cluster: c}
	core, namespace := kubernetes.NewForConfigOrDie(j.Config).CoreV1(), j.Env["TARGET_NAMESPACE"]
	j.storage = storage.Init(driver.NewSecrets(core.Secrets(namespace)))
	if j.Env["HELM_DRIVER"] == "configmap" {
		j.storage = storage.Init(driver.NewConfigMaps(core.ConfigMaps(namespace)))
	}
	j.storage.SetLogger(slog.DiscardHandler)
	if record, err := j.storage.Last(j.Env["NAME"]); err == nil {
		j.newest = record.(*releasev1.Release)
	}
	if err := j.run(); err != nil {
		j.TerminationMessage = err.Error()
		fmt.Fprintln(j.Log, err)
		return 1
	}
	return 0
}

func (j *job) run() error {
	deleting, expected := j.Args[0] == "delete", j.Env["EXPECTED_RELEASE_REVISION"]
	switch {
	case j.newest == nil && deleting:
		return nil
	case j.newest == nil:
		return j.deploy("install")
	case expected != "" && expected != strconv.Itoa(j.newest.Version):
		fmt.Fprintf(j.Log, "revision %d is not the expected %s; doing nothing\n", j.newest.Version, expected)
		return nil
	case deleting:
		_ = j.uninstall() // The Job succeeds whatever becomes of the release.
		return nil
	}
	switch status := j.newest.Info.Status; status {
	case common.StatusDeployed:
		return j.deploy("upgrade")
	case common.StatusUninstalled:
		return j.deploy("install")
	case common.StatusFailed, common.StatusUnknown:
	default:
		j.newest.SetStatus(common.StatusFailed, "interrupted while "+status.String())
		if err := j.storage.Update(j.newest); err != nil {
			fmt.Fprintln(j.Log, err)
		}
		if slices.Contains([]common.Status{common.StatusPendingUpgrade, common.StatusSuperseded}, status) {
			return j.deploy("upgrade")
		}
	}
	return j.applyFailurePolicy()
}

func (j *job) applyFailurePolicy() error {
	switch policy := cmp.Or(j.Env["FAILURE_POLICY"], "reinstall"); policy {
	case "reinstall":
		_ = j.uninstall() // The install is tried regardless.
		j.newest = nil
		return j.deploy("install")
	case "retry":
		_ = j.deploy("upgrade") // The Job succeeds regardless, and the controller then replaces it.
		return nil
	default:
		return fmt.Errorf("the release has failed, and the failure policy is %s", policy)
	}
}

func (j *job) uninstall() error {
	return j.helm("uninstall", j.Env["NAME"], "--namespace", j.Env["TARGET_NAMESPACE"], "--wait")
}

func (j *job) deploy(verb string) error {
	chart, values, err := j.mount()
	if err != nil {
		return err
	}
	args := slices.Concat([]string{verb, j.Env["NAME"], chart}, j.Args[1:])
	for _, file := range values {
		args = append(args, "--values", file)
	}
	if timeout := j.Env["TIMEOUT"]; timeout != "" {
		args = append(args, "--timeout", timeout)
	}
	if hash := j.Env["CONFIG_HASH"]; hash != "" {
		args = append(args, "--labels", "helmcharts.helm.cattle.io/configHash="+hash)
	}
	serverSide := cmp.Or(j.Env["SERVER_SIDE"], "auto")
	if serverSide == "auto" {
		serverSide = strconv.FormatBool(j.newest == nil || j.newest.ApplyMethod == "ssa")
	}
	force := serverSide == "true" && j.Env["FORCE_CONFLICTS"] == "true"
	return j.helm(append(args, "--server-side="+serverSide, "--force-conflicts="+strconv.FormatBool(force))...)
}

func (j *job) helm(args ...string) error {
	select {
	case <-j.Killed:
		return errors.New("killed")
	default:
	}
	fmt.Fprintln(j.Log, "+ helm", args[0], args[1])
	if code := j.cluster.Exec(j.ctx, j.Container, binaries.Helm, args...); code != 0 {
		return fmt.Errorf("helm %s ended with status %d", args[0], code)
	}
	return nil
}
