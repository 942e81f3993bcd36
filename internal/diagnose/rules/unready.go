package rules

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// unready explains an object that is not being deleted, and is not ready or has failed.
func unready(s *facts.Facts, d facts.Detail) []finding.Finding {
	f := finding.Finding{ID: controllers.NotReady, Object: d.Ref, Summary: d.String() + " is not ready"}
	since, failed := d.Written, false
	d.Unready = s.Unready(d)
	switch {
	case d.Is(object.Job):
		if d.Condition("Complete").Status == "True" {
			return nil
		}
		f.Summary = d.String() + " has not finished"
		if c := d.Condition("Failed"); c.Status == "True" {
			f.Summary, f.Evidence, failed = d.String()+" has failed", []string{c.String()}, true
		}
	case d.Is(object.Pod):
		p, _ := facts.Get(s, d.Ref, facts.NewPod)
		if failing := controllers.FailingPods([]facts.Pod{p}); failing != nil || d.Unready == "" {
			return failing
		}
	case d.Unready == "":
		return nil
	}
	if d.Unready != "" && f.Evidence == nil {
		f.Evidence = []string{d.Unready}
	}
	if d.Is(facts.WorkloadKinds...) || d.Is(object.Job, object.ReplicaSet) {
		if w, err := facts.Get(s, d.Ref, facts.NewWorkload); err == nil {
			f.Causes = controllers.FailingPods(s.PodsOf(w))
		}
	}
	if c := d.Condition("ReplicaFailure"); c.Status == "True" {
		f.Evidence, failed = append(f.Evidence, c.String()), true
	}
	if f.Causes == nil {
		f.Evidence = append(f.Evidence, warnings(s, d)...)
		if f.Causes = podsRejected(s, d, f.Evidence); f.Causes != nil {
			return []finding.Finding{f}
		}
		if !failed && !s.Overdue(since) {
			f.ID = InProgress
		}
	}
	return []finding.Finding{f}
}

// podsRejected finds the webhook that keeps a Job from making its Pod. Only the Job's Events tell of it.
func podsRejected(s *facts.Facts, job facts.Detail, evidence []string) []finding.Finding {
	said := strings.Join(evidence, " ")
	if !job.Is(object.Job) || !strings.Contains(said, "FailedCreate") {
		return nil
	}
	w, err := facts.Get(s, job.Ref, facts.NewWorkload)
	if err != nil || len(s.PodsOf(w)) > 0 {
		return nil
	}
	if match := webhookDenied.FindStringSubmatch(said); match != nil {
		return []finding.Finding{{
			ID: WebhookRejects, Summary: fmt.Sprintf("Webhook %s rejects the Pods of %s", match[1], job.Ref),
			Fix: "Do what its message asks, or have its owner exempt the Job.",
		}}
	}
	return webhooksByRules(s, object.Meta{Ref: object.NewRef(object.Pod, job.Namespace, job.Name), Labels: w.PodLabels}, admissionv1.Create)
}

// warnings returns the latest Warning about an object. Events expire, so their absence means nothing.
func warnings(s *facts.Facts, d facts.Detail) []string {
	query := cluster.Query{Kind: object.Event, Namespace: d.Namespace, Fields: "type=Warning,involvedObject.uid=" + string(d.UID)}
	if s.EventReads++; s.EventReads > maxEventReads {
		return nil
	}
	events, _ := facts.TryList(s, query, cluster.As[corev1.Event])
	if len(events) == 0 {
		return nil
	}
	last := slices.MaxFunc(events, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	if m := owners.ManagerOf(d.Ref); m != nil && m.Confidential(last.Reason) {
		return []string{"Warning " + last.Reason}
	}
	return []string{"Warning " + last.Reason + ": " + facts.Brief(last.Message)}
}

// maxEventReads bounds lists of Events, each of which the server answers by reading all of a namespace's.
const maxEventReads = 16
