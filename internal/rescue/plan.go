// Package rescue saves a claim that was deleted by mistake. It retains the volume at once, waits until the claim is gone,
// and makes it again on the same volume. It stops no Pod. The new claim has no owner references, since an owner may be
// what deleted the old one.
package rescue

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Findings about a rescue.
const (
	// ClaimDeleted is the fault that a rescue repairs.
	ClaimDeleted finding.ID = "claim-deleted"
	// NotRescuable refuses where no claim can be bound to the volume.
	NotRescuable finding.ID = "not-rescuable"
	// Unfinished means that the volume is retained, and has no claim yet.
	Unfinished finding.ID = "rescue-unfinished"
)

// journal is all that a resumed run needs, once the claim is gone.
type journal struct {
	// Policy is the reclaim policy that the volume had, unless that is Retain.
	Policy string        `json:"policy,omitempty"`
	Claim  backup.Object `json:"claim"`
}

// Plan is what would be done for one claim or volume.
type Plan struct {
	Claim  object.Ref `json:"claim,omitzero"`
	Volume object.Ref `json:"volume,omitzero"`
	// Steps are sentences. With none and no refusal, the claim is sound.
	Steps    []string          `json:"steps,omitempty"`
	Faults   []finding.Finding `json:"faults,omitempty"`
	Notes    []finding.Finding `json:"notes,omitempty"`
	Refusals []finding.Finding `json:"refusals,omitempty"`

	volume data.Volume
	// old is the claim that is being deleted, if it still exists.
	old     object.Meta
	journal journal
	atRisk  []object.Ref
}

// Prepare reads and decides. If the target does not exist and has left no volume, the error wraps [cluster.ErrAbsent].
func Prepare(ctx context.Context, c cluster.Reader, target object.Ref) (Plan, error) {
	s, err := observe(ctx, c, target)
	if err != nil {
		return Plan{}, err
	}
	p, err := decide(s, target)
	if err != nil || len(p.Steps) == 0 {
		return p, err
	}
	denied, err := c.Denied(ctx, []cluster.Need{{Verb: "patch", Ref: p.Volume}, {Verb: "create", Ref: p.Claim}, {Verb: "patch", Ref: p.Claim}})
	if len(denied) > 0 {
		err = fmt.Errorf("you may not %s, which the rescue needs", denied[0])
	}
	return p, err
}

// decide does no I/O.
func decide(s seen, target object.Ref) (p Plan, err error) {
	refuse := func(summary, fix string, objects ...object.Ref) (Plan, error) {
		p.Refusals = []finding.Finding{{ID: NotRescuable, Object: target, Summary: summary, Fix: fix, Objects: objects}}
		return p, nil
	}
	if s.volume == nil {
		if p.Claim = target; s.claim.GetDeletionTimestamp() == nil {
			return p, nil
		}
		return refuse(target.String()+" has no volume, so it holds no data", "Make it again when it is gone.")
	}
	if p.volume, err = data.NewVolume(s.volume); err != nil {
		return p, err
	}
	p.Claim, p.Volume = p.volume.Claim, p.volume.Ref
	begun := json.Unmarshal([]byte(p.volume.Annotations[object.RescueAnnotation]), &p.journal) == nil && p.journal.Claim.Ref == p.Claim
	ours := s.claim != nil && (s.claim.GetUID() == p.volume.ClaimUID || volumeName(s.claim) == p.Volume.Name || p.volume.ClaimUID == "" && volumeName(s.claim) == "")
	// A claim that was made again waits for ever for a volume that still has the old claim's UID.
	waits := ours && p.volume.ClaimUID != "" && s.claim.GetUID() != p.volume.ClaimUID
	held := ours && (s.claim.GetDeletionTimestamp() != nil || s.noNamespace || data.ScaledAway(new(cluster.MetaOf(s.claim))))
	switch {
	case len(s.rivals) > 1:
		return refuse(fmt.Sprintf("Claims of the name %s have left %d volumes", target.Path(), len(s.rivals)), "Name the one that you want, as pv/NAME.", s.rivals...)
	case p.Claim.Name == "", ours && !held && !begun && !waits && !p.volume.Terminating():
		return p, nil
	case s.claim != nil && !ours:
		p.Refusals = []finding.Finding{{
			ID: NotRescuable, Object: target, Summary: fmt.Sprintf("%s has been made again, and does not use %s", p.Claim, p.Volume),
			Fix: madeAgain, Caution: inventory.ScalingCaution, Causes: scalingRisks(s, p.Claim),
		}}
		return p, nil
	case p.volume.Terminating() && (p.volume.Policy == corev1.PersistentVolumeReclaimRetain || !ours):
		return refuse(p.Volume.String()+" is being deleted, and Kubernetes cannot take that back",
			"Its disk stays if its policy is Retain. When it is gone, make it again with unmoor restore if a backup has it. If none has, save it now with kubectl get -o yaml.")
	case s.noNamespace && !held && p.volume.Policy == corev1.PersistentVolumeReclaimRetain:
		return refuse(fmt.Sprintf("Namespace %s is gone, or is being deleted, so %s cannot be made. Its volume is retained", p.Claim.Namespace, p.Claim),
			"If unmoor deleted the namespace, unmoor restore puts it back. Or create it, and run this again.")
	}
	if !begun {
		if p.journal = (journal{}); p.volume.Policy != corev1.PersistentVolumeReclaimRetain {
			p.journal.Policy = string(p.volume.Policy)
		}
	}
	if held {
		p.old = cluster.MetaOf(s.claim)
	}
	if held || !begun {
		if err := p.journal.describe(s, p); err != nil {
			return p, err
		}
	}
	p.explain(s, ours)
	return p, nil
}

