// Command demo shows unmoor at work on a throwaway cluster, and checks each result that it shows.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

const standIns = `The control plane is real: etcd, kube-apiserver and kube-controller-manager, on loopback. So are helm and kubectl.
The node, the operator and Flux's controller are stand-ins, and no container runs.`

func main() {
	play := flag.Bool("playground", false, "leave a cluster with broken things running, until Ctrl-C")
	picture := flag.String("picture", "", "draw the output of why and delete into this SVG `file`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	scenes := demo
	switch {
	case *play:
		scenes = func(e *cluster.Env) { playground(ctx, e) }
	case *picture != "":
		scenes = func(e *cluster.Env) { draw(e, *picture) }
	}
	err := run(ctx, scenes, *play)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, scenes func(*cluster.Env), endsOnInterrupt bool) error {
	fmt.Println("Building unmoor and starting a cluster.")
	if _, err := binaries.Unmoor.Path(); err != nil {
		return err
	}
	c, err := cluster.Start(ctx, cluster.Options{})
	if err != nil {
		return err
	}
	fmt.Println(standIns)
	done := make(chan error, 1)
	go func() { done <- cluster.Script("demo", func(t cluster.T) { scenes(c.Env(t)) }) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		if !endsOnInterrupt {
			err = errors.New("interrupted")
		}
	}
	return errors.Join(err, c.Stop())
}
