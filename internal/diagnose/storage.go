package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

const (
	// ClaimInUse means that a Pod which names a claim keeps it from going, even if that Pod has finished.
	ClaimInUse finding.ID = "claim-in-use"
	// VolumeBound means that a volume cannot go while its claim exists.
	VolumeBound finding.ID = "volume-bound"
	// VolumeAttached means that a volume is still attached to a node, as far as Kubernetes knows.
	VolumeAttached finding.ID = "volume-attached"
)

const (
	claimProtection  = "kubernetes.io/pvc-protection"
	volumeProtection = "kubernetes.io/pv-protection"
)

var (
	attachmentKind = schema.GroupKind{Group: storagev1.GroupName, Kind: "VolumeAttachment"}
	csiDriverKind  = schema.GroupKind{Group: storagev1.GroupName, Kind: "CSIDriver"}
	csiNodeKind    = schema.GroupKind{Group: storagev1.GroupName, Kind: "CSINode"}
)

// claimUsers finds the Pods that keep a claim. One that no node has taken does not count.
func (s *Facts) claimUsers(claim detail, at place) []finding.Finding {
	var findings []finding.Finding
	for _, p := range s.podsByClaim(claim.Namespace)[claim.Name] {
		f := finding.Finding{
			ID: ClaimInUse, Object: p.Ref, Summary: fmt.Sprintf("%s still mounts claim %s", p.Ref, claim.Name),
			Fix: "Delete the Pod:", Command: finding.Kubectl("delete", p.Ref),
			Caution: "Stripping the claim's finalizer could delete the volume from under the Pod.",
		}
		switch owner := metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: p.Owners}); {
		case p.Terminating() && at.under == namespaceRef(p.Namespace):
			f.Fix, f.Command, f.Caution = "", nil, "" // The namespace's own list of causes has the Pod.
			f.ID, f.Summary = InProgress, f.Summary+" while it terminates"
		case p.Terminating():
			f.Fix, f.Command, f.Causes = "", nil, s.deletions(s.detailed([]*object.Meta{&p.Meta}), at)
		case p.finished:
			f.Evidence, f.Caution = []string{"it has finished, but a Pod counts as a user for as long as it exists"}, ""
		case owner != nil:
			f.Fix, f.Command = fmt.Sprintf("Stop or delete %s, which runs the Pod.", p.OwnerRef(*owner)), nil
		default:
			f.Fix = "The Pod is running. If it may stop, delete it:"
		}
		findings = append(findings, f)
	}
	return fold(findings)
}

func (s *Facts) podsByClaim(namespace string) map[string][]pod {
	return snapshot.Derive(s.Snapshot, namespace, func() map[string][]pod {
		users := map[string][]pod{}
		pods, _ := list(s, cluster.Query{Kind: object.Pod, Namespace: namespace}, newPod)
		for _, p := range where(pods, func(p pod) bool { return p.node != "" }) {
			for _, claim := range p.claims {
				users[claim] = append(users[claim], p)
			}
		}
		return users
	})
}

// volumeClaim finds the claim that keeps a volume.
func (s *Facts) volumeClaim(d detail, at place) []finding.Finding {
	volume, err := get(s, d.Ref, cluster.As[corev1.PersistentVolume])
	if err != nil || volume.Spec.ClaimRef == nil || volume.Status.Phase != corev1.VolumeBound {
		return nil
	}
	claim, err := s.detail(object.NewRef(object.Claim, volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name))
	if err != nil {
		return nil
	}
	f := finding.Finding{ID: VolumeBound, Object: claim.Ref, Summary: fmt.Sprintf("%s is still bound to volume %s", claim.Ref, d.Name)}
	if claim.Terminating() {
		f.Causes = s.deletions([]detail{claim}, at)
	} else {
		f.Fix = "Delete the claim once its data is no longer needed. Until then the volume goes on working."
		f.Caution = fmt.Sprintf("The volume's reclaim policy is %s.", volume.Spec.PersistentVolumeReclaimPolicy)
	}
	return []finding.Finding{f}
}

// attachments explains a terminating volume or VolumeAttachment by what is still attached.
func (s *Facts) attachments(d detail, at place) []finding.Finding {
	all := []detail{d}
	if d.Is(object.Volume) {
		all = snapshot.Derive(s.Snapshot, attachmentKind, func() map[string][]detail {
			listed, _ := list(s, cluster.Query{Kind: attachmentKind}, newDetail)
			return indexBy(listed, func(a detail) string { return a.volume })
		})[d.Name]
	}
	var findings []finding.Finding
	for _, a := range all {
		volume, _ := s.detail(object.NewRef(object.Volume, "", cmp.Or(a.volume, d.Name)))
		absent, evidence := s.driverMissing(a.driver)
		f := finding.Finding{
			ID: VolumeAttached, Object: a.Ref,
			Summary:  fmt.Sprintf("Volume %s is still attached to node %s, by driver %s", a.volume, a.node, a.driver),
			Evidence: []string{"its handle in the storage system is " + cmp.Or(volume.handle, "unknown")},
			Fix:      "Let the driver detach it, which it does once no Pod on that node uses it.",
		}
		switch {
		case absent:
			f.Evidence = append(f.Evidence, evidence)
			f.Fix = "Reinstall the driver, or detach the volume by its handle in the storage system."
		case d.Is(attachmentKind):
			continue // The verdict on its finalizer says the rest.
		}
		if a.Terminating() {
			f.Causes = s.deletions([]detail{a}, at)
		}
		findings = append(findings, f)
	}
	return findings
}

// driverMissing reports whether a CSI driver is confirmed to be registered nowhere.
func (s *Facts) driverMissing(driver string) (missing bool, evidence string) {
	if driver == "" {
		return false, ""
	}
	_, err := s.meta(object.NewRef(csiDriverKind, "", driver))
	nodes, listErr := list(s, cluster.Query{Kind: csiNodeKind}, cluster.As[storagev1.CSINode])
	onNode := slices.ContainsFunc(nodes, func(node storagev1.CSINode) bool {
		return slices.ContainsFunc(node.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == driver })
	})
	return cluster.Absent(err) && listErr == nil && !onNode,
		fmt.Sprintf("driver %s has no CSIDriver, and is registered on no node", driver)
}
