// Package process starts child processes that cannot outlive their parent,
// however the parent ends.
package process

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// Both guards block on a pipe that only this process can write to. The kernel
// closes it when this process ends, also by SIGKILL, on Linux and macOS alike.
const (
	anchorScript  = `read -r _; kill -s KILL 0`
	janitorScript = `read -r _; sleep 1; rm -rf -- "$1"`
)

// A Group is a set of child processes and a scratch directory. Both go when
// the Group is closed or this process ends.
type Group struct {
	// Dir is the scratch directory.
	Dir string

	anchor, janitor *exec.Cmd
	lifeline        *os.File

	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

// NewGroup makes an empty Group.
func NewGroup() (*Group, error) {
	dir, err := os.MkdirTemp("", "unmoor-")
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	defer r.Close()
	g := &Group{
		Dir:      dir,
		lifeline: w,
		anchor:   exec.Command("/bin/sh", "-c", anchorScript),
		janitor:  exec.Command("/bin/sh", "-c", janitorScript, "janitor", dir),
	}
	for _, guard := range []*exec.Cmd{g.anchor, g.janitor} {
		guard.Stdin = r
		guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		if err := guard.Start(); err != nil {
			return nil, errors.Join(fmt.Errorf("starting a process guard: %w", err), w.Close(), os.Remove(dir))
		}
	}
	return g, nil
}

// Start runs cmd as a member of the Group. So are its own children.
func (g *Group) Start(cmd *exec.Cmd) (*Process, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, fmt.Errorf("starting %s: the process group is closed", cmd.Path)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.anchor.Process.Pid}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	g.running.Go(func() {
		_ = cmd.Wait() // Wait reports the outcome, from ProcessState.
		close(p.done)
	})
	return p, nil
}

// Close kills every member, waits for them, and removes the directory.
func (g *Group) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	g.closed = true
	err := errors.Join(g.janitor.Process.Kill(), g.lifeline.Close())
	_, _ = g.janitor.Wait(), g.anchor.Wait() // Both end by SIGKILL.
	g.running.Wait()
	return errors.Join(err, os.RemoveAll(g.Dir))
}

// A Process is a member of a Group.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Done is closed once the process has ended and its output is complete.
func (p *Process) Done() <-chan struct{} { return p.done }

// Signal sends sig, unless the process has already ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Wait returns the exit status as a shell gives it: 128 plus the number of a fatal signal.
func (p *Process) Wait() int {
	if status, ok := p.State().Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.State().ExitCode()
}

// State waits for the end and returns the system's account of it, with CPU time and peak memory.
func (p *Process) State() *os.ProcessState {
	<-p.done
	return p.cmd.ProcessState
}

// FreeAddress returns a loopback address that nothing listened on a moment ago.
func FreeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}
