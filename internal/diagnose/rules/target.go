// Package rules turns facts into findings. Each rule is a function of the facts and does no I/O, and each file has
// the rules for one subject.
package rules

import (
	"slices"

	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/release"
)

// ExplainTargets sends each target to the rules for its kind and state.
func ExplainTargets(s *facts.Facts, targets []object.Ref) (findings []finding.Finding, absent []object.Ref) {
	found, gone := s.DetailsOf(facts.Where(targets, func(ref object.Ref) bool { return !ref.Is(object.Release) }))
	if release.AwaitsIndex(s.Snapshot, facts.Where(targets, func(ref object.Ref) bool { return ref.Is(object.Release) })) {
		return nil, nil
	}
	var going, staying []facts.Detail
	for _, ref := range targets {
		var own []finding.Finding
		exists := !gone[ref]
		switch d, ok := found[ref]; {
		case ref.Is(object.Release):
			own, exists = namedRelease(s, ref)
		case gone[ref] && ref.Is(object.Namespace):
			own = ghosts(s, ref.Name, s.ContentsOf(ref.Name).Objects)
		case gone[ref] && owners.GitOpsOf(ref) != nil:
			own = vanished(s, ref, func(*object.Meta) bool { return true })
		case gone[ref]:
		case !ok && ref.Is(object.Namespace):
			own = scanNamespace(s, ref.Name, 0) // A tenant may see into a namespace, and not the Namespace.
		case !ok:
			own = unreadable(s, ref)
		case d.Terminating() || s.Deleting:
			going = append(going, d)
		default:
			staying = append(staying, d)
		}
		if findings = append(findings, own...); !exists && len(own) == 0 {
			absent = append(absent, ref)
		}
	}
	findings = append(findings, deletions(s, going, place{})...)
	for _, d := range staying {
		findings = append(findings, standing(s, d)...)
	}
	if findings = fold(findings); s.Deleting {
		return findings, absent
	}
	var withClaims []string
	for _, ref := range targets {
		if ref.Is(object.Claim, object.StatefulSet, object.Release) {
			withClaims = append(withClaims, ref.Namespace)
		} else if owners.Is(ref) && owners.GitOpsOf(ref) == nil {
			if o, err := owners.Read(s.Snapshot, ref); err == nil && !o.Remote {
				withClaims = append(withClaims, o.TargetNamespace)
			}
		}
	}
	return withRisks(s, findings, withClaims...), absent
}

// standing finds what is wrong with, or in, an object that nobody is deleting.
func standing(s *facts.Facts, d facts.Detail) []finding.Finding {
	switch {
	case d.Is(object.Namespace):
		return scanNamespace(s, d.Name, 0)
	case d.Is(object.CRD):
		return slices.Concat(unready(s, d), instances(s, d, place{under: d.Ref}))
	case d.Is(object.APIService):
		return deadAPIs(s, func(api apiService) bool { return api.Name == d.Name })
	case d.Is(object.ValidatingWebhooks, object.MutatingWebhooks):
		return deadWebhooks(s, func(config webhookConfig) bool { return config.Ref == d.Ref })
	case owners.Is(d.Ref):
		return namedOwner(s, d.Ref)
	}
	if d.Namespace != "" {
		if ghost := ghosts(s, d.Namespace, []*object.Meta{&d.Meta}); ghost != nil {
			return ghost
		}
		if namespace, err := s.TryMeta(facts.NamespaceRef(d.Namespace)); err == nil && namespace.Terminating() {
			return deletions(s, []facts.Detail{d}, place{})
		}
	}
	return slices.Concat(unready(s, d), webhooksByRules(s, d.Meta, opDelete))
}

// unreadable finds why an object cannot even be read.
func unreadable(s *facts.Facts, ref object.Ref) []finding.Finding {
	if slices.Contains(s.APIs.Down(), ref.Group) {
		return deadAPIs(s, func(api apiService) bool { return api.group == ref.Group })
	}
	if _, err := s.DetailOf(ref); facts.Refused(err) {
		return converter(s, ref.GroupKind(), err)
	}
	return nil
}
