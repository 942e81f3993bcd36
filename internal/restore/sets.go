package restore

import (
	"context"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// ownersOf returns the references that an object is to have. A claim gets none to a StatefulSet that retains its claims:
// the set's controller does not always take one off, and the claim would be deleted with the set.
func (d *decision) ownersOf(o *backup.Object) []metav1.OwnerReference {
	retains := func(u *unstructured.Unstructured) bool {
		return u != nil && text(u, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") != string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
	}
	return slices.DeleteFunc(slices.Clone(o.Owners), func(reference metav1.OwnerReference) bool {
		set := d.byUID[reference.UID]
		return o.Is(object.Claim) && set != nil && set.Is(object.StatefulSet) && (retains(set.Whole()) || retains(d.live[set.Ref]))
	})
}

func (s *seen) readSets(ctx context.Context, c cluster.Reader, objects []*saved) (err error) {
	var sets []*unstructured.Unstructured
	for _, o := range objects {
		if live := s.live[o.Ref]; live != nil && o.set != nil {
			sets = append(sets, live)
		}
	}
	s.sets, err = inventory.ReadScalingSets(ctx, c, sets)
	return err
}

// warnOfScaling knows only the StatefulSets that the backup has too.
func (d *decision) warnOfScaling(claim object.Ref) {
	for _, risk := range inventory.ScalingRisks(d.sets, claim) {
		if !slices.ContainsFunc(d.Notes, func(f finding.Finding) bool { return f.Summary == risk.Summary }) {
			d.Notes = append(d.Notes, risk)
		}
	}
}

// overwritable reports whether replacing an object's content can neither lose data nor set a manager off.
func overwritable(o *saved, live *unstructured.Unstructured) bool {
	if o.set == nil {
		return !o.Is(object.CRD, object.Job, object.Pod, object.StatefulSet) && !owners.Is(o.Ref) && !data.MayBe(cluster.NewAPIs(nil), &o.meta)
	}
	now, _ := cluster.As[appsv1.StatefulSet](live) // The server has checked it.
	scaled, scaledNow := inventory.DeletesClaimsWhenScaled(o.set), inventory.DeletesClaimsWhenScaled(&now)
	if scaled && !scaledNow || inventory.DeletesClaims(o.set) && !inventory.DeletesClaims(&now) {
		return false
	}
	return !scaledNow || reflect.DeepEqual(o.set.Spec.Replicas, now.Spec.Replicas) && reflect.DeepEqual(o.set.Spec.Ordinals, now.Spec.Ordinals)
}
