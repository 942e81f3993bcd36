package controlplane

import (
	"context"
	"syscall"

	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

// RestartAPIServer kills kube-apiserver, calls whileDown, and returns once a new one is ready at the same address.
// Nothing else may use the cluster meanwhile.
func (p *Plane) RestartAPIServer(ctx context.Context, whileDown func()) error {
	p.apiServer.Signal(syscall.SIGKILL)
	p.apiServer.Wait()
	whileDown()
	return p.startAPIServer(ctx)
}

func (p *Plane) startAPIServer(ctx context.Context) (err error) {
	if p.apiServer, err = p.launch(binaries.APIServer, p.apiServerArgs); err != nil {
		return err
	}
	return p.awaitReady(ctx, p.etcd, p.apiServer)
}
