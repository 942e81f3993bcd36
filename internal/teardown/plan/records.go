package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// Findings about a unit's records.
const (
	// WriterMayLive refuses to delete under a Helm that may still be applying the release.
	WriterMayLive finding.ID = "writer-may-live"
	// RecordsPartlyRead notes a record that cannot be read, so that only marks tell what it made.
	RecordsPartlyRead finding.ID = "records-partly-read"
	// NoRecords notes a release that is known by its marks alone.
	NoRecords finding.ID = "no-records"
	// NeverInstalled refuses an unattended uninstall of a release that nothing shows to be its owner's.
	NeverInstalled finding.ID = "not-installed-by-owner"
)

func recordNotes(c *cascade.Cascade) []finding.Finding {
	var notes []finding.Finding
	for _, u := range c.Units {
		switch {
		case u.Unreadable != nil:
			notes = append(notes, finding.Finding{
				ID: RecordsPartlyRead, Object: u.ID, Evidence: []string{u.Unreadable.Error()},
				Summary: fmt.Sprintf("Part of the history of %s cannot be read; what it made is found by its marks, and its hooks are not", u.ID),
			})
		case u.GitOps() != nil && !u.Recorded:
			notes = append(notes, finding.Finding{
				ID: NoRecords, Object: u.ID, Summary: fmt.Sprintf("%s does not exist; its objects are found by their marks, and no hook is known", u.ID),
				Caution: fmt.Sprintf("They may have been left on purpose, or %s in another cluster may apply them.", u.Origin.Manager),
			})
		case u.Origin == nil && len(u.Records) == 0:
			notes = append(notes, finding.Finding{
				ID: NoRecords, Object: u.ID,
				Summary: fmt.Sprintf("%s has no records; its objects are found by their marks, and no hook is known", u.ID),
			})
		}
	}
	return notes
}

// otherManagers refuses the units of a manager that unmoor only recognizes. Once an owner is being deleted, whatever
// made it has had its say.
func otherManagers(c *cascade.Cascade) []finding.Finding {
	var refusals []finding.Finding
	for _, u := range c.Units {
		sign := u.Inventory.OtherManager
		if u.Elsewhere() {
			sign = manager.Recognize(&u.Owner.Meta)
		}
		if sign.Found() && !c.Options.IgnoreManager && (u.Origin == nil || !u.Origin.Terminating()) {
			refusals = append(refusals, sign.Refusal(u.Ref()))
		}
	}
	return refusals
}

// liveWriters refuses while a plain Helm may be at work, since it would make objects again after they were confirmed
// gone. An uninstall makes none, and a manager is stopped by the hold.
func liveWriters(s *snapshot.Snapshot, c *cascade.Cascade) (refusals []finding.Finding, failed error) {
	for _, u := range c.Units {
		records := release.Records(u.Unit)
		if u.Origin != nil || c.Options.AssumeDead || len(records.Records) == 0 || !records.Newest().Status().Pending() {
			continue
		}
		verdict, err := observe.Writer(s, records)
		if failed = cmp.Or(failed, err); err != nil || verdict.Dead() {
			continue
		}
		refusal := finding.Finding{
			ID: WriterMayLive, Object: u.ID, Flags: []string{"--assume-dead"},
			Summary: fmt.Sprintf("%s is %s, and the Helm command that started that may still be running", u.ID, records.Newest().Status()),
		}
		for _, reason := range verdict.Refusals {
			refusal.Evidence = append(refusal.Evidence, reason.Summary)
		}
		refusals = append(refusals, refusal)
	}
	return refusals, failed
}

// unprovenRecords refuses where only an owner's word leads to records in another namespace. An object in the owner's
// own namespace is no witness, since its author could have made that too.
func unprovenRecords(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	var refusals []finding.Finding
	for _, u := range c.Units {
		if len(u.Records) == 0 || u.Origin == nil || !u.Origin.Signs || u.Origin.Namespace == u.ID.Namespace || c.Options.AllowsForeign(s.APIs, u.ID.GroupKind()) {
			continue
		}
		witness := func(o inventory.Object) bool { return o.Namespace != u.Origin.Namespace }
		if !u.Inventory.RecordedForOrigin() && !slices.ContainsFunc(u.Inventory.SignedForOrigin(), witness) {
			refusals = append(refusals, finding.Finding{
				ID: ForeignObjects, Object: u.ID, Flags: []string{"--delete-foreign"},
				Summary: fmt.Sprintf("%s names %s, in another namespace, and nothing there shows that it made that release", u.Origin.Ref, u.ID),
			})
		}
	}
	return refusals
}

// sharedMarks refuses a release that stores its records away from its objects, if another release stores its own beside
// them under the same name. The marks of the two are the same, so nothing tells whose an object is.
func sharedMarks(s *snapshot.Snapshot, c *cascade.Cascade) (refusals []finding.Finding) {
	for _, u := range c.Units {
		home := object.NewRef(object.Release, u.Marks.Namespace, u.Marks.Name)
		if !u.ID.Is(object.Release) || u.Elsewhere() || home == u.ID || slices.ContainsFunc(c.Units, func(other *cascade.Unit) bool { return other.ID == home }) {
			continue
		}
		other, _ := release.History(s, home, history.AnyDriver) // Who may not read those goes by the marks, as Helm does.
		if newest, readable := other.NewestReadable(); readable && !newest.Ended() && other.Marks() == u.Marks {
			refusals = append(refusals, finding.Finding{
				ID: OwnerInDoubt, Object: u.ID, Objects: []object.Ref{home},
				Summary: fmt.Sprintf("%s has the same objects as %s, which would lose them", u.ID, home),
				Fix:     "Remove this one without an uninstall. The other then has the objects alone:", Command: advice.Forget(u.Ref(), false),
			})
		}
	}
	return refusals
}

// notInstalledByOwner keeps an unattended teardown to what the manager itself would have uninstalled.
func notInstalledByOwner(c *cascade.Cascade) []finding.Finding {
	o := c.UnitOf
	if !c.Options.Unattended || !o.Signs || len(c.Items) == 0 {
		return nil
	}
	u := c.Units[0]
	// An earlier owner of this name left the same labels, on a release that it may have orphaned on purpose.
	older := len(u.Records) > 0 && u.Records[len(u.Records)-1].Created.Before(o.Created)
	applied := func(signed inventory.Object) bool { return signed.Verdict == inventory.Member }
	if !older && (u.Inventory.RecordedForOrigin() || slices.ContainsFunc(u.Inventory.SignedForOrigin(), applied) || u.Inventory.State() == inventory.Leaving) {
		return nil
	}
	return []finding.Finding{{
		ID: NeverInstalled, Object: u.ID, Command: advice.Delete(u.ID),
		Summary: fmt.Sprintf("Nothing of %s shows that %s installed it for %s, so %[2]s would have left it too", u.ID, o.Manager, o.Ref),
	}}
}
