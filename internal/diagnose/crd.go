package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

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

func (s *Facts) definition(name string) (snapshot.Definition, error) {
	definition, err := s.Definition(name)
	s.unseen(object.NewRef(object.CRD, "", name).String(), err)
	return definition, err
}

// crdOf names the CRD that a kind would have, if it is a served custom kind.
func (s *Facts) crdOf(kind schema.GroupKind) (object.Ref, bool) {
	served, err := s.APIs.Kind(kind)
	return object.NewRef(object.CRD, "", served.FullName()), err == nil && object.NewRef(kind, "", "").IsCustom()
}

// terminatingCRD fills a finding in from the CRD's instances, and reports whether they were seen.
func (s *Facts) terminatingCRD(f *finding.Finding, d detail, at place) (seen bool) {
	f.ID, f.Causes = CRDTerminating, s.instances(d, at)
	if !allSlow(f.Causes) {
		f.Caution = "Stripping the CRD's own finalizer would strand its instances in etcd, to return with the next CRD of that name."
	}
	_, _, err := s.instancesOf(d.Name)
	return err == nil
}

// instances explains a CRD's instances: all if it is being deleted, else those that are.
func (s *Facts) instances(crd detail, at place) []finding.Finding {
	kind, objects, err := s.instancesOf(crd.Name)
	if !crd.Terminating() {
		objects = where(objects, (*object.Meta).Terminating)
	}
	return slices.Concat(s.converter(kind, err), s.deletions(s.detailed(objects), at))
}

func (s *Facts) instancesOf(crd string) (schema.GroupKind, []*object.Meta, error) {
	definition, err := s.definition(crd)
	if err != nil || !definition.Established {
		return schema.GroupKind{}, nil, err
	}
	if _, err := s.APIs.Kind(definition.Kind); err != nil {
		err = fmt.Errorf("no version of it is served: %s", err.Error())
		s.unseen(crd, err)
		return definition.Kind, nil, err
	}
	err = s.see(snapshot.Scope{Kind: definition.Kind})[definition.Kind]
	return definition.Kind, s.OfKind(definition.Kind), err
}

func conversionFailed(err error) bool {
	return err != nil && strings.Contains(err.Error(), "conversion webhook")
}

// converter checks a kind's conversion webhook, given how a request for that kind ended. The CRD's conditions never
// show a dead one, and a list that needs no conversion passes, so the Service decides.
func (s *Facts) converter(kind schema.GroupKind, request error) []finding.Finding {
	crd, ok := s.crdOf(kind)
	if !ok {
		return nil
	}
	f := finding.Finding{
		ID: ConverterDead, Object: crd, Summary: fmt.Sprintf("The converter of CRD %s does not answer", crd.Name),
		Fix: "Restore the converter.",
	}
	definition, _ := s.definition(crd.Name)
	v := Verdict{Fitness: Unknown}
	if definition.Converter.Name != "" {
		v = s.backend(definition.Converter)
	}
	switch {
	case v.Fitness == Gone:
		f.Fix = "Reinstall what served it. If its instances are only to be deleted, turn conversion off:"
		f.Command = finding.Kubectl("patch", crd, "--type=merge", "-p", `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
		f.Caution = "With conversion off, an instance that is written at another version can lose fields."
	case v.Fitness == Unfit:
	case conversionFailed(request):
		v.Evidence = []string{brief(request.Error())}
	default:
		return nil
	}
	f.Evidence, f.Causes = slices.Clone(v.Evidence), v.Causes
	if request != nil {
		f.Evidence = append(f.Evidence, "its instances are unknown, not absent")
	}
	return []finding.Finding{f}
}
