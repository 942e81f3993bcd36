package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/upgrade"
)

const (
	// ReleaseFailed means that a release's last install, upgrade or rollback failed. It is not wedged.
	ReleaseFailed finding.ID = "release-failed"
	// RolledBack means that a failed upgrade has been rolled back, and would fail again.
	RolledBack finding.ID = "upgrade-rolled-back"
	// NoFailureRecorded is a hint for a release whose records show no failed upgrade.
	NoFailureRecorded finding.ID = "no-failure-recorded"
)

// failedRelease explains a newest record that has failed. Unwell are the findings about its objects.
func failedRelease(s *facts.Facts, release history.Release, record history.Record, owner *manager.Owner, unwell []finding.Finding) finding.Finding {
	f := finding.Finding{
		ID: ReleaseFailed, Object: release.Ref(), Summary: fmt.Sprintf("%s failed at revision %d", release.Ref(), record.Revision),
		Fix:    "It needs no repair: fix the cause, then upgrade again. helm history gives Helm's own message.",
		Causes: slices.Concat(rejectedAgain(s, release, record, owner), stuckHooks(s, release, record), unwell),
	}
	if len(f.Causes) == 0 && recovery.Unlocked(record) {
		f.Evidence, f.Fix = []string{"Helm was interrupted, and unmoor marked the revision failed"}, "It is repaired. Upgrade it again."
	} else if s.TryUpgrades && len(f.Causes) == 0 {
		f.Evidence = []string{"The server now accepts a dry run of that revision. If Helm ran as another user, run this again with --as."}
	}
	if owner != nil && owner.UninstallRisk != "" && !owner.Terminating() {
		warnOfUninstall(s, *owner, &f)
	}
	return f
}

// warnOfUninstall is for a failed release whose manager could answer the next change, even the right one, with an uninstall.
func warnOfUninstall(s *facts.Facts, o manager.Owner, f *finding.Finding) {
	_, f.Command = owners.KeepInstalled(s.Snapshot, o)
	f.Evidence = append(f.Evidence, o.UninstallRisk)
	f.Fix = fmt.Sprintf("First change that setting, also where %s is defined. Only then fix the cause.", o.Ref)
	f.Caution = fmt.Sprintf("%s could answer any other change of %s by uninstalling the release, with its claims.", o.Manager, o.Ref)
	finding.Walk(f.Causes, func(cause *finding.Finding) {
		if cause.Fix != "" {
			cause.Caution = strings.TrimSpace(fmt.Sprintf("First follow %s, or %s may uninstall the release. %s", f.ID, o.Manager, cause.Caution))
		}
	})
}

// rolledBack looks behind a rollback, such as Flux makes after each failed upgrade.
func rolledBack(s *facts.Facts, release history.Release, record history.Record, owner *manager.Owner) []finding.Finding {
	i := slices.IndexFunc(release.Records, func(r history.Record) bool { return r.Revision == record.Revision-1 && r.Payload != nil })
	if i < 0 || release.Records[i].Status() != history.Failed || !strings.HasPrefix(record.Payload.Description, "Rollback to ") {
		return nil
	}
	causes := rejectedAgain(s, release, release.Records[i], owner)
	if len(causes) == 0 {
		return nil
	}
	return []finding.Finding{{
		ID: RolledBack, Note: true, Object: release.Ref(), Causes: causes,
		Summary: fmt.Sprintf("Revision %d of %s failed and was rolled back. Read this before you upgrade again", record.Revision-1, release.Ref()),
	}}
}

// rejectedAgain sends a failed revision as dry runs. What it would destroy comes first.
func rejectedAgain(s *facts.Facts, release history.Release, record history.Record, owner *manager.Owner) []finding.Finding {
	if !s.TryUpgrades {
		return nil
	}
	type parsed struct {
		*upgrade.Upgrade
		err error
	}
	again := snapshot.Settle(s.Snapshot, record.UID, func() parsed {
		u, err := upgrade.Again(s.APIs, release, record)
		return parsed{u, err}
	})
	if s.Unseen("part of a manifest", again.err); again.err != nil {
		return nil
	}
	rejected, trials := tryUpgrade(s, again.Upgrade, release, owner)
	// The failure may be all that has saved them so far.
	destroyed := lossesOf(s, release, owner, again.Upgrade, trials).Findings
	for i := range rejected {
		if len(destroyed) > 0 {
			rejected[i].Caution = strings.TrimSpace(fmt.Sprintf("When the server accepts this upgrade, it destroys something: fix %s first. %s", destroyed[0].ID, rejected[i].Caution))
		}
	}
	return append(destroyed, rejected...)
}

// UpgradeHint is for a release, or its owner, of which some findings tell of no failed upgrade.
func UpgradeHint(target object.Ref, findings []finding.Finding) []finding.Finding {
	explains := func(f finding.Finding) bool { return f.ID == ReleaseFailed || f.ID == RolledBack }
	other := func(f finding.Finding) bool {
		return f.ID != OwnerFailing && f.ID != ReleaseUnhealthy || slices.ContainsFunc(f.Causes, explains)
	}
	if !target.Is(object.Release, object.HelmRelease, object.HelmChart) || slices.ContainsFunc(findings, other) {
		return nil
	}
	return []finding.Finding{{
		ID: NoFailureRecorded, Object: target, Command: advice.Check(target),
		Summary: "No record shows a failed upgrade. Helm stores none if it fails before its first write, as for a missing kind or another's object",
		Fix:     "Only if an upgrade has failed: save the output of helm template as next.yaml, and run:",
	}}
}
