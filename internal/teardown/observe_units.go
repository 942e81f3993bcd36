package teardown

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// Findings about a release's records.
const (
	// WriterMayLive refuses to delete under a Helm that may still be applying the release.
	WriterMayLive finding.ID = "writer-may-live"
	// RecordsPartlyRead notes a record that cannot be read, so that only marks tell what it made.
	RecordsPartlyRead finding.ID = "records-partly-read"
	// NoRecords notes a release that is known by its marks alone.
	NoRecords finding.ID = "no-records"
)

// addRelease adds a release by the name of its records, with its owner if it has one.
func (o *observer) addRelease(ctx context.Context, ref object.Ref, driver history.Driver, u *Unit) (err error) {
	if u.Release, err = history.Load(ctx, o.client, driver, ref.Namespace, ref.Name); err != nil {
		return err
	}
	if len(u.Release.Records) == 0 {
		return o.addByMarks(ctx, object.Marks{Name: ref.Name, Namespace: ref.Namespace}, u)
	}
	if owner, found := o.ownerOf(ctx, ref); found {
		u.Owner, u.origin = &owner, &owner
		// An owner that the cascade reaches was added before any release that only its records lead to.
		u.Foreign = u.Via != object.Ref{}
	}
	return o.admit(ctx, u)
}

// addByMarks adds a release that has no records where its marks say. It may have them elsewhere, as Flux allows.
func (o *observer) addByMarks(ctx context.Context, marks object.Marks, u *Unit) error {
	u.Release = history.Release{Name: marks.Name, StorageNamespace: marks.Namespace}
	if owner, found := o.ownerOf(ctx, u.Release.Ref()); found {
		u.Foreign = u.Via != object.Ref{}
		return o.addOwned(ctx, owner, u)
	}
	stored, found, err := o.storedElsewhere(ctx, marks)
	switch {
	case err != nil:
		return err
	case !found:
		return o.admit(ctx, u)
	case u.Via == object.Ref{} && stored.StorageNamespace == marks.Namespace:
		return fmt.Errorf("%s has its records in a %s, where HELM_DRIVER says not to look", u.Release.Ref(), stored.Newest().Kind)
	case u.Via == object.Ref{}:
		return fmt.Errorf("release %s has its records in namespace %s; name it with -n %[2]s", marks, stored.StorageNamespace)
	}
	u.Foreign = true
	return o.addRelease(ctx, stored.Ref(), history.AnyDriver, u)
}

func (o *observer) storedElsewhere(ctx context.Context, marks object.Marks) (history.Release, bool, error) {
	var records []object.Meta
	for _, kind := range history.AnyDriver.Kinds() {
		query := cluster.Query{Kind: kind, Labels: history.Selector + ",name=" + marks.Name}
		found, err := o.client.ListMeta(ctx, query)
		if err != nil {
			// A user who cannot look everywhere has only their own namespace to answer for.
			query.Namespace = marks.Namespace
			found, _ = o.client.ListMeta(ctx, query)
		}
		records = append(records, found...)
	}
	for _, release := range history.Group(records) {
		newest, err := history.Read(ctx, o.client, release.Newest().Ref)
		if err != nil && !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, history.ErrTooLarge) {
			return history.Release{}, false, err
		}
		if err == nil && (newest.Payload != nil && newest.Payload.Namespace == marks.Namespace || newest.Namespace == marks.Namespace) {
			return release, true, nil
		}
	}
	return history.Release{}, false, nil
}

func (o *observer) addOwner(ctx context.Context, ref object.Ref, u *Unit) error {
	owner, err := owners.Get(ctx, o.client, ref)
	if errors.Is(err, cluster.ErrAbsent) {
		return nil
	} else if err != nil {
		return err
	}
	return o.addOwned(ctx, owner, u)
}

func (o *observer) addOwned(ctx context.Context, owner manager.Owner, u *Unit) error {
	u.Owner, u.origin = &owner, &owner
	if !owner.Remote {
		o.ownerOf(ctx, owner.Release()) // Refuses if it has another.
		return o.addUnit(ctx, u)
	}
	u.Release = history.Release{Name: owner.ReleaseName, StorageNamespace: owner.StorageNamespace}
	if !o.has(u) {
		o.observeRemote(ctx, u)
		o.units = append(o.units, u)
	}
	return nil
}

// addVanished adds the release of an owner that is gone, unless a new owner has taken it.
func (o *observer) addVanished(ctx context.Context, old *manager.Owner) error {
	if owner, found := o.ownerOf(ctx, old.Release()); found {
		o.refusals = append(o.refusals, finding.Finding{
			ID: OwnerInDoubt, Object: old.Release(),
			Summary: fmt.Sprintf("%s has been installed again, for a new %s", old.Release(), owner.Ref),
		})
		return nil
	}
	return o.addUnit(ctx, &Unit{origin: old})
}

// addUnit adds the release that a unit's origin names.
func (o *observer) addUnit(ctx context.Context, u *Unit) (err error) {
	if u.Release, err = history.Load(ctx, o.client, u.origin.Driver, u.origin.StorageNamespace, u.origin.ReleaseName); err != nil {
		return err
	}
	return o.admit(ctx, u)
}

func (o *observer) has(u *Unit) bool {
	return slices.ContainsFunc(o.units, func(other *Unit) bool {
		sameDriver := len(u.Release.Records) == 0 || len(other.Release.Records) == 0 || u.Release.Newest().Kind == other.Release.Newest().Kind
		return other.Ref() == u.Ref() && sameDriver
	})
}

func (o *observer) admit(ctx context.Context, u *Unit) error {
	if o.has(u) {
		return nil
	}
	u.marks = u.Release.Marks()
	if _, readable := u.Release.NewestReadable(); !readable && u.origin != nil {
		u.marks = u.origin.Marks()
	}
	var err error
	if u.named, err = inventory.NamedBy(o.world.APIs, u.Release); err != nil {
		o.notes = append(o.notes, finding.Finding{
			ID: RecordsPartlyRead, Object: u.Release.Ref(), Evidence: []string{err.Error()},
			Summary: fmt.Sprintf("Part of the history of %s cannot be read; what it made is found by its marks, and its hooks are not", u.Release.Ref()),
		})
	}
	o.units = append(o.units, u)
	return o.checkWriter(ctx, u)
}

// checkWriter refuses while a plain Helm may be at work, since it would make objects again after they were confirmed
// gone. An uninstall makes none, and a manager is stopped by the hold.
func (o *observer) checkWriter(ctx context.Context, u *Unit) error {
	if u.origin != nil || o.Options.AssumeDead || len(u.Release.Records) == 0 || !u.Release.Newest().Status().Pending() {
		return nil
	}
	limits := writer.Limits{OlderThan: writer.DefaultOlderThan, HelmTimeout: writer.DefaultHelmTimeout}
	seen, err := writer.Observe(ctx, o.client, u.Release, limits)
	if verdict := writer.Judge(seen, limits); err == nil && !verdict.Dead() {
		refusal := finding.Finding{
			ID: WriterMayLive, Object: u.Release.Ref(), Flags: []string{"--assume-dead"},
			Summary: fmt.Sprintf("%s is %s, and the Helm behind that may still be at work", u.Release.Ref(), u.Release.Newest().Status()),
		}
		for _, reason := range verdict.Refusals {
			refusal.Evidence = append(refusal.Evidence, reason.Summary)
		}
		o.refusals = append(o.refusals, refusal)
	}
	return err
}
