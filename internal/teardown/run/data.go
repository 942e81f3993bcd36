package run

import (
	"cmp"
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// protect makes the edits that keep data. It writes nothing where they have been made.
func (r *run) protect(ctx context.Context) error {
	p := r.plan.Protection
	if err := r.editAll(ctx, p.Annotate, setAnnotation(object.KeptAnnotation, "true")); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if err := r.apply(ctx, slices.Concat(p.Spared, p.OptOuts, p.Retain)); err != nil {
		return err
	}
	if err := r.apply(ctx, slices.Concat(p.Spare, p.Ties)); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	// The sets come before their claims, or their controller would make itself the owner again.
	if err := r.editAll(ctx, p.Sets, retainClaims); err != nil {
		return err
	}
	return r.editAll(ctx, p.Detach, func(claim *unstructured.Unstructured) []cluster.Op {
		before := claim.GetOwnerReferences()
		after := slices.DeleteFunc(slices.Clone(before), func(owner metav1.OwnerReference) bool { return r.plan.Item(owner.UID) != nil })
		if len(after) == len(before) {
			return nil
		}
		return []cluster.Op{cluster.Set(after, "metadata", "ownerReferences")}
	})
}

func retainClaims(set *unstructured.Unstructured) (ops []cluster.Op) {
	for _, when := range []string{"whenDeleted", "whenScaled"} {
		keep := data.Edit{Path: []string{"spec", "persistentVolumeClaimRetentionPolicy", when}, Value: string(appsv1.RetainPersistentVolumeClaimRetentionPolicyType)}
		ops = append(ops, keep.Ops(set)...)
	}
	return ops
}

func (r *run) apply(ctx context.Context, edits []data.Edit) error {
	return cluster.FirstError(cluster.Each(ctx, edits, func(_ int, edit data.Edit) error { return r.edit(ctx, edit.Object, edit.Ops) }))
}

func (r *run) editAll(ctx context.Context, objects []*object.Meta, decide func(*unstructured.Unstructured) []cluster.Op) error {
	return cluster.FirstError(cluster.Each(ctx, objects, func(_ int, m *object.Meta) error { return r.edit(ctx, m, decide) }))
}

// edit reads an object, and if it still exists makes the edit that decide asks for.
func (r *run) edit(ctx context.Context, m *object.Meta, decide func(*unstructured.Unstructured) []cluster.Op) error {
	if r.isGone(m.UID) {
		return nil
	}
	err := cluster.UntilSettled(func() error {
		live, err := r.client.GetObject(ctx, m.Ref)
		if err != nil || live.GetUID() != m.UID {
			return err
		}
		if ops := decide(live); len(ops) > 0 {
			_, err = r.client.Patch(ctx, cluster.MetaOf(live), ops...)
		}
		return err
	})
	if errors.Is(err, cluster.ErrAbsent) {
		return nil
	}
	return err
}

// guardData reads again what some items hold, and fails if deleting one would destroy what the user has not given up.
// An opt-out can be taken back, or never be stored.
func (r *run) guardData(ctx context.Context, items []*cascade.Item) error {
	c := r.plan
	items = slices.DeleteFunc(slices.Clone(items), func(item *cascade.Item) bool {
		givenUp := c.Options.Data == cascade.DeleteData || c.Options.Data == cascade.ManifestData && item.Data
		return givenUp || item.Reason == cascade.AsOwner || r.isGone(item.UID) || !data.MayBe(c.Seen.APIs, item.Meta)
	})
	changed, err := snapshot.Decide(ctx, r.client, snapshot.New(c.Seen.APIs, c.Seen.Now), func(s *snapshot.Snapshot) (changed *manager.ChangedError) {
		for _, item := range items {
			if live, err := s.Find(item.Ref); err == nil && live.UID == item.UID && !live.Terminating() {
				if h := data.Of(s, live); h.Destroys() {
					changed = &manager.ChangedError{Object: item.Ref, How: "would lose its data: " + cmp.Or(h.Evidence, h.Obstacle)}
				}
			}
		}
		return changed
	})
	if err == nil && changed != nil {
		return changed
	}
	return err
}

// lostData returns the data objects that were to be kept, and that something else has deleted.
func (r *run) lostData(ctx context.Context) []object.Ref {
	var kept []*object.Meta
	for _, m := range r.kept {
		if r.plan.Item(m.UID) == nil {
			kept = append(kept, m)
		}
	}
	lost := make([]bool, len(kept))
	cluster.Each(ctx, kept, func(i int, m *object.Meta) error {
		live, err := r.client.GetMeta(ctx, m.Ref)
		lost[i] = !m.Terminating() && (errors.Is(err, cluster.ErrAbsent) || err == nil && (live.UID != m.UID || live.Terminating()))
		return nil
	})
	var refs []object.Ref
	for i, m := range kept {
		if lost[i] {
			refs = append(refs, m.Ref)
		}
	}
	return refs
}
