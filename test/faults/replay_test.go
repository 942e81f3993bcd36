package faults

import (
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

const (
	// mostTries is the bound on how often one run may try one write, whatever the server answers.
	mostTries = 100
	// triesPerSecond is added for each second of a drain or a sweep, which try until their time is up.
	triesPerSecond = 10
	// controllersTime is how long a controller, which never gives up, is held to that bound.
	controllersTime = 10 * time.Second
)

// A model is a flow's clean run.
type model struct {
	recording
	end state
}

func record(t cluster.T, f flow) model {
	t.Helper()
	s := newStage(t, f)
	run, seen := s.run(fault{})
	if run.OK(); len(seen.writes) == 0 {
		t.Fatalf("the flow has no write: %s", run)
	}
	s.settle()
	clean := model{seen, s.state()}
	s.check()
	s.wantNothingLeftToDo()
	return clean
}

// replay runs a flow under a fault, and returns what the proxy saw of that run.
func replay(t cluster.T, f flow, clean model, trouble fault) recording {
	t.Helper()
	s := newStage(t, f)
	run, seen := s.run(trouble)
	if seen.mostTries > mostTries+triesPerSecond*int(s.window.Seconds()) {
		t.Errorf("one write was tried %d times by %s", seen.mostTries, run)
	}
	finished := s.finished(run)
	if !finished && (trouble.passing && !s.helmWrites || seen.struck == 0) {
		t.Errorf("the fault would have passed, but it stopped %s", run)
	}
	s.dismissReplacement(clean.end, finished)

	last := run
	if !finished {
		s.idle()
		if last, _ = s.run(fault{}); last.Code != 0 && !foundNothing(last) {
			t.Fatalf("the job was not finished by %s\nafter %s", last, run)
		}
	}
	// A teardown has nothing to settle, so its word is checked against the cluster as it is at this moment.
	s.settle()
	if diff := s.state().diff(clean.end); len(diff) > 0 {
		t.Fatalf("the end state is not the clean run's:\n%s\nfirst run: %s\nlast run: %s", strings.Join(diff, "\n"), run, last)
	}
	s.check()
	s.wantNothingLeftToDo()
	return seen
}

// run runs the flow's command once under a fault, which may be the zero value.
func (s *stage) run(trouble fault) (*cluster.Result, recording) {
	s.T.Helper()
	p := newProxy(s, trouble.inject)
	s.terminated.Store(false)
	command := s.WithProxy(func(apiServer http.Handler) http.Handler { return s.view(p.wrap(apiServer)) }).Start(s.program, s.args...)
	if s.done != nil {
		s.terminate(command, p, trouble)
	}
	select {
	case <-p.halted:
		command.Signal(syscall.SIGKILL)
	case <-command.Done():
	}
	return command.Wait(), p.recording()
}

// terminate sends a controller SIGTERM once it has done the job, or has had its time with a fault that lasts.
func (s *stage) terminate(controller *cluster.Command, p *proxy, trouble fault) {
	s.T.Helper()
	var struck time.Time
	ended := s.Poll(func() bool {
		if struck.IsZero() && p.recording().struck > 0 {
			struck = time.Now()
		}
		return p.isHalted() || !controller.Running() || !trouble.passing && !struck.IsZero() && time.Since(struck) > controllersTime ||
			strings.Contains(controller.Output(), `"Watching"`) && s.done()
	})
	if !ended {
		s.T.Fatalf("the controller never did the job:\n%s", controller.Output())
	}
	if !p.isHalted() {
		s.terminated.Store(true)
		controller.Signal(syscall.SIGTERM)
	}
}

// finished reports whether a run says that the job is done. A controller says nothing, but that its drain worked.
func (s *stage) finished(run *cluster.Result) bool {
	if s.done != nil {
		return run.Code == 0 && strings.Contains(run.Output(), `"Drained"`) && s.done()
	}
	return run.Code == 0 || strings.Contains(run.Output(), "Gone, and confirmed")
}

func (s *stage) wantNothingLeftToDo() {
	s.T.Helper()
	if run, _ := s.run(fault{}); run.WroteNothing().Code != 0 && !foundNothing(run) {
		s.T.Errorf("with the job done, want success or a missing target from %s", run)
	}
}

// foundNothing reports whether a run ended because its target is not there, as it may when an earlier one finished.
func foundNothing(run *cluster.Result) bool {
	return run.Code == 1 && strings.Contains(run.Stderr, "not found")
}
