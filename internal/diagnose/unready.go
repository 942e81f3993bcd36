package diagnose

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

const (
	// NotReady means that an object has not become ready, or that a Job has not succeeded.
	NotReady finding.ID = "not-ready"
	// ScaledToZero means that a workload which something waits for has no replicas.
	ScaledToZero finding.ID = "scaled-to-zero"
)

// unready explains an object that is not being deleted, and is not ready or has failed.
func (s *Facts) unready(d detail) []finding.Finding {
	f := finding.Finding{ID: NotReady, Object: d.Ref, Summary: d.String() + " is not ready"}
	since, failed := d.Written, false
	switch {
	case d.Is(object.Job):
		if d.condition("Complete").status == "True" {
			return nil
		}
		f.Summary = d.String() + " has not finished"
		if c := d.condition("Failed"); c.status == "True" {
			f.Summary, f.Evidence, failed = d.String()+" has failed", []string{c.String()}, true
		}
	case d.Is(object.Pod):
		p, _ := get(s, d.Ref, newPod)
		if failing := failingPods([]pod{p}); failing != nil || d.unready == "" {
			return failing
		}
	case d.unready == "":
		return nil
	}
	if d.unready != "" && f.Evidence == nil {
		f.Evidence = []string{d.unready}
	}
	if d.Is(workloadKinds...) || d.Is(object.Job, object.ReplicaSet) {
		if w, err := get(s, d.Ref, newWorkload); err == nil {
			f.Causes = failingPods(s.podsOf(w))
		}
	}
	if c := d.condition("ReplicaFailure"); c.status == "True" {
		f.Evidence, failed = append(f.Evidence, c.String()), true
	}
	if f.Causes == nil {
		f.Evidence = append(f.Evidence, s.warnings(d)...)
		if !failed && !s.overdue(since) {
			f.ID = InProgress
		}
	}
	return []finding.Finding{f}
}

// downtime says why a workload has no ready Pod. It is empty if it has one.
func (s *Facts) downtime(w workload) []finding.Finding {
	f := finding.Finding{ID: NotReady, Object: w.Ref, Summary: w.String() + " has no ready Pod"}
	switch {
	case w.stopped:
		f.ID, f.Summary = ScaledToZero, w.String()+" is scaled to zero"
		f.Fix, f.Command = "Start it again:", finding.Kubectl("scale", w.Ref, "--replicas=1")
	case w.Terminating():
		f.Summary = w.String() + " is itself being deleted"
		f.Fix = "Install it again, or wait until it has gone."
	case w.ready > 0:
		return nil
	default:
		if f.Causes = failingPods(s.podsOf(w)); f.Causes != nil {
			break
		}
		for _, c := range where(w.conditions, func(c condition) bool { return c.typ == "ReplicaFailure" }) {
			f.Evidence = append(f.Evidence, c.String())
		}
		f.Fix, f.Command = "Its events say more:", finding.Kubectl("describe", w.Ref)
	}
	return []finding.Finding{f}
}

// warnings returns the latest Warning about an object. Events expire, so their absence means nothing.
func (s *Facts) warnings(d detail) []string {
	query := cluster.Query{Kind: object.Event, Namespace: d.Namespace, Fields: "type=Warning,involvedObject.uid=" + string(d.UID)}
	if s.eventReads++; s.eventReads > maxEventReads {
		return nil
	}
	events, _ := tryList(s, query, cluster.As[corev1.Event])
	if len(events) == 0 {
		return nil
	}
	last := slices.MaxFunc(events, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	if m := owners.ManagerOf(d.Ref); m != nil && m.Confidential(last.Reason) {
		return []string{"Warning " + last.Reason}
	}
	return []string{"Warning " + last.Reason + ": " + brief(last.Message)}
}

// maxEventReads bounds lists of Events, each of which the server answers by reading all of a namespace's.
const maxEventReads = 16
