package teardown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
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
	// RemoteUnverified means that a release's cluster cannot be read. The release is unknown, never gone.
	RemoteUnverified finding.ID = "remote-unverified"
)

// remoteContact bounds the wait for a remote cluster's first answer.
const remoteContact = 10 * time.Second

func (o *observer) owners(ctx context.Context) *owners.Listing {
	if o.listing == nil {
		var fallback []string
		for _, target := range o.request.Targets {
			if target.Is(object.Namespace) {
				fallback = append(fallback, target.Name)
			} else if target.Namespace != "" {
				fallback = append(fallback, target.Namespace)
			}
		}
		slices.Sort(fallback)
		o.listing = new(owners.List(ctx, o.client, "", slices.Compact(fallback)...))
	}
	return o.listing
}

func (o *observer) ownerOf(ctx context.Context, release object.Ref) (manager.Owner, bool) {
	owner, found, err := o.owners(ctx).Of(release)
	var several *owners.SeveralError
	if errors.As(err, &several) && !slices.ContainsFunc(o.refusals, func(f finding.Finding) bool { return f.ID == OwnerInDoubt && f.Object == release }) {
		o.refusals = append(o.refusals, finding.Finding{
			ID: OwnerInDoubt, Object: release, Objects: several.Owners,
			Summary: fmt.Sprintf("%s has more than one owner, and each would install it again", release),
			Fix:     "Suspend the one that is a mistake and then delete it, which leaves the release alone",
		})
	}
	return owner, found && err == nil
}

func (o *observer) observeRemote(ctx context.Context, u *Unit) {
	contact, cancel := context.WithTimeout(ctx, remoteContact)
	defer cancel()
	client, err := owners.Client(contact, o.client, *u.Owner)
	if err == nil {
		_, err = client.APIs(contact)
	}
	if err == nil {
		u.remote, err = Observe(ctx, client, Request{ReleaseOf: u.Owner, Options: o.Options})
	}
	if err != nil {
		o.refusals = append(o.refusals, finding.Finding{
			ID: RemoteUnverified, Object: u.Owner.Ref, Evidence: []string{err.Error()}, Command: finding.Unmoor("why", u.Owner.Ref),
			Summary: fmt.Sprintf("The cluster of %s cannot be read, so its release is unverified, not gone", u.Owner.Ref),
		})
	}
}

// checkOwners raises what the managers' rules have to say about the final cascade.
func (o *observer) checkOwners(ctx context.Context, c *cascade) {
	found := make([][]finding.Finding, len(o.units))
	cluster.Each(ctx, o.units, func(i int, u *Unit) error {
		if u.Owner != nil {
			var provokes *manager.ProvokesError
			u.unheld = u.Owner.Terminating() && !u.Owner.Suspended || errors.As(hold.CheckWrite(ctx, o.client, *u.Owner), &provokes)
			found[i] = slices.Concat(suspendedByOther(u.Owner), o.wouldReturn(ctx, c, u.Owner))
		}
		return nil
	})
	o.refusals = append(o.refusals, slices.Concat(found...)...)
	for _, u := range o.units {
		o.checkUnit(ctx, u)
	}
	if o.listing == nil {
		return
	}
	for _, unseen := range o.listing.Unseen {
		if !apierrors.IsForbidden(unseen.Err) && !o.Options.ignores(unseen.Kind.Group) {
			o.refusals = append(o.refusals, finding.Finding{
				ID: OwnerInDoubt, Evidence: []string{unseen.Err.Error()}, Flags: []string{"--ignore-api " + unseen.Kind.Group},
				Summary: fmt.Sprintf("It is not known whether a %s would install a release again", unseen.Kind.Kind),
			})
		}
	}
}

func suspendedByOther(owner *manager.Owner) []finding.Finding {
	if !hold.SuspensionOf(*owner).Foreign() || owner.Terminating() {
		return nil
	}
	refusal := finding.Finding{
		ID: OwnerSuspended, Object: owner.Ref, Summary: fmt.Sprintf("Someone else has suspended %s, and may be at work on it", owner.Ref),
		Fix:     "Ask why, resume it, and run this again",
		Command: finding.Kubectl("patch", owner.Ref, "--type=merge", "-p", `{"spec":{"suspend":null}}`),
		Caution: "Deleting it with kubectl while it is suspended leaves its release behind.",
	}
	if owner.Manager == manager.K3s {
		refusal.Command = finding.Kubectl("annotate", owner.Ref, manager.Unmanaged+"-")
	}
	if len(owner.SuspendedBy) > 0 {
		refusal.Evidence = []string{"The suspension's field managers: " + strings.Join(owner.SuspendedBy, ", ")}
	}
	return []finding.Finding{refusal}
}

func (o *observer) wouldReturn(ctx context.Context, c *cascade, owner *manager.Owner) []finding.Finding {
	if owner.Terminating() {
		return nil
	}
	parents, err := owners.LiveParents(ctx, o.client, *owner)
	if err != nil {
		return []finding.Finding{{
			ID: OwnerWouldReturn, Object: owner.Ref, Evidence: []string{err.Error()},
			Summary: fmt.Sprintf("It is not known whether something would make %s again", owner.Ref),
		}}
	}
	var refusals []finding.Finding
	for _, parent := range parents {
		if c.itemAt(parent.Ref) != nil || slices.ContainsFunc(o.units, func(u *Unit) bool { return u.Release.Ref() == parent.Ref }) {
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

func (o *observer) checkUnit(ctx context.Context, u *Unit) {
	marked := o.world.MarkedBy(u.marks)
	switch {
	case u.unheld:
		o.notes = append(o.notes, finding.Finding{
			ID: OwnerUnheld, Object: u.Owner.Ref,
			Summary: fmt.Sprintf("%s cannot be held, so its manager may run helm uninstall beside this teardown, in its own order and with its hooks", u.Owner.Ref),
		})
	case u.origin == nil && len(u.Release.Records) == 0:
		o.notes = append(o.notes, finding.Finding{
			ID: NoRecords, Object: u.Release.Ref(),
			Summary: fmt.Sprintf("%s has no records; its objects are found by their marks, and no hook is known", u.Release.Ref()),
		})
	}
	if u.claimsOthersRecords(marked) && !o.Options.allowsForeign(o.world.APIs, object.Release) {
		o.refusals = append(o.refusals, finding.Finding{
			ID: ForeignObjects, Object: u.Release.Ref(), Flags: []string{"--delete-foreign"},
			Summary: fmt.Sprintf("%s names %s, in another namespace, and nothing there shows that it made that release", u.origin.Ref, u.Release.Ref()),
		})
	}
	if u.origin != nil || o.listing == nil || len(o.listing.Unseen) == 0 || len(marked) == 0 {
		return
	}
	origin := object.Origin(object.HelmRelease, marked[0].Labels)
	if origin.Name == "" {
		return
	}
	if _, err := o.client.GetMeta(ctx, origin); !inventory.Absent(err) {
		o.refusals = append(o.refusals, finding.Finding{
			ID: OwnerInDoubt, Object: u.Release.Ref(), Command: finding.Unmoor("delete", origin),
			Summary: fmt.Sprintf("The objects of %s name %s as their origin, which would install them again", u.Release.Ref(), origin),
		})
	}
}
