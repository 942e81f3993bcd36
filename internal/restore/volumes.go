package restore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const retain = string(corev1.PersistentVolumeReclaimRetain)

var policyField = data.Volume{}.Retain().Path

// findLateVolumes names its volume in each claim that was Pending when it was saved, and was bound before it was deleted.
func findLateVolumes(ctx context.Context, c cluster.Reader, objects []*backup.Object) error {
	pending := map[object.Ref]*backup.Object{}
	for _, o := range objects {
		if o.Is(object.Claim) && text(o.Whole(), "spec", "volumeName") == "" {
			pending[o.Ref] = o
		}
	}
	if len(pending) == 0 {
		return nil
	}
	_, err := cluster.Collect(ctx, c, cluster.Query{Kind: object.Volume}, func(volume *unstructured.Unstructured) (none struct{}, _ bool, err error) {
		claim, uid := pending[claimOf(volume)], text(volume, "spec", "claimRef", "uid")
		// An earlier run has taken the UID off the one that it reserved. Anyone can reserve another for the same name.
		if claim == nil || uid == "" && !cluster.MetaOf(volume).WrittenBy(cluster.FieldManager) || uid != "" && uid != string(claim.UID) {
			return none, false, nil
		}
		if uid != "" {
			delete(pending, claim.Ref)
		}
		u := claim.Whole()
		_ = unstructured.SetNestedField(u.Object, volume.GetName(), "spec", "volumeName") // A spec is a map.
		claim.JSON, err = json.Marshal(u.Object)
		return none, false, err
	})
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// actionForAbsentVolume makes a volume again only if its disk should still exist.
func (d *decision) actionForAbsentVolume(o *saved) Action {
	if d.unread[o.Ref] == nil && (o.Change != backup.Deleted || o.Policy == "") {
		if o.Change == backup.Edited {
			tell(&d.Notes, finding.Finding{
				ID: NotRestorable, Summary: "These volumes have been deleted since the backup. They are made again, but their data may be gone",
				Caution: "If their reclaim policy was Delete at that time, their disks are destroyed, and no Pod can mount them. Check the storage system.",
			}, o.Ref)
		}
		return Create
	}
	tell(&d.Notes, finding.Finding{ID: NotRestorable, Summary: "These volumes were deleted with their disks, or cannot be read, and are not made again"}, o.Ref)
	return ""
}

// bindVolumes gives each claim its old volume, if that still exists and is still its own.
func (d *decision) bindVolumes(objects []*saved) {
	items := map[object.Ref]*Item{}
	for _, item := range d.todo {
		items[item.Ref] = item
	}
	for _, o := range objects {
		if claim := items[o.Ref]; o.volume.Name != "" && claim != nil && (claim.Action == Create || claim.Action == Finish) {
			d.bind(o, claim, items)
		}
	}
	for _, o := range objects {
		live := d.live[o.Ref]
		if !o.Is(object.Volume) || live == nil || live.GetDeletionTimestamp() != nil || items[o.Ref] != nil && items[o.Ref].Action == Bind {
			continue
		}
		edits, claim := reversal(boundVolume(o.Object), live), d.live[claimOf(live)]
		switch uid := text(live, "spec", "claimRef", "uid"); {
		case o.UID != "" && o.UID != live.GetUID():
		case claim != nil && claim.GetDeletionTimestamp() == nil && text(claim, "spec", "volumeName") == o.Name && uid != "" && uid != string(claim.GetUID()):
			// Something else, such as kubectl apply, has made the claim again.
			for _, action := range []Action{Reserve, Bind} {
				d.todo = append(d.todo, &Item{Object: o.Object, Action: action, Live: cluster.MetaOf(live), claim: claimOf(live)})
			}
		case len(edits) == 0:
		case claim != nil && claim.GetDeletionTimestamp() == nil && (text(claim, "spec", "volumeName") == o.Name || awaits(live, claim)):
			d.todo = append(d.todo, &Item{Object: o.Object, Action: Bind, Live: cluster.MetaOf(live), claim: claimOf(live)})
		case o.Policy != "":
			tell(&d.Notes, finding.Finding{ID: StaysRetained, Summary: "These volumes keep the reclaim policy Retain, since no claim is bound to them", Fix: "To use one again, run unmoor recover pv/NAME"}, o.Ref)
		}
	}
}

func (d *decision) bind(claim *saved, item *Item, items map[object.Ref]*Item) {
	live, saved := d.live[claim.volume], d.byRef[claim.volume]
	volume := &Item{Object: &backup.Object{Entry: backup.Entry{Ref: claim.volume}}, claim: claim.Ref}
	if saved != nil {
		volume.Object = saved.Object
	}
	var why string
	switch {
	case d.absent[claim.volume]:
	case d.unread[claim.volume] != nil:
		why = "cannot be read"
	case live == nil || live.GetDeletionTimestamp() != nil:
		why = "were deleted, with their data"
	case claimOf(live) != claim.Ref && claimOf(live).Name != "":
		why = "belong to other claims now"
	default:
		volume.Live = cluster.MetaOf(live)
	}
	switch {
	case item.Action == Finish && text(d.live[claim.Ref], "spec", "volumeName") != claim.volume.Name:
		return
	case why != "":
		item.newVolume = true
		tell(&d.Notes, finding.Finding{ID: NotRestorable, Summary: "These claims get new, empty volumes. Their old ones " + why}, claim.Ref)
		return
	case item.Action == Create && live != nil && len(reservation(live, claim.Ref)) > 0:
		reserve := *volume
		reserve.Action, d.todo = Reserve, append(d.todo, &reserve)
		if text(live, policyField...) != retain && text(live, "spec", "claimRef", "uid") != "" {
			tell(&d.Notes, finding.Finding{ID: NotRestorable, Summary: "These volumes were released with the policy Delete, so their disks may have been destroyed"}, claim.volume)
		}
	}
	volume.Action = Bind
	items[claim.volume], d.todo = volume, append(d.todo, volume)
}

// awaits reports whether a volume is reserved for a claim that has no volume yet.
func awaits(volume, claim *unstructured.Unstructured) bool {
	uid := text(volume, "spec", "claimRef", "uid")
	return text(claim, "spec", "volumeName") == "" && (uid == "" || uid == string(claim.GetUID()))
}

// reservation returns the one write by which a volume is retained, and waits for a new claim of its old claim's name.
func reservation(volume *unstructured.Unstructured, claim object.Ref) (ops []cluster.Op) {
	if claimOf(volume) != claim {
		return nil // A claim that names it takes a volume that is free.
	}
	if text(volume, "spec", "claimRef", "uid") != "" {
		ops = append(ops, cluster.Set(corev1.ObjectReference{APIVersion: "v1", Kind: claim.Kind, Namespace: claim.Namespace, Name: claim.Name}, "spec", "claimRef"))
	}
	return append(ops, data.Volume{}.Retain().Ops(volume)...)
}

// boundVolume returns a saved volume as it is to be once it is Bound.
func boundVolume(o *backup.Object) *unstructured.Unstructured {
	u := wanted(o)
	_ = unstructured.SetNestedField(u.Object, cmp.Or(o.Policy, retain), policyField...) // A spec is a map.
	return u
}

// ReserveVolume retains a volume whose claim is gone, and keeps it for a new claim of that name. It leaves a volume that
// a claim is bound to.
func ReserveVolume(ctx context.Context, c *cluster.Client, volume object.Meta, claim object.Ref) error {
	return cluster.UntilSettled(func() error {
		live, err := c.GetObject(ctx, volume.Ref)
		if err != nil {
			return err
		}
		if live.GetUID() != volume.UID || claimOf(live) != claim && claimOf(live).Name != "" {
			return fmt.Errorf("%s no longer belongs to %s", volume.Ref, claim)
		}
		holder, err := c.GetMeta(ctx, claim)
		if err != nil && !cluster.Absent(err) {
			return err
		}
		if ops := reservation(live, claim); len(ops) > 0 && (err != nil || string(holder.UID) != text(live, "spec", "claimRef", "uid")) {
			_, err = c.Patch(ctx, cluster.MetaOf(live), ops...)
			return err
		}
		return nil
	})
}

func (r *run) reserve(ctx context.Context, item *Item) error {
	if err := ReserveVolume(ctx, r.plain, item.Live, item.claim); err != nil {
		return err
	}
	// A claim that the binder sees before this would wait for its next resync.
	available, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_ = poll(available, func() (bool, error) {
		live, err := r.client.GetObject(available, item.Ref)
		return err == nil && text(live, "status", "phase") != string(corev1.VolumeReleased), err
	})
	return nil
}

// bind waits until a volume and its claim are bound. The write that gives the policy back is on the volume as it was then.
func (r *run) bind(ctx context.Context, item *Item) error {
	return cluster.UntilSettled(func() error {
		var volume *unstructured.Unstructured
		err := poll(ctx, func() (bound bool, err error) {
			if volume, err = r.client.GetObject(ctx, item.Ref); err != nil {
				return false, err
			}
			claim, err := r.client.GetObject(ctx, item.claim)
			switch {
			case err != nil:
				return false, err
			case claim.GetDeletionTimestamp() != nil || !slices.Contains([]string{"", item.Name}, text(claim, "spec", "volumeName")):
				return false, fmt.Errorf("%s is being deleted, or has another volume; %s keeps the policy Retain", item.claim, item.Ref)
			}
			r.progress.Status(fmt.Sprintf("waiting until %s is bound to %s", item.claim, item.Ref))
			bound = text(volume, "status", "phase") == string(corev1.VolumeBound) && text(claim, "status", "phase") == string(corev1.ClaimBound)
			return bound && text(volume, "spec", "claimRef", "uid") == string(claim.GetUID()), nil
		})
		if err != nil || item.JSON == nil || item.Live.UID != volume.GetUID() || item.UID != "" && item.UID != volume.GetUID() {
			return err
		}
		if ops := reversal(boundVolume(item.Object), volume); len(ops) > 0 {
			volume, err = r.client.Patch(ctx, cluster.MetaOf(volume), append(ops, setManagers(item, volume))...)
		}
		if err == nil && begun(volume) {
			_, err = r.client.Amend(ctx, cluster.MetaOf(volume), setManagers(item, volume))
		}
		return err
	})
}
