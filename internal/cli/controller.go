package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/unmoor-dev/unmoor/internal/controller"
	"github.com/unmoor-dev/unmoor/internal/drain"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// minLease is the shortest Lease that can be renewed in time, since a Lease counts whole seconds.
const minLease = 3 * time.Second

func (a *app) controllerCommand() *cobra.Command {
	var o controller.Options
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Repair wedged releases and guard deletions, from inside the cluster",
		Long: `Run the controller. It repairs wedged HelmReleases, removes k3s's stale delete
Jobs, and holds a guarded owner until its release is confirmed gone. The chart
installs it with the rights that it needs.

Its Lease and its uninstall Jobs are in the namespace given by -n. It logs JSON
lines to standard error.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runController(cmd.Context(), o) },
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.OlderThan, "older-than", writer.DefaultOlderThan, "Repair no release whose record or objects were written more recently")
	flags.DurationVar(&o.FenceTimeout, "fence-timeout", 30*time.Minute, "Remove the fence from an owner this long after its deletion began")
	flags.DurationVar(&o.DrainTimeout, "drain-timeout", drain.DefaultTimeout, "Time to remove repair holds after SIGTERM")
	addRightsFlags(flags, &o.Rights)
	flags.StringVar(&o.Uninstaller, "uninstaller", "", "PodTemplate from which to make uninstall Jobs; without it none is run")
	flags.BoolVar(&o.ImpersonatesOnly, "uninstaller-impersonates-only", false, "Run no uninstall Job that would need cluster-admin")
	flags.IntVar(&o.MaxJobs, "max-uninstall-jobs", 5, "Most uninstall Jobs that run at once")
	flags.StringVar(&o.OwnRelease, "own-release", "", "Release that installed this controller, whose owner is never fenced")
	flags.BoolVar(&o.LeaderElect, "leader-elect", false, "Work only while holding the Lease, so that replicas can stand by")
	flags.StringVar(&o.Lease, "leader-elect-resource-name", "unmoor", "Name of the Lease")
	flags.DurationVar(&o.LeaseDuration, "leader-elect-lease-duration", 15*time.Second, "How long the other replicas wait for a leader that has died")
	flags.StringVar(&o.MetricsAddress, "metrics-bind-address", ":8080", "Address of /metrics; 0 turns it off")
	flags.StringVar(&o.ProbeAddress, "health-probe-bind-address", ":8081", "Address of /healthz and /readyz; 0 turns them off")
	return cmd
}

func addRightsFlags(flags *pflag.FlagSet, rights *owners.Rights) {
	flags.StringVar(&rights.DefaultAccount, "default-service-account", "", "Act as this account for a HelmRelease that names none, as Flux's flag of this name does")
	flags.BoolVar(&rights.Unrestricted, "unrestricted", false, "Use unmoor's own rights for a HelmRelease with no account, because Flux acts as admin for it")
}

func (a *app) runController(ctx context.Context, o controller.Options) error {
	if err := checkControllerFlags(o); err != nil {
		return err
	}
	a.unbounded.Store(true)
	a.stopTime.Store(int64(drain.StopBound + o.DrainTimeout))
	s, err := a.connectToWrite(ctx)
	if err != nil {
		return err
	}
	o.Namespace = s.namespace
	logger := logr.FromSlogHandler(slog.NewJSONHandler(a.Err, &slog.HandlerOptions{Level: slog.Level(-a.verbosity)}))
	config, err := a.restConfig()
	if err != nil {
		return err
	}
	return controller.Run(ctx, config, o, logger)
}

func checkControllerFlags(o controller.Options) error {
	switch {
	case o.DrainTimeout <= 0:
		return fmt.Errorf("--drain-timeout is %s; it must be more than zero", o.DrainTimeout)
	case o.FenceTimeout <= 0:
		return fmt.Errorf("--fence-timeout is %s; it must be more than zero", o.FenceTimeout)
	case o.OlderThan < 0:
		return fmt.Errorf("--older-than is %s; it must be zero or more", o.OlderThan)
	case o.MaxJobs < 1:
		return fmt.Errorf("--max-uninstall-jobs is %d; it must be at least 1", o.MaxJobs)
	case o.LeaseDuration < minLease:
		return fmt.Errorf("--leader-elect-lease-duration is %s; it must be at least %s", o.LeaseDuration, minLease)
	case o.Lease == "":
		return errors.New("--leader-elect-resource-name is empty; it must name a Lease")
	case o.Rights.Unrestricted && o.Rights.DefaultAccount != "":
		return fmt.Errorf("--unrestricted and --default-service-account=%s contradict each other", o.Rights.DefaultAccount)
	}
	return cmp.Or(
		checkName("default-service-account", o.Rights.DefaultAccount), checkName("uninstaller", o.Uninstaller),
		checkName("own-release", o.OwnRelease), checkName("leader-elect-resource-name", o.Lease),
		checkAddress("metrics-bind-address", o.MetricsAddress), checkAddress("health-probe-bind-address", o.ProbeAddress),
	)
}

func checkName(flag, name string) error {
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("--%s is %q, which cannot be the name of an object", flag, name)
	}
	return nil
}

func checkAddress(flag, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil && address != "0" {
		return fmt.Errorf("--%s is %q; it takes [HOST]:PORT, or 0 for none", flag, address)
	}
	return nil
}
