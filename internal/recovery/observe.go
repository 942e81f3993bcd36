package recovery

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// FrugalReads is the [writer.Limits.MaxReads] with which a repair of a HelmRelease, from [Observe] to the end of
// [Apply], takes at most 13 requests, if it edits one record, removes one hook Job and meets no conflict. After an
// uninstall that has deleted objects, it also looks for claims at risk.
const FrugalReads = 4

// Options are the choices of whoever asks for a recovery.
type Options struct {
	// Limits has the timeout of plain Helm. An owner's own takes its place.
	writer.Limits
	// StopHooks ends the release's running hooks.
	StopHooks bool
	// Rollback rolls a plain release back once it is unlocked.
	Rollback bool
	// OutsideNamespace lets a rollback write outside the release's namespace.
	OutsideNamespace bool
	// AllowGrants lets a rollback create or change RBAC objects.
	AllowGrants bool
	// SkipInstallHooks gives up the install hooks that did not run, if running them would destroy something.
	SkipInstallHooks bool
	// LeaveStalled makes no repair of a stalled owner whose records are sound.
	LeaveStalled bool
	// IgnoreManager goes on although a manager that unmoor cannot stop manages the release.
	IgnoreManager bool
}

// Target is a release to recover, and how it came to be chosen.
type Target struct {
	Release object.Ref
	Driver  history.Driver
	// Owner is nil for plain Helm.
	Owner *manager.Owner
	// Named is what a person named, the release or its owner. It is zero if nobody did, and then a release is left
	// alone where it may not be wanted.
	Named object.Ref
	// Several and Unseen are why the owner is in doubt.
	Several *owners.SeveralError
	Unseen  error
	// Survey, if set, is a recent look at this release and many others.
	Survey *Survey
}

// OwnedBy returns the target for an owner's release.
func OwnedBy(o manager.Owner) Target {
	return Target{Release: o.Release(), Driver: o.Driver, Owner: &o}
}

// Find returns the target for a release of the local cluster, with its owner if the listing has one.
func Find(listing owners.Listing, release object.Ref, driver history.Driver) Target {
	t := Target{Release: release, Driver: driver, Unseen: listing.Err()}
	owner, found, err := listing.Of(release)
	if !errors.As(err, &t.Several) && found {
		t.Owner = &owner
	}
	return t
}

// Snapshot is all that [Decide] goes by.
type Snapshot struct {
	Target
	History history.Release
	APIs    *cluster.APIs
	Writer  writer.Snapshot
	// Live has what was read for a rollback, or the install Job.
	Live map[object.Ref]writer.Object
	// Grants has what the live RBAC objects of a rollback grant.
	Grants map[object.Ref]string
	// ScaledAway are the claims that StatefulSets would delete in a rollback, and the sets that could not be read.
	ScaledAway []object.Ref
	// AtRisk are the claims that an uninstall may have deleted, and whose Pods still hold them.
	AtRisk []object.Ref
	// HookDoubts has the answer of [inventory.DoubtAboutHook] for each live hook, if one might be deleted.
	HookDoubts map[types.UID]string
	// Appliers names, for each live object of a rollback, another owner that applies it now.
	Appliers map[types.UID]string
}

