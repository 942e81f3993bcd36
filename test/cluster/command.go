package cluster

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/process"
)

// commandTimeout outlasts Helm's and unmoor's own default, so that their report is the one seen.
const commandTimeout = 6 * time.Minute

// Unmoor runs the binary built from this checkout, to its end.
// Every run is held to package invariants; see Tolerating.
func (e *Env) Unmoor(args ...string) *Result { e.T.Helper(); return e.StartUnmoor(args...).Wait() }

// Helm runs Helm 4 to its end.
func (e *Env) Helm(args ...string) *Result { e.T.Helper(); return e.StartHelm(args...).Wait() }

// Helm3 runs Helm 3 to its end.
func (e *Env) Helm3(args ...string) *Result {
	e.T.Helper()
	return e.Start(binaries.Helm3, args...).Wait()
}

// Kubectl runs kubectl to its end.
func (e *Env) Kubectl(args ...string) *Result {
	e.T.Helper()
	return e.Start(binaries.Kubectl, args...).Wait()
}

// StartUnmoor starts unmoor in the background.
func (e *Env) StartUnmoor(args ...string) *Command {
	e.T.Helper()
	return e.Start(binaries.Unmoor, args...)
}

// StartHelm starts Helm 4 in the background.
func (e *Env) StartHelm(args ...string) *Command {
	e.T.Helper()
	return e.Start(binaries.Helm, args...)
}

// A Command is a program that has been started. The end of the test kills it.
type Command struct {
	*process.Process
	Credentials

	env            *Env
	name           string
	args           []string
	stdout, stderr process.Buffer
	result         *Result
	// keyboard is its terminal's other side, if it has one.
	keyboard io.Writer
	// ended is when the program ended, which may be long before the test asks.
	ended time.Time
	// trailing is the work that can outlast the program: noting its end, and the copy from a terminal.
	trailing sync.WaitGroup
}

// Start starts any program, with credentials of its own and nothing of the caller's environment but PATH.
func (e *Env) Start(binary binaries.Binary, args ...string) *Command {
	e.T.Helper()
	path, err := binary.Path()
	e.Check(err)
	c := &Command{Credentials: e.Credentials(), env: e, name: binary.Name, args: args}
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = e.Home, &c.stdout, &c.stderr
	cmd.Env = append(Environment(e.Home, c.Kubeconfig), e.variables...)
	if binary.Name != binaries.Unmoor.Name && !e.options.NoBodies {
		cmd.Env = append(cmd.Env, "GOGC=800") // It saves CPU. What is under test, or in a benchmark, keeps the default.
	}
	if e.stdin != "" {
		cmd.Stdin = strings.NewReader(e.stdin)
	}
	if e.columns > 0 {
		defer c.attachTerminal(cmd)()
	}
	c.Process, err = e.Plane.Processes.Start(cmd)
	e.Check(err)
	c.trailing.Go(func() { <-c.Done(); c.ended = time.Now() })
	e.T.Cleanup(func() { c.Kill() })
	return c
}

// Environment returns variables that confine a program to one directory and one kubeconfig.
func Environment(home, kubeconfig string) []string {
	variables := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "KUBECONFIG=" + kubeconfig}
	for name, dir := range map[string]string{
		"XDG_CACHE_HOME": "cache", "XDG_CONFIG_HOME": "config", "XDG_DATA_HOME": "data", "XDG_STATE_HOME": "state",
		"HELM_CACHE_HOME": "cache/helm", "HELM_CONFIG_HOME": "config/helm", "HELM_DATA_HOME": "data/helm",
	} {
		variables = append(variables, name+"="+filepath.Join(home, dir))
	}
	return variables
}

func (c *Command) String() string { return strings.Join(append([]string{c.name}, c.args...), " ") }

// Output returns standard output and then standard error, so far.
func (c *Command) Output() string { return c.stdout.String() + c.stderr.String() }

// Running reports whether the program has yet to end.
func (c *Command) Running() bool {
	select {
	case <-c.Done():
		return false
	default:
		return true
	}
}

// Await is Env.Eventually, but fails at once, with the output, if the program ends first.
func (c *Command) Await(what string, holds func() bool) {
	c.env.T.Helper()
	c.env.Eventually(what, func() bool {
		c.env.T.Helper()
		running := c.Running()
		if holds() {
			return true
		}
		if !running {
			c.env.T.Fatalf("ended while the test waited for %s: %s", what, c.Wait())
		}
		return false
	})
}

// AwaitOutput waits until either stream has text.
func (c *Command) AwaitOutput(text string) {
	c.env.T.Helper()
	c.Await(fmt.Sprintf("%s to print %q", c, text), func() bool { return strings.Contains(c.Output(), text) })
}

// Requests returns every request of this run so far, reads included.
func (c *Command) Requests() audit.Requests { c.env.T.Helper(); return c.env.RequestsBy(c.Actor) }

// Writes returns every write that this run has attempted, dry runs aside.
func (c *Command) Writes() audit.Requests { c.env.T.Helper(); return c.Requests().Writes() }

// Kill sends SIGKILL and waits.
func (c *Command) Kill() *Result {
	c.env.T.Helper()
	c.Signal(syscall.SIGKILL)
	return c.Wait()
}

// Wait waits for the program to end, with any status.
func (c *Command) Wait() *Result {
	c.env.T.Helper()
	if c.result != nil {
		return c.result
	}
	select {
	case <-c.Done():
	case <-time.After(commandTimeout):
		c.env.T.Fatalf("%s still runs after %s:\n%s", c, commandTimeout, c.Output())
	}
	c.trailing.Wait()
	c.result = &Result{Command: c, Code: c.Process.Wait(), Stdout: c.stdout.String(), Stderr: c.stderr.String()}
	c.result.checkInvariants()
	return c.result
}

// A Result is a Command that has ended.
type Result struct {
	*Command
	// Code is the exit status, or 128 plus the number of a fatal signal.
	Code           int
	Stdout, Stderr string
}

func (r *Result) String() string {
	return fmt.Sprintf("%s\nexit status %d\n--- stdout\n%s--- stderr\n%s", r.Command, r.Code, r.Stdout, r.Stderr)
}

// OK stops the test unless the exit status is 0.
func (r *Result) OK() *Result { r.env.T.Helper(); return r.Exits(0) }

// Exits stops the test unless the exit status is code.
func (r *Result) Exits(code int) *Result {
	r.env.T.Helper()
	if r.Code != code {
		r.env.T.Fatalf("want exit status %d from %s", code, r)
	}
	return r
}

// Says fails the test unless each text is on one of the two streams.
func (r *Result) Says(texts ...string) *Result {
	r.env.T.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Output(), text) {
			r.env.T.Errorf("want %q in the output of %s", text, r)
		}
	}
	return r
}

// Omits fails the test if any text is on either stream.
func (r *Result) Omits(texts ...string) *Result {
	r.env.T.Helper()
	for _, text := range texts {
		if strings.Contains(r.Output(), text) {
			r.env.T.Errorf("want no %q in the output of %s", text, r)
		}
	}
	return r
}

// WroteNothing fails the test if the run attempted any write.
func (r *Result) WroteNothing() *Result {
	r.env.T.Helper()
	if writes := r.Writes(); len(writes) > 0 {
		r.env.T.Errorf("want no writes, got:\n%sfrom %s", writes, r)
	}
	return r
}

// JSON decodes standard output, which must be one document.
func (r *Result) JSON(into any) {
	r.env.T.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		r.env.T.Fatalf("standard output is not one JSON document (%v): %s", err, r)
	}
}
