package wait

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// sighting is what is kept of one version of an object. Bodies are dropped as
// soon as they are judged.
type sighting struct {
	Verdict
	// finished marks a verdict that is an outcome, and so outlives the object.
	finished   bool
	uid        types.UID
	version    string
	finalizers []string
	// pods selects the Pods that may explain an unmet verdict.
	pods labels.Selector
}

// entry is the state machine of one object. One worker owns it at a time, and
// its methods do no I/O.
type entry struct {
	index  int
	status Status
	// uid is the incarnation waited for; empty follows the name.
	uid types.UID
	// version is the last at which the object is known to have existed.
	version string
	// last is the latest sighting, if any.
	last *sighting
	// answered is set by the first successful read; closed, once no read can
	// change the status.
	answered, closed bool
}

// replacedBy reports whether a sighting is of a namesake.
func (e *entry) replacedBy(s *sighting) bool { return e.uid != "" && e.uid != s.uid }

func (e *entry) see(condition Condition, s *sighting) {
	switch {
	case e.closed:
		return
	case e.replacedBy(s):
		e.vanish(condition, "replaced by a new object of the same name")
		return
	case condition == Deleted || condition == Hooks:
		e.uid = s.uid
	}
	e.answered, e.last, e.version = true, s, s.version
	e.closed = condition == Hooks && s.finished
	e.set(Present, s.Verdict, s.finalizers)
}

// miss records a live read that did not return the object.
func (e *entry) miss(condition Condition) {
	switch {
	case e.closed:
	case e.last != nil:
		e.vanish(condition, "deleted")
	case condition == Deleted:
		e.vanish(condition, "already gone")
	case e.uid != "" || condition == Hooks && e.status.Object.ResourceVersion != "":
		e.vanish(condition, "deleted")
	default:
		e.answered = true
		e.set(Absent, Verdict{Reason: "not found"}, nil)
	}
}

// vanish records that the incarnation waited for no longer exists.
func (e *entry) vanish(condition Condition, how string) {
	e.answered = true
	e.closed = condition == Deleted || condition == Hooks || e.uid != ""
	verdict := Verdict{Failed: e.closed, Reason: how}
	switch {
	case condition == Deleted:
		verdict = Verdict{Met: true, Reason: how}
	case e.last != nil && e.last.finished:
		verdict = e.last.Verdict
	case condition == Hooks:
		verdict.Reason += " before it was seen to finish, so its outcome is unknown"
	}
	e.set(Absent, verdict, nil)
}

// lose records that the object cannot be read, for good if giveUp is set.
func (e *entry) lose(reason string, giveUp bool) {
	// An outcome that has outlived its object needs no further read.
	if e.closed || e.status.Presence == Absent && e.status.settled() {
		return
	}
	if e.last != nil {
		reason += " (last seen: " + e.last.Reason + ")"
	}
	e.closed = giveUp
	e.set(Unknown, Verdict{Failed: giveUp, Reason: reason}, e.status.Finalizers)
}

// needsReplay reports whether an object that is gone may have left an outcome
// in the changes since it was last known to exist.
func (e *entry) needsReplay() bool {
	return !e.closed && e.version != "" && (e.last == nil || !e.last.finished)
}

func (e *entry) set(presence Presence, v Verdict, finalizers []string) {
	e.status = Status{
		Object:     e.status.Object,
		Presence:   presence,
		Met:        v.Met && !v.Failed,
		Failed:     v.Failed,
		Reason:     v.Reason,
		Finalizers: finalizers,
	}
}
