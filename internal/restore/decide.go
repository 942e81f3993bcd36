package restore

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// decision holds one call of [decide].
type decision struct {
	*Plan
	*seen
	byRef map[object.Ref]*saved
	// defined are the kinds, and the groups with no kind, that the backup would serve again.
	defined map[schema.GroupKind]*saved
	// moved says, of some releases, why the backup's history is no longer theirs.
	moved map[object.Ref]string
	// newest is the newest record of each release, in the backup.
	newest map[object.Ref]history.Record
	// resetters are the owners that are not made yet, each with the reason.
	resetters map[object.Ref]finding.Finding
	todo      []*Item
	// absent are the objects that are to be made, and strange those whose name something else has.
	absent, strange map[object.Ref]bool
}

// decide does no I/O.
func decide(s *seen, request Request, objects []*saved) *Plan {
	d := &decision{
		Plan: &Plan{Request: request, Notes: notesOnFiles(request.Backup), byUID: map[types.UID]*backup.Object{}}, seen: s,
		byRef: map[object.Ref]*saved{}, defined: map[schema.GroupKind]*saved{}, absent: map[object.Ref]bool{}, strange: map[object.Ref]bool{},
	}
	for _, o := range request.Objects {
		d.byUID[o.UID] = o
	}
	for _, o := range objects {
		if d.byRef[o.Ref] = o; o.Is(object.CRD, object.APIService) {
			d.defined[cmp.Or(o.defines.GroupKind, schema.GroupKind{Group: o.group})] = o
		}
	}
	d.compareHistories(objects)
	d.findResetters()
	var unchanged []*saved
	for _, o := range objects {
		if action := d.actionFor(o); action != "" {
			d.add(o, action)
		} else if live := d.live[o.Ref]; live != nil && live.GetUID() == o.UID && live.GetDeletionTimestamp() == nil && !d.strange[o.Ref] {
			unchanged = append(unchanged, o)
		}
	}
	d.reattach(unchanged)
	d.bindVolumes(objects)
	d.removeRollbacks()
	for _, item := range d.todo {
		d.strange[item.Ref] = true
	}
	d.Present = slices.DeleteFunc(d.Present, func(ref object.Ref) bool { return d.strange[ref] })
	d.Steps = schedule(d.todo)
	return d.Plan
}

func (d *decision) add(o *saved, action Action) {
	item := &Item{Object: o.Object, Action: action}
	if live := d.live[o.Ref]; live != nil {
		item.Live = cluster.MetaOf(live)
	}
	if item.Live.UID != o.UID && action != Overwrite {
		item.owners = d.ownersOf(o.Object)
	}
	if d.todo = append(d.todo, item); action == Create {
		d.absent[o.Ref] = true
		d.noteOn(o)
		d.checkClaimUsers(o)
	}
}

// actionFor returns no action for an object that needs none, or that it has listed with a reason.
func (d *decision) actionFor(o *saved) Action {
	live := d.live[o.Ref]
	moved, f := d.movedOn(o)
	switch {
	case moved:
		d.leave(o, f)
	case live == nil:
		return d.actionForAbsent(o)
	case live.GetDeletionTimestamp() != nil:
		d.terminating(o)
	case begun(live):
		return Finish
	case o.Is(object.Volume) && (o.UID == "" || live.GetUID() == o.UID):
		d.Present = append(d.Present, o.Ref) // See bindVolumes.
	case live.GetUID() == o.UID, o.UID == "" && cluster.MetaOf(live).WrittenBy(cluster.FieldManager):
		return d.actionForSame(o, live)
	case !differs(o.Object, live):
		d.Present = append(d.Present, o.Ref)
	case untouchedDefault(live), d.Overwrite && overwritable(o, live):
		return Overwrite
	case overwritable(o, live):
		d.leave(o, finding.Finding{ID: MadeAgain, Summary: madeAgainSummary, Fix: "--overwrite replaces them"})
	case o.volume.Name != "" && text(live, "spec", "volumeName") != o.volume.Name:
		d.leave(o, finding.Finding{
			ID: MadeAgain, Summary: "These claims exist again, and stay as they are. They do not have their old volumes, or the data on those",
			Fix:     "If an old volume was kept, stop the Pods, delete the new claim if you do not need what it holds, and run this again",
			Caution: inventory.ScalingCaution,
		})
		d.warnOfScaling(o.Ref)
	default:
		d.leave(o, finding.Finding{ID: MadeAgain, Summary: madeAgainSummary + ", also under --overwrite"})
	}
	return ""
}

func (d *decision) leave(o *saved, f finding.Finding) {
	d.strange[o.Ref] = true
	tell(&d.Left, f, o.Ref)
}

func (d *decision) actionForAbsent(o *saved) Action {
	switch f := d.noPlace(o); {
	case o.Is(object.Volume):
		return d.actionForAbsentVolume(o)
	case d.wasToStay(o):
		d.leave(o, finding.Finding{ID: DeletedSince, Summary: "unmoor only edited these. Something else has deleted them since, and they are not made again"})
	case f.ID != "":
		tell(&d.Blocked, f, o.Ref)
	case expired(o, time.Now()), o.Is(object.ServiceAccount) && untouchedDefault(o.Whole()):
	case !d.provokes(o):
		return Create
	}
	return ""
}

// wasToStay reports whether an object is not made again if it is gone. What a teardown has kept of a unit is made
// again, since the rest of the unit needs it.
func (d *decision) wasToStay(o *saved) bool {
	ofUnit := len(o.Units) > 0 && d.ofTeardown()
	return (o.Change == backup.Edited || o.Change == backup.Rewritten) && !ofUnit
}

