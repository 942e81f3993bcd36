package faults

import (
	"strings"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// mostTries is the bound on how often one run may try one write, whatever the server answers.
const mostTries = 64

// A model is a flow's clean run.
type model struct {
	recording
	end state
}

func record(t cluster.T, f flow) model {
	t.Helper()
	s := newStage(t, f)
	run, seen := s.runUnder(fault{})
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
	run, seen := s.runUnder(trouble)
	if seen.mostTries > mostTries {
		t.Errorf("one write was tried %d times by %s", seen.mostTries, run)
	}
	finished := run.Code == 0 || strings.Contains(run.Output(), "Gone, and confirmed")
	if !finished && (trouble.passing && !s.helmWrites || seen.struck == 0) {
		t.Errorf("the fault would have passed, but it stopped %s", run)
	}
	s.dismissReplacement(clean.end, finished)

	last := run
	if !finished {
		s.idle()
		if last = s.run(s.Env, nil); last.Code != 0 && !foundNothing(last) {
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

func (s *stage) runUnder(trouble fault) (*cluster.Result, recording) {
	s.T.Helper()
	p := newProxy(s)
	p.inject = trouble.inject
	run := s.run(s.WithProxy(p.wrap), p.halted)
	return run, p.recording()
}

// run runs the flow's command to its end, or until it is to be killed.
func (s *stage) run(e *cluster.Env, halted <-chan struct{}) *cluster.Result {
	s.T.Helper()
	command := e.Start(s.program, s.args...)
	select {
	case <-halted:
		return command.Kill()
	case <-command.Done():
		return command.Wait()
	}
}

func (s *stage) wantNothingLeftToDo() {
	s.T.Helper()
	if run := s.run(s.Env, nil).WroteNothing(); run.Code != 0 && !foundNothing(run) {
		s.T.Errorf("with the job done, want success or a missing target from %s", run)
	}
}

// foundNothing reports whether a run ended because its target is not there, as it may when an earlier one finished.
func foundNothing(run *cluster.Result) bool {
	return run.Code == 1 && strings.Contains(run.Stderr, "not found")
}
