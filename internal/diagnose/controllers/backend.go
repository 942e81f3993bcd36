package controllers

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// JudgeBackend judges what stands behind a Service that the API server calls. It is unfit only with no endpoint.
func JudgeBackend(s *facts.Facts, ref object.Ref) Verdict {
	says := func(fitness Fitness, predicate string) Verdict {
		return Verdict{Fitness: fitness, Evidence: []string{ref.String() + " " + predicate}}
	}
	alive, err := snapshot.Ask(s.Snapshot, ref, func(ctx context.Context, c cluster.Reader) (bool, error) { return snapshot.HasBackend(ctx, c, ref) })
	switch s.Unseen(ref.String(), err); {
	case err != nil:
		return says(Unknown, "could not be read")
	case alive:
		return says(Working, "has a ready endpoint")
	}
	service, err := facts.Get(s, ref, cluster.As[corev1.Service])
	switch {
	case cluster.Absent(err):
		return says(Gone, "does not exist")
	case err != nil:
		return says(Unknown, "could not be read")
	case len(service.Spec.Selector) == 0:
		v := says(Unknown, "has no ready endpoint, and no selector: something else fills its endpoints in")
		v.noEndpoint = true
		return v
	}
	selector := labels.SelectorFromSet(service.Spec.Selector)
	workloads, listErr := s.WorkloadsIn(ref.Namespace)
	workloads = facts.Where(workloads, func(w facts.Workload) bool { return selector.Matches(w.PodLabels) })
	if len(workloads) == 0 {
		workloads, err = s.PodsAsWorkloads(cluster.Query{Kind: object.Pod, Namespace: ref.Namespace, Labels: selector.String()})
	}
	v := says(Unfit, "has no ready endpoint")
	switch {
	case len(workloads) > 0:
	case listErr != nil || err != nil:
		v = says(Unknown, "has no ready endpoint, and what it selects could not be read")
	default:
		v = says(Gone, "has no endpoint, and selects no Pod or workload")
	}
	for _, w := range workloads {
		v.Workloads, v.Causes = append(v.Workloads, w.Ref), append(v.Causes, downtime(s, w)...)
	}
	v.noEndpoint = true
	return v
}

// Dead reports whether requests to a backend are sure to fail.
func (v Verdict) Dead() bool {
	return v.Fitness == Gone || v.noEndpoint
}

// OfferRemoval gives a finding about a dead webhook configuration or APIService the fix that this verdict allows.
func (v Verdict) OfferRemoval(f *finding.Finding, extension object.Ref) {
	switch v.Fitness {
	case Gone:
		f.Fix, f.Command = "Reinstall what served it or, if that was removed on purpose, remove this too:", advice.Unblock(extension, "", extension.GroupKind())
	case Unknown:
		f.Fix = "Restore its backend. If you know that it is gone for good, this shows what removing it would do:"
		f.Command, f.Caution = advice.PreviewUnblock(extension, ""), advice.LossByUnblock(extension.GroupKind(), "")
	default:
		f.Fix = "Restore its backend."
	}
}

// MostAlive returns the verdict on several backends: the one that speaks most against removing them all.
func MostAlive(verdicts []Verdict) Verdict {
	order := []Fitness{Working, Unfit, Unknown, Gone}
	if len(verdicts) == 0 {
		return Verdict{Fitness: Unknown, Evidence: []string{"it calls nothing"}}
	}
	return slices.MinFunc(verdicts, func(a, b Verdict) int { return slices.Index(order, a.Fitness) - slices.Index(order, b.Fitness) })
}

// CalledByURL is the verdict on a webhook that is outside the cluster.
func CalledByURL(name string) Verdict {
	return Verdict{Fitness: Unknown, Evidence: []string{fmt.Sprintf("webhook %s is called by URL, so its backend cannot be seen", name)}}
}
