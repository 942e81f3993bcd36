package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func playground(ctx context.Context, e *cluster.Env) {
	fmt.Println("\nBreaking things.")
	lockRelease(e.CreateNamespace("shop"))
	wedgeHelmRelease(e.CreateNamespace("apps"))
	e.CreateNamespace("tenant").Helm("install", "blog", e.ChartOf(cluster.Claim("posts"), cluster.ConfigMap("settings"))).OK()
	installOperator(e.CreateNamespace("operators")).Create(e.CreateNamespace("team"), "theirs", operator.Spec{})
	abandon(e.CreateNamespace("stuck"))

	path := ""
	for _, binary := range []binaries.Binary{binaries.Unmoor, binaries.Helm, binaries.Kubectl} {
		found, err := binary.Path()
		e.Check(err)
		path += filepath.Dir(found) + ":"
	}
	fmt.Printf(`
The playground is ready. In another terminal:

  export KUBECONFIG=%s
  export PATH=%s$PATH

  unmoor scan -A --older-than=0s
  unmoor why namespace/stuck
  unmoor recover release/web -n shop --assume-dead
  unmoor recover helmrelease/web -n apps
  unmoor delete release/db -n operators
  unmoor delete namespace/tenant --keep-data

Ctrl-C here stops the cluster and removes it.
`, e.Kubeconfig, path)
	<-ctx.Done()
}

// abandon uninstalls an operator from under its Widget, and deletes the namespace.
func abandon(e *cluster.Env) {
	installOperator(e)
	e.Helm("uninstall", "db").OK()
	strand(e)
}
