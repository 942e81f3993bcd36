package run

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// protect makes the edits that keep data. It writes nothing where they have been made.
func (r *run) protect(ctx context.Context) error {
	p := r.plan.Protection
	retain := setString(string(corev1.PersistentVolumeReclaimRetain), "spec", "persistentVolumeReclaimPolicy")
	if err := r.editAll(ctx, p.Retain, retain); err != nil {
		return err
	}
	if err := r.editAll(ctx, p.Spare, retain); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if err := r.editAll(ctx, p.Annotate, setAnnotation(object.KeptAnnotation, "true")); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	// The sets come before their claims, or their controller would make itself the owner again.
	keep := setString(string(appsv1.RetainPersistentVolumeClaimRetentionPolicyType), "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	if err := r.editAll(ctx, p.Sets, keep); err != nil {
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

func setString(value string, path ...string) func(*unstructured.Unstructured) []cluster.Op {
	return func(u *unstructured.Unstructured) []cluster.Op {
		if current, _, _ := unstructured.NestedString(u.Object, path...); current == value {
			return nil
		}
		return []cluster.Op{cluster.Set(value, path...)}
	}
}

// editAll reads each object that still exists, and makes the edit that decide asks for.
func (r *run) editAll(ctx context.Context, objects []*object.Meta, decide func(*unstructured.Unstructured) []cluster.Op) error {
	return cluster.FirstError(cluster.Each(ctx, objects, func(_ int, m *object.Meta) error {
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
	}))
}

// lostClaims returns the claims that were to be kept, and that something else has deleted.
func (r *run) lostClaims(ctx context.Context) []object.Ref {
	var kept []*object.Meta
	for _, m := range r.kept {
		kept = append(kept, m)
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
