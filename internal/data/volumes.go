package data

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// IsVolumeOrClaim reports whether an object is a volume, or a claim that is more than a Pod's scratch space.
func IsVolumeOrClaim(m *object.Meta) bool {
	ephemeral := len(m.Owners) == 1 && m.OwnerRef(m.Owners[0]).Is(object.Pod) && m.Owners[0].Controller != nil && *m.Owners[0].Controller
	return m.Is(object.Volume) || m.Is(object.Claim) && (!ephemeral || ScaledAway(m))
}

// ScaledAway reports whether a StatefulSet has made a Pod that it scales down the owner of that Pod's claim. The name
// of such a claim ends with the Pod's, where that of an ephemeral claim begins with it.
func ScaledAway(m *object.Meta) bool {
	return m.Is(object.Claim) && len(m.Owners) == 1 && m.OwnerRef(m.Owners[0]).Is(object.Pod) && strings.HasSuffix(m.Name, "-"+m.Owners[0].Name)
}

// readVolumeOrClaim calls a claim data whatever its volume's policy, since the claim is all that ties a workload to it.
func readVolumeOrClaim(s *snapshot.Snapshot, m *object.Meta) Holding {
	h := Holding{Data: true}
	if !m.Is(object.Claim) {
		return h
	}
	switch volume, err := VolumeOf(s, m.Ref); {
	case err != nil:
		h.Obstacle = "its volume cannot be read, to set it to Retain: " + err.Error()
	case volume.Meta == nil:
	case volume.Policy == corev1.PersistentVolumeReclaimRetain:
		h.Evidence = "the reclaim policy of its volume is Retain"
	default:
		h.Evidence, h.OptOut = "the reclaim policy of its volume is "+string(volume.Policy), []Edit{volume.Retain()}
	}
	return h
}

// Volume is what unmoor uses of a PersistentVolume.
type Volume struct {
	*object.Meta
	// Claim and ClaimUID are those of the claim that it is, or was, bound to.
	Claim    object.Ref
	ClaimUID types.UID
	Policy   corev1.PersistentVolumeReclaimPolicy
	Phase    corev1.PersistentVolumePhase
	// Message says why it has failed.
	Message, Size, Class, Provisioner string
	// Driver is its CSI driver, and Handle its name in the storage system.
	Driver, Handle string
}

// NewVolume keeps what unmoor uses of a PersistentVolume.
func NewVolume(u *unstructured.Unstructured) (Volume, error) {
	read, err := cluster.As[corev1.PersistentVolume](u)
	v := Volume{
		Meta: new(cluster.MetaOf(u)), Policy: read.Spec.PersistentVolumeReclaimPolicy, Phase: read.Status.Phase, Message: read.Status.Message,
		Size: read.Spec.Capacity.Storage().String(), Class: read.Spec.StorageClassName, Provisioner: read.Annotations["pv.kubernetes.io/provisioned-by"],
	}
	if claim := read.Spec.ClaimRef; claim != nil {
		v.Claim, v.ClaimUID = object.NewRef(object.Claim, claim.Namespace, claim.Name), claim.UID
	}
	if csi := read.Spec.CSI; csi != nil {
		v.Provisioner, v.Driver, v.Handle = cmp.Or(v.Provisioner, csi.Driver), csi.Driver, csi.VolumeHandle
	}
	return v, err
}

// Retain returns the edit by which a volume outlasts its claim.
func (v Volume) Retain() Edit {
	return Edit{Object: v.Meta, Path: []string{"spec", "persistentVolumeReclaimPolicy"}, Value: string(corev1.PersistentVolumeReclaimRetain)}
}

// VolumeOf returns the volume that a claim is bound to. It has no Meta if there is none. The volume has to agree, since
// a claim can name any.
func VolumeOf(s *snapshot.Snapshot, claim object.Ref) (Volume, error) {
	live, err := whole(s, claim)
	if live == nil || text(live, "spec", "volumeName") == "" {
		return Volume{}, err
	}
	u, err := whole(s, object.NewRef(object.Volume, "", text(live, "spec", "volumeName")))
	if u == nil || text(u, "spec", "claimRef", "uid") != string(live.GetUID()) {
		return Volume{}, err
	}
	return NewVolume(u)
}

// Volumes are all those of a cluster.
type Volumes struct {
	All               []Volume
	byHandle, byClaim map[string]Volume
}

// ListVolumes returns all volumes.
func ListVolumes(s *snapshot.Snapshot) (Volumes, error) {
	return snapshot.Ask(s, object.Volume, func(ctx context.Context, c cluster.Reader) (Volumes, error) {
		all, err := cluster.Collect(ctx, c, cluster.Query{Kind: object.Volume}, func(u *unstructured.Unstructured) (Volume, bool, error) {
			volume, err := NewVolume(u)
			return volume, true, err
		})
		volumes := Volumes{All: all, byHandle: map[string]Volume{}, byClaim: map[string]Volume{}}
		for _, volume := range all {
			volumes.byHandle[volume.Handle], volumes.byClaim[string(volume.ClaimUID)] = volume, volume
		}
		return volumes, err
	})
}

// DeletedWith returns the volume that its provisioner deletes once a claim is gone, if there is one.
func (v Volumes) DeletedWith(claim types.UID) (Volume, bool) {
	volume, bound := v.byClaim[string(claim)]
	return volume, bound && claim != "" && volume.Policy == corev1.PersistentVolumeReclaimDelete
}

// Released returns the volumes that match, whose claims are gone, and that their provisioner has yet to delete.
func (v Volumes) Released(s *snapshot.Snapshot, match func(Volume) bool) []Volume {
	var released []Volume
	for _, volume := range v.All {
		if volume.ClaimUID == "" || volume.Policy != corev1.PersistentVolumeReclaimDelete || !match(volume) {
			continue
		}
		if claim, err := s.Find(volume.Claim); cluster.Absent(err) || err == nil && claim.UID != volume.ClaimUID {
			released = append(released, volume)
		}
	}
	return released
}

// Backs returns the volume for which a custom resource is a storage system's own. It has the volume's CSI handle as its name.
func Backs(s *snapshot.Snapshot, m *object.Meta) (Volume, bool) {
	if !m.IsCustom() {
		return Volume{}, false
	}
	volumes, _ := ListVolumes(s) // See Unread.
	volume, found := volumes.byHandle[m.Name]
	return volume, found
}
