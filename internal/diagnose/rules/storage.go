package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/recovery"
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

// withRisks adds a note on the claims at risk in some namespaces, and in those where the findings have a deletion that
// bears on claims. While their Pods stop nothing is stuck, but that is the last chance to keep their data.
func withRisks(s *facts.Facts, findings []finding.Finding, namespaces ...string) []finding.Finding {
	told := map[object.Ref]bool{}
	finding.Walk(findings, func(f *finding.Finding) {
		switch f.ID {
		case data.AtRisk:
			told[f.Object] = true
		case recovery.Uninstalling:
			namespaces = append(namespaces, f.Object.Namespace)
		case NamespaceTerminating:
			namespaces = append(namespaces, f.Object.Name)
		case ObjectHeld:
			for _, held := range facts.Where(append(slices.Clip(f.Objects), f.Object), func(ref object.Ref) bool { return ref.Is(object.Claim, object.Pod) }) {
				namespaces = append(namespaces, held.Namespace)
			}
		}
	})
	for _, namespace := range facts.SortedSet(namespaces) {
		if claims := data.ClaimsAtRisk(s.Snapshot, namespace); slices.ContainsFunc(claims, func(ref object.Ref) bool { return !told[ref] }) {
			findings = append(findings, data.NoteOnRisk(claims))
		}
	}
	return findings
}

// claimUsers finds the Pods that keep a claim. One that no node has taken does not count. What becomes of the claim's
// data comes before any word on how to finish its deletion.
func claimUsers(s *facts.Facts, claim facts.Detail, at place) []finding.Finding {
	var findings []finding.Finding
	risk, atRisk := data.RiskOf(s.Snapshot, claim.Ref)
	volume, _ := data.VolumeOf(s.Snapshot, claim.Ref) // The risk tells of one that cannot be read.
	staying := false
	for _, p := range podsByClaim(s, claim.Namespace)[claim.Name] {
		f := finding.Finding{
			ID: ClaimInUse, Object: p.Ref, Summary: fmt.Sprintf("%s still mounts claim %s", p.Ref, claim.Name),
			Fix: "Delete the Pod:", Command: advice.DeleteClaimUser(p.Ref),
			Caution: "Do not remove the claim's finalizer. The volume could be deleted while the Pod uses it.",
		}
		switch owner := metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: p.Owners}); {
		case p.Terminating() && at.under == facts.NamespaceRef(p.Namespace):
			f.Fix, f.Command, f.Caution = "", advice.Command{}, "" // The namespace's own list of causes has the Pod.
			f.ID, f.Summary = InProgress, f.Summary+" while it terminates"
		case p.Terminating():
			f.Fix, f.Command, f.Causes = "", advice.Command{}, deletions(s, s.Detailed([]*object.Meta{&p.Meta}), at)
		case p.Finished:
			f.Evidence, f.Caution = []string{"it has finished, but a Pod counts as a user for as long as it exists"}, ""
		case owner != nil:
			f.Fix, f.Command = fmt.Sprintf("Stop %s, which runs the Pod.", workloadOf(s, p.OwnerRef(*owner))), advice.Command{}
		default:
			f.Fix = "The Pod is running. If it may stop, delete it:"
		}
		if atRisk && !p.Terminating() {
			f.Fix, f.Command = "Only once the volume is retained, or if nobody needs its data: "+strings.TrimRight(f.Fix, ":.")+".", advice.Command{}
		}
		if volume.Meta != nil && volume.Annotations[object.RescueAnnotation] != "" && !p.Terminating() {
			f.Evidence = append(f.Evidence, "a rescue has begun: when the Pod is gone, run unmoor recover on the claim again")
		}
		if owner := metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: p.Owners}); owner != nil && !p.Terminating() && !p.Finished {
			warnOfScaling(s, p.OwnerRef(*owner), &f)
		}
		findings, staying = append(findings, f), staying || !AllSlow([]finding.Finding{f})
	}
	if atRisk && staying {
		return append([]finding.Finding{risk}, fold(findings)...)
	}
	return fold(findings)
}

// warnOfScaling replaces the advice to stop a workload, if that is a StatefulSet which would then delete its claims.
func warnOfScaling(s *facts.Facts, workload object.Ref, f *finding.Finding) {
	if !workload.Is(object.StatefulSet) {
		return
	}
	if set, err := facts.Get(s, workload, cluster.As[appsv1.StatefulSet]); err != nil || inventory.DeletesClaimsWhenScaled(&set) {
		f.Caution = fmt.Sprintf("With whenScaled: Delete, scaling %s down destroys the data of all its claims.", workload)
		f.Fix, f.Command = "Do not stop it before its whenScaled is Retain.", advice.Command{}
		if m, err := s.TryMeta(workload); err == nil {
			risk := inventory.ScalingRisk(s.Snapshot, &m)
			f.Fix, f.Command, f.Evidence = risk.Fix, risk.Command, append(f.Evidence, risk.Evidence...)
		}
	}
}

