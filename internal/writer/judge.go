package writer

import (
	"fmt"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// HookRunning means that a hook's Job or Pod has not finished. Time does not lift it.
	HookRunning finding.ID = "hook-running"
	// HookUnknown means that a hook's Job or Pod could not be read, so it may be running.
	HookUnknown finding.ID = "hook-unknown"
	// RecentlyWritten means that the record or one of its objects was written within --older-than.
	RecentlyWritten finding.ID = "recently-written"
	// MayBeWaiting means that Helm has something to wait for, and that its timeouts may not have run out.
	MayBeWaiting finding.ID = "helm-may-be-waiting"
)

// recheck is how soon to look again at what no clock decides.
const recheck = 30 * time.Second

// evidenceLines is how many lines of evidence a finding has before the rest are counted.
const evidenceLines = 5

// Verdict is the answer about a writer.
type Verdict struct {
	// Refusals are the reasons to think that it may be alive.
	Refusals []finding.Finding
	// Until is when time alone lifts those that it can lift, if nothing else happens. It is zero if there are none.
	Until time.Time
	// AskAgain is how long it is worth waiting before the next look. It is zero if the writer is dead.
	AskAgain time.Duration
}

// Dead reports whether the release may be written to: it has no writer, or a dead one.
func (v Verdict) Dead() bool {
	return len(v.Refusals) == 0
}

// Judge decides whether the writer is dead.
func Judge(s Snapshot, limits Limits) Verdict {
	var v Verdict
	if len(s.Locks) == 0 {
		return v
	}
	v.Refusals = hookRefusals(s)
	var quiet time.Time
	if !limits.AssumeDead {
		quiet = v.judgeWrites(s, limits)
		v.judgeWaiting(s, limits)
	}
	switch {
	case v.Dead():
	case quiet.After(s.Now):
		v.AskAgain = quiet.Sub(s.Now)
	case v.Until.After(s.Now):
		v.AskAgain = min(v.Until.Sub(s.Now), recheck)
	default:
		v.AskAgain = recheck
	}
	return v
}

// NotBefore returns the earliest time at which the writer can count as dead, from the records' metadata alone.
// It is zero if the release is not locked.
func NotBefore(release history.Release, limits Limits) time.Time {
	locks := Locks(release)
	if len(locks) == 0 || limits.AssumeDead {
		return time.Time{}
	}
	return lastWrite(locks).Add(limits.OlderThan)
}

func lastWrite(locks []history.Record) time.Time {
	var written time.Time
	for _, lock := range locks {
		written = latest(written, lock.Written)
	}
	return written
}

func hookRefusals(s Snapshot) []finding.Finding {
	var refusals []finding.Finding
	for _, hook := range s.Hooks {
		switch {
		case slices.ContainsFunc(refusals, func(f finding.Finding) bool { return f.Object == hook.Ref }):
		case hook.Runs():
			refusals = append(refusals, finding.Finding{
				ID: HookRunning, Object: hook.Ref,
				Summary:  fmt.Sprintf("Hook %s is still running", hook.Ref),
				Evidence: []string{"it began " + s.ago(hook.Created)},
				Fix:      "Let it finish. To see what it is doing:",
				Command:  advice.Logs(hook.Ref, ""),
			})
		case hook.IsRunnable() && hook.Err != nil:
			refusals = append(refusals, finding.Finding{
				ID: HookUnknown, Object: hook.Ref,
				Summary:  fmt.Sprintf("Hook %s could not be read, so it may be running", hook.Ref),
				Evidence: []string{hook.Err.Error()},
				Fix:      "Run this as a user who may read it.",
			})
		}
	}
	return refusals
}

// judgeWrites returns when the last write will be old enough.
func (v *Verdict) judgeWrites(s Snapshot, limits Limits) time.Time {
	var quiet time.Time
	var evidence []string
	note := func(what string, at time.Time) {
		if until := at.Add(limits.OlderThan); limits.OlderThan > 0 && until.After(s.Now) {
			quiet, evidence = latest(quiet, until), append(evidence, what+" "+s.ago(at))
		}
	}
	for _, lock := range s.Locks {
		note(fmt.Sprintf("revision %d was written", lock.Revision), lock.Written)
	}
	for _, hook := range s.Hooks {
		if hook.IsRunnable() && !hook.Runs() {
			note(fmt.Sprintf("hook %s finished", hook.Ref), hook.Settled)
		}
	}
	for _, o := range s.Objects {
		note(fmt.Sprintf("%s was written", o.Ref), o.Written)
	}
	if len(evidence) > 0 {
		v.refuse(s, quiet, RecentlyWritten, evidence, fmt.Sprintf("%s was written to within the last %s", s.Release, short(limits.OlderThan)))
	}
	return quiet
}

