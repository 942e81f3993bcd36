package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/waiting"
	"github.com/unmoor-dev/unmoor/wait"
)

// waitOutcome is how a wait ended.
type waitOutcome string

const (
	waitMet         waitOutcome = "met"
	waitFailed      waitOutcome = "failed"
	waitTimedOut    waitOutcome = "timeout"
	waitInterrupted waitOutcome = "interrupted"
	// waitUnverified means that all that was found met the condition, and not everything could be looked at.
	waitUnverified waitOutcome = "unverified"
)

type waitDocument struct {
	report.Header
	Condition  wait.Condition   `json:"condition"`
	Outcome    waitOutcome      `json:"outcome"`
	Objects    []waitedObject   `json:"objects"`
	Skipped    []string         `json:"skipped,omitempty"`
	BlindSpots []string         `json:"blindSpots,omitempty"`
	Notes      []string         `json:"notes,omitempty"`
	Diagnosis  *diagnose.Report `json:"diagnosis,omitempty"`
}

type waitedObject struct {
	object.Ref
	Presence   string   `json:"presence"`
	Met        bool     `json:"met"`
	Failed     bool     `json:"failed"`
	Reason     string   `json:"reason"`
	Finalizers []string `json:"finalizers,omitempty"`
}

// newWaitDocument takes the error of the wait's context, if that has ended.
func newWaitDocument(condition wait.Condition, result waiting.Result, ended error) waitDocument {
	d := waitDocument{
		Header: report.NewHeader("Wait"), Condition: condition,
		Objects: make([]waitedObject, len(result.Statuses)), Skipped: result.Skipped, BlindSpots: result.Blind, Notes: result.Notes,
	}
	for i, s := range result.Statuses {
		d.Objects[i] = waitedObject{cluster.RefOf(s.Object), s.Presence.String(), s.Met, s.Failed, s.Reason, s.Finalizers}
	}
	switch met := len(d.unmet()) == 0; {
	case met && len(result.Blind) > 0:
		d.Outcome = waitUnverified
	case met:
		d.Outcome = waitMet
	case errors.Is(ended, context.DeadlineExceeded):
		d.Outcome = waitTimedOut
	case ended != nil:
		d.Outcome = waitInterrupted
	default:
		d.Outcome = waitFailed
	}
	return d
}

func (d waitDocument) unmet() []waitedObject {
	var unmet []waitedObject
	for _, o := range d.Objects {
		if !o.Met {
			unmet = append(unmet, o)
		}
	}
	return unmet
}

func (a *app) reportWait(d waitDocument) error {
	a.progress.Done()
	exit := statusStuck
	switch d.Outcome {
	case waitMet:
		exit = statusOK
		a.printWaitMet(d)
	case waitUnverified:
		exit = statusBlind
		a.out.Linef(report.Warn, "Unverified: all that was found is %s, but not everything could be looked at.", waiting.Words[d.Condition])
	case waitTimedOut:
		a.printWaitUnmet("Timed out after "+a.timeout.String(), d)
	case waitInterrupted:
		a.printWaitUnmet("Interrupted", d)
	case waitFailed:
		a.printWaitUnmet("Failed", d)
	}
	for _, text := range d.Skipped {
		a.out.Linef(report.Plain, "  Not waited for: %s", text)
	}
	for _, text := range d.BlindSpots {
		a.out.Linef(report.Warn, "  Not seen: %s", text)
	}
	for _, text := range d.Notes {
		a.out.Linef(report.Warn, "  Note: %s.", text)
	}
	a.printShortfall(d.Diagnosis)
	return finish(a, d, exit)
}

func (a *app) printWaitMet(d waitDocument) {
	switch word := waiting.Words[d.Condition]; len(d.Objects) {
	case 0:
		a.out.Linef(report.Good, "Nothing to wait for.")
	case 1:
		a.out.Linef(report.Good, "%s is %s (%s).", d.Objects[0].Ref, word, strings.TrimSuffix(d.Objects[0].Reason, "."))
		return
	default:
		a.out.Linef(report.Good, "All %d objects are %s.", len(d.Objects), word)
	}
	if d.Condition != wait.Deleted {
		return
	}
	// A misspelt name is gone too, so say what was never seen to exist.
	var reasons []string
	byReason := map[string][]object.Ref{}
	for _, o := range d.Objects {
		if byReason[o.Reason] == nil {
			reasons = append(reasons, o.Reason)
		}
		byReason[o.Reason] = append(byReason[o.Reason], o.Ref)
	}
	for _, reason := range reasons {
		a.out.Linef(report.Plain, "  %s:", reason)
		a.out.Objects("    ", byReason[reason])
	}
}

func (a *app) printWaitUnmet(how string, d waitDocument) {
	unmet := d.unmet()
	a.out.Linef(report.Bad, "%s: %d of %s not %s.", how, len(unmet), finding.Count(len(d.Objects), "object"), waiting.Words[d.Condition])
	rows := make([][]string, len(unmet))
	for i, o := range unmet {
		rows[i] = []string{o.String(), o.Reason}
		// A hook that its record shows failed is not read, so its presence says nothing.
		switch recorded := o.Failed && d.Condition == wait.Hooks; {
		case o.Presence == wait.Unknown.String() && !recorded:
			rows[i][1] = "unknown: " + o.Reason
		case o.Failed:
			rows[i][1] = "failed: " + o.Reason
		}
	}
	a.out.Table("  ", rows)
}
