package teardown

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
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

func (c *cascade) dataRefusals() []finding.Finding {
	data := c.where(func(item *Item) bool {
		return isData(item.Meta) && (c.Options.Data != ManifestData || !item.isApplied())
	})
	if len(data) == 0 || c.Options.Data == DeleteData || c.Options.Data == KeepData {
		return nil
	}
	refusal := finding.Finding{
		ID: DataNeedsChoice, Flags: []string{"--delete-data", "--keep-data"},
		Summary: fmt.Sprintf("%s would be deleted, and no backup holds what is in a volume", finding.Count(len(data), "claim")),
		Objects: refs(data),
	}
	if slices.ContainsFunc(data, func(item *Item) bool { return item.Is(object.Volume) }) {
		refusal.Summary = "Volumes would be deleted, and no backup holds what is in them"
	}
	for _, item := range data[:min(len(data), 5)] {
		refusal.Evidence = append(refusal.Evidence, c.describeData(item))
	}
	return []finding.Finding{refusal}
}

func (c *cascade) describeData(item *Item) string {
	text := item.Path()
	if claim := c.claims[item.Ref].value; claim != nil {
		text += fmt.Sprintf(" (%s)", claim.Spec.Resources.Requests.Storage())
	}
	switch {
	case item.Via != object.Ref{}:
		text += " goes with " + item.Via.String()
	case item.unit != nil:
		text += " is in " + item.unit.Release.Ref().String()
	default:
		text += " is a target"
	}
	if volume, _ := c.volumeOf(item.Ref); volume != nil {
		text += fmt.Sprintf("; the reclaim policy of its volume is %s", volume.Spec.PersistentVolumeReclaimPolicy)
	}
	return text
}

// volumeOf returns the volume that a claim is bound to, or nil. The volume has to agree, since a claim can name any.
func (c *cascade) volumeOf(ref object.Ref) (*corev1.PersistentVolume, error) {
	claim := c.claims[ref]
	if claim.value == nil {
		return nil, claim.err
	}
	volume := c.volumes[claim.value.Spec.VolumeName]
	if volume.value == nil || volume.value.Spec.ClaimRef == nil || volume.value.Spec.ClaimRef.UID != claim.value.UID {
		return nil, volume.err
	}
	return volume.value, nil
}

// protection is what --keep-data has to change before anything is deleted.
type protection struct {
	// kept are the claims that stay, and detach are those of them that have an owner that goes.
	kept, detach []*object.Meta
	// sets delete their claims when they are deleted.
	sets []*object.Meta
	// retain are the volumes to set to Retain. For spare ones that is only a precaution, taken if the user may.
	retain, spare []*object.Meta
	refusals      []finding.Finding
}

func (c *cascade) protection() protection {
	var p protection
	if c.Options.Data != KeepData {
		return p
	}
	for _, claim := range c.where(func(item *Item) bool { return item.Is(object.Claim) && isData(item.Meta) }) {
		volume, err := c.volumeOf(claim.Ref)
		if err != nil {
			p.refusals = append(p.refusals, finding.Finding{
				ID: DataCannotStay, Object: claim.Ref, Evidence: []string{err.Error()},
				Summary: fmt.Sprintf("%s goes with its namespace, and its volume cannot be read to set it to Retain", claim.Ref),
			})
		}
		p.retain = append(p.retain, unretained(volume)...)
	}
	// An operator, a hook or a manager can delete a claim by name, which nothing but Retain guards against.
	// A held manager counts too: it is resumed if a stalled teardown is abandoned.
	exposed := c.Options.Hooks == RunHooks || slices.ContainsFunc(c.units, func(u *Unit) bool { return u.Owner != nil }) ||
		slices.ContainsFunc(c.order, func(item *Item) bool { return item.IsCustom() && c.urgent(item) })
	for _, s := range c.sortedStayers() {
		owners := c.doomedOwners(s.Meta)
		if !isData(s.Meta) || s.why == notOwned && len(owners) == 0 {
			continue
		}
		p.kept = append(p.kept, s.Meta)
		if len(owners) > 0 {
			p.detach = append(p.detach, s.Meta)
		}
		if volume, _ := c.volumeOf(s.Ref); exposed {
			p.spare = append(p.spare, unretained(volume)...)
		}
	}
	for _, set := range c.ofKind(object.StatefulSet) {
		if deletesClaims(c.sets[set.Ref].value) {
			p.sets = append(p.sets, set.Meta)
		}
	}
	return p
}

func deletesClaims(set *appsv1.StatefulSet) bool {
	return set != nil && set.Spec.PersistentVolumeClaimRetentionPolicy != nil &&
		set.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

func unretained(volume *corev1.PersistentVolume) []*object.Meta {
	if volume == nil || volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
		return nil
	}
	return []*object.Meta{new(object.NewMeta(object.Volume, volume))}
}

func (c *cascade) doomedOwners(m *object.Meta) []*Item {
	var owners []*Item
	for _, owner := range m.Owners {
		if item := c.items[owner.UID]; item != nil {
			owners = append(owners, item)
		}
	}
	return owners
}

func (p protection) describe() []string {
	var changes []string
	say := func(objects []*object.Meta, format string) {
		names := make([]string, len(objects))
		for i, m := range objects {
			names[i] = m.Path()
		}
		if len(objects) > 0 {
			changes = append(changes, fmt.Sprintf(format, finding.Some(names)))
		}
	}
	say(p.retain, "Set the reclaim policy to Retain, since the claims go with their namespace: %s")
	say(p.spare, "Set the reclaim policy to Retain, in case something else deletes the claims: %s")
	say(p.sets, "Stop StatefulSets from deleting their claims: %s")
	say(p.detach, "Detach claims from their owners: %s")
	return changes
}

// retainedVolumes lists the volumes that will be left without a claim.
func (c *cascade) retainedVolumes() []finding.Finding {
	var volumes []object.Ref
	for _, claim := range c.ofKind(object.Claim) {
		volume, _ := c.volumeOf(claim.Ref)
		if volume != nil && c.items[volume.UID] == nil && (c.Options.Data == KeepData && isData(claim.Meta) || len(unretained(volume)) == 0) {
			volumes = append(volumes, object.NewRef(object.Volume, "", volume.Name))
		}
	}
	if len(volumes) == 0 {
		return nil
	}
	return []finding.Finding{{
		ID: VolumesRetained, Objects: volumes, Summary: "Volumes whose reclaim policy is Retain; they keep their contents, and lose their claims",
		Fix: "To use one again, remove its spec.claimRef and name it in a new claim",
	}}
}
