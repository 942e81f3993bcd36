// Command unmoor gets what was deployed to Kubernetes out of stuck states, deletes it in a safe order, proves that it is
// gone, and can put it back.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // The same auth providers as kubectl.

	"github.com/unmoor-dev/unmoor/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop. A second one ends the process, which is safe at any step.
	context.AfterFunc(ctx, stop)
	// A reader that leaves early, such as head, must not stop a teardown.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(cli.Run(ctx, cli.Process{Args: os.Args, In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Getenv: os.Getenv}))
}
