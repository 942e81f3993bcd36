package k3s

import (
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// Findings about k3s in a repair.
const (
	// WillNotRetry means that k3s will not upgrade the repaired release by itself.
	WillNotRetry finding.ID = "k3s-will-not-retry"
	// JobUnknown means that k3s's install Job could not be read.
	JobUnknown finding.ID = "k3s-job-unknown"
)

// AfterRepair makes k3s run Helm again. It never asks for a write to the HelmChart, since k3s answers any write by
// running its Job.
func (Manager) AfterRepair(o manager.Owner, r manager.Repair) (f manager.Followup) {
	note := "rerun Job " + string(r.Job.UID)
	policy, then, retry := safePolicy(o), "k3s then runs Helm again, and uninstalls nothing:", ", or set the policy to retry."
	if o.CannotRetry {
		then, retry = "This k3s is not known to have the policy retry. Then run this again, and upgrade with Helm:", "."
	}
	switch {
	case !r.Wedged && (r.Noted != note || r.Job.Terminating()):
	case o.UninstallRisk != "" && !r.Deployed:
		f.Refusals = []finding.Finding{{
			ID: manager.CouldUninstall, Object: o.Ref, Evidence: []string{o.UninstallRisk},
			Summary: fmt.Sprintf("k3s would answer a repair of %s by uninstalling the release", o.Ref),
			Fix:     "Set the policy to " + policy + ", also where the HelmChart is defined. " + then,
			Command: advice.SetFailurePolicy(o.PolicyFrom, policy),
			Caution: "Any other write to the HelmChart, or deleting its install Job, starts the uninstall.",
		}}
	case o.UninstallRisk != "":
		f.Notes = []finding.Finding{{
			ID: WillNotRetry, Object: o.Ref, Evidence: []string{o.UninstallRisk},
			Summary: "The install Job is not run again, since k3s would uninstall the release if it failed",
		}}
	case (o.FailurePolicy == Abort || o.CannotRetry) && !r.Deployed:
		f.Notes = []finding.Finding{{
			ID: WillNotRetry, Object: o.Ref, Summary: "Under failurePolicy abort, k3s does not upgrade a failed release",
			Fix: "Upgrade it with Helm" + retry,
		}}
	case r.JobErr != nil:
		f.Refusals = []finding.Finding{{
			ID: JobUnknown, Object: o.InstallJob, Evidence: []string{r.JobErr.Error()},
			Summary: fmt.Sprintf("%s could not be read, and k3s runs Helm again only once it is deleted", o.InstallJob),
		}}
	case r.Job.UID != "" && o.Owns(r.Job) && !o.Suspended:
		f.Note = note
		f.After = []manager.RepairStep{{Action: manager.RerunJob, Object: r.Job, Summary: fmt.Sprintf("Delete %s, so that k3s runs Helm again", r.Job.Ref)}}
	}
	return f
}
