package flux

import (
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// Findings about Flux in a repair.
const (
	// Stalled means that Flux has given up on a HelmRelease.
	Stalled finding.ID = "flux-stalled"
	// NotRetryable means that Flux has given up for a reason that another try does not change.
	NotRetryable finding.ID = "flux-not-retryable"
	// Requested means that a forced reconcile has been asked for, and that Flux has yet to finish it.
	Requested finding.ID = "reconcile-requested"
)

// AfterRepair puts a repair between a fence and a reconcile request, or forces a reconcile if the records are sound.
func (Manager) AfterRepair(o manager.Owner, r manager.Repair) (f manager.Followup) {
	risk := o.UninstallRisk
	if !r.Recorded {
		risk = o.InstallRisk
	}
	letGo := manager.RepairStep{
		Action: manager.ReleaseHold, Object: o.Meta, Requests: true, Summary: fmt.Sprintf("Remove the hold from %s, and ask Flux for a reconcile", o.Ref),
	}
	switch {
	case r.Writes > 0:
		take := manager.RepairStep{Action: manager.Fence, Object: o.Meta, Summary: fmt.Sprintf("Fence %s, so that it cannot be deleted during the repair", o.Ref)}
		// Flux can do nothing with the release before the last write to its records, unless there are several.
		if (r.Writes > 1 || r.StopsHook) && !r.SuspendedByOthers {
			take.Action, take.Summary = manager.Hold, fmt.Sprintf("Fence and suspend %s, and wait for Flux to stop", o.Ref)
		}
		// Flux notices a change to the newest record by itself, and a suspension resets its retries.
		letGo.Forces = outOfRetries(o) && take.Action == manager.Fence && !r.SuspendedByOthers && !r.ChangesNewest
		f.Before, f.After = []manager.RepairStep{take}, []manager.RepairStep{letGo}
	case r.Held:
		f.Faults = []finding.Finding{{ID: manager.HoldLeft, Object: o.Ref, Summary: fmt.Sprintf("%s is still held by an earlier repair", o.Ref)}}
		if risk != "" && !r.SuspendedByUs {
			letGo.Summary, letGo.Requests, risk = fmt.Sprintf("Remove the hold from %s", o.Ref), false, ""
		}
		letGo.Forces = letGo.Requests && outOfRetries(o) && !o.Suspended
		f.After = []manager.RepairStep{letGo}
	case o.Stalled.True && !r.LeaveStalled:
		f = force(o, r)
	}
	if risk != "" && (len(f.After) > 0 || r.DeletesHook) {
		f.Refusals = append(f.Refusals, finding.Finding{
			ID: manager.CouldUninstall, Object: o.Ref, Evidence: []string{risk},
			Summary: fmt.Sprintf("Flux could answer a repair of %s by uninstalling the release", o.Ref),
			Fix:     "Change that where the HelmRelease is defined, and run this again. Remediation is off with retries: 0 and remediateLastFailure: false, or with the strategy RetryOnFailure.",
			Caution: "Do not suspend and resume it, or force a reconcile, before then: either can start the uninstall.",
		})
	}
	return f
}

func force(o manager.Owner, r manager.Repair) manager.Followup {
	// Flux's message is left out: it can quote Helm's error, and that the values.
	f := manager.Followup{Faults: []finding.Finding{{ID: Stalled, Object: o.Ref, Summary: fmt.Sprintf("%s is stalled: %s", o.Ref, o.Stalled.Reason)}}}
	switch token := o.Annotations[ForceAt]; {
	case !outOfRetries(o):
		f.Refusals = []finding.Finding{{
			ID: NotRetryable, Object: o.Ref,
			Summary: fmt.Sprintf("The records of %s are sound, and another try does not fix %s", o.Ref, o.Stalled.Reason),
			Fix:     "Flux says what is wrong in the Stalled condition:", Command: advice.Describe(o.Ref),
		}}
	case r.SuspendedByOthers:
		f.Refusals = []finding.Finding{manager.SuspendedByOther(o)}
	case token != "" && token == o.RequestToken && token != o.HandledToken:
		f.Notes = []finding.Finding{{
			ID: Requested, Object: o.Ref, Summary: "A forced reconcile has been asked for, and Flux has not finished it",
			Command: advice.Wait(o.Ref),
		}}
	default:
		f.After = []manager.RepairStep{{Action: manager.Force, Object: o.Meta, Summary: fmt.Sprintf("Force one reconcile of %s", o.Ref)}}
	}
	return f
}

func outOfRetries(o manager.Owner) bool {
	return o.Stalled.True && (o.Stalled.Reason == "RetriesExceeded" || o.Stalled.Reason == "MissingRollbackTarget")
}
