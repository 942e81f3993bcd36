package upgrade

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// maxScaledAway bounds the replicas that are named for one StatefulSet.
const maxScaledAway = 100

// ScaledAway returns the claims that a StatefulSet deletes when Helm takes it from one manifest to another: those of
// the replicas that it loses, if its whenScaled policy is Delete. The three forms of it are in JSON.
func ScaledAway(original, wanted, live []byte, serverSide bool) (claims []object.Ref) {
	var before, after, now appsv1.StatefulSet
	_ = json.Unmarshal(original, &before) // What cannot be decoded is not set, here and below.
	_ = json.Unmarshal(wanted, &after)
	_ = json.Unmarshal(live, &now)
	if serverSide && slices.ContainsFunc(now.ManagedFields, scalesBesideHelm) {
		before.Spec.Replicas = nil // Helm's leaving it out then changes nothing.
	}
	policy := next(before.Spec.PersistentVolumeClaimRetentionPolicy, after.Spec.PersistentVolumeClaimRetentionPolicy, now.Spec.PersistentVolumeClaimRetentionPolicy)
	if policy == nil || policy.WhenScaled != appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		return nil
	}
	first, end := ordinals(now.Spec.Ordinals, now.Spec.Replicas)
	nextFirst, nextEnd := ordinals(next(before.Spec.Ordinals, after.Spec.Ordinals, now.Spec.Ordinals), next(before.Spec.Replicas, after.Spec.Replicas, now.Spec.Replicas))
	for _, lost := range [][2]int{{first, min(end, nextFirst)}, {max(first, nextEnd), end}} {
		for i := lost[0]; i < min(lost[1], lost[0]+maxScaledAway); i++ {
			for _, template := range now.Spec.VolumeClaimTemplates {
				claims = append(claims, object.NewRef(object.Claim, now.Namespace, fmt.Sprintf("%s-%s-%d", template.Name, now.Name, i)))
			}
		}
	}
	return claims
}

// AdoptedAway returns the claims that a StatefulSet deletes when it is made. It adopts the Pods that an earlier set has
// left, and scales down those for which it has no replica. Pods is called only if that matters.
func AdoptedAway(ref object.Ref, wanted []byte, pods func() []*object.Meta) (claims []object.Ref) {
	var set appsv1.StatefulSet
	_ = json.Unmarshal(wanted, &set) // The server rejects what cannot be decoded.
	if policy := set.Spec.PersistentVolumeClaimRetentionPolicy; policy == nil || policy.WhenScaled != appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		return nil
	}
	first, end := ordinals(set.Spec.Ordinals, set.Spec.Replicas)
	for _, pod := range pods() {
		number, named := strings.CutPrefix(pod.Name, ref.Name+"-")
		if i, err := strconv.ParseUint(number, 10, 31); named && err == nil && pod.Namespace == ref.Namespace && (int(i) < first || int(i) >= end) {
			for _, template := range set.Spec.VolumeClaimTemplates {
				claims = append(claims, object.NewRef(object.Claim, ref.Namespace, template.Name+"-"+pod.Name))
			}
		}
	}
	return claims
}

// next returns what a field becomes. One that the chart stops setting goes back to its default.
func next[T any](before, after, now *T) *T {
	if before != nil {
		return after
	}
	return cmp.Or(after, now)
}

func ordinals(from *appsv1.StatefulSetOrdinals, replicas *int32) (first, end int) {
	first = int(cmp.Or(from, &appsv1.StatefulSetOrdinals{}).Start)
	return first, first + int(*cmp.Or(replicas, new(int32(1))))
}

func scalesBesideHelm(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource != "status" && entry.Manager != plainHelm && entry.Manager != fluxHelm &&
		entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:replicas"`))
}

// ScalesAway is [ScaledAway] for one object of the next manifest.
func (u *Upgrade) ScalesAway(set object.Ref, live []byte) []object.Ref {
	return ScaledAway(u.from[set].JSON, u.to[set].JSON, live, u.ServerSide)
}
