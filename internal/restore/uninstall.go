package restore

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// afterRestore reads a cluster in which the backup's objects have been made again.
type afterRestore struct {
	cluster.Reader
	byRef map[object.Ref]*saved
}

func (r afterRestore) GetObject(ctx context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	u, err := r.Reader.GetObject(ctx, ref)
	if o := r.byRef[ref]; o != nil && cluster.Absent(err) {
		return wanted(o.Object), nil
	}
	return u, err
}

// readOwner reads a saved owner as it is to be. A manager upgrades the release of a new owner, and that can fail, as for
// a field that was edited by hand. So an owner does not get a setting back by which the manager would then uninstall.
func (s *seen) readOwner(ctx context.Context, c afterRestore, o *saved) (manager.Owner, error) {
	owner, err := owners.Parse(ctx, c, wanted(o.Object))
	if err != nil || owner.UninstallRisk == "" {
		return owner, err
	}
	owner = owner.Helm().ReadRisks(ctx, c, owner)
	safe, _ := owner.Helm().KeepInstalled(owner)
	policy := c.byRef[owner.PolicyFrom]
	if safe.Path == nil || policy == nil || s.changed[policy.Ref].ID != "" {
		return owner, nil
	}
	if live := s.live[policy.Ref]; live != nil {
		if now, _, _ := unstructured.NestedFieldNoCopy(live.Object, safe.Path...); !reflect.DeepEqual(now, safe.Value) {
			return owner, nil
		}
	}
	u, edited := policy.Whole(), *policy.Object
	_ = unstructured.SetNestedField(u.Object, safe.Value, safe.Path...) // Its parents are maps.
	if edited.JSON, err = json.Marshal(u.Object); err != nil {
		return owner, err
	}
	value, _ := json.Marshal(safe.Value) //nolint:errchkjson // It has just been encoded.
	if len(policy.Managers) == 0 || len(manager.FieldOwners(policy.Managers, safe.Path...)) > 0 {
		s.spelledOut[o.Ref] = owner.UninstallRisk
	}
	policy.Object, s.changed[policy.Ref] = &edited, finding.Finding{
		ID: PolicyChanged, Evidence: []string{"in the backup, " + owner.UninstallRisk},
		Summary: fmt.Sprintf("These are made with %s set to %s, so that %s does not answer a failed upgrade with an uninstall", strings.Join(safe.Path, "."), value, owner.Manager),
		Fix:     "Make the same change where they are defined. Afterwards, to see whether the upgrade has worked:", Command: advice.Why(owner.Ref),
		Caution: "If the old setting comes back while the upgrade fails, the release is uninstalled, with its claims.",
	}
	return s.readOwner(ctx, c, o)
}

// findResetters finds the backup's owners that would apply the old setting again, or would make an owner that does.
// They may return once the release has been upgraded, since that shows that an upgrade works.
func (d *decision) findResetters() {
	d.resetters = map[object.Ref]finding.Finding{}
	parents, byMarks := map[object.Ref][]object.Ref{}, map[object.Marks]object.Ref{}
	for ref, owner := range d.saved {
		if owner.Helm() != nil {
			byMarks[owner.Marks()] = ref
		}
		for _, listed := range owner.Sync.Listed {
			parents[listed.Ref] = append(parents[listed.Ref], ref)
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(d.spelledOut), object.Compare) {
		child := d.saved[ref]
		live := history.Release{Records: d.records[child.Release()]}
		upgraded := len(live.Records) > 0 && live.Newest().LabelStatus() == history.Deployed && live.Newest().Revision > d.newest[child.Release()].Revision
		if upgraded || keepsStatus(child) {
			continue
		}
		for next := []object.Ref{child.PolicyFrom}; len(next) > 0; next = next[1:] {
			above := parents[next[0]]
			if o := d.byRef[next[0]]; o != nil {
				if marks, marked := o.meta.Marks(); marked && byMarks[marks].Name != "" {
					above = append(slices.Clip(above), byMarks[marks])
				}
			}
			for _, parent := range above {
				if d.resetters[parent].ID == "" && parent != ref {
					next, d.resetters[parent] = append(next, parent), finding.Finding{
						ID: WouldUninstall, Object: parent, Evidence: []string{"in the backup, " + d.spelledOut[ref]},
						Summary: fmt.Sprintf("%s is not made yet. It would give %s the setting back by which a failed upgrade ends in an uninstall", parent, child.PolicyFrom),
						Fix:     fmt.Sprintf("Run this again when %s has upgraded the release. To see where that stands:", child.Manager), Command: advice.Why(ref),
					}
				}
			}
		}
	}
}

// provokes lists an owner or a record whose return could make a manager uninstall the release.
func (d *decision) provokes(o *saved) bool {
	if f := d.resetters[o.Ref]; f.ID != "" && d.live[o.Ref] == nil {
		d.Blocked = append(d.Blocked, f)
		return true
	}
	owner, isOwner := d.saved[o.Ref]
	release := releaseOf(o.meta)
	if isOwner {
		release = owner.Release()
	} else if history.IsRecord(o.meta) && d.newest[release].Ref == o.Ref {
		owner, _, _ = d.listing.Of(release)
	}
	newest := d.newest[release]
	if live := d.records[release]; isOwner && len(live) > 0 && (newest.Name == "" || d.moved[release] != "") {
		newest = live[len(live)-1]
	}
	f := finding.Finding{
		ID: WouldUninstall, Object: owner.Ref, Evidence: []string{owner.UninstallRisk},
		Summary: fmt.Sprintf("%s would be %s, and %s could answer that with an uninstall", release, newest.LabelStatus(), owner.Manager),
	}
	upgrades := isOwner && d.live[o.Ref] == nil && owner.Helm() != nil && !keepsStatus(owner)
	var safe manager.Field
	if upgrades {
		safe, f.Command = owner.Helm().KeepInstalled(owner)
	}
	switch {
	case safe.Path != nil:
		f.Summary = fmt.Sprintf("%s would upgrade %s, and would uninstall it if that failed", owner.Manager, release)
		f.Fix = fmt.Sprintf("The %s is not made. Change that setting, and run this again:", o.Kind)
		d.Blocked = append(d.Blocked, f)
	case owner.UninstallRisk == "" || owner.Remote || newest.Name == "" || newest.LabelStatus() == history.Deployed:
		if upgrades {
			tell(&d.Notes, finding.Finding{ID: ManagerUpgrades, Summary: "Their manager upgrades the release as soon as these exist, and that runs its upgrade hooks"}, o.Ref)
		}
		return false
	case isOwner:
		f.Fix = fmt.Sprintf("The %s is not made. Upgrade the release with helm. When it is deployed, apply the %s from where it is defined; the backup has a copy", o.Kind, o.Kind)
		d.Blocked = append(d.Blocked, f)
	default:
		f.Fix = "Change that setting of " + owner.Ref.String() + " first"
		d.Refusals = append(d.Refusals, f)
	}
	return true
}
