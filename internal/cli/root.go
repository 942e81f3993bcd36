// Package cli is unmoor's command line: a file a command, with flags in and a report out.
package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/unmoor-dev/unmoor/internal/report"
)

// Process is what a run gets from the operating system.
type Process struct {
	// Args begins with the program's name.
	Args     []string
	In       io.Reader
	Out, Err io.Writer
	Getenv   func(string) string
}

// app is what all commands share.
type app struct {
	Process
	connection connection
	timeout    time.Duration
	output     string
	verbosity  int

	// out takes results in text, and is silent under -o json.
	out      *report.Printer
	progress *report.Progress
	// answered is whether a JSON document has been written.
	answered bool
	backstop
}

// Run runs one command and returns its exit status. The process has to exit then: it can start no other.
func Run(ctx context.Context, process Process) int {
	// client-go logs what unmoor reports itself, and does not clean it.
	klog.SetLogger(logr.Discard())
	a := &app{Process: process, progress: report.NewProgress(process.Err), backstop: backstop{expired: make(chan struct{})}}
	root := a.rootCommand()
	root.SetArgs(a.arguments())
	defer endPlugins(descendants("self", nil))
	return a.backstop.run(ctx, process.Err, func() int {
		err := root.ExecuteContext(ctx)
		a.progress.Done()
		return a.exitStatus(err)
	})
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "unmoor",
		Short: "Repair stuck deployments, delete them in a safe order, and put them back",
		Long: `unmoor repairs what is stuck under Helm, Flux, Argo CD and k3s. It deletes it in a
safe order, proves that it is gone, and can put it back.

Exit status: 0 done; 1 usage or connection error; 2 something is stuck, failed,
timed out or unverified; 3 refused, with nothing changed; 4 nothing wrong was
seen, but not everything could be seen.

Every command takes all of kubectl's connection flags, and Helm's HELM_* variables.`,
		Version:           buildVersion(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return a.prepare() },
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.DurationVar(&a.timeout, "timeout", 5*time.Minute, "Give up after this long; time spent at a prompt does not count")
	flags.StringVarP(&a.output, "output", "o", "text", "Output format: text or json")
	flags.CountVarP(&a.verbosity, "verbose", "v", "Name every object instead of counting; twice, also log each request")
	a.connection.addFlags(flags)
	root.AddCommand(append(a.commands(), a.versionCommand())...)
	a.addCompletions(root)
	a.nameProgram(root)
	return root
}

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.recoverCommand(),
		a.deleteCommand(),
		a.restoreCommand(),
		a.forgetCommand(),
		a.scanCommand(),
		a.whyCommand(),
		a.checkCommand(),
		a.waitCommand(),
		a.unblockCommand(),
		a.controllerCommand(),
		a.sweepCommand(),
		a.uninstallJobCommand(),
	}
}

func (a *app) prepare() error {
	switch a.output {
	case "text":
		a.out = report.NewPrinter(a.Out)
	case "json":
		a.out = report.NewPrinter(io.Discard)
	default:
		return fmt.Errorf("--output is %q; it takes text or json", a.output)
	}
	a.out.Verbose = a.verbosity > 0
	if a.timeout <= 0 {
		return fmt.Errorf("--timeout is %s; it must be more than zero", a.timeout)
	}
	a.expireAfter(a.timeout)
	return nil
}

// bounded returns a context that ends after --timeout.
func (a *app) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, a.timeout)
}
