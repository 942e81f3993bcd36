package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

const (
	// OwnerFailing means that a HelmRelease or HelmChart reports a failure, or that Flux has given up on it.
	OwnerFailing finding.ID = "owner-failing"
	// AccountMissing means that the ServiceAccount which Flux acts as for a HelmRelease does not exist.
	AccountMissing finding.ID = "account-missing"
	// Fenced means that unmoor's own finalizer keeps an owner until its release is confirmed gone.
	Fenced finding.ID = "owner-fenced"
	// HoldExpired means that a run of unmoor ended without lifting its hold on an owner.
	HoldExpired finding.ID = "hold-expired"
)

func readOwner(s *facts.Facts, ref object.Ref) (manager.Owner, error) {
	o, err := owners.Read(s.Snapshot, ref)
	s.Unseen(ref.String(), err)
	return o, err
}

func namedOwner(s *facts.Facts, ref object.Ref) []finding.Finding {
	o, err := readOwner(s, ref)
	if err != nil {
		return nil
	}
	return explainOwner(s, o)
}

// explainOwner explains an owner and its release.
func explainOwner(s *facts.Facts, o manager.Owner) []finding.Finding {
	if o.Terminating() {
		return deletions(s, s.Detailed([]*object.Meta{&o.Meta}), place{})
	}
	if o.GitOps() != nil {
		return explainApplying(s, o)
	}
	causes := slices.Concat(ownersRelease(s, o), missingAccount(s, o), managerJob(s, o), stoppedManager(s, o))
	f, failing := ownerFailure(s, o)
	if !failing {
		return append(causes, expiredHold(s, o)...)
	}
	f.Causes = slices.Concat(causes, unreadyDependencies(s, o))
	return append([]finding.Finding{f}, expiredHold(s, o)...)
}

// JudgeManager judges the controller that serves an owner's own finalizer. It is unknown if the owner has none.
func JudgeManager(s *facts.Facts, owner object.Ref) controllers.Verdict {
	d, _ := s.DetailOf(owner)
	// A manager that applies objects itself works on an owner also without its finalizer.
	if name := owners.ManagerOf(owner).Finalizer(); slices.Contains(d.Finalizers, name) || d.Read && owners.GitOpsOf(owner) != nil {
		return controllers.JudgeFinalizer(s, d, name)
	}
	return controllers.Verdict{Fitness: controllers.Unknown}
}

// stoppedManager finds that nothing works on an owner, whatever its status still says.
func stoppedManager(s *facts.Facts, o manager.Owner) []finding.Finding {
	// A user who may not look for the manager has not lost sight of the owner.
	quiet := s.WithoutBlindSpots()
	v := JudgeManager(quiet, o.Ref)
	if v.Fitness != controllers.Unfit && v.Fitness != controllers.Gone {
		return nil
	}
	f := v.Finding(o.String())
	f.Fix = fmt.Sprintf("Restore %s's %s. To delete the release without it, give unmoor delete --assume-dead.", o.Manager, o.Manager.Controller())
	return []finding.Finding{f}
}

// ownerFailure states what an owner's own conditions say, if that is not well.
func ownerFailure(s *facts.Facts, o manager.Owner) (f finding.Finding, failing bool) {
	f = finding.Finding{ID: OwnerFailing, Object: o.Ref, Summary: o.String() + " is not ready"}
	says := o.Ready
	switch {
	case o.Stalled.True:
		f.Summary, says = fmt.Sprintf("%s has given up on %s", o.Manager, o.Ref), o.Stalled
		if o.Helm() != nil && o.Helm().Jobs() == nil && !o.Suspended {
			f.Fix, f.Command = "Fix the cause, then make it try again:", advice.Recover(o.Ref)
		}
	case o.Ready.True || o.Suspended || o.Helm() != nil && o.Helm().Jobs() != nil: // Then the Job tells.
		return f, false
	case o.Ready.Reason == "" && !s.Overdue(o.Written):
		return finding.Finding{ID: InProgress, Object: o.Ref, Summary: fmt.Sprintf("%s has not yet reported on %s", o.Manager, o.Ref)}, true
	case o.Ready.Reason == "":
		f.Summary, f.Fix = fmt.Sprintf("%s has not reported on %s in %s", o.Manager, o.Ref, s.Age(o.Written)), checkManager(o)
		return f, true
	case o.Progressing() && !atWork(s, o):
		f.Summary, f.Fix = fmt.Sprintf("%s has been in progress for %s, which is past all its timeouts", o.Ref, s.Age(o.Ready.Since)), checkManager(o)
	case o.Progressing():
		f.ID, f.Summary = InProgress, fmt.Sprintf("%s is working on %s", o.Manager, o.Ref)
	}
	f.Evidence = []string{"it says " + says.Reason}
	if says.Message != "" && !o.Manager.Confidential(says.Reason) {
		f.Evidence[0] += ": " + facts.Brief(says.Message)
	}
	return f, true
}

