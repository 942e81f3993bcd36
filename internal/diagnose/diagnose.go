// Package diagnose traces what is stuck to its root causes, and finds what has leaked. It changes nothing: its only
// requests that are not reads are dry runs. An aggregated API gets none, since it could ignore the flag.
//
// What has been under way for less than a minute, or is in its grace period, is slow and not stuck. Flux is overdue after a
// minute with no report, or after three timeouts and a minute in progress. A scan always lists a deleted claim whose data
// is at risk, and leaves out a Helm that may be within its first timeout, unless --older-than is 0. It reads the payload
// of each deployed record, and the rest of a history only if that, the labels or an owner give cause. A release with ready
// Pods is not called leaked because its records may be in Helm's SQL driver, and its HelmRelease in another cluster.
//
// It only joins the packages below it: facts gathers, controllers finds what serves a finalizer, and rules concludes.
package diagnose

import (
	"context"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/diagnose/rules"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// DefaultOlderThan is how long something may take before it counts as stuck with no fault to show for it.
const DefaultOlderThan = writer.DefaultOlderThan

// State sums a diagnosis up.
type State string

// The states.
const (
	// Clear means that nothing was found.
	Clear State = "clear"
	// Slow means that something is under way, and that nothing was seen to stop it.
	Slow State = "slow"
	// Stuck means that something will not end, or is not known to end, without help.
	Stuck State = "stuck"
)

// Report is the result of a diagnosis.
type Report struct {
	State State `json:"state"`
	// Findings are symptoms, each with its causes.
	Findings []finding.Finding `json:"findings"`
	// Notes are worth knowing, and do not change the state.
	Notes      []finding.Finding `json:"notes,omitempty"`
	BlindSpots []facts.BlindSpot `json:"blindSpots,omitempty"`
	// Absent are the targets of which there is confirmed to be no trace.
	Absent []object.Ref `json:"absent,omitempty"`
}

// Explain says why each of some objects or releases is stuck, if it is.
func Explain(ctx context.Context, c cluster.Reader, targets []object.Ref, options facts.Options) (Report, error) {
	return facts.Gather(ctx, c, options, func(s *facts.Facts) Report {
		findings, absent := rules.ExplainTargets(s, targets)
		report := newReport(s, findings)
		report.Absent = absent
		return report
	})
}

// ExplainRelease says why an owner's release is stuck, through a client that reaches that release.
func ExplainRelease(ctx context.Context, c cluster.Reader, o manager.Owner, options facts.Options) (Report, error) {
	return facts.Gather(ctx, c, options, func(s *facts.Facts) Report { return newReport(s, rules.ExplainOwnersRelease(s, o)) })
}

// Scan finds what is stuck or leaked in a namespace, or in the whole cluster if that is empty.
func Scan(ctx context.Context, c cluster.Reader, namespace string, options facts.Options) (Report, error) {
	return facts.Gather(ctx, c, options, func(s *facts.Facts) Report {
		s.Lenient = s.OlderThan > 0
		return newReport(s, rules.Scan(s, namespace))
	})
}

// Hopeless reports whether a wait for some objects to be gone, or for hooks to finish, cannot end until a person acts.
func Hopeless(ctx context.Context, c cluster.Reader, awaited []object.Ref, deleting bool) bool {
	report, err := Explain(ctx, c, awaited, facts.Options{Deleting: deleting, OlderThan: DefaultOlderThan})
	hopeless := false
	finding.Walk(report.Findings, func(f *finding.Finding) {
		switch f.ID {
		case controllers.ControllerGone, rules.WebhookRejects, rules.RequestRejected, rules.VolumeFailed:
			hopeless = true
		case rules.WebhookDead, rules.ConverterDead:
			// One whose backend is only down has that as its cause, and may come back.
			hopeless = hopeless || len(f.Causes) == 0 && !f.Command.IsZero() && f.Command.Loses() != ""
		}
	})
	return err == nil && hopeless
}

// Manager is [rules.JudgeManager] for the cluster behind a reader. Stopped is whether it will not work until a person acts.
func Manager(ctx context.Context, c cluster.Reader, owner object.Ref) (working, stopped bool) {
	v, err := facts.Gather(ctx, c, facts.Options{}, func(s *facts.Facts) controllers.Verdict { return rules.JudgeManager(s, owner) })
	scaledDown := slices.ContainsFunc(v.Causes, func(f finding.Finding) bool { return f.ID == controllers.ScaledToZero })
	return err != nil || v.Fitness == controllers.Working, err == nil && (v.Fitness == controllers.Gone || scaledDown)
}

// Rejections is [rules.Rejections] for the cluster behind a reader.
func Rejections(ctx context.Context, c cluster.Reader, m object.Meta, edit ...cluster.Op) ([]finding.Finding, error) {
	return facts.Gather(ctx, c, facts.Options{}, func(s *facts.Facts) []finding.Finding { return rules.Rejections(s, m, edit...) })
}

// WaitingOn is [rules.WaitingOn] for the cluster behind a reader.
func WaitingOn(ctx context.Context, c cluster.Reader, target object.Ref, finalizer string, options facts.Options) (rules.Holdup, error) {
	return facts.Gather(ctx, c, options, func(s *facts.Facts) rules.Holdup { return rules.WaitingOn(s, target, finalizer) })
}

// Backend is [rules.Backend] for the cluster behind a reader.
func Backend(ctx context.Context, c cluster.Reader, extension object.Ref, options facts.Options) (rules.Holdup, error) {
	return facts.Gather(ctx, c, options, func(s *facts.Facts) rules.Holdup { return rules.Backend(s, extension) })
}

func newReport(s *facts.Facts, findings []finding.Finding) Report {
	notes := facts.Where(findings, func(f finding.Finding) bool { return f.Note })
	findings = facts.Where(findings, func(f finding.Finding) bool { return !f.Note })
	rules.DangerFirst(findings)
	r := Report{State: Stuck, Findings: findings, Notes: notes, BlindSpots: s.BlindSpots()}
	switch {
	case len(findings) == 0:
		r.State, r.Findings = Clear, []finding.Finding{}
	case rules.AllSlow(findings):
		r.State = Slow
	}
	return r
}

// RootCauses returns the faults that have no fault behind them, each once.
func (r Report) RootCauses() []finding.Finding {
	var roots []finding.Finding
	finding.Walk(r.Findings, func(f *finding.Finding) {
		if rules.AllSlow(f.Causes) && !rules.Slow(*f) {
			roots = append(roots, *f)
		}
	})
	return facts.Distinct(roots)
}
