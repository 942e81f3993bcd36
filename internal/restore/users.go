package restore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// readPods reads those of each namespace in which a claim of the backup still exists.
func (s *seen) readPods(ctx context.Context, c cluster.Reader, objects []*saved) error {
	s.pods = map[string][]corev1.Pod{}
	for _, o := range objects {
		if _, read := s.pods[o.Namespace]; read || !o.Is(object.Claim) || s.live[o.Ref] == nil {
			continue
		}
		var err error
		if s.pods[o.Namespace], err = cluster.List[corev1.Pod](ctx, c, cluster.Query{Kind: object.Pod, Namespace: o.Namespace}); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}

// checkClaimUsers refuses to make a workload whose claim a stranger has mounted since the backup. Two databases on one
// volume can destroy it. A claim that is made for sharing does not count.
func (d *decision) checkClaimUsers(workload *saved) {
	if !workload.IsWorkload() || len(d.Files) == 0 {
		return
	}
	since := d.Files[len(d.Files)-1].Time.Truncate(time.Second)
	for _, pod := range d.pods[workload.Namespace] {
		ended := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if ended || pod.CreationTimestamp.Time.Before(since) {
			continue
		}
		for _, name := range claimsIn(pod.Spec.Volumes) {
			claim := object.NewRef(object.Claim, pod.Namespace, name)
			if live := d.live[claim]; live != nil && !shareable(live) && workload.mounts(claim) && !d.makes(&pod) {
				tell(&d.Refusals, finding.Finding{
					ID: ClaimUsedSince, Object: workload.Ref, Summary: fmt.Sprintf("%s would mount %s, which other Pods use now", workload.Ref, claim),
					Fix: "Stop what runs those Pods, or leave the workload out with --except", Caution: inventory.ScalingCaution,
				}, object.NewRef(object.Pod, pod.Namespace, pod.Name))
			}
		}
	}
}

// makes reports whether a Pod is the backup's, or is run by one of its objects. A ReplicaSet or a Job has the name of
// what makes it, with a suffix.
func (d *decision) makes(pod *corev1.Pod) bool {
	names := []string{pod.Name}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		names = []string{owner.Name}
		if i := strings.LastIndex(owner.Name, "-"); i > 0 && (owner.Kind == object.ReplicaSet.Kind || owner.Kind == object.Job.Kind) {
			names = append(names, owner.Name[:i])
		}
	}
	return slices.ContainsFunc(d.Objects, func(o *backup.Object) bool {
		return o.Namespace == pod.Namespace && (o.IsWorkload() || o.IsCustom()) && slices.Contains(names, o.Name)
	})
}

func (s *saved) mounts(claim object.Ref) bool {
	workload, _ := cluster.As[struct {
		Spec struct {
			Volumes  []corev1.Volume        `json:"volumes"`
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}](s.Whole()) // The server has checked it.
	named := claimsIn(append(workload.Spec.Volumes, workload.Spec.Template.Spec.Volumes...))
	return slices.Contains(named, claim.Name) || s.set != nil && inventory.NamedBy(claim, s.set)
}

func claimsIn(volumes []corev1.Volume) (names []string) {
	for _, volume := range volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

func shareable(claim *unstructured.Unstructured) bool {
	modes, _, _ := unstructured.NestedStringSlice(claim.Object, "spec", "accessModes")
	return slices.Contains(modes, string(corev1.ReadWriteMany)) || slices.Contains(modes, string(corev1.ReadOnlyMany))
}
