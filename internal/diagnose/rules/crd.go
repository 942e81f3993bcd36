package rules

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

const (
	// CRDTerminating means that a CRD's deletion has begun and has not ended.
	CRDTerminating finding.ID = "crd-terminating"
	// ConverterDead means that a CRD's conversion webhook does not answer, so that its instances cannot be relied on
	// to be listed or deleted.
	ConverterDead finding.ID = "converter-dead"
)

func definitionOf(s *facts.Facts, name string) (snapshot.Definition, error) {
	definition, err := s.Definition(name)
	s.Unseen(object.NewRef(object.CRD, "", name).String(), err)
	return definition, err
}

// crdOf names the CRD that a kind would have, if it is a served custom kind.
func crdOf(s *facts.Facts, kind schema.GroupKind) (object.Ref, bool) {
	served, err := s.APIs.Kind(kind)
	return object.NewRef(object.CRD, "", served.FullName()), err == nil && object.NewRef(kind, "", "").IsCustom()
}

// terminatingCRD fills a finding in from the CRD's instances, and reports whether they were seen.
func terminatingCRD(s *facts.Facts, f *finding.Finding, d facts.Detail, at place) (seen bool) {
	f.ID, f.Causes = CRDTerminating, instances(s, d, at)
	if !AllSlow(f.Causes) {
		f.Caution = "Do not remove the CRD's own finalizer. Its instances would stay in etcd, and return with the next CRD of that name."
	}
	_, _, err := instancesOf(s, d.Name)
	return err == nil
}

// instances explains a CRD's instances: all if it is being deleted, else those that are.
func instances(s *facts.Facts, crd facts.Detail, at place) []finding.Finding {
	kind, objects, err := instancesOf(s, crd.Name)
	if !crd.Terminating() {
		objects = facts.Where(objects, (*object.Meta).Terminating)
	}
	return slices.Concat(converter(s, kind, err), deletions(s, s.Detailed(objects), at))
}

func instancesOf(s *facts.Facts, crd string) (schema.GroupKind, []*object.Meta, error) {
	definition, err := definitionOf(s, crd)
	if err != nil || !definition.Established {
		return schema.GroupKind{}, nil, err
	}
	if _, err := s.APIs.Kind(definition.Kind); err != nil {
		err = fmt.Errorf("no version of it is served: %s", err.Error())
		s.Unseen(crd, err)
		return definition.Kind, nil, err
	}
	err = s.See(snapshot.Scope{Kind: definition.Kind})[definition.Kind]
	return definition.Kind, s.OfKind(definition.Kind), err
}

// converter checks a kind's conversion webhook, given how a request for that kind ended. The CRD's conditions never
// show a dead one, and a list that needs no conversion passes, so the Service decides.
func converter(s *facts.Facts, kind schema.GroupKind, request error) []finding.Finding {
	crd, ok := crdOf(s, kind)
	if !ok {
		return nil
	}
	f := finding.Finding{
		ID: ConverterDead, Object: crd, Summary: fmt.Sprintf("The converter of CRD %s does not answer", crd.Name),
		Fix: "Restore the converter.",
	}
	definition, _ := definitionOf(s, crd.Name)
	v := controllers.Verdict{Fitness: controllers.Unknown}
	if definition.Converter.Name != "" {
		v = controllers.JudgeBackend(s, definition.Converter)
	}
	switch {
	case v.Fitness == controllers.Gone:
		f.Fix = "Reinstall what served it. If its instances are only to be deleted, turn conversion off:"
		f.Command = advice.StopConversion(crd)
	case v.Fitness == controllers.Unfit:
	case facts.ConversionFailed(request):
		v.Evidence = []string{facts.Brief(request.Error())}
	default:
		return nil
	}
	f.Evidence, f.Causes = slices.Clone(v.Evidence), v.Causes
	if request != nil {
		f.Evidence = append(f.Evidence, "its instances are unknown, not absent")
	}
	return []finding.Finding{f}
}
