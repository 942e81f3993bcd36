package teardown

import (
	"context"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// NeverInstalled refuses an unattended uninstall of a release that nothing shows to be the HelmRelease's.
const NeverInstalled finding.ID = "not-installed-by-owner"

// PrepareUnattended plans what an owner's manager would have done to its release, and no more: nothing foreign, and no
// data outside the manifest. It leaves the owner alone. The client is the one that reaches the release.
func PrepareUnattended(ctx context.Context, c *cluster.Client, o manager.Owner) (*Plan, error) {
	request := Request{ReleaseOf: &o, Options: Options{Driver: o.Driver, Data: ManifestData, Hooks: RunHooks}}
	if o.Uninstall.DisableHooks {
		request.Options.Hooks = NoHooks
	}
	plan, err := Prepare(ctx, c, request)
	// A nested release's hooks would run with this owner's rights, which can be wider than its own.
	if err == nil && len(plan.Units()) > 1 {
		request.Options.Hooks = HooksUndecided
		plan, err = Prepare(ctx, c, request)
	}
	if err == nil && o.Manager == manager.Flux && !plan.cascade.installedBy(o) {
		plan.Refusals = append(plan.Refusals, finding.Finding{
			ID: NeverInstalled, Object: o.Release(), Command: finding.Unmoor("delete", o.Release()),
			Summary: fmt.Sprintf("Nothing of %s shows that Flux installed it for %s, so Flux would have left it too", o.Release(), o.Ref),
		})
	}
	return plan, err
}

// installedBy goes by the labels that Flux puts on all that it applies: in a record, or with none left on the objects.
func (c *cascade) installedBy(o manager.Owner) bool {
	// An earlier HelmRelease of this name left the same labels, on a release that it may have orphaned on purpose.
	for _, u := range c.units {
		if u.Release.Ref() == o.Release() && len(u.Release.Records) > 0 && u.Release.Newest().Created.Before(o.Created) {
			return false
		}
	}
	return len(c.order) == 0 ||
		slices.ContainsFunc(c.units, func(u *Unit) bool { return u.Release.Ref() == o.Release() && u.recordedFor(o.Ref) }) ||
		slices.ContainsFunc(c.order, func(item *Item) bool { return item.isApplied() && namesOrigin(item.Labels, o.Ref) })
}

// isApplied reports whether Helm itself made the object from a manifest.
func (i *Item) isApplied() bool {
	return i.Reason == InManifest || i.Reason == ByMarks
}