func (v *Verdict) judgeWaiting(s Snapshot, limits Limits) {
	deadline := lastWrite(s.Locks).Add(limits.LongestWait())
	if !deadline.After(s.Now) {
		return
	}
	until, evidence := deadline, awaited(s)
	if len(evidence) == 0 {
		// A waiter that polls takes a moment to notice, so what has only just become ready still counts. A write
		// that is as recent has been refused already.
		until = time.Time{}
		for _, o := range s.Objects {
			if at := o.Settled.Add(limits.OlderThan); limits.OlderThan > 0 && at.After(latest(s.Now, v.Until)) {
				until, evidence = latest(until, at), append(evidence, fmt.Sprintf("%s became ready only %s", o.Ref, s.ago(o.Settled)))
			}
		}
		if until.After(deadline) {
			until = deadline
		}
	}
	if len(evidence) > 0 {
		v.refuse(s, until, MayBeWaiting, evidence,
			fmt.Sprintf("Helm may still be waiting on %s, if its timeout is %s", s.Release, short(limits.HelmTimeout)))
	}
}

func (v *Verdict) refuse(s Snapshot, until time.Time, id finding.ID, evidence []string, summary string) {
	if more := len(evidence) - evidenceLines; more > 1 {
		evidence = append(evidence[:evidenceLines], fmt.Sprintf("and %d more", more))
	}
	v.Until = latest(v.Until, until)
	v.Refusals = append(v.Refusals, finding.Finding{
		ID: id, Object: s.Release, Summary: summary, Flags: []string{"--assume-dead"},
		Evidence: append(evidence, "this refusal ends in "+short(max(until.Sub(s.Now), time.Second))),
	})
}

// awaited returns all that a live Helm could be waiting for.
func awaited(s Snapshot) []string {
	lock := s.Locks[len(s.Locks)-1]
	events := Events(lock.Status())
	reasons := slices.Clone(s.Unseen)
	add := func(ref object.Ref, state string) { reasons = append(reasons, ref.String()+" "+state) }
	inFirstHooks := false
	for _, hook := range s.Hooks {
		begun := hook.Stored.LastRun.Phase == history.HookRunning && (events == nil || hook.Stored.On(events...))
		inFirstHooks = inFirstHooks || begun && events != nil && hook.Stored.On(events[0])
		switch {
		case hook.Err != nil:
			add(hook.Ref, "could not be read")
		case hook.Terminating():
			add(hook.Ref, "is an old hook that is still being deleted")
		case hook.Runs():
			add(hook.Ref, hook.Unready)
		case begun && !hook.Exists() && hook.Replaced() && !hook.removedByHelm():
			add(hook.Ref, "is a hook that began and no longer exists")
		}
	}
	// An object that is missing holds Helm up only once Helm has applied the manifest.
	applied := !inFirstHooks || slices.ContainsFunc(s.Objects, func(o Object) bool { return o.Exists() && !o.Written.Before(lock.Created) })
	for _, o := range s.Objects {
		switch {
		case o.Err != nil:
			add(o.Ref, "could not be read")
		case o.Terminating():
			add(o.Ref, "is being deleted")
		case lock.Status() == history.Uninstalling:
		case !o.Exists() && applied:
			add(o.Ref, "does not exist")
		case o.Unready != "":
			add(o.Ref, o.Unready)
		}
	}
	return reasons
}

// removedByHelm reports whether Helm deletes the hook once it has finished.
func (h Hook) removedByHelm() bool {
	return slices.Contains(h.Stored.DeletePolicies, "hook-succeeded") || slices.Contains(h.Stored.DeletePolicies, "hook-failed")
}

func (s Snapshot) ago(t time.Time) string {
	return short(max(s.Now.Sub(t), 0)) + " ago"
}

// short returns a duration to the second, without zero units: "5m", "1m30s".
func short(d time.Duration) string {
	switch d = d.Round(time.Second); {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	case d >= time.Minute && d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}
