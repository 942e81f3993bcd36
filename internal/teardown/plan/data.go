package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// Findings about data in a plan.
const (
	// DataNeedsChoice refuses to delete claims or volumes until the user has said whether to keep them.
	DataNeedsChoice finding.ID = "data-undecided"
	// DataCannotStay refuses --keep-data where it could not be honoured.
	DataCannotStay finding.ID = "data-cannot-stay"
	// VolumesRetained lists volumes that outlive their claims.
	VolumesRetained finding.ID = "volumes-retained"
)

func dataRefusals(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	data := c.Where(func(item *cascade.Item) bool {
		return item.Data && (c.Options.Data != cascade.ManifestData || !item.Applied())
	})
	if len(data) == 0 || c.Options.Data == cascade.DeleteData || c.Options.Data == cascade.KeepData {
		return nil
	}
	refusal := finding.Finding{
		ID: DataNeedsChoice, Flags: []string{"--delete-data", "--keep-data"},
		Summary: fmt.Sprintf("%s would be deleted, and no backup holds what is in a volume", finding.Count(len(data), "claim")),
		Objects: cascade.Refs(data),
	}
	if slices.ContainsFunc(data, func(item *cascade.Item) bool { return !item.Is(object.Claim) }) {
		refusal.Summary = "Volumes would be deleted, and no backup holds what is in them"
	}
	for _, item := range data {
		if backing, _ := inventory.Backs(s, item.Meta); backing.Claim.Name != "" && c.At(backing.Claim) == nil {
			refusal.Objects = append(refusal.Objects, backing.Claim)
		}
	}
	for _, item := range data[:min(len(data), 5)] {
		refusal.Evidence = append(refusal.Evidence, describeData(s, item))
	}
	return []finding.Finding{refusal}
}

func describeData(s *snapshot.Snapshot, item *cascade.Item) string {
	text := item.Path()
	var volume *corev1.PersistentVolume
	if backing, backs := inventory.Backs(s, item.Meta); backs {
		text = fmt.Sprintf("%s, which is the storage of %s,", item.Ref, cmp.Or(backing.Claim, backing.Volume))
	} else if item.Is(object.Claim) {
		if claim, _ := observe.Claim(s, item.Ref); claim != nil {
			text += fmt.Sprintf(" (%s)", claim.Spec.Resources.Requests.Storage())
		}
		volume, _ = observe.VolumeOf(s, item.Ref)
	}
	switch {
	case item.Via != object.Ref{}:
		text += " goes with " + item.Via.String()
	case item.Unit != nil:
		text += " is in " + item.Unit.ID.String()
	default:
		text += " is a target"
	}
	if volume != nil {
		text += fmt.Sprintf("; the reclaim policy of its volume is %s", volume.Spec.PersistentVolumeReclaimPolicy)
	}
	return text
}

func unretained(volume *corev1.PersistentVolume) []*object.Meta {
	if volume == nil || volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
		return nil
	}
	return []*object.Meta{new(object.NewMeta(object.Volume, volume))}
}

// retainedVolumes lists the volumes that will be left without a claim.
func retainedVolumes(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	var volumes []object.Ref
	for _, claim := range c.OfKind(object.Claim) {
		volume, _ := observe.VolumeOf(s, claim.Ref)
		if volume != nil && c.Item(volume.UID) == nil && (c.Options.Data == cascade.KeepData && claim.Data || len(unretained(volume)) == 0) {
			volumes = append(volumes, object.NewRef(object.Volume, "", volume.Name))
		}
	}
	if len(volumes) == 0 {
		return nil
	}
	return []finding.Finding{{
		ID: VolumesRetained, Objects: volumes, Summary: "Volumes whose reclaim policy is Retain; they keep their contents, and lose their claims",
		Fix:     "To use one again, remove its spec.claimRef and name it in a new claim",
		Caution: "Passwords for that data are deleted with the claims' namespace or release. Keep the backup, which has them.",
	}}
}