const madeAgain = "The old volume keeps its data while its policy is Retain. To use it again, stop the Pods of the new claim, " +
	"delete that claim if you do not need what it holds, and run this again with pv/NAME."

// describe saves the claim, or makes one up that fits the volume.
func (j *journal) describe(s seen, p Plan) error {
	claim := s.claim
	if claim == nil {
		volume, err := cluster.As[corev1.PersistentVolume](s.volume)
		if err != nil {
			return err
		}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.PersistentVolumeClaim{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: p.Claim.Kind},
			// With a UID of its own, it gets no field manager that a later apply could conflict with.
			ObjectMeta: metav1.ObjectMeta{Namespace: p.Claim.Namespace, Name: p.Claim.Name, UID: cmp.Or(p.volume.ClaimUID, p.volume.UID+"-claim")},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: volume.Spec.AccessModes, VolumeMode: volume.Spec.VolumeMode, StorageClassName: &volume.Spec.StorageClassName,
				VolumeAttributesClassName: volume.Spec.VolumeAttributesClassName, VolumeName: volume.Name,
				Resources: corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity},
			},
		})
		if claim = (&unstructured.Unstructured{Object: content}); err != nil {
			return err
		}
	}
	saved, err := backup.NewObject(claim.DeepCopy())
	if err == nil {
		// Its owner may be what has deleted it, and would do so again.
		saved.Change, saved.Owners = backup.Deleted, nil
		j.Claim = *saved
	}
	return err
}

func (p *Plan) explain(s seen, ours bool) {
	fault := finding.Finding{ID: ClaimDeleted, Object: p.Claim, Summary: fmt.Sprintf("%s is gone, and has left %s (%s)", p.Claim, p.Volume, p.volume.Size)}
	destroys := p.volume.Policy != corev1.PersistentVolumeReclaimRetain
	switch {
	case p.volume.Terminating():
		fault.Summary = fmt.Sprintf("%s is being deleted, and only %s keeps it", p.Volume, p.Claim)
	case p.old.UID != "":
		fault.Summary = fmt.Sprintf("%s is being deleted, and is bound to %s (%s)", p.Claim, p.Volume, p.volume.Size)
	case ours:
		fault.Summary = fmt.Sprintf("The rescue of %s has not been finished", p.Claim)
	case destroys:
		fault.Caution = "Its provisioner may have begun to destroy the disk. Check the data afterwards."
	}
	if p.Faults = append(p.Faults, fault); destroys {
		p.Steps = append(p.Steps, fmt.Sprintf("Set the reclaim policy of %s from %s to Retain, so that its data stays", p.Volume, p.volume.Policy))
	}
	if p.volume.Terminating() {
		return
	}
	if p.old.UID != "" {
		p.Steps = append(p.Steps, "Wait until the claim is gone. Stop its Pods for that, after step 1: unmoor stops none")
	}
	if p.Steps = append(p.Steps, "Make the claim again, bound to the same volume"); p.journal.Policy != "" {
		p.Steps = append(p.Steps, fmt.Sprintf("Set the reclaim policy back to %s, once the volume is Bound", p.journal.Policy))
	}
	if p.old.UID != "" && !destroys {
		p.Steps[0] = "Wait until the claim is gone. Stop its Pods for that: unmoor stops none"
	}
	if p.old.UID != "" {
		p.Notes, p.atRisk = append(p.Notes, scalingRisks(s, p.Claim)...), s.atRisk
	}
	if s.noNamespace {
		p.Notes = append(p.Notes, finding.Finding{
			ID: Unfinished, Summary: fmt.Sprintf("Namespace %s is gone, or is being deleted. Create it again when it is gone, so that the claim can be made", p.Claim.Namespace),
		})
	}
}

func scalingRisks(s seen, claim object.Ref) []finding.Finding {
	if s.setsErr != nil {
		return []finding.Finding{{
			ID: inventory.ScalingDestroys, Summary: "StatefulSets cannot be listed. One with whenScaled: Delete destroys the data of all its claims when it is scaled down",
			Fix: "Before you scale one down, check that its whenScaled is Retain.",
		}}
	}
	return inventory.ScalingRisks(s.sets, claim)
}

// NoteOthers warns if the Pods that have to stop may also hold deleted claims which are not rescued with this one.
func (p *Plan) NoteOthers(rescued []object.Ref) {
	if slices.ContainsFunc(p.atRisk, func(claim object.Ref) bool { return !slices.Contains(rescued, claim) }) {
		p.Notes = append(p.Notes, data.NoteOnRisk(slices.Compact(slices.SortedFunc(slices.Values(append(slices.Clip(p.atRisk), p.Claim)), object.Compare))))
	}
}
