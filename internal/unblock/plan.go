// Package unblock is the last resort: it removes one named blocker whose controller is gone. That is a finalizer, on
// one object or on all that wait under a namespace or CRD, or a webhook configuration or APIService with no backend.
//
// [Prepare] reads and decides, and [Apply] acts. Neither judges a controller itself: package diagnose does, and once
// more after the question. One object that must be refused refuses the whole run.
package unblock

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/diagnose/rules"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// The refusals that are not a verdict.
const (
	// FinalizerUnnamed means that --finalizer was not given.
	FinalizerUnnamed finding.ID = "finalizer-unnamed"
	// FinalizerBuiltIn means that the finalizer is one that Kubernetes itself serves.
	FinalizerBuiltIn finding.ID = "finalizer-built-in"
	// NotTerminating means that the object is not being deleted, so that its finalizer blocks nothing.
	NotTerminating finding.ID = "not-terminating"
	// DeletesData means that Kubernetes would delete data once an object is gone.
	DeletesData finding.ID = "unblock-deletes-data"
	// LeavesObjects lists what an owner has applied, and leaves if it loses its finalizer. It is no refusal.
	LeavesObjects finding.ID = "unblock-leaves-objects"
	// NotPermitted means that the user may not make one of the edits.
	NotPermitted finding.ID = "unblock-forbidden"
)

// Request is what the user has named.
type Request struct {
	Target object.Ref
	// Finalizer is empty if the target itself is the blocker.
	Finalizer string
	// AssumeDead takes a controller that is unknown for gone.
	AssumeDead bool
	// DeleteData allows that data is deleted with the objects.
	DeleteData bool
	Options    facts.Options
}

// removesTarget reports whether the request is for a delete, and not for edits.
func (r Request) removesTarget() bool {
	return r.Finalizer == "" && snapshot.IsExtension(r.Target)
}

func (r Request) blocker() string {
	if r.removesTarget() {
		return r.Target.String()
	}
	return "finalizer " + r.Finalizer
}

// Plan is what would be done, and why.
type Plan struct {
	Request
	// Objects lose the finalizer, or are deleted. With none and no refusal, there is nothing left to do.
	Objects []object.Meta
	// Grounds are the verdicts that allow it, each with what may leak.
	Grounds    []finding.Finding
	Refusals   []finding.Finding
	BlindSpots []facts.BlindSpot
	// Partial is whether more may wait on the finalizer where unmoor could not look.
	Partial bool
	// Others are the other finalizers that objects wait on there.
	Others []string
}

// Prepare makes a plan. If the target does not exist, the error wraps [cluster.ErrAbsent].
func Prepare(ctx context.Context, c *cluster.Client, r Request) (Plan, error) {
	var holdup rules.Holdup
	var err error
	if r.removesTarget() {
		holdup, err = diagnose.Backend(ctx, c, r.Target, r.Options)
	} else {
		holdup, err = diagnose.WaitingOn(ctx, c, r.Target, r.Finalizer, r.Options)
	}
	if err != nil {
		return Plan{}, err
	} else if holdup.Err != nil {
		return Plan{}, holdup.Err
	}
	plan := decide(r, holdup)
	verb := "patch"
	if r.removesTarget() {
		verb = "delete"
	}
	var needs []cluster.Need
	for _, m := range plan.Objects {
		needs = append(needs, cluster.Need{Verb: verb, Ref: m.Ref})
	}
	denied, err := c.Denied(ctx, needs)
	if len(denied) > 0 {
		plan.Refusals = append(plan.Refusals, finding.Finding{
			ID: NotPermitted, Object: denied[0].Ref, Summary: "You may not " + denied[0].String(), Fix: "Run this as a user who may.",
		})
	}
	return plan, err
}

