package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// Findings about owners in a plan.
const (
	// OwnerInDoubt refuses a release that has two owners, or one that cannot be read.
	OwnerInDoubt finding.ID = "owner-in-doubt"
	// OwnerSuspended refuses an owner that someone else has suspended.
	OwnerSuspended finding.ID = "owner-suspended-by-other"
	// OwnerWouldReturn refuses an owner that a parent would make again.
	OwnerWouldReturn finding.ID = "owner-would-return"
	// OwnerUnheld notes an owner whose manager cannot be stopped first.
	OwnerUnheld finding.ID = "owner-unheld"
)

func suspendedByOther(owner *manager.Owner) []finding.Finding {
	if !hold.SuspensionOf(*owner).Foreign() || owner.Terminating() {
		return nil
	}
	refusal := finding.Finding{
		ID: OwnerSuspended, Object: owner.Ref, Summary: fmt.Sprintf("Someone else has suspended %s, and may be working on it", owner.Ref),
		Fix:     "Ask why, resume it, and run this again",
		Command: owner.Manager.ResumeCommand(*owner),
		Caution: "Deleting it with kubectl while it is suspended leaves its release behind.",
	}
	if owner.Manager.Suspension().Path == nil {
		refusal.Caution = fmt.Sprintf("Deleting it with kubectl hangs until it is resumed. %s then deletes its objects, data too.", owner.Manager)
	}
	if len(owner.SuspendedBy) > 0 {
		refusal.Evidence = []string{"The suspension's field managers: " + strings.Join(owner.SuspendedBy, ", ")}
	}
	return []finding.Finding{refusal}
}

// unheld returns the owners whose manager cannot be stopped, and may uninstall at the same time.
func unheld(s *snapshot.Snapshot, c *cascade.Cascade) (byUID map[types.UID]bool, notes []finding.Finding) {
	byUID = map[types.UID]bool{}
	for _, u := range c.Units {
		if o := u.Owner; o != nil && o.GitOps() != nil {
			if o.Cascading() && !hold.Fenced(o.Meta) {
				byUID[o.UID], notes = true, append(notes, finding.Finding{
					ID: OwnerUnheld, Object: o.Ref,
					Summary: fmt.Sprintf("%s is being deleted already, so %s may delete its objects beside this teardown, in its own order", o.Ref, o.Manager),
				})
			}
		} else if o != nil && (o.Terminating() && !o.Suspended || observe.Provokes(s, o)) {
			byUID[o.UID], notes = true, append(notes, finding.Finding{
				ID: OwnerUnheld, Object: o.Ref,
				Summary: fmt.Sprintf("%s cannot be held, so its manager may run helm uninstall beside this teardown, in its own order and with its hooks", o.Ref),
			})
		}
	}
	return byUID, notes
}

// ownerRefusals refuses wherever a manager would install a unit again, or that is not known.
func ownerRefusals(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	var refusals []finding.Finding
	for _, id := range slices.SortedFunc(maps.Keys(c.Contested), object.Compare) {
		refusal := finding.Finding{
			ID: OwnerInDoubt, Object: id, Objects: c.Contested[id],
			Summary: fmt.Sprintf("%s has more than one owner, and each would install it again", id),
			Fix:     "Suspend the one that is a mistake and then delete it, which leaves the release alone",
		}
		if len(refusal.Objects) == 1 {
			refusal.Summary, refusal.Fix = fmt.Sprintf("%s has been installed again, for a new %s", id, refusal.Objects[0]), ""
		}
		refusals = append(refusals, refusal)
	}
	for _, u := range c.Units {
		if u.Owner != nil {
			refusals = slices.Concat(refusals, manager.TooOldRefusals(*u.Owner), suspendedByOther(u.Owner), parentRefusals(s, c, u.Owner))
		} else if u.Origin == nil && len(c.UnseenOwners) > 0 {
			refusals = append(refusals, unseenOrigin(s, u)...)
		}
	}
	for _, unseen := range slices.Concat(c.UnseenOwners, owners.GitOpsListing(s).Unseen) {
		if !apierrors.IsForbidden(unseen.Err) && !c.Options.Ignores(unseen.Kind.Group) {
			refusals = append(refusals, finding.Finding{
				ID: OwnerInDoubt, Evidence: []string{unseen.Err.Error()}, Flags: []string{"--ignore-api " + unseen.Kind.Group},
				Summary: fmt.Sprintf("It is not known whether a %s would put something back", unseen.Kind.Kind),
			})
		}
	}
	return refusals
}

func parentRefusals(s *snapshot.Snapshot, c *cascade.Cascade, owner *manager.Owner) []finding.Finding {
	if owner.Terminating() {
		return nil
	}
	parents, err := observe.LiveParents(s, owner)
	if err != nil {
		return []finding.Finding{{
			ID: OwnerWouldReturn, Object: owner.Ref, Evidence: []string{err.Error()},
			Summary: fmt.Sprintf("It is not known whether something would make %s again", owner.Ref),
		}}
	}
	var refusals []finding.Finding
	for _, parent := range parents {
		if parent.Rewrites {
			refusals = append(refusals, finding.Finding{
				ID: OwnerWouldReturn, Object: owner.Ref, Summary: fmt.Sprintf("%s cannot be held, and would be made again: %s %s", owner.Ref, parent.Ref, parent.Reason),
				Fix:     fmt.Sprintf("Delete the %s alone, and run this again. To keep it for the others, take this one out of its generator and then make it again:", parent.Kind),
				Command: advice.DeleteOwnerAlone(parent.Ref),
				Caution: fmt.Sprintf("While the %s exists, a change to its generator deletes the %s, and %s then deletes its data.", parent.Kind, owner.Kind, owner.Manager),
			})
			continue
		}
		if c.At(parent.Ref) != nil || slices.ContainsFunc(c.Units, func(u *cascade.Unit) bool { return u.ID == parent.Ref }) {
			continue
		}
		refusals = append(refusals, finding.Finding{
			ID: OwnerWouldReturn, Object: owner.Ref,
			Summary: fmt.Sprintf("%s would be made again: %s %s", owner.Ref, parent.Ref, parent.Reason),
			Fix:     fmt.Sprintf("Suspend the %s or make it a target too, and take the %s out of its source", parent.Kind, owner.Kind),
		})
	}
	return refusals
}

// unseenOrigin refuses a unit whose objects name an owner that the user could not list.
func unseenOrigin(s *snapshot.Snapshot, u *cascade.Unit) []finding.Finding {
	for _, o := range u.Inventory.With(inventory.Member) {
		origin := owners.Origin(o.Labels)
		if origin.Name == "" {
			continue
		}
		if _, err := s.Find(origin); cluster.Absent(err) {
			return nil
		}
		return []finding.Finding{{
			ID: OwnerInDoubt, Object: u.ID, Command: advice.Delete(origin),
			Summary: fmt.Sprintf("The objects of %s name %s as their origin, which would install them again", u.ID, origin),
		}}
	}
	return nil
}
