package restore

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/wait"
)

// put does what an item needs in one step. Linking is whether that is the step for its owner references.
func (r *run) put(ctx context.Context, item *Item, linking bool) (err error) {
	var live *unstructured.Unstructured
	switch {
	case item.Action == Reserve:
		return r.reserve(ctx, item)
	case item.Action == Bind:
		if err = r.bind(ctx, item); err == nil && item.Live.UID != "" {
			r.finished(item.Live)
		}
		return err
	case item.Action == Remove:
		return r.remove(ctx, item.Live)
	case item.Action == LiftHold:
		return r.liftHold(ctx, item)
	case item.Action == Create && item.Live.UID == "" && linking:
		return nil // Something else has made it.
	case item.Action == Create && !linking:
		live, err = r.create(ctx, item)
	}
	if err != nil || item.Live.UID == "" || item.waits && !linking && item.Action != Revert {
		return err
	}
	return r.complete(ctx, item, live, linking || !item.waits)
}

// create leaves the item without a live object if something else has made one first.
func (r *run) create(ctx context.Context, item *Item) (live *unstructured.Unstructured, err error) {
	u := wanted(item.Object)
	if p := pauseFor(item.Object, u); p.field.Path != nil {
		_ = unstructured.SetNestedField(u.Object, p.field.Value, p.field.Path...) // Its parents are maps.
	}
	if !item.Outlived || owners.Is(item.Ref) {
		delete(u.Object, "status") // It tells of what has been cleaned up since.
	}
	if item.newVolume {
		unstructured.RemoveNestedField(u.Object, "spec", "volumeName")
		for _, name := range []string{"pv.kubernetes.io/bound-by-controller", "volume.kubernetes.io/selected-node"} {
			unstructured.RemoveNestedField(u.Object, "metadata", "annotations", name)
		}
	}
	err = cluster.UntilSettled(func() (err error) { live, err = r.client.Create(ctx, u); return err })
	existed := apierrors.IsAlreadyExists(err)
	if existed {
		live, err = r.client.GetObject(ctx, item.Ref)
	}
	switch {
	case err != nil:
		return nil, err
	case untouchedDefault(live):
		item.Action = Overwrite
	case existed && !begun(live): // An object with no fields has no field manager.
		r.mu.Lock()
		defer r.mu.Unlock()
		tell(&r.result.Left, finding.Finding{ID: MadeAgain, Summary: "Something else has made these meanwhile, and they stay as they are"}, item.Ref)
		return live, nil
	}
	item.Live = cluster.MetaOf(live)
	return live, nil
}

// completions bounds the writes to one object. Each that changes a field has to be followed by one that hands it back.
const completions = 12

// complete writes an object until it is as it was. Live may be nil.
func (r *run) complete(ctx context.Context, item *Item, live *unstructured.Unstructured, withOwners bool) (err error) {
	want := wanted(item.Object)
	p, replace := pauseFor(item.Object, want), item.Action == Overwrite
	if item.Action != Create && (item.Action != Finish || item.Live.UID == item.UID) {
		p = pause{}
	}
	for range completions {
		if live == nil || errors.Is(err, cluster.ErrChanged) {
			live, err = r.client.GetObject(ctx, item.Ref)
		}
		if err != nil {
			return err
		}
		if live.GetUID() != item.Live.UID || live.GetDeletionTimestamp() != nil {
			return fmt.Errorf("%s has been deleted meanwhile", item.Ref)
		}
		if p.status != nil && (p.holds(live) || p.field.Path == nil && live.Object["status"] == nil) {
			if live, err = r.putStatus(ctx, live, p.status); err != nil {
				return err
			}
		}
		p.status = nil
		ops, opsErr := r.edits(ctx, item, want, live, withOwners)
		if opsErr != nil {
			return opsErr
		}
		if p.holds(live) {
			ops = append(ops, cluster.Remove(p.field.Path...))
		}
		if replace {
			ops = append(replacement(want, live), ops...)
		}
		switch m := cluster.MetaOf(live); {
		case len(ops) > 0:
			live, err = r.client.Patch(ctx, m, append(ops, setManagers(item, live))...)
			replace = replace && err != nil
		case begun(live):
			live, err = r.client.Amend(ctx, m, setManagers(item, live))
		default:
			r.finished(m)
			return nil
		}
		if err != nil && !errors.Is(err, cluster.ErrChanged) {
			return err
		}
	}
	return fmt.Errorf("editing %s: %w", item.Ref, cluster.ErrChanged)
}

