package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// compareHistories finds the releases that have gone on since the backup. Old records beside theirs would make Helm take
// an old revision for the current one, and delete another's objects in an uninstall.
func (d *decision) compareHistories(objects []*saved) {
	d.moved, d.newest = map[object.Ref]string{}, map[object.Ref]history.Record{}
	purged := map[object.Ref]bool{}
	for _, o := range objects {
		if release := releaseOf(o.meta); history.IsRecord(o.meta) {
			if record := history.NewRecord(o.meta); record.Revision >= d.newest[release].Revision {
				d.newest[release] = record
			}
			purged[release] = purged[release] || d.live[o.Ref] == nil && !d.unreadable[o.Ref] && !d.wasToStay(o)
		}
	}
	for release, newest := range d.newest {
		for _, record := range d.records[release] {
			o, live := d.byRef[record.Ref], d.live[record.Ref]
			switch {
			case d.isRollback(record.Ref):
			case o == nil && (record.Revision > newest.Revision || purged[release]):
				d.moved[release] = fmt.Sprintf("it has a revision %d, which the backup lacks", record.Revision)
			case o != nil && live != nil && live.GetUID() != o.UID && text(live, "data", "release") != text(o.Whole(), "data", "release") &&
				(o.UID != "" || !record.WrittenBy(cluster.FieldManager)):
				d.moved[release] = cmp.Or(d.moved[release], installedAgain)
			}
		}
	}
	d.protectHistoriesWithData()
	for _, o := range objects {
		if live := d.live[o.Ref]; live != nil && live.GetUID() == o.UID && adopted(o, live) {
			for _, unit := range o.units() {
				d.moved[unit] = fmt.Sprintf("something else has taken %s over", o.Ref)
			}
		}
	}
	for ref, owner := range d.saved {
		if other, found, _ := d.listing.Of(owner.Release()); found && other.Ref != ref && !owner.Remote {
			d.moved[owner.Release()] = other.Ref.String() + " manages it now"
		}
	}
}

// installedAgain is the one reason that --overwrite overrides, since the backup can replace each record.
const installedAgain = "it has been installed again"

// protectHistoriesWithData takes that override away from a release that had data. Helm would prune, or scale down, by
// records that no longer say what the release has.
func (d *decision) protectHistoriesWithData() {
	if len(d.moved) == 0 {
		return
	}
	for _, o := range d.Objects {
		if s := newSaved(o); o.Is(object.StatefulSet, object.CRD, object.Namespace) || data.MayBe(d.apis, &s.meta) {
			for _, unit := range s.units() {
				if d.moved[unit] == installedAgain {
					d.moved[unit] = installedAgain + ", and other records could make its next upgrade delete data"
				}
			}
		}
	}
}

// adopted reports whether an object has another release's marks now, or a manager that applies objects has begun to write it.
func adopted(o *saved, live *unstructured.Unstructured) bool {
	m := cluster.MetaOf(live)
	before, _ := o.meta.Marks()
	if now, marked := m.Marks(); marked && now != before {
		return true
	}
	// A release of the same name has the same marks, wherever it stores its records.
	if m.Labels[object.ForgottenLabel] != "" && (owners.Origin(m.Labels) != owners.Origin(o.meta.Labels) || slices.ContainsFunc(m.Writers, func(w object.Writer) bool {
		return w.Marks && !slices.ContainsFunc(o.Managers, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == w.Name })
	})) {
		return true
	}
	return slices.ContainsFunc(owners.Those[manager.GitOps](), func(by manager.GitOps) bool {
		_, writes := manager.WroteLast(by, &m)
		wrote := slices.ContainsFunc(o.Managers, func(entry metav1.ManagedFieldsEntry) bool { return by.Wrote(entry.Manager) })
		return writes && (!wrote || object.Origin(by.Kind(), m.Labels) != object.Origin(by.Kind(), o.meta.Labels))
	})
}

// movedOn reports whether an object is left for the sake of its release.
func (d *decision) movedOn(o *saved) (bool, finding.Finding) {
	for _, unit := range append(slices.Clone(o.units()), o.Ref) {
		why := d.moved[unit]
		records := history.IsRecord(o.meta) && why != installedAgain || owners.Is(o.Ref) && d.newest[unit].Name != ""
		// To take unmoor's edits off data would end what keeps it from the release's next upgrade.
		protected := d.live[o.Ref] != nil && data.MayBe(d.apis, &o.meta)
		// Old objects beside a new history would be in no manifest, so each has to be named.
		overridden := d.Overwrite && (why == installedAgain || len(d.Only) > 0)
		if why != "" && !o.Is(object.Volume) && (!overridden || records || protected) {
			f := finding.Finding{ID: ReleaseMovedOn, Object: unit, Summary: fmt.Sprintf("%s stays as it is, because %s", unit, why)}
			if !overridden {
				f.Fix = "To replace one of its objects anyway, give --overwrite --only TYPE/NAME. An object stays if replacing it could lose data"
			}
			return true, f
		}
	}
	return false, finding.Finding{}
}

// isRollback reports whether a live record is the one that unmoor's rollback has added.
func (d *decision) isRollback(ref object.Ref) bool {
	live := d.live[ref]
	if live == nil || !slices.ContainsFunc(d.Files, func(f backup.File) bool { return f.Added == ref }) {
		return false
	}
	record, _ := history.FromObject(context.Background(), live) // One that is too large has no payload.
	return record.Payload != nil && strings.HasPrefix(record.Payload.Description, "Rollback ")
}

// stillRewritten is false once a rollback has been undone, or if it never ran.
func (d *decision) stillRewritten() bool {
	return !slices.ContainsFunc(d.Files, func(f backup.File) bool { return f.Added.Name != "" }) ||
		slices.ContainsFunc(d.Files, func(f backup.File) bool { return d.isRollback(f.Added) })
}

func (d *decision) removeRollbacks() {
	removed := map[object.Ref]bool{}
	for _, f := range d.Files {
		if !d.isRollback(f.Added) || removed[f.Added] {
			continue
		}
		live := cluster.MetaOf(d.live[f.Added])
		if release := releaseOf(live); d.newest[release].Name != "" && d.moved[release] == "" {
			removed[f.Added], d.todo = true, append(d.todo, &Item{Object: &backup.Object{Entry: backup.Entry{Ref: f.Added}}, Action: Remove, Live: live})
		}
	}
}
