// Package controlplane runs a real etcd, kube-apiserver and kube-controller-manager on loopback.
//
// The API server dials nothing but etcd. An egress selector hands its other
// connections (webhooks, converters, aggregated APIs, the node) to this
// package, which joins them to loopback listeners or refuses them.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/process"
)

const startTimeout = 3 * time.Minute

// Options adjust a control plane. The zero value suits tests.
type Options struct {
	// NoBodies leaves request and response bodies out of the history, which a benchmark cannot afford.
	NoBodies bool
}

// A Plane is a running control plane.
type Plane struct {
	// Processes holds the servers, and anything else that must end with them.
	Processes *process.Group
	// History is the API server's record of requests.
	History *audit.Log

	options   Options
	address   string
	authority *authority
	egress    *http.Server
	routes    sync.Map // host name to loopback address

	mu          sync.Mutex
	controllers *server
	// apiServer is kept with its flags so that it can be started again.
	etcd, apiServer *server
	apiServerArgs   []string
}

// Start returns once the API server is ready.
func Start(ctx context.Context, options Options) (*Plane, error) {
	for attempt := 1; ; attempt++ {
		group, err := process.NewGroup()
		if err != nil {
			return nil, err
		}
		p := &Plane{Processes: group, options: options}
		if err = p.start(ctx); err == nil {
			return p, nil
		}
		err = errors.Join(err, p.Stop())
		// Someone else may take a port between our choosing it and the server binding it.
		if attempt == 3 || !strings.Contains(err.Error(), syscall.EADDRINUSE.Error()) {
			return nil, err
		}
	}
}

// Stop ends every process and removes the cluster's files.
func (p *Plane) Stop() error {
	if p.egress != nil {
		_ = p.egress.Close()
	}
	return p.Processes.Close()
}

func (p *Plane) path(name string) string { return filepath.Join(p.Processes.Dir, name) }

func (p *Plane) start(ctx context.Context) error {
	var addresses [3]string
	for i := range addresses {
		var err error
		if addresses[i], err = process.FreeAddress(); err != nil {
			return err
		}
	}
	p.address = addresses[0]
	if err := p.prepare(); err != nil {
		return err
	}
	var err error
	if p.etcd, err = p.launch(binaries.Etcd, p.etcdFlags("http://"+addresses[1], "http://"+addresses[2])); err != nil {
		return err
	}
	p.apiServerArgs = p.apiServerFlags("http://" + addresses[1])
	if err := p.startAPIServer(ctx); err != nil {
		return err
	}
	return p.RestartControllers()
}

// prepare makes all that the servers expect to find when they start.
func (p *Plane) prepare() (err error) {
	if p.authority, err = newAuthority(); err != nil {
		return err
	}
	serving, err := p.authority.issue("kube-apiserver", nil, "localhost")
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"ca.crt":      p.authority.certPEM,
		"serving.crt": serving,
		"shared.key":  p.authority.keyPEM,
		"audit.yaml":  []byte(audit.Policy(!p.options.NoBodies)),
		"egress.yaml": fmt.Appendf(nil, egressConfig, p.path("egress.sock")),
	} {
		if err := os.WriteFile(p.path(name), content, 0o600); err != nil {
			return err
		}
	}
	p.History = audit.NewLog(p.path("audit.log"))
	listener, err := net.Listen("unix", p.path("egress.sock"))
	if err != nil {
		return err
	}
	p.egress = serve(listener, http.HandlerFunc(p.tunnel))
	config, err := p.ConfigFor(audit.ControllerManagerUser, "system:masters", audit.BackgroundGroup)
	if err != nil {
		return err
	}
	return WriteKubeconfig(p.path("controllers.kubeconfig"), config, "")
}

// RestartControllers replaces kube-controller-manager with a new process.
func (p *Plane) RestartControllers() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.controllers != nil {
		p.controllers.Signal(syscall.SIGKILL)
		p.controllers.Wait()
	}
	p.controllers, err = p.launch(binaries.ControllerManager, p.controllerManagerFlags())
	return err
}

// ControllersFailure says why kube-controller-manager ended, or is nil while it runs.
func (p *Plane) ControllersFailure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.controllers.failure()
}

func (p *Plane) awaitReady(ctx context.Context, etcd, apiServer *server) error {
	config, err := p.ConfigFor("readiness", "system:masters", audit.BackgroundGroup)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if err := errors.Join(etcd.failure(), apiServer.failure()); err != nil {
			return err
		}
		if err = client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("kube-apiserver did not become ready: %w\n%s", err, apiServer.log.Tail(20))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

type server struct {
	*process.Process
	name string
	log  *process.Buffer
}

func (p *Plane) launch(binary binaries.Binary, flags []string) (*server, error) {
	path, err := binary.Path()
	if err != nil {
		return nil, err
	}
	s := &server{name: binary.Name, log: &process.Buffer{}}
	cmd := exec.Command(path, flags...)
	cmd.Stdout, cmd.Stderr = s.log, s.log
	// Nothing is inherited, least of all a proxy. Memory is cheaper here than CPU.
	cmd.Env = []string{"GOGC=300"}
	s.Process, err = p.Processes.Start(cmd)
	return s, err
}

func (s *server) failure() error {
	select {
	case <-s.Done():
		return fmt.Errorf("%s ended with status %d:\n%s", s.name, s.Wait(), s.log.Tail(20))
	default:
		return nil
	}
}