// Observe reads what a recovery needs, through the clients that reach the owner and the release. A sound release costs
// one request for each driver. A release with no record is not an error.
func Observe(ctx context.Context, home cluster.Reader, c *cluster.Client, target Target, options Options) (Snapshot, error) {
	s := Snapshot{Target: target}
	var err error
	if s.History, err = target.Survey.history(ctx, c, target); err != nil {
		return s, err
	}
	if s.APIs, err = c.APIs(ctx); err != nil {
		return s, err
	}
	// An API that arrived since the last discovery must not pass for one that was removed.
	if found := Classify(s.History, s.APIs); found.Has(APIRemoved) || len(found.Unknown) > 0 {
		if s.APIs, err = c.Rediscover(ctx); err != nil {
			return s, err
		}
	}
	if s.Writer, err = writer.Observe(ctx, target.Survey.reader(c), s.History, options.Limits); err != nil {
		return s, err
	}
	if o := s.Owner; o != nil && (o.Stalled.True || repairHeld(*o) || len(Classify(s.History, s.APIs).Faults) > 0) {
		s.Owner = new(o.Helm().ReadRisks(ctx, home, *o))
	}
	// An uninstall that has deleted nothing has put no claim at risk. Whoever has no bound on reads looks all the same.
	if lock, locked := s.lock(); locked && lock.Status() == history.Uninstalling && (options.MaxReads == 0 || !s.Writer.Intact()) {
		if s.AtRisk, err = snapshot.Decide(ctx, target.Survey.reader(c), snapshot.New(s.APIs, c.Now()), func(in *snapshot.Snapshot) []object.Ref {
			return data.ClaimsAtRisk(in, s.History.Marks().Namespace)
		}); err != nil {
			return s, err
		}
	}
	deletesHooks := slices.ContainsFunc(s.Writer.Hooks, func(h writer.Hook) bool { return h.Runs() || s.isStale(h) })
	switch {
	case s.Owner != nil && s.Owner.InstallJob.Name != "":
		s.Live = writer.Read(ctx, c, []object.Ref{s.Owner.InstallJob})
	case s.Owner == nil && options.Rollback && s.interrupted(Classify(s.History, s.APIs)):
		if r, ok := s.outlineRollback(); ok {
			s.Live = writer.Read(ctx, c, slices.Concat(r.applies, r.hooks, r.strays))
			s.Grants, s.ScaledAway = readGrants(ctx, c, r.applies), s.readScaledAway(ctx, c, r)
			deletesHooks = deletesHooks || len(r.hooks) > 0
			if s.Appliers, err = s.readAppliers(ctx, c); err != nil {
				return s, err
			}
		}
	}
	if deletesHooks {
		s.HookDoubts, err = snapshot.Decide(ctx, target.Survey.reader(c), snapshot.New(s.APIs, c.Now()), s.judgeHooks)
	}
	return s, cmp.Or(err, ctx.Err())
}

func (s Snapshot) readAppliers(ctx context.Context, c cluster.Reader) (map[types.UID]string, error) {
	return snapshot.Decide(ctx, c, snapshot.New(s.APIs, c.Now()), func(in *snapshot.Snapshot) map[types.UID]string {
		appliers := map[types.UID]string{}
		for _, live := range s.Live {
			if found := owners.Appliers(in, &live.Meta); len(found) > 0 && live.Exists() {
				appliers[live.UID] = found[0].String()
			}
		}
		return appliers
	})
}

func (s Snapshot) judgeHooks(in *snapshot.Snapshot) map[types.UID]string {
	live := slices.Collect(maps.Values(s.Live))
	for _, hook := range s.Writer.Hooks {
		live = append(live, hook.Object)
	}
	doubts := map[types.UID]string{}
	for _, o := range live {
		if o.Exists() {
			doubts[o.UID] = inventory.DoubtAboutHook(in, s.unit(in), &o.Meta)
		}
	}
	return doubts
}

// refs returns the objects that a manifest of this release names, of the kinds that are served.
func (s Snapshot) refs(manifest string) []object.Ref {
	entries, _ := history.ParseManifest(manifest) // Helm cannot have applied what is no object.
	var refs []object.Ref
	for _, entry := range entries {
		if ref, err := entry.In(s.APIs, s.History.Marks().Namespace); err == nil {
			refs = append(refs, ref)
		}
	}
	return refs
}

// lock returns the readable record that locks the release, if there is one.
func (s Snapshot) lock() (history.Record, bool) {
	record, ok := s.History.NewestReadable()
	return record, ok && writer.IsLock(record.Status())
}
