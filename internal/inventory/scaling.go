package inventory

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// ScalingDestroys means that stopping a claim's Pods by a scale-down would destroy other claims.
const ScalingDestroys finding.ID = "scale-down-destroys-data"

// ScalingCaution goes with any advice to stop the Pods of a claim.
const ScalingCaution = "Do not scale down a StatefulSet that has whenScaled: Delete. That destroys the data of all its claims. Set whenScaled to Retain first, where the StatefulSet is defined."

// DeletesClaimsWhenScaled reports whether a StatefulSet deletes the claims of the replicas that it loses.
func DeletesClaimsWhenScaled(set *appsv1.StatefulSet) bool {
	return set.Spec.PersistentVolumeClaimRetentionPolicy != nil &&
		set.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// ScalingRisk says how to make it safe to scale down a StatefulSet that deletes its claims then. It advises an edit only
// if nothing would undo that, and nothing would answer the conflict with the chart by an uninstall.
func ScalingRisk(s *snapshot.Snapshot, set *object.Meta) finding.Finding {
	f := finding.Finding{
		ID: ScalingDestroys, Object: set.Ref, Summary: set.Ref.String() + " has whenScaled: Delete, so scaling it down destroys the data of its other claims",
		Fix: "Run this before you scale it down:", Command: advice.RetainWhenScaled(set.Ref),
	}
	undoneBy := func(by, instead string) finding.Finding {
		f.Fix, f.Command = fmt.Sprintf("Do not scale it down yet, and do not edit it: %s could undo that. %s run this again.", by, instead), advice.Command{}
		return f
	}
	const inSource = "Set whenScaled: Retain in the StatefulSet's source and wait until it is applied, or suspend that owner until the Pods run again. Then"
	if controller := metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: set.Owners}); controller != nil {
		return undoneBy("the operator of "+set.OwnerRef(*controller).String(), "Have it set whenScaled: Retain. Then")
	}
	if by := reverter(s, set); by != "" {
		return undoneBy(by, inSource)
	}
	marks, marked := set.Marks()
	if !marked {
		return f
	}
	type seenFrom string
	listing, _ := snapshot.Ask(s, seenFrom(marks.Namespace), func(ctx context.Context, c cluster.Reader) (owners.Listing, error) {
		return owners.List(ctx, c, "", marks.Namespace), nil
	})
	for _, o := range listing.Owners {
		if o.Helm() == nil || o.Remote || o.Marks() != marks {
			continue
		}
		if safe, command := owners.KeepInstalled(s, o); safe.Path != nil {
			f.Evidence = []string{fmt.Sprintf("An edit of it can make the next upgrade fail. %s then uninstalls the release, because %s", o.Manager, o.UninstallRisk)}
			f.Fix, f.Command = fmt.Sprintf("Do not scale it down yet. Change that setting of %s, also where it is defined, and run this again.", o.PolicyFrom), command
			return f
		}
		// Only a manager that runs all the time corrects drift.
		if o.Helm().Jobs() == nil && !o.Suspended {
			return undoneBy(o.Ref.String(), inSource)
		}
		if by := reverter(s, &o.Meta); by != "" {
			return undoneBy(by, inSource)
		}
	}
	if err := listing.Err(); err != nil {
		f.Evidence = []string{err.Error()}
		return undoneBy("an owner that cannot be read", "Set whenScaled: Retain in its chart or values, and wait until it is applied. Then")
	}
	return f
}

// reverter names an owner that would undo an edit of an object, or would resume a suspended owner that then does.
func reverter(s *snapshot.Snapshot, m *object.Meta) string {
	seen := map[object.Ref]bool{}
	for next := []*object.Meta{m}; len(next) > 0; next = next[1:] {
		for _, a := range owners.Appliers(s, next[0]) {
			if a.Owner == nil || a.PutsBack() {
				return a.String()
			}
			if !seen[a.Ref] {
				seen[a.Ref], next = true, append(next, &a.Owner.Meta)
			}
		}
	}
	return ""
}

// ScalingSet is a StatefulSet that deletes claims when it is scaled down.
type ScalingSet struct {
	appsv1.StatefulSet
	risk finding.Finding
}

// ReadScalingSets returns those of some live StatefulSets that delete claims when they are scaled down.
func ReadScalingSets(ctx context.Context, c cluster.Reader, live []*unstructured.Unstructured) ([]ScalingSet, error) {
	in, err := snapshot.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	return snapshot.Decide(ctx, c, in, func(s *snapshot.Snapshot) (sets []ScalingSet) {
		for _, u := range live {
			if set, _ := cluster.As[appsv1.StatefulSet](u); DeletesClaimsWhenScaled(&set) { // The server has checked it.
				sets = append(sets, ScalingSet{set, ScalingRisk(s, new(cluster.MetaOf(u)))})
			}
		}
		return sets
	})
}

// ScalingRisks warns of the sets that use a claim.
func ScalingRisks(sets []ScalingSet, claim object.Ref) (risks []finding.Finding) {
	for _, set := range sets {
		mounts := set.Namespace == claim.Namespace && slices.ContainsFunc(set.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
		})
		if mounts || NamedBy(claim, &set.StatefulSet) {
			risks = append(risks, set.risk)
		}
	}
	return risks
}
