package uninstalljob

import (
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/manager"
)

// Action is what to do about the fence on an owner that is being deleted.
type Action int

// The actions. After the last three the fence comes off.
const (
	// AwaitOthers waits for the manager or a running Job, whose progress shows on a watch.
	AwaitOthers Action = iota
	// LookAgain waits for what no watch tells of.
	LookAgain
	// HandOver leaves the fence to the next leader.
	HandOver
	StartJob
	// Confirm is for a unit that is confirmed gone.
	Confirm
	// Yield is for a unit that a new owner has.
	Yield
	// LetGo is for a unit that is not confirmed gone. It needs a Warning.
	LetGo
)

// Situation is all that bears on a fence. The functions read, so they are called only if their answer is needed.
type Situation struct {
	Owner manager.Owner
	Job   Phase
	// Over says why the fence has to come off now, whatever is left. It is empty while there is time.
	Over string
	// Stranded is whether the owner's namespace is being deleted, so that an account or a kubeconfig cannot be made again.
	Stranded bool
	// NextLeader is whether another process is going to look after the fence.
	NextLeader bool
	// Stopping is whether this process will start no Job, as is plain to whoever stops it.
	Stopping bool

	// Successor returns the owner that has taken an owner's unit.
	Successor func(manager.Owner) (manager.Owner, bool)
	Remains   func() Remains
	// Obstacle says why no Job may finish the uninstall, if none may.
	Obstacle func() string
}

// Decision is an action, and the reason for it.
type Decision struct {
	Action Action
	Why    string
	// Owner names the unit that the decision is about, which may be one that the owner named earlier.
	Owner manager.Owner
	// Left is what was found of it.
	Left State
}

// DecideFence is the one decision on when a fence comes off: when the unit is confirmed gone, when nobody is going to
// remove it, or when the time is up.
func DecideFence(s Situation) Decision {
	o := s.Owner
	finished := o.Suspended || o.Abandoned()
	if s.Over == "" && !finished {
		return Decision{Action: AwaitOthers, Owner: o, Why: fmt.Sprintf("%s has not finished with it", o.Manager)}
	}
	if decision, taken := yield(s, o); taken {
		return decision
	}
	if s.Over == "" && s.Job == Running {
		return Decision{Action: AwaitOthers, Owner: o, Why: "its uninstall Job is still running"}
	}
	remains := s.Remains()
	if remains.Former != nil {
		o = *remains.Former
		if decision, taken := yield(s, o); taken {
			return decision
		}
	}
	decide := func(action Action, why string) Decision { return Decision{action, why, o, remains.State} }
	switch {
	// unmoor's own Job succeeds only once it has seen, with its wider rights, that the unit is gone.
	case remains.State == Gone, remains.State == Unverified && s.Job == Succeeded:
		return decide(Confirm, "")
	case s.NextLeader && remains.State == Present:
		return decide(HandOver, remains.Why)
	case s.Over != "":
		return decide(LetGo, s.Over+", and "+remains.Why)
	case remains.Former != nil, s.Stopping && remains.State == Present && !o.Suspended:
		return decide(LetGo, remains.Why)
	case s.Job == Failed && remains.State == Unverified && !remains.MayPass:
		return decide(LetGo, "its uninstall Job could not confirm that it is gone, and "+remains.Why)
	case s.Stranded && !remains.MayPass && (s.Job == Failed || remains.State == Unreadable):
		return decide(LetGo, "its namespace is being deleted, so nothing can finish the uninstall, and "+remains.Why)
	case s.Job == Failed, remains.State == Unreadable, remains.MayPass:
		return decide(LookAgain, remains.Why)
	}
	switch obstacle := s.Obstacle(); {
	case obstacle == "":
		return decide(StartJob, remains.Why)
	case remains.State == Leaving:
		return decide(LookAgain, remains.Why)
	case o.Suspended:
		return decide(LetGo, obstacle+", and "+remains.Why)
	default:
		return decide(LetGo, fmt.Sprintf("%s has finished, %s, and %s", o.Manager, remains.Why, obstacle))
	}
}

// yield is for a unit that a newer owner's manager may be at work on, so that nothing may remove it.
func yield(s Situation, o manager.Owner) (Decision, bool) {
	other, taken := s.Successor(o)
	if taken && !other.Active() {
		return Decision{LetGo, fmt.Sprintf("%s names it too, though %s has done nothing for that one yet", other.Ref, other.Manager), o, Present}, true
	}
	return Decision{Yield, fmt.Sprintf("%s stays, because %s has it too", o.Release(), other.Ref), o, Present}, taken
}
