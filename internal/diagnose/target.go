package diagnose

import (
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// explain sends each target to the rules for its kind and state.
func (s *Facts) explain(targets []object.Ref) (findings []finding.Finding, absent []object.Ref) {
	found, gone := s.details(where(targets, func(ref object.Ref) bool { return !ref.Is(object.Release) }))
	var going, staying []detail
	for _, ref := range targets {
		var own []finding.Finding
		exists := !gone[ref]
		switch d, ok := found[ref]; {
		case ref.Is(object.Release):
			own, exists = s.namedRelease(ref)
		case gone[ref] && ref.Is(object.Namespace):
			own = s.ghosts(ref.Name, s.contents(ref.Name).objects)
		case gone[ref]:
		case !ok && ref.Is(object.Namespace):
			own = s.scan(ref.Name, 0) // A tenant may see into a namespace, and not the Namespace.
		case !ok:
			own = s.unreadable(ref)
		case d.Terminating() || s.Deleting:
			going = append(going, d)
		default:
			staying = append(staying, d)
		}
		if findings = append(findings, own...); !exists && len(own) == 0 {
			absent = append(absent, ref)
		}
	}
	findings = append(findings, s.deletions(going, place{})...)
	for _, d := range staying {
		findings = append(findings, s.standing(d)...)
	}
	return fold(findings), absent
}

// standing finds what is wrong with, or in, an object that nobody is deleting.
func (s *Facts) standing(d detail) []finding.Finding {
	switch {
	case d.Is(object.Namespace):
		return s.scan(d.Name, 0)
	case d.Is(object.CRD):
		return slices.Concat(s.unready(d), s.instances(d, place{under: d.Ref}))
	case d.Is(object.APIService):
		return s.deadAPIs(func(api apiService) bool { return api.Name == d.Name })
	case d.Is(object.ValidatingWebhooks, object.MutatingWebhooks):
		return s.deadWebhooks(func(config webhookConfig) bool { return config.Ref == d.Ref })
	case owners.Is(d.Ref):
		return s.namedOwner(d.Ref)
	}
	if d.Namespace != "" {
		if ghost := s.ghosts(d.Namespace, []*object.Meta{&d.Meta}); ghost != nil {
			return ghost
		}
		if namespace, err := s.tryMeta(namespaceRef(d.Namespace)); err == nil && namespace.Terminating() {
			return s.deletions([]detail{d}, place{})
		}
	}
	return slices.Concat(s.unready(d), s.webhooksByRules(d.Meta, opDelete))
}

// unreadable finds why an object cannot even be read.
func (s *Facts) unreadable(ref object.Ref) []finding.Finding {
	if slices.Contains(s.APIs.Down(), ref.Group) {
		return s.deadAPIs(func(api apiService) bool { return api.group == ref.Group })
	}
	if _, err := s.detail(ref); refused(err) {
		return s.converter(ref.GroupKind(), err)
	}
	return nil
}

func namespaceRef(name string) object.Ref {
	return object.NewRef(object.Namespace, "", name)
}