// workloadOf returns the Deployment of a ReplicaSet, and any other owner of a Pod as it is.
func workloadOf(s *facts.Facts, owner object.Ref) object.Ref {
	if set, err := s.TryMeta(owner); err == nil && set.Is(object.ReplicaSet) && len(set.Owners) > 0 {
		return set.OwnerRef(set.Owners[0])
	}
	return owner
}

// DangerFirst moves the findings that lead to [data.AtRisk] to the front, at every level. It reports whether there is one.
func DangerFirst(findings []finding.Finding) bool {
	var first, rest []finding.Finding
	for _, f := range findings {
		if DangerFirst(f.Causes) || f.ID == data.AtRisk {
			first = append(first, f)
		} else {
			rest = append(rest, f)
		}
	}
	copy(findings, append(first, rest...))
	return len(first) > 0
}

func podsByClaim(s *facts.Facts, namespace string) map[string][]facts.Pod {
	return snapshot.Derive(s.Snapshot, namespace, func() map[string][]facts.Pod {
		users := map[string][]facts.Pod{}
		pods, _ := facts.List(s, cluster.Query{Kind: object.Pod, Namespace: namespace}, facts.NewPod)
		for _, p := range facts.Where(pods, func(p facts.Pod) bool { return p.Node != "" }) {
			for _, claim := range p.Claims {
				users[claim] = append(users[claim], p)
			}
		}
		return users
	})
}

// volumeClaim finds the claim that keeps a volume.
func volumeClaim(s *facts.Facts, d facts.Detail, at place) []finding.Finding {
	volume, err := facts.Get(s, d.Ref, cluster.As[corev1.PersistentVolume])
	if err != nil || volume.Spec.ClaimRef == nil || volume.Status.Phase != corev1.VolumeBound {
		return nil
	}
	claim, err := s.DetailOf(object.NewRef(object.Claim, volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name))
	if err != nil {
		return nil
	}
	f := finding.Finding{ID: VolumeBound, Object: claim.Ref, Summary: fmt.Sprintf("%s is still bound to volume %s", claim.Ref, d.Name)}
	if claim.Terminating() {
		f.Causes = deletions(s, []facts.Detail{claim}, at)
	} else {
		f.Fix = "Delete the claim once its data is no longer needed. Until then the volume keeps working."
		f.Caution = fmt.Sprintf("The volume's reclaim policy is %s.", volume.Spec.PersistentVolumeReclaimPolicy)
		if volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
			f.Fix, f.Command = f.Fix+" To keep the disk when the claim is deleted:", advice.Recover(d.Ref)
		}
	}
	return []finding.Finding{f}
}

// attachments explains a terminating volume or VolumeAttachment by what is still attached.
func attachments(s *facts.Facts, d facts.Detail, at place) []finding.Finding {
	all := []facts.Detail{d}
	if d.Is(object.Volume) {
		all = snapshot.Derive(s.Snapshot, facts.AttachmentKind, func() map[string][]facts.Detail {
			listed, _ := facts.List(s, cluster.Query{Kind: facts.AttachmentKind}, facts.NewDetail)
			return facts.IndexBy(listed, func(a facts.Detail) string { return a.Volume })
		})[d.Name]
	}
	var findings []finding.Finding
	for _, a := range all {
		volume, _ := s.DetailOf(object.NewRef(object.Volume, "", cmp.Or(a.Volume, d.Name)))
		absent, evidence := controllers.DriverMissing(s, a.Driver)
		f := finding.Finding{
			ID: VolumeAttached, Object: a.Ref,
			Summary:  fmt.Sprintf("Volume %s is still attached to node %s, by driver %s", a.Volume, a.Node, a.Driver),
			Evidence: []string{"its handle in the storage system is " + cmp.Or(volume.Handle, "unknown")},
			Fix:      "Let the driver detach it, which it does once no Pod on that node uses it.",
		}
		switch {
		case absent:
			f.Evidence = append(f.Evidence, evidence)
			f.Fix = "Reinstall the driver, or detach the volume by its handle in the storage system."
		case d.Is(facts.AttachmentKind):
			continue // The verdict on its finalizer says the rest.
		}
		if a.Terminating() {
			f.Causes = deletions(s, []facts.Detail{a}, at)
		}
		findings = append(findings, f)
	}
	return findings
}
