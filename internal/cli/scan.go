package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
)

type scanFlags struct {
	allNamespaces, remote bool
	olderThan             time.Duration
}

type scanDocument struct {
	report.Header
	// Namespace is empty for the whole cluster.
	Namespace string `json:"namespace,omitempty"`
	diagnose.Report
}

func (a *app) scanCommand() *cobra.Command {
	var f scanFlags
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "List what is stuck or leaked, each with its fix",
		Long: `List wedged releases, stuck deletions and leaks, each with its causes and its
fix. With -A that includes what belongs to no namespace, such as dead webhooks
and APIServices. Notes list what still costs money or grants rights, and do not
change the exit status. Nothing is changed.

Exit status: 0 nothing was found; 2 something was; 4 nothing was found, but not
everything could be seen.`,
		Example: `  unmoor scan -n shop
  unmoor scan -A --older-than 15m -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("scan takes no target; give a namespace with -n, or use unmoor why " + args[0])
			}
			if f.olderThan < 0 {
				return fmt.Errorf("--older-than is %s; it must be zero or more", f.olderThan)
			}
			ctx, cancel := a.bounded(cmd.Context())
			defer cancel()
			return a.scan(ctx, f)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "Scan the whole cluster")
	flags.DurationVar(&f.olderThan, "older-than", diagnose.DefaultOlderThan, "Only note what began more recently than this")
	flags.BoolVar(&f.remote, "remote", false, "Follow HelmReleases into the clusters that their kubeConfig names")
	return cmd
}

func (a *app) scan(ctx context.Context, f scanFlags) error {
	s, err := a.connect(ctx)
	if err != nil {
		return err
	}
	namespace, subject := s.namespace, "namespace "+s.namespace
	if f.allNamespaces {
		namespace, subject = "", s.where
	}
	a.progress.Status("Scanning " + subject)
	options := s.diagnosisOptions()
	options.OlderThan, options.Remote = f.olderThan, f.remote
	diagnosis, err := diagnose.Scan(ctx, s.Client, namespace, options)
	if err != nil {
		return err
	}
	// A misspelt namespace is empty, and must not pass for a healthy one.
	if ref := object.NewRef(object.Namespace, "", namespace); namespace != "" && diagnosis.State == diagnose.Clear {
		if _, err := s.GetMeta(ctx, ref); errors.Is(err, cluster.ErrAbsent) {
			return s.notFound(ctx, ref)
		}
	}
	exit := a.printDiagnosis(" in "+subject, diagnosis)
	return finish(a, scanDocument{report.NewHeader("Scan"), namespace, diagnosis}, exit)
}
