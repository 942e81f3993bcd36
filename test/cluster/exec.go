package cluster

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
	"github.com/unmoor-dev/unmoor/test/cluster/process"
)

// Exec runs a binary as the process of a container, for a Program, and returns its exit status.
// It passes on SIGTERM and SIGKILL and makes the HTTP readiness probe. The value of each
// --*-bind-address flag moves to a free loopback port, which Node.Address tells.
func (c *Cluster) Exec(ctx context.Context, container *node.Container, binary binaries.Binary, args ...string) int {
	running, err := c.startIn(container, binary, args)
	if err != nil {
		const cannotStart = 128
		fmt.Fprintln(container.Log, err)
		return cannotStart
	}
	defer context.AfterFunc(ctx, func() { running.Signal(syscall.SIGTERM) })()
	for ready := false; ; {
		var probe <-chan time.Time
		if !ready {
			probe = time.After(100 * time.Millisecond)
		}
		select {
		case <-running.Done():
			return running.Wait()
		case <-container.Killed:
			running.Signal(syscall.SIGKILL)
			return running.Wait()
		case <-probe:
			if ready = c.probe(container); ready {
				container.SetReady(true)
			}
		}
	}
}

func (c *Cluster) startIn(container *node.Container, binary binaries.Binary, args []string) (*process.Process, error) {
	path, err := binary.Path()
	if err != nil {
		return nil, err
	}
	if args, err = rebind(container, args); err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = container.Dir, container.Log, container.Log
	cmd.Env = []string{"HOSTNAME=" + container.Pod.Name}
	for name, value := range container.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	// Last, so that no path of the container's own file system is taken for one of this machine's.
	cmd.Env = append(cmd.Env, Environment(container.Dir, container.Kubeconfig)...)
	return c.Plane.Processes.Start(cmd)
}

func rebind(container *node.Container, args []string) ([]string, error) {
	args = slices.Clone(args)
	for i, arg := range args {
		flag, address, inline := strings.Cut(arg, "=")
		if !strings.HasSuffix(flag, "-bind-address") || !inline && i+1 == len(args) {
			continue
		}
		if !inline {
			address = args[i+1]
		}
		_, port, _ := net.SplitHostPort(address)
		number, err := strconv.Atoi(port)
		if err != nil { // "0" turns the listener off, and anything else is the program's to refuse.
			continue
		}
		if address, err = process.FreeAddress(); err != nil {
			return nil, err
		}
		container.Publish(number, address)
		if inline {
			args[i] = flag + "=" + address
		} else {
			args[i+1] = address
		}
	}
	return args, nil
}

func (c *Cluster) probe(container *node.Container) bool {
	probe := container.Spec.ReadinessProbe
	if probe == nil || probe.HTTPGet == nil {
		return true
	}
	port := probe.HTTPGet.Port.IntValue()
	for _, declared := range container.Spec.Ports {
		if declared.Name != "" && declared.Name == probe.HTTPGet.Port.StrVal {
			port = int(declared.ContainerPort)
		}
	}
	address := c.Node.Address(container.Pod.UID, port)
	if address == "" {
		return false
	}
	response, err := (&http.Client{Timeout: time.Second}).Get("http://" + address + probe.HTTPGet.Path)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}
