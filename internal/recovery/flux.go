package recovery

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// Findings about Flux.
const (
	// Stalled means that Flux has given up on a HelmRelease.
	Stalled finding.ID = "flux-stalled"
	// NotRetryable means that Flux has given up for a reason that another try does not change.
	NotRetryable finding.ID = "flux-not-retryable"
	// Requested means that a forced reconcile has been asked for, and that Flux has yet to finish it.
	Requested finding.ID = "reconcile-requested"
	// HoldLeft means that an earlier repair died before it took its hold off.
	HoldLeft finding.ID = "hold-left"
)

// Verb is the command in whose name a person's repair holds an owner. See [hold.Command].
const Verb = "recover"

// planFlux puts the steps so far between a fence and a reconcile request, or forces a reconcile if there are none.
func (p *Plan) planFlux(s Snapshot, options Options, found Classification) {
	o := *s.Owner
	risk := o.UninstallRisk
	if _, ok := s.History.NewestReadable(); !ok {
		risk = o.InstallRisk
	}
	release := Step{Action: ReleaseHold, Object: o.Ref, requests: []string{manager.RequestedAt}}
	release.Summary = fmt.Sprintf("Let go of %s, and ask Flux for a reconcile", o.Ref)
	switch repairs := len(found.edits) + len(found.unreadable); {
	case repairs > 0:
		take := Step{Action: Fence, Object: o.Ref, Summary: fmt.Sprintf("Fence %s, so that it cannot vanish meanwhile", o.Ref)}
		// Flux can do nothing with the release before the last write to its records, unless there are several.
		if (repairs > 1 || p.Does(StopHook)) && !s.suspendedByOthers() {
			take.Action, take.Summary = Hold, fmt.Sprintf("Fence and suspend %s, and wait for Flux to stop", o.Ref)
		}
		// Flux notices a change to the newest record by itself, and a suspension resets its retries.
		if outOfRetries(o) && take.Action == Fence && !s.suspendedByOthers() && !found.Has(Locked, Uninstalling, Unreadable) {
			release.requests = append(release.requests, manager.ForceAt)
		}
		p.Steps = slices.Concat([]Step{take}, p.Steps, []Step{release})
	case repairHeld(o):
		p.Faults = append(p.Faults, finding.Finding{
			ID: HoldLeft, Object: o.Ref, Summary: fmt.Sprintf("%s is still held by an earlier repair", o.Ref),
		})
		if risk != "" && hold.SuspensionOf(o) != hold.Ours {
			release.Summary, release.requests, risk = fmt.Sprintf("Let go of %s", o.Ref), nil, ""
		} else if outOfRetries(o) && !o.Suspended {
			release.requests = append(release.requests, manager.ForceAt)
		}
		p.Steps = append(p.Steps, release)
	case o.Stalled.True && !options.LeaveStalled:
		p.planForce(s)
	}
	if risk != "" && len(p.Steps) > 0 {
		p.refuse(finding.Finding{
			ID: CouldUninstall, Object: o.Ref, Evidence: []string{risk},
			Summary: fmt.Sprintf("Flux could answer a repair of %s by uninstalling the release", o.Ref),
			Fix:     "Change that where the HelmRelease is defined, and run this again. Remediation is off with retries: 0 and remediateLastFailure: false, or with the strategy RetryOnFailure.",
			Caution: "Do not suspend and resume it, or force a reconcile, before then: either can start the uninstall.",
		})
	}
}

func (p *Plan) planForce(s Snapshot) {
	o := *s.Owner
	// Flux's message is left out: it can quote Helm's error, and that the values.
	p.Faults = append(p.Faults, finding.Finding{
		ID: Stalled, Object: o.Ref, Summary: fmt.Sprintf("%s is stalled: %s", o.Ref, o.Stalled.Reason),
	})
	token := o.Annotations[manager.ForceAt]
	switch {
	case !outOfRetries(o):
		p.refuse(finding.Finding{
			ID: NotRetryable, Object: o.Ref,
			Summary: fmt.Sprintf("The records of %s are sound, and another try does not cure %s", o.Ref, o.Stalled.Reason),
			Fix:     "Flux says what is wrong in the Stalled condition:", Command: finding.Kubectl("describe", o.Ref),
		})
	case s.suspendedByOthers():
		p.refuse(s.suspension())
	case token != "" && token == o.Annotations[manager.RequestedAt] && token != o.HandledToken:
		p.note(finding.Finding{
			ID: Requested, Object: o.Ref, Summary: "A forced reconcile has been asked for, and Flux has yet to finish it",
			Command: finding.Unmoor("wait", o.Ref),
		})
	default:
		p.Steps = append(p.Steps, Step{Action: Force, Object: o.Ref, Summary: fmt.Sprintf("Force one reconcile of %s", o.Ref)})
	}
}

func outOfRetries(o manager.Owner) bool {
	return o.Stalled.True && (o.Stalled.Reason == "RetriesExceeded" || o.Stalled.Reason == "MissingRollbackTarget")
}

// repairHeld reports whether the hold on an owner is a repair's, and not a teardown's or a standing fence. A suspension
// with no claim counts too: it is left when someone who had shared it gives it up.
func repairHeld(o manager.Owner) bool {
	claim, claimed := hold.ClaimOn(o.Meta)
	if !claimed {
		return hold.SuspensionOf(o) == hold.Ours
	}
	return claim.Holder == hold.Controller || slices.Contains(strings.Fields(string(claim.Holder)), Verb)
}