// expired reports whether Kubernetes would delete a finished Job as soon as it is made.
func expired(o *saved, now time.Time) bool {
	if o.Finished == nil {
		return false
	}
	ttl, set, _ := unstructured.NestedInt64(o.Whole().Object, "spec", "ttlSecondsAfterFinished")
	return set && now.After(o.Finished.Conditions[len(o.Finished.Conditions)-1].LastTransitionTime.Add(time.Duration(ttl)*time.Second))
}

// noPlace says what keeps an object from being made, if anything does.
func (d *decision) noPlace(o *saved) finding.Finding {
	namespace, definer := object.NewRef(object.Namespace, "", o.Namespace), cmp.Or(d.defined[o.GroupKind()], d.defined[schema.GroupKind{Group: o.Group}])
	containers := []object.Ref{namespace}
	if definer != nil {
		containers = append(containers, definer.Ref)
	}
	for _, ref := range containers {
		if live := d.live[ref]; live != nil && live.GetDeletionTimestamp() != nil {
			return finding.Finding{
				ID: StillTerminating, Summary: fmt.Sprintf("These cannot be made while %s is being deleted", ref),
				Fix: "Run this again when it is gone. To see what it waits for:", Command: advice.Why(ref),
			}
		}
	}
	var summary string
	switch _, err := d.apis.Kind(o.GroupKind()); {
	case o.Namespace != "" && d.live[namespace] == nil && d.unread[namespace] == nil && d.byRef[namespace] == nil:
		summary = fmt.Sprintf("%s does not exist", namespace)
	case err != nil && definer == nil:
		summary = err.Error()
	default:
		return finding.Finding{}
	}
	return finding.Finding{ID: NoPlace, Summary: "These cannot be made: " + summary, Fix: "Put that back, and run this again"}
}

// terminating refuses where the end of the deletion would destroy data that the user is trying to keep.
func (d *decision) terminating(o *saved) {
	f := finding.Finding{ID: StillTerminating, Object: o.Ref}
	switch {
	case owners.Is(o.Ref):
		f.Summary = fmt.Sprintf("%s is being deleted, so its manager could delete again all that is put back", o.Ref)
		f.Fix, f.Command = "Remove it without an uninstall, and then restore this backup again:", advice.Forget(o.Ref, false)
	case o.Is(object.Claim):
		f.Summary = fmt.Sprintf("%s is being deleted, and its volume may be destroyed with it", o.Ref)
		f.Fix, f.Command = "Rescue it, and then restore this backup again:", advice.Recover(o.Ref)
	default:
		tell(&d.Blocked, finding.Finding{
			ID: StillTerminating, Summary: "These are still being deleted, and Kubernetes cannot take that back",
			Fix: "Run this again when they are gone. To see what the first waits for:", Command: advice.Why(o.Ref),
		}, o.Ref)
		return
	}
	d.Refusals = append(d.Refusals, f)
}

// actionForSame is for the very object that was saved.
func (d *decision) actionForSame(o *saved, live *unstructured.Unstructured) Action {
	rewritten := o.Change == backup.Rewritten && d.stillRewritten() && differs(o.Object, live)
	switch _, held := live.GetAnnotations()[hold.TermAnnotation]; {
	case owners.Is(o.Ref) && held:
		return LiftHold
	case owners.Is(o.Ref) && live.GetLabels()[object.ForgottenLabel] == "":
	case rewritten && overwritable(o, live), d.endedByHelm(o, live):
		if !d.provokes(o) {
			return Overwrite
		}
	case len(reversal(o.Whole(), live)) > 0 && !d.provokes(o):
		return Revert
	case rewritten && o.set != nil:
		d.leave(o, finding.Finding{ID: MadeAgain, Summary: "These differ from the backup, and stay as they are, because replacing them could delete claims"})
		return ""
	}
	d.Present = append(d.Present, o.Ref)
	return ""
}

// endedByHelm reports whether Helm has finished a teardown, and has kept a record. The edits on that are not unmoor's.
func (d *decision) endedByHelm(o *saved, live *unstructured.Unstructured) bool {
	ended := func(m object.Meta) bool { return history.NewRecord(m).LabelStatus() == history.Uninstalled }
	return d.ofTeardown() && history.IsRecord(o.meta) && !ended(o.meta) && ended(cluster.MetaOf(live)) &&
		!editedByUnmoor(live).Has(fieldpath.MakePathOrDie("metadata", "labels", "status"))
}

func (d *decision) ofTeardown() bool { return len(d.Files) > 0 && d.Files[0].OfTeardown() }

// reattach gives objects that outlived their owners the references back that a teardown has removed.
func (d *decision) reattach(unchanged []*saved) {
	missing := func(o *backup.Object) []metav1.OwnerReference {
		return slices.DeleteFunc(missingOwners(d.ownersOf(o), d.live[o.Ref]), func(reference metav1.OwnerReference) bool {
			owner := d.byUID[reference.UID]
			return owner == nil || d.strange[owner.Ref] || !d.absent[owner.Ref] && d.live[owner.Ref] == nil
		})
	}
	for _, o := range unchanged {
		if len(missing(o.Object)) > 0 && !o.Is(object.Volume) {
			d.add(o, Revert)
		}
	}
	for _, item := range d.todo {
		if item.Live.UID == item.UID && item.UID != "" {
			item.owners = missing(item.Object)
		}
	}
}

// untouchedDefault reports whether an object is only what Kubernetes puts in each new namespace.
func untouchedDefault(u *unstructured.Unstructured) bool {
	if u.GetKind() != object.ServiceAccount.Kind || !cluster.MetaOf(u).MadeByKubernetes() {
		return false
	}
	parts := content(u)
	delete(parts, "secrets")
	return len(parts) == 0
}