// decide turns what was seen into a plan, without I/O. One object that may not be unblocked refuses the whole plan.
func decide(r Request, h rules.Holdup) Plan {
	p := Plan{Request: r, BlindSpots: h.BlindSpots, Partial: h.Partial, Others: h.Others}
	if p.Refusals = misuse(r, h); p.Refusals != nil {
		return p
	}
	for _, w := range h.Waiting {
		f := w.Verdict.Finding(r.blocker())
		if f.Caution = advice.LossByUnblock(r.Target.GroupKind(), ""); !r.removesTarget() {
			f.Caution = advice.LossByUnblock(w.Objects[0].GroupKind(), r.Finalizer)
			for _, m := range w.Objects {
				f.Objects = append(f.Objects, m.Ref)
			}
		}
		switch fitness := w.Verdict.Fitness; {
		case fitness == controllers.Gone, fitness == controllers.Unknown && r.AssumeDead:
			p.Objects, p.Grounds = append(p.Objects, w.Objects...), append(p.Grounds, f)
			p.Refusals = append(p.Refusals, w.Obstacles...)
			continue
		case fitness == controllers.Unknown:
			f.Flags, f.Fix = []string{"--assume-dead"}, "Give the flag only if you know that it is gone."
		case fitness == controllers.Unfit:
			f.Fix = "Restore it. If it is not coming back, remove it first, and run this again."
		default:
			f.Fix, f.Command = "Let it finish. To see what it waits for:", advice.Why(r.Target)
		}
		p.Refusals = append(p.Refusals, f)
	}
	for _, m := range p.Objects {
		if left := h.Left[m.Ref]; len(left) > 0 {
			p.Grounds = append(p.Grounds, finding.Finding{ID: LeavesObjects, Object: m.Ref, Objects: left, Summary: fmt.Sprintf("What %s has applied stays, with no owner", m.Ref)})
		}
	}
	if r.DeleteData {
		p.Grounds = append(p.Grounds, dataDeleted(p.Objects, h, false)...)
	} else {
		p.Refusals = append(p.Refusals, dataDeleted(p.Objects, h, true)...)
	}
	return p
}

// dataDeleted names the data that is deleted with some objects.
func dataDeleted(objects []object.Meta, h rules.Holdup, refuse bool) (findings []finding.Finding) {
	for _, m := range objects {
		if claims := h.Claims[m.Ref]; len(claims) > 0 {
			f := finding.Finding{ID: DeletesData, Object: m.Ref, Objects: claims, Summary: fmt.Sprintf("Once %s is gone, Kubernetes deletes these claims, and destroys their data", m.Ref)}
			if refuse {
				f.Fix, f.Command = "To keep the data, start this. When it says that the volumes are retained, run unblock again:", advice.Recover(claims...)
			}
			findings = append(findings, f)
		}
		if lost := h.Data[m.Ref]; len(lost) > 0 {
			f := finding.Finding{ID: DeletesData, Object: m.Ref, Objects: lost, Summary: fmt.Sprintf("Once %s is gone, Kubernetes deletes this data, and no backup holds it", m.Ref)}
			if owner, cascades := h.Cascades[m.Ref]; cascades {
				f.Summary = fmt.Sprintf("Once %s is gone, the manager of %s deletes these, and no backup holds their data", m.Ref, owner)
				f.Fix, f.Command = "Decide on the data first, and then run this again:", advice.Delete(owner)
			} else if refuse && !m.Is(object.Claim) {
				f.Fix, f.Command = "To keep the data, detach it first, and then run this again:", advice.DetachData(m.Ref)
			}
			findings = append(findings, f)
		}
	}
	if h.DataUnseen != nil && len(objects) > 0 {
		findings = append(findings, finding.Finding{
			ID: DeletesData, Object: h.Target.Ref, Summary: "Claims cannot be listed, so one could be deleted with these objects", Evidence: []string{h.DataUnseen.Error()},
		})
	}
	for i := range findings {
		if refuse {
			findings[i].Flags = []string{"--delete-data"}
		}
	}
	return findings
}

// misuse returns the refusals that no verdict could lift.
func misuse(r Request, h rules.Holdup) []finding.Finding {
	f := finding.Finding{Object: r.Target, Fix: "To see what holds it:", Command: advice.Why(r.Target)}
	switch {
	case r.removesTarget():
		return nil
	case r.Finalizer == "":
		f.ID, f.Summary, f.Flags = FinalizerUnnamed, "unblock removes one finalizer, and none was named", []string{"--finalizer NAME"}
		if len(h.Others) > 0 {
			f.Evidence = []string{"objects there wait on: " + strings.Join(h.Others, ", ")}
		}
	case object.BuiltInFinalizer(r.Finalizer):
		f.ID, f.Summary = FinalizerBuiltIn, fmt.Sprintf("Kubernetes itself serves finalizer %s, and keeps it for a reason", r.Finalizer)
	case len(h.Waiting) == 0 && !h.Target.Terminating() && slices.Contains(h.Target.Finalizers, r.Finalizer):
		f.ID, f.Summary = NotTerminating, fmt.Sprintf("%s is not being deleted, so its finalizer blocks nothing", r.Target)
		f.Fix, f.Command = "", advice.Command{}
	default:
		return nil
	}
	return []finding.Finding{f}
}
