package diagnose

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// ReleaseOrphaned means that a release is installed, and that the HelmRelease which made it is gone.
	ReleaseOrphaned finding.ID = "release-orphaned"
	// ObjectsLeaked means that objects carry the marks of a release that is no longer installed.
	ObjectsLeaked finding.ID = "objects-leaked"
)

// installed reports whether Helm itself put an object there, and would have removed it. Controllers copy marks to
// what they make.
func installed(m *object.Meta) bool {
	_, marked := m.Marks()
	return marked && len(m.Owners) == 0 && !m.MadeByKubernetes() && !object.Keep(m.Annotations) && !m.IsHook()
}

func marksOf(m *object.Meta) object.Marks {
	marks, _ := m.Marks()
	return marks
}

// allLeftovers finds objects whose release is gone.
func (s *snapshot) allLeftovers(namespace string, in contents, aged func(time.Time) bool) []finding.Finding {
	releases, _ := s.releases(namespace, s.Driver)
	standing := map[object.Marks]bool{}
	for _, r := range releases {
		standing[r.Marks()] = r.Newest().Status() != history.Uninstalled
	}
	var findings []finding.Finding
	for _, objects := range groupBy(where(in.objects, func(m *object.Meta) bool { return installed(m) && aged(m.Created) }), marksOf) {
		if marks := marksOf(objects[0]); !standing[marks] {
			findings = append(findings, s.leftovers(marks, objects)...)
		}
	}
	return findings
}

// leftovers reports the objects of a release, if that is confirmed gone and no owner is about to install it again.
func (s *snapshot) leftovers(marks object.Marks, objects []*object.Meta) []finding.Finding {
	if objects = where(objects, installed); len(objects) == 0 {
		return nil
	}
	listing, err := s.owners(marks.Namespace)
	if errors.Is(err, errPending) || listing.Installs(marks) {
		return nil
	}
	release, err := s.releaseOf(marks)
	if apierrors.IsForbidden(err) && madeByFlux(objects[0]).Name == "" {
		// Plain Helm stores a release in its own namespace, so a tenant can tell without the wider list.
		release, err = s.load(release.Ref(), history.AnyDriver)
	}
	if err != nil || len(release.Records) > 0 && release.Newest().Status() != history.Uninstalled {
		return nil
	}
	// The list may be from just before an ordinary uninstall ended, so the objects are read again.
	var refs []object.Ref
	for _, m := range objects {
		refs = append(refs, m.Ref)
	}
	found, absent := s.details(refs)
	objects = where(objects, func(m *object.Meta) bool {
		d, read := found[m.Ref]
		return !absent[m.Ref] && (!read || d.MarkedBy(marks))
	})
	if len(objects) == 0 {
		return nil
	}
	f := finding.Finding{
		ID: ObjectsLeaked, Object: release.Ref(),
		Summary: fmt.Sprintf("%s is no longer installed, and has left %s behind", release.Ref(), finding.Count(len(objects), "object")),
		Fix:     "Remove them; the plan is shown first:", Command: finding.Unmoor("delete", release.Ref()),
		Causes: s.deletions(s.detailed(where(objects, (*object.Meta).Terminating)), place{}),
	}
	for _, m := range objects {
		f.Objects = append(f.Objects, m.Ref)
	}
	return []finding.Finding{f}
}

func madeByFlux(m *object.Meta) object.Ref {
	return object.Origin(object.HelmRelease, m.Labels)
}

// orphans finds releases whose HelmRelease is gone, by the labels that Flux puts on what it installs.
func (s *snapshot) orphans(in contents, aged func(time.Time) bool) []finding.Finding {
	var findings []finding.Finding
	byFlux := where(in.objects, func(m *object.Meta) bool { return installed(m) && madeByFlux(m).Name != "" && aged(m.Created) })
	for _, objects := range groupBy(byFlux, marksOf) {
		findings = append(findings, s.orphan(objects[0])...)
	}
	return findings
}

// orphanOf is orphans for one release.
func (s *snapshot) orphanOf(release history.Release) []finding.Finding {
	record, ok := release.NewestReadable()
	if !ok {
		return nil
	}
	refs := s.named(record.Payload.Manifest, release)
	found, _ := s.details(refs)
	for _, ref := range refs {
		if d, ok := found[ref]; ok && d.MarkedBy(release.Marks()) && madeByFlux(&d.Meta).Name != "" {
			return s.orphan(&d.Meta)
		}
	}
	return nil
}

func (s *snapshot) orphan(m *object.Meta) []finding.Finding {
	owner, marks := madeByFlux(m), marksOf(m)
	// With no such kind here, the HelmRelease is in another cluster, which manages this one.
	if _, err := s.apis.Kind(object.HelmRelease); err != nil {
		return nil
	}
	listing, err := s.owners(marks.Namespace)
	if listing.Installs(marks) || errors.Is(err, errPending) || !s.absent(owner) {
		return nil
	}
	release, err := s.releaseOf(marks)
	if err != nil || len(release.Records) == 0 || release.Newest().Status() == history.Uninstalled {
		return nil
	}
	return []finding.Finding{{
		ID: ReleaseOrphaned, Object: release.Ref(),
		Summary:  fmt.Sprintf("%s is still installed, and its %s is gone", release.Ref(), owner),
		Evidence: []string{fmt.Sprintf("Flux labelled %s with that name; it skips the uninstall of one that is suspended or wedged", m.Ref)},
		Fix:      "Create the HelmRelease again to adopt the release, or remove it:", Command: finding.Unmoor("delete", release.Ref()),
		Caution: "A Flux in another cluster leaves the same labels. Check that none manages this one.",
	}}
}
