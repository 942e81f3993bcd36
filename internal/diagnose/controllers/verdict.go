package controllers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// The findings that state a [Verdict].
const (
	// ControllerWorking means that a finalizer's controller runs, has its rights, and keeps the finalizer on.
	ControllerWorking finding.ID = "controller-working"
	// ControllerUnfit means that a finalizer's controller exists, and cannot work as it is.
	ControllerUnfit finding.ID = "controller-unfit"
	// ControllerGone means that a finalizer's controller ran in this cluster and was removed, with no successor.
	ControllerGone finding.ID = "controller-gone"
	// ControllerUnknown means that the evidence neither finds a finalizer's controller nor rules one out.
	ControllerUnknown finding.ID = "controller-unknown"
)

// Fitness is what became of a controller, or of the backend of a webhook or an API.
type Fitness string

// The verdicts. Gone takes evidence of a removal and a whole view of the cluster: what is merely not found is Unknown.
const (
	Working Fitness = "working"
	Unfit   Fitness = "unfit"
	Gone    Fitness = "gone"
	Unknown Fitness = "unknown"
)

// Verdict is a Fitness with what it rests on.
type Verdict struct {
	Fitness  Fitness
	Evidence []string
	// Workloads run the controller, if it was found.
	Workloads []object.Ref
	// Causes say what is wrong with one that is unfit.
	Causes []finding.Finding

	// noEndpoint is whether a backend's Service is confirmed to have nowhere to send a request.
	noEndpoint bool
	// Missed is whether something speaks for a removal, though not enough to call the controller gone.
	Missed bool
}

// Finding states the verdict on the controller of something, such as "finalizer example.com/cleanup".
func (v Verdict) Finding(of string) finding.Finding {
	f := finding.Finding{Summary: "The controller of " + of, Evidence: slices.Clone(v.Evidence), Causes: v.Causes}
	if len(v.Workloads) > 0 {
		f.Object, f.Summary = v.Workloads[0], fmt.Sprintf("%s, %s,", f.Summary, facts.SomeRefs(v.Workloads))
	}
	switch v.Fitness {
	case Working:
		f.ID, f.Summary = ControllerWorking, f.Summary+" is working"
	case Unfit:
		f.ID, f.Summary = ControllerUnfit, f.Summary+" cannot work"
	case Gone:
		f.ID, f.Summary = ControllerGone, f.Summary+" is gone"
	default:
		f.ID, f.Summary = ControllerUnknown, f.Summary+" is unknown"
	}
	return f
}

// Key is equal for verdicts that say the same.
func (v Verdict) Key() string {
	return fmt.Sprint(v.Fitness, v.Workloads, strings.Join(v.Evidence, "\n"))
}

// JudgeFinalizer judges the controller of one of an object's finalizers.
func JudgeFinalizer(s *facts.Facts, d facts.Detail, finalizer string) Verdict {
	c := cluesOf(s, d, finalizer)
	return snapshot.Derive(s.Snapshot, c, func() Verdict { return judge(s, inquire(s, c)) })
}

// judge weighs the evidence. Calling a controller working or unfit only withholds unblock, so a good guess is enough
// for those. Calling it gone invites a leak, so any doubt makes that unknown.
func judge(s *facts.Facts, q inquiry) Verdict {
	evidence := q.clues.evidence()
	if suspects := prime(s, q); len(suspects) > 0 {
		return fitness(s, q, suspects, evidence)
	}
	removal := removal(s, q)
	doubts := doubts(s, q)
	if missing, text := DriverMissing(s, q.driver); missing {
		// A driver's controller needs no registration to run, and a provider's runs outside the cluster.
		return Verdict{Fitness: Unknown, Evidence: slices.Concat(evidence, []string{text}, doubts), Missed: true}
	}
	switch {
	case len(doubts) > 0:
		return Verdict{Fitness: Unknown, Evidence: slices.Concat(evidence, removal, doubts), Missed: len(removal) > 0}
	case len(removal) == 0:
		return Verdict{Fitness: Unknown, Evidence: append(evidence,
			"nothing here is tied to it, and nothing shows that it ran here: it may run outside the cluster")}
	}
	return Verdict{Fitness: Gone, Evidence: slices.Concat(evidence, removal,
		[]string{"no workload or user is left that was given the right to edit " + q.kind.FullName()})}
}

// fitness judges the workloads that fit the evidence best. Where several do, the one that is down may be the one.
func fitness(s *facts.Facts, q inquiry, suspects []suspect, evidence []string) Verdict {
	var working, unfit Verdict
	for _, suspect := range suspects {
		v := &working
		if causes := slices.Concat(downtime(s, suspect.Workload), lostRights(s, q, suspect), lapsedLease(s, q, suspect)); len(causes) > 0 {
			v, unfit.Causes = &unfit, append(unfit.Causes, causes...)
		}
		if v.Workloads = append(v.Workloads, suspect.Ref); len(v.Workloads) == 1 {
			v.Evidence = slices.Concat(evidence, suspect.ties)
		}
	}
	working.Fitness, unfit.Fitness = Working, Unfit
	if unfit.Workloads == nil || working.Workloads != nil && q.active {
		return working
	}
	if working.Workloads != nil {
		unfit.Evidence = append(unfit.Evidence, "the same evidence fits "+facts.SomeRefs(working.Workloads)+", which runs")
	}
	return unfit
}
