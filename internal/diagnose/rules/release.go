package rules

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	helm "github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

const (
	// ReleaseUnhealthy means that a release's records are sound, and that some of its objects are stuck.
	ReleaseUnhealthy finding.ID = "release-unhealthy"
	// ObjectMissing means that an object of a deployed release does not exist.
	ObjectMissing finding.ID = "object-missing"
	// HookStuck means that a hook of the run which locked or failed a release did not succeed.
	HookStuck finding.ID = "hook-stuck"
)

// namedRelease explains a release that the user named, and reports whether there is any trace of it.
func namedRelease(s *facts.Facts, ref object.Ref) (findings []finding.Finding, exists bool) {
	listing, _ := s.OwnerListing(ref.Namespace)
	owner, managed, err := listing.Of(ref)
	if managed {
		return explainOwner(s, owner), true
	}
	if several, ok := errors.AsType[*owners.SeveralError](err); ok {
		findings = append(findings, contested(several))
	}
	release, err := s.Load(ref, s.Driver)
	if err != nil {
		return findings, true
	}
	if len(release.Records) > 0 && !release.Newest().Ended() {
		return slices.Concat(findings, explainRelease(s, release, nil), orphanOf(s, release)), true
	}
	findings = append(findings, leftovers(s, release.Marks(), s.Marked(release.Marks()))...)
	return findings, len(release.Records)+len(findings) > 0
}

func contested(several *owners.SeveralError) finding.Finding {
	return finding.Finding{
		ID: recovery.SeveralOwners, Object: several.Release, Objects: several.Owners,
		Summary: fmt.Sprintf("%s has %d owners, which undo each other's work", several.Release, len(several.Owners)),
		Fix:     "Suspend all but one, then delete the suspended ones.",
		Caution: "Deleting an owner that is not suspended uninstalls the release.",
	}
}

// explainRelease explains a release that has records, under its owner if it has one.
func explainRelease(s *facts.Facts, release history.Release, owner *manager.Owner) []finding.Finding {
	findings := wedges(s, release, owner)
	record, readable := release.NewestReadable()
	if !readable || record.Ended() {
		return findings
	}
	if record.AwaitsInstall() {
		return append(findings, awaitingInstall(release, s.Marked(release.Marks())))
	}
	causes := stuckObjects(s, release, record)
	switch {
	case len(findings) > 0:
		findings[0].Causes = append(findings[0].Causes, causes...)
	case record.Status() == history.Failed:
		findings = append(findings, failedRelease(s, release, record, owner, causes))
	case len(causes) > 0:
		findings = append(findings, finding.Finding{
			ID: ReleaseUnhealthy, Object: release.Ref(), Causes: causes,
			Summary: fmt.Sprintf("%s is %s, but some of its objects are not healthy", release.Ref(), record.Status()),
		})
	}
	return append(findings, rolledBack(s, release, record, owner)...)
}

// wedges returns the ways in which a release is wedged, each with its repair.
func wedges(s *facts.Facts, release history.Release, owner *manager.Owner) []finding.Finding {
	classification := snapshot.Settle(s.Snapshot, release.Newest().UID, func() recovery.Classification { return recovery.Classify(release, s.APIs) })
	target, limits := release.Ref(), writer.Limits{OlderThan: s.OlderThan, HelmTimeout: writer.DefaultHelmTimeout}
	if owner != nil {
		target, limits.HelmTimeout = owner.Ref, owner.Timeout
	}
	findings := slices.Clone(classification.Faults)
	for i := range findings {
		f := &findings[i]
		f.Fix, f.Command = "Repair its records; no object is touched:", advice.Recover(target)
		if f.ID == recovery.Locked || f.ID == recovery.Uninstalling {
			explainLock(s, f, release, target, limits, s.Lenient || owner != nil && atWork(s, *owner) && f.ID == recovery.Locked)
		}
		if i == 0 && f.ID != InProgress && !s.Lenient {
			record := release.Newest()
			f.Causes = append(f.Causes, Rejections(s, record.Meta, cluster.Set(record.LabelStatus(), "metadata", "labels", "status"))...)
		}
		if owner != nil && f.ID != InProgress {
			underOwner(f, *owner)
		}
	}
	return append(findings, classification.Unknown...)
}

