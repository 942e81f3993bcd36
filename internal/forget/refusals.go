package forget

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

func (p *Plan) checkUnit(s *snapshot.Snapshot, u *manager.Unit, found inventory.Inventory) {
	if found.OtherManager.Found() && !p.IgnoreManager {
		p.Refusals = append(p.Refusals, found.OtherManager.Refusal(u.ID))
	}
	if len(found.Unread)+len(found.Blind) > 0 {
		p.Notes = append(p.Notes, finding.Finding{
			ID: plan.PartlyUnseen, Object: u.ID, Summary: fmt.Sprintf("Some objects of %s cannot be read. They get no label, so scan may call them leaked", u.ID),
		})
	}
	if u.Origin != nil {
		return
	}
	for _, o := range found.With(inventory.Member) {
		if origin := owners.Origin(o.Labels); origin.Name != "" {
			if _, err := s.Find(origin); !cluster.Absent(err) {
				p.Refusals = append(p.Refusals, finding.Finding{
					ID: plan.OwnerInDoubt, Object: u.ID, Summary: fmt.Sprintf("The objects of %s name %s as their origin, which would install it again", u.ID, origin),
					Fix: "Name that as the target",
				})
			}
			break
		}
	}
	if records := release.Records(u); records.Newest().Status().Pending() && !p.AssumeDead {
		if verdict, err := observe.Writer(s, records); err != nil || !verdict.Dead() {
			p.Refusals = append(p.Refusals, finding.Finding{
				ID: plan.WriterMayLive, Object: u.ID, Flags: []string{"--assume-dead"},
				Summary: fmt.Sprintf("%s is %s, and the Helm command that started that may still be running", u.ID, records.Newest().Status()),
			})
		}
	}
}

func (p *Plan) checkOwner(s *snapshot.Snapshot, listing owners.Listing, o *manager.Owner) {
	p.Refusals = slices.Concat(p.Refusals, manager.TooOldRefusals(*o), uninstallRefusals(s, o), p.parentRefusals(s, o))
	needed := finding.Finding{ID: StillNeeded, Object: o.Ref, Summary: fmt.Sprintf("These depend on %s, and are not updated while it is missing", o.Ref)}
	for _, other := range slices.Concat(listing.Owners, owners.GitOpsListing(s).Owners) {
		if slices.Contains(other.DependsOn, o.Ref) && !p.forgets(other.Ref) {
			needed.Objects = append(needed.Objects, other.Ref)
		}
	}
	if len(needed.Objects) > 0 {
		p.Notes = append(p.Notes, needed)
	}
	if o.Remote && o.Helm() != nil {
		p.Notes = append(p.Notes, finding.Finding{
			ID: plan.RemoteLeft, Object: o.Ref, Summary: fmt.Sprintf("The records of %s are in another cluster, and stay", o.Release()),
			Fix: "To remove them too, afterwards:", Command: advice.Forget(o.Release(), true),
		})
	}
}

func (p *Plan) forgets(ref object.Ref) bool {
	return slices.ContainsFunc(p.Units, func(u Unit) bool { return u.ID == ref || u.Owner != nil && u.Owner.Ref == ref })
}

func uninstallRefusals(s *snapshot.Snapshot, o *manager.Owner) []finding.Finding {
	f := finding.Finding{ID: MayUninstall, Object: o.Ref, Fix: "To see where it stands:", Command: advice.Why(o.Ref)}
	installing := false
	if o.InstallJob.Name != "" {
		job, err := snapshot.Get[batchv1.Job](s, o.InstallJob)
		installing = !cluster.Absent(err) && (err != nil || job.Status.Active > 0)
	}
	switch {
	case o.Terminating() && (o.Helm() != nil && !o.Suspended || o.Cascading()):
		f.Summary = fmt.Sprintf("%s is being deleted already, and %s is free to delete its objects", o.Ref, o.Manager)
	case o.Sync.Operation.Present || installing:
		f.Summary = fmt.Sprintf("%s is in the middle of applying %s", o.Manager, o.Ref)
	case o.Helm() != nil && observe.Provokes(s, o):
		f.Summary, f.Evidence = fmt.Sprintf("%s could answer any write to %s with an uninstall", o.Manager, o.Ref), []string{o.UninstallRisk}
	default:
		return nil
	}
	return []finding.Finding{f}
}

// parentRefusals refuses where something would make an owner again.
func (p *Plan) parentRefusals(s *snapshot.Snapshot, o *manager.Owner) (refusals []finding.Finding) {
	if o.Terminating() {
		return nil
	}
	refuse := func(parent object.Ref, summary string) {
		if !p.forgets(parent) {
			refusals = append(refusals, finding.Finding{
				ID: plan.OwnerWouldReturn, Object: o.Ref, Summary: summary,
				Fix:     fmt.Sprintf("Suspend the %s, forget this, take the %s out of its source, and only then resume it", cmp.Or(parent.Kind, "parent"), o.Kind),
				Caution: fmt.Sprintf("If the %s is taken out of the source first, it may be pruned, and %s then deletes its objects and their data.", o.Kind, o.Manager),
			})
		}
	}
	parents, err := observe.LiveParents(s, o)
	if err != nil {
		refuse(object.Ref{}, "It is not known whether something would make it again: "+err.Error())
	}
	for _, parent := range parents {
		refuse(parent.Ref, fmt.Sprintf("%s would be made again: %s %s", o.Ref, parent.Ref, parent.Reason))
	}
	for _, applier := range owners.Appliers(s, &o.Meta) {
		if applier.Ref != o.Ref && (applier.PutsBack() || applier.Err != nil) {
			refuse(applier.Ref, fmt.Sprintf("%s would be made again by %s", o.Ref, applier))
		}
	}
	return refusals
}
