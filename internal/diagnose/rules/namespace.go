package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

const (
	// NamespaceTerminating means that a namespace's deletion has begun and has not ended.
	NamespaceTerminating finding.ID = "namespace-terminating"
	// NamespaceFinalizer means that a namespace's spec has a finalizer other than Kubernetes' own.
	NamespaceFinalizer finding.ID = "namespace-finalizer"
	// Ghosts means that objects exist in a namespace that does not.
	Ghosts finding.ID = "ghost-objects"
)

// terminatingNamespace fills a finding in from the namespace's contents, and reports whether all were seen. The
// namespace's own conditions can be stale or wrong, so they are only quoted when nothing else was found.
func terminatingNamespace(s *facts.Facts, f *finding.Finding, d facts.Detail, at place) (seen bool) {
	in := s.ContentsOf(d.Name)
	f.ID = NamespaceTerminating
	f.Causes = slices.Concat(brokenAPIs(s, in), deletions(s, s.Detailed(in.Objects), at))
	namespace, _ := facts.Get(s, d.Ref, cluster.As[corev1.Namespace])
	for _, name := range namespace.Spec.Finalizers {
		if name != corev1.FinalizerKubernetes {
			f.Causes = append(f.Causes, finding.Finding{
				ID: NamespaceFinalizer, Object: d.Ref, Summary: fmt.Sprintf("%s has %s in spec.finalizers", d.Ref, name),
				Fix: "Restore the controller that set it. unmoor never edits that list.",
			})
		}
	}
	if len(f.Causes) == 0 {
		for _, c := range facts.Where(d.Conditions, func(c facts.Condition) bool { return c.Status == "True" }) {
			f.Evidence = append(f.Evidence, "it says "+c.String())
		}
	}
	if !AllSlow(f.Causes) && len(in.Objects) > 0 {
		f.Caution = fmt.Sprintf("Do not force the namespace. That leaves %s in etcd, to return with the next namespace of that name.",
			finding.Count(len(in.Objects), "object"))
	}
	return in.Whole()
}

// brokenAPIs finds the APIs that keep Kubernetes from listing everything, which it must do to empty a namespace or to
// collect dependents.
func brokenAPIs(s *facts.Facts, in facts.Contents) []finding.Finding {
	var findings []finding.Finding
	failed := slices.SortedFunc(maps.Keys(in.Failed), func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	failed = facts.Where(failed, func(kind schema.GroupKind) bool { return facts.Refused(in.Failed[kind]) })
	if len(s.APIs.Down())+len(failed) > 0 {
		findings = deadAPIs(s, func(apiService) bool { return true })
	}
	for _, kind := range failed {
		findings = append(findings, converter(s, kind, in.Failed[kind])...)
	}
	return fold(findings)
}

// ghosts reports the objects of a namespace that is confirmed absent.
func ghosts(s *facts.Facts, namespace string, objects []*object.Meta) []finding.Finding {
	if len(objects) == 0 || !s.NamespaceGone(namespace) {
		return nil
	}
	// The list may be from just before the namespace ended in the ordinary way.
	if _, err := snapshot.Ask(s.Snapshot, objects[0].UID, facts.ReadAgain(objects[0].Ref)); err != nil {
		s.Unseen(objects[0].String(), err)
		return nil
	}
	f := finding.Finding{
		ID: Ghosts, Object: facts.NamespaceRef(namespace),
		Summary:  fmt.Sprintf("Namespace %s is gone, and has left %s behind", namespace, finding.Count(len(objects), "object")),
		Evidence: []string{"this is what forcing a namespace leaves; such objects cannot be edited, even by their controllers"},
		Fix:      "Make the namespace again, then delete it with unmoor delete.",
		Command:  advice.CreateNamespace(namespace),
	}
	for _, m := range objects {
		f.Objects = append(f.Objects, m.Ref)
	}
	return []finding.Finding{f}
}

// ghostsAmong reports those of some objects whose namespaces are absent.
func ghostsAmong(s *facts.Facts, group []facts.Detail) []finding.Finding {
	var findings []finding.Finding
	objects := make([]*object.Meta, len(group))
	for i := range group {
		objects[i] = &group[i].Meta
	}
	for _, neighbours := range facts.GroupBy(objects, func(m *object.Meta) string { return m.Namespace }) {
		if namespace := neighbours[0].Namespace; namespace != "" {
			findings = append(findings, ghosts(s, namespace, neighbours)...)
		}
	}
	return findings
}
