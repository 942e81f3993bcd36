package argo

import (
	"context"
	"net"
	"os/exec"
	"path/filepath"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
	"github.com/unmoor-dev/unmoor/test/cluster/process"
)

// startReal starts Redis and the repository server on loopback, and returns the program of the real controller.
func startReal(e *cluster.Env, path string) node.Program {
	e.T.Helper()
	port := func() string {
		address, err := process.FreeAddress()
		e.Check(err)
		_, number, _ := net.SplitHostPort(address)
		return number
	}
	redis, repositories, metrics := port(), port(), port()
	as := func(name string, find func() (string, error), args ...string) node.Program {
		return func(ctx context.Context, container *node.Container) int {
			container.Env["ARGOCD_BINARY_NAME"], container.Env["ARGOCD_FAKE_IN_CLUSTER"], container.Env["ARGOCD_GPG_ENABLED"] = name, "true", "false"
			container.Env["ARGOCD_PLUGINSOCKFILEPATH"], container.Env["ARGOCD_ASK_PASS_SOCK"] = container.Dir, filepath.Join(container.Dir, "ask")
			return e.Exec(ctx, container, binaries.Binary{Name: name, Path: find}, args...)
		}
	}
	argocd := func() (string, error) { return filepath.Abs(path) }
	e.Controller("argocd-redis", as("redis-server", func() (string, error) { return exec.LookPath("redis-server") }, "--bind", "127.0.0.1", "--port", redis, "--save", ""))
	e.Controller("argocd-repo-server", as("argocd-repo-server", argocd, "--address=127.0.0.1", "--port="+repositories, "--metrics-address=127.0.0.1",
		"--metrics-port="+port(), "--redis=127.0.0.1:"+redis, "--disable-tls", "--client-ca-path=", "--loglevel=warn"))
	e.Eventually("the repository server to listen", func() bool {
		connection, err := net.Dial("tcp", "127.0.0.1:"+repositories)
		return err == nil && connection.Close() == nil
	})
	return as(Controller, argocd, "--namespace="+Namespace, "--redis=127.0.0.1:"+redis, "--repo-server=127.0.0.1:"+repositories, "--repo-server-plaintext",
		"--metrics-port="+metrics, "--loglevel=warn")
}
