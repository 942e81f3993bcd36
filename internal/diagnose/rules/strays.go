package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/recovery"
)

const (
	// StraysLeft means that a deployed release has objects which its manifest lacks, so that no upgrade prunes them.
	StraysLeft finding.ID = "strays-left"
	// StrayData notes those of them whose deletion could lose data.
	StrayData finding.ID = "stray-data"
)

// allStrays reads the history of only those releases that have marked objects which their outline lacks. It also notes
// the releases that await an install.
func allStrays(s *facts.Facts, namespace string, in facts.Contents, aged func(time.Time) bool) []finding.Finding {
	var findings []finding.Finding
	releases, _ := s.Releases(namespace, s.Driver)
	marked := facts.IndexBy(facts.Where(in.Objects, func(m *object.Meta) bool { return marksOf(m).Name != "" && len(m.Owners) == 0 }), marksOf)
	for _, indexed := range releases {
		if indexed.Newest().AwaitsInstall() {
			findings = append(findings, awaitingInstall(indexed, marked[indexed.Marks()]))
		}
		outline, read := s.Outline(indexed, namespace)
		if !read || !aged(indexed.Newest().Written) || len(marked[outline.Marks]) == 0 {
			continue
		}
		named := make(map[object.Ref]bool, len(outline.Entries))
		for _, entry := range outline.Entries {
			named[entry.Ref] = true
		}
		if slices.ContainsFunc(marked[outline.Marks], func(m *object.Meta) bool { return !named[object.NewRef(m.GroupKind(), "", m.Name)] }) {
			if release, err := s.Fill(indexed, s.Driver); err == nil && len(release.Records) > 0 {
				findings = append(findings, strays(s, release)...)
			}
		}
	}
	return findings
}

func awaitingInstall(release history.Release, objects []*object.Meta) finding.Finding {
	f := finding.Finding{
		ID: recovery.AwaitsInstall, Note: true, Object: release.Ref(),
		Summary: fmt.Sprintf("The first install of %s was interrupted; it is marked uninstalled, and its objects are still there", release.Ref()),
		Fix:     "helm upgrade --install adopts them, and runs the install hooks.",
	}
	for _, m := range objects {
		f.Objects = append(f.Objects, m.Ref)
	}
	return f
}

// strays finds what an interrupted or failed run made, and what a later one that succeeded did not adopt.
func strays(s *facts.Facts, release history.Release) []finding.Finding {
	newest := release.Newest()
	if newest.Payload == nil || newest.Status() != history.Deployed {
		return nil
	}
	var owner *manager.Owner
	listing, _ := s.OwnerListing(release.StorageNamespace)
	if o, managed, _ := listing.Of(release.Ref()); managed {
		owner = &o
	}
	found := s.InventoryOf(release, owner)
	var deletable []*object.Meta
	kept := finding.Finding{
		ID: StrayData, Note: true, Object: release.Ref(), Summary: fmt.Sprintf("%s has objects that revision %d lacks, and that may hold data", release.Ref(), newest.Revision),
		Fix: "No upgrade prunes them. Find out what they hold before you delete one.",
	}
	for _, o := range found.With(inventory.Member) {
		unnamed := o.Ground == inventory.ByMarks || o.Ground == inventory.InManifest && !o.Entry.Current
		// One that is younger than the record may be of a run that began after the records were read.
		if !unnamed || o.Unproven || o.IsHook() || o.Terminating() || len(o.Owners) > 0 || o.Created.After(newest.Created) || found.OtherManager.Found() {
			continue
		}
		if o.IsCustom() || o.Is(object.StatefulSet) || hooks.Lasting(s.APIs, o.Meta) {
			kept.Objects = append(kept.Objects, o.Ref)
		} else {
			deletable = append(deletable, o.Meta)
		}
	}
	if _, err := history.ParseManifest(newest.Payload.Manifest); err != nil {
		return nil // The part that cannot be read may name them.
	}
	var findings []finding.Finding
	for _, objects := range facts.GroupBy(deletable, func(m *object.Meta) string { return m.Namespace }) {
		f := finding.Finding{
			ID: StraysLeft, Object: release.Ref(),
			Summary:  fmt.Sprintf("%s has %s that revision %d lacks, and that no upgrade will prune", release.Ref(), finding.Count(len(objects), "object"), newest.Revision),
			Evidence: []string{"Helm gave them the release's marks in a run that did not succeed"},
			Fix:      "Delete them:",
		}
		for _, m := range objects {
			f.Objects = append(f.Objects, m.Ref)
		}
		f.Command = advice.Delete(f.Objects...)
		findings = append(findings, f)
	}
	if len(kept.Objects) > 0 {
		findings = append(findings, kept)
	}
	return findings
}