func (r *run) putStatus(ctx context.Context, live *unstructured.Unstructured, status any) (*unstructured.Unstructured, error) {
	written, err := r.client.Amend(ctx, cluster.MetaOf(live), cluster.Set(status, "status"), "status")
	if apierrors.IsNotFound(err) || cluster.Absent(err) {
		return live, nil // Its status is no subresource, and was made with it.
	}
	return written, err
}

// edits returns what takes back unmoor's own edits, and gives an object its owner references.
func (r *run) edits(ctx context.Context, item *Item, want, live *unstructured.Unstructured, withOwners bool) (ops []cluster.Op, err error) {
	if owners.Is(item.Ref) && begun(live) {
		owner, err := owners.Parse(ctx, r.client, live)
		if err == nil {
			err = owner.Manager.CheckWrite(ctx, r.client, owner)
		}
		if err != nil {
			return nil, err
		}
	}
	if item.Action == Revert {
		ops = reversal(want, live)
	}
	references := live.GetOwnerReferences()
	for _, reference := range missingOwners(item.owners, live) {
		if !withOwners {
			break
		}
		if reference.UID, err = r.ownerUID(ctx, item, reference); err != nil {
			return nil, err
		} else if reference.UID != "" {
			references = append(references, reference)
		}
	}
	if len(references) > len(live.GetOwnerReferences()) {
		ops = append(ops, cluster.Set(references, "metadata", "ownerReferences"))
	}
	return ops, nil
}

// ownerUID returns none for an owner that is gone or is being deleted, since the object would be collected with it.
func (r *run) ownerUID(ctx context.Context, item *Item, reference metav1.OwnerReference) (types.UID, error) {
	stored, _ := r.ownerUIDs.LoadOrStore(reference.UID, sync.OnceValues(func() (types.UID, error) {
		apis, err := r.client.APIs(ctx)
		if err != nil {
			return "", err
		}
		ref, _ := snapshot.OwnerOf(apis, &item.Live, reference)
		saved := r.byUID[reference.UID]
		if saved != nil {
			ref = saved.Ref
		}
		owner, err := r.client.GetMeta(ctx, ref)
		if cluster.Absent(err) || apierrors.IsForbidden(err) || err == nil && (owner.Terminating() || saved == nil && owner.UID != reference.UID) {
			return "", nil
		}
		return owner.UID, err
	}))
	read, _ := stored.(func() (types.UID, error))
	return read()
}

func setManagers(item *Item, live *unstructured.Unstructured) cluster.Op {
	same := item.UID == live.GetUID() && item.Change != backup.Rewritten || item.UID == "" && item.Action != Create && item.Action != Finish
	return cluster.Set(handBack(item.Object, live, same), "metadata", "managedFields")
}

func (r *run) finished(m object.Meta) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done[m.Ref] = object.Meta{Ref: m.Ref, UID: m.UID}
}

func (r *run) remove(ctx context.Context, record object.Meta) error {
	if err := r.plain.Delete(ctx, record); err != nil && !errors.Is(err, cluster.ErrAbsent) {
		return err
	}
	_, err := r.plain.Waiter().For(ctx, wait.Deleted, []wait.Object{cluster.Awaited(record)})
	return err
}

func (r *run) liftHold(ctx context.Context, item *Item) error {
	owner, err := owners.Get(ctx, r.plain, item.Ref)
	if err == nil && owner.UID == item.Live.UID {
		err = owners.Keeper(r.plain, "").Adopt(owner).Release(ctx)
	}
	if err == nil {
		r.finished(item.Live)
	}
	return err
}
