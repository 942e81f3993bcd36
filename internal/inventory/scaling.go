package inventory

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// ScalingDestroys means that stopping a claim's Pods by a scale-down would destroy other claims.
const ScalingDestroys finding.ID = "scale-down-destroys-data"

// ScalingCaution goes with any advice to stop the Pods of a claim.
const ScalingCaution = "Do not scale down a StatefulSet that has whenScaled: Delete. That destroys the data of all its claims. Set whenScaled to Retain first."

// DeletesClaimsWhenScaled reports whether a StatefulSet deletes the claims of the replicas that it loses.
func DeletesClaimsWhenScaled(set *appsv1.StatefulSet) bool {
	return set.Spec.PersistentVolumeClaimRetentionPolicy != nil &&
		set.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// ScalingRisks warns of the StatefulSets that use a claim, and that delete their other claims when they are scaled down.
func ScalingRisks(sets []appsv1.StatefulSet, claim object.Ref) (risks []finding.Finding) {
	for _, set := range sets {
		mounts := set.Namespace == claim.Namespace && slices.ContainsFunc(set.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
		})
		if ref := object.NewRef(object.StatefulSet, set.Namespace, set.Name); DeletesClaimsWhenScaled(&set) && (mounts || NamedBy(claim, &set)) {
			risks = append(risks, finding.Finding{
				ID: ScalingDestroys, Object: ref, Summary: ref.String() + " has whenScaled: Delete, so scaling it down destroys the data of its other claims",
				Fix: "Run this before you scale it down:", Command: advice.RetainWhenScaled(ref),
			})
		}
	}
	return risks
}
