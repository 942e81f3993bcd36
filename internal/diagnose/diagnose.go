// Package diagnose traces what is stuck to its root causes, and finds what has leaked. It changes nothing: its only
// requests that are not reads are dry runs.
//
// Rules do no I/O. They run over a snapshot, which notes each fact that they ask for and it lacks. Those facts are
// then read, all at once, and the rules run again, until they ask for nothing new. So only what bears on the answer
// is read, and a read that fails is a blind spot, never an error.
package diagnose

import (
	"context"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// DefaultOlderThan is how long something may take before it counts as stuck with no fault to show for it.
const DefaultOlderThan = writer.DefaultOlderThan

// Options adjust a diagnosis.
type Options struct {
	Driver history.Driver
	// OlderThan is how long a deletion or a lock is taken to be merely slow. See [DefaultOlderThan].
	OlderThan time.Duration
	// Remote follows HelmReleases into the clusters that their kubeConfig names.
	Remote bool
	// Deleting says that the targets should be gone, so that one which is not being deleted is a symptom too.
	Deleting bool
}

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
	Findings   []finding.Finding `json:"findings"`
	BlindSpots []BlindSpot       `json:"blindSpots,omitempty"`
	// Absent are the targets of which there is confirmed to be no trace.
	Absent []object.Ref `json:"absent,omitempty"`
}

// Explain says why each of some objects or releases is stuck, if it is.
func Explain(ctx context.Context, c cluster.Reader, targets []object.Ref, options Options) (Report, error) {
	return gather(ctx, c, options, func(s *Facts) Report {
		findings, absent := s.explain(targets)
		report := s.report(findings)
		report.Absent = absent
		return report
	})
}

// ExplainRelease says why an owner's release is stuck, through a client that reaches that release.
func ExplainRelease(ctx context.Context, c cluster.Reader, o manager.Owner, options Options) (Report, error) {
	return gather(ctx, c, options, func(s *Facts) Report { return s.report(s.releaseHere(o)) })
}

// Scan finds what is stuck or leaked in a namespace, or in the whole cluster if that is empty.
func Scan(ctx context.Context, c cluster.Reader, namespace string, options Options) (Report, error) {
	return gather(ctx, c, options, func(s *Facts) Report {
		s.lenient = s.OlderThan > 0
		return s.report(slices.DeleteFunc(s.scan(namespace, s.OlderThan), slow))
	})
}

func (s *Facts) report(findings []finding.Finding) Report {
	r := Report{State: Stuck, Findings: findings, BlindSpots: s.blindSpots()}
	switch {
	case len(findings) == 0:
		r.State, r.Findings = Clear, []finding.Finding{}
	case allSlow(findings):
		r.State = Slow
	}
	return r
}

// RootCauses returns the faults that have no fault behind them, each once.
func (r Report) RootCauses() []finding.Finding {
	var roots []finding.Finding
	finding.Walk(r.Findings, func(f *finding.Finding) {
		if allSlow(f.Causes) && !slow(*f) {
			roots = append(roots, *f)
		}
	})
	return distinct(roots)
}

// slow reports whether every root cause of a finding is only time.
func slow(f finding.Finding) bool {
	if len(f.Causes) == 0 {
		return f.ID == InProgress
	}
	// A fault stays one, whatever else is under way beneath it.
	symptom := []finding.ID{InProgress, ObjectHeld, NamespaceTerminating, CRDTerminating, ClaimInUse, VolumeBound, ReleaseUnhealthy}
	return slices.Contains(symptom, f.ID) && allSlow(f.Causes)
}

func allSlow(findings []finding.Finding) bool {
	return !slices.ContainsFunc(findings, func(f finding.Finding) bool { return !slow(f) })
}