// explainLock adds to a finding about a locked release whether its writer may be alive, and what that was waiting for.
// If lenient, a writer that may be alive and is within its first timeout is taken to be at work.
func explainLock(s *facts.Facts, f *finding.Finding, release history.Release, target object.Ref, limits writer.Limits, lenient bool) {
	record, _ := release.NewestReadable()
	f.Evidence = append(slices.Clip(f.Evidence), fmt.Sprintf("the record was last written %s ago", s.Age(record.Written)))
	f.Caution = "Deleting the record instead would lose the list of what that revision made."
	f.Causes = stuckHooks(s, release, record)
	seen, err := snapshot.Ask(s.Snapshot, record.UID, func(ctx context.Context, c cluster.Reader) (writer.Snapshot, error) {
		return writer.Observe(ctx, c, release, limits)
	})
	s.Unseen("the objects of "+release.Ref().String(), err)
	if verdict := writer.Judge(seen, limits); err != nil || !verdict.Dead() {
		for _, refusal := range verdict.Refusals {
			f.Evidence = append(f.Evidence, refusal.Summary)
		}
		if lenient && !s.Elapsed(record.Written, limits.HelmTimeout) {
			*f = finding.Finding{ID: InProgress, Object: f.Object, Summary: f.Summary, Evidence: f.Evidence}
			return
		}
		f.Fix, f.Command = "Repair its records, once Helm is known to have stopped. This waits for that:", advice.RecoverAfter(target, limits.LongestWait())
	}
	if f.ID == recovery.Uninstalling {
		f.Fix = fmt.Sprintf("To keep the release, run unmoor recover on it. To finish the uninstall of %s:", release.Name)
		f.Command = advice.Finish(target, helm.Omitted(record).Flags())
	}
}

// stuckHooks finds the Jobs and Pods of a record's own run that have not succeeded.
func stuckHooks(s *facts.Facts, release history.Release, record history.Record) []finding.Finding {
	var findings []finding.Finding
	events := writer.Events(record.Status())
	for _, hook := range record.Payload.Hooks {
		if events != nil && !hook.On(events...) || events == nil && hook.LastRun.Phase == "" {
			continue
		}
		for _, ref := range namedBy(s, hook.Manifest, release) {
			if !ref.Is(object.Job, object.Pod) {
				continue
			}
			d, err := s.DetailOf(ref)
			if err != nil {
				continue
			}
			causes := unready(s, d)
			if d.Terminating() {
				causes = deletions(s, []facts.Detail{d}, place{})
			}
			if len(causes) > 0 {
				findings = append(findings, finding.Finding{
					ID: HookStuck, Object: ref, Summary: fmt.Sprintf("The %s hook %s has not succeeded", finding.Some(hook.Events), ref),
					Fix: "Its log says what it does:", Command: advice.Logs(ref, ""), Causes: causes,
				})
			}
		}
	}
	return findings
}

// stuckObjects explains the objects of a revision that are terminating or, unless it is being uninstalled, unready.
func stuckObjects(s *facts.Facts, release history.Release, record history.Record) []finding.Finding {
	refs := namedBy(s, record.Payload.Manifest, release)
	found, absent := s.DetailsOf(refs)
	var going []facts.Detail
	var missing []object.Ref
	var findings []finding.Finding
	for _, ref := range refs {
		switch d, ok := found[ref]; {
		case absent[ref] && record.Status() == history.Deployed && !s.Lenient && !ref.Is(object.Job, object.Pod): // Those may clean up after themselves.
			missing = append(missing, ref)
		case absent[ref]:
		case !ok:
			findings = append(findings, unreadable(s, ref)...)
		case !d.MarkedBy(release.Marks()):
		case d.Terminating():
			going = append(going, d)
		case record.Status() != history.Uninstalling:
			findings = append(findings, unready(s, d)...)
		}
	}
	findings = fold(append(deletions(s, going, place{}), findings...))
	if len(missing) > 0 {
		f := facts.About(ObjectMissing, missing, "is in the manifest, and does not exist", "are in the manifest, and do not exist")
		f.Fix = "Find out who deleted it. The next upgrade makes it again; a claim then comes back empty."
		findings = append(findings, f)
	}
	return findings
}

// namedBy returns the objects of a manifest that can exist.
func namedBy(s *facts.Facts, manifest string, release history.Release) []object.Ref {
	var refs []object.Ref
	for _, entry := range entriesOf(s, manifest) {
		if ref, err := entry.In(s.APIs, release.Marks().Namespace); ref.Name != "" && !cluster.Absent(err) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// entriesOf parses a manifest, once in a whole diagnosis.
func entriesOf(s *facts.Facts, manifest string) []history.Entry {
	entries, err := s.Manifests.Parse(manifest)
	s.Unseen("part of a manifest", err)
	return entries
}