func checkManager(o manager.Owner) string {
	return "Check that " + o.Manager.Controller() + " runs, and that it watches this namespace and shard."
}

// atWork reports whether Flux says that it runs an action, and has not said so for longer than one can take.
func atWork(s *facts.Facts, o manager.Owner) bool {
	longest := writer.Limits{HelmTimeout: o.Timeout}.LongestWait()
	return o.Progressing() && (o.Ready.Since.IsZero() || !s.Elapsed(o.Ready.Since, longest))
}

// ownersRelease explains an owner's release, in whichever cluster that is.
func ownersRelease(s *facts.Facts, o manager.Owner) []finding.Finding {
	if o.Remote {
		return remoteRelease(s, o)
	}
	return ExplainOwnersRelease(s, o)
}

// ExplainOwnersRelease explains an owner's release, given that it is in this snapshot's cluster. Helm purges the records of an
// uninstall whose objects are still held, so those of a deleted owner are then found by their marks.
func ExplainOwnersRelease(s *facts.Facts, o manager.Owner) []finding.Finding {
	release, err := s.Load(o.Release(), o.Driver)
	switch {
	case err != nil:
		return nil
	case len(release.Records) > 0 && !release.Newest().Ended():
		return explainRelease(s, release, &o)
	case !o.Terminating():
		return nil
	}
	s.Marked(o.Marks()) // Notes the blind spots.
	var left []*object.Meta
	for _, member := range s.InventoryOf(release, &o).With(inventory.Member) {
		if member.Ground != inventory.Dependent || member.Terminating() {
			left = append(left, member.Meta)
		}
	}
	return deletions(s, s.Detailed(left), place{})
}

// underOwner fits a finding about a wedged release to its manager.
func underOwner(f *finding.Finding, o manager.Owner) {
	switch {
	case o.Terminating():
		f.Fix, f.Command = "Finish the deletion, which its manager cannot:", advice.Delete(o.Ref)
	case f.ID == recovery.Uninstalling: // An owner that stays wants its release.
		f.Fix, f.Command = "Repair its records; no object is touched:", advice.RecoverAfter(o.Ref, writer.Limits{OlderThan: writer.DefaultOlderThan, HelmTimeout: o.Timeout}.LongestWait())
	}
	if o.UninstallRisk != "" && !o.Terminating() {
		f.Fix = fmt.Sprintf("%s could uninstall it next, because %s. Change that first. Then:", o.Manager, o.UninstallRisk)
	}
	if hold.SuspensionOf(o).Foreign() {
		f.Causes = append(f.Causes, paused(o))
	}
}

func paused(o manager.Owner) finding.Finding {
	f := finding.Finding{
		ID: manager.OwnerSuspended, Object: o.Ref, Summary: fmt.Sprintf("%s is suspended, so %s leaves its release alone", o.Ref, o.Manager),
		Fix:     "Find out why it was suspended before you resume it.",
		Caution: "Deleting it while it is suspended leaves the release installed, with no owner.",
	}
	if len(o.SuspendedBy) > 0 {
		f.Evidence = []string{"suspended through field manager " + strings.Join(o.SuspendedBy, ", ")}
	}
	return f
}

// unreadyDependencies names the HelmReleases that an owner waits for, each with what it says itself.
func unreadyDependencies(s *facts.Facts, o manager.Owner) []finding.Finding {
	var findings []finding.Finding
	for _, ref := range o.DependsOn {
		if s.Absent(ref) {
			findings = append(findings, finding.Finding{
				ID: OwnerFailing, Object: ref, Summary: fmt.Sprintf("%s, which it depends on, does not exist", ref),
				Fix: "Create it, or take it out of spec.dependsOn.",
			})
		}
		if dependency, err := readOwner(s, ref); err == nil {
			if f, failing := ownerFailure(s, dependency); failing {
				if dependency.Helm() != nil {
					f.Causes = ownersRelease(s, dependency)
				}
				findings = append(findings, f)
			}
		}
	}
	return findings
}

// warnOfComingUninstall is for the deletion of a Helm release's owner, if its manager is not known to be at work.
func warnOfComingUninstall(s *facts.Facts, d facts.Detail, f *finding.Finding) {
	if s.Deleting || !owners.Is(d.Ref) || owners.GitOpsOf(d.Ref) != nil {
		return
	}
	o, err := readOwner(s, d.Ref)
	if err != nil || !o.Finalizer || o.Suspended || JudgeManager(s.WithoutBlindSpots(), o.Ref).Fitness == controllers.Working {
		return
	}
	f.Fix = fmt.Sprintf("When %s works on it, it uninstalls the release, with its claims. To choose what becomes of the data, run this first:", o.Manager)
	f.Command = advice.Delete(o.Ref)
}
