package inventory

import (
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// IsVolumeOrClaim reports whether an object is a volume, or a claim that is more than a Pod's scratch space.
func IsVolumeOrClaim(m *object.Meta) bool {
	ephemeral := len(m.Owners) == 1 && m.OwnerRef(m.Owners[0]).Is(object.Pod) && m.Owners[0].Controller != nil && *m.Owners[0].Controller
	return m.Is(object.Volume) || m.Is(object.Claim) && !ephemeral
}

// IsData reports whether deleting an object can lose what a volume holds.
func IsData(s *snapshot.Snapshot, m *object.Meta) bool {
	_, backs := Backs(s, m)
	return backs || IsVolumeOrClaim(m)
}

// Backing is a volume, and the claim that it is bound to, if any.
type Backing struct {
	Volume, Claim object.Ref
}

// Backs returns the volume for which an object is a storage system's own resource. Such a resource has the volume's
// CSI handle as its name.
func Backs(s *snapshot.Snapshot, m *object.Meta) (Backing, bool) {
	if !m.IsCustom() || owners.Is(m.Ref) {
		return Backing{}, false
	}
	byHandle, _ := handles(s) // See UnreadData.
	backing, ok := byHandle[m.Name]
	return backing, ok
}

func handles(s *snapshot.Snapshot) (map[string]Backing, error) {
	return snapshot.Ask(s, object.Volume, func(ctx context.Context, c cluster.Reader) (map[string]Backing, error) {
		volumes, err := cluster.List[corev1.PersistentVolume](ctx, c, cluster.Query{Kind: object.Volume})
		byHandle := map[string]Backing{}
		for _, volume := range volumes {
			backing := Backing{Volume: object.NewRef(object.Volume, "", volume.Name)}
			if claim := volume.Spec.ClaimRef; claim != nil {
				backing.Claim = object.NewRef(object.Claim, claim.Namespace, claim.Name)
			}
			if volume.Spec.CSI != nil {
				byHandle[volume.Spec.CSI.VolumeHandle] = backing
			}
		}
		return byHandle, err
	})
}

// UnreadData returns the kinds that could not be read, and on which it rests whether deleting some objects would
// delete data: the owners above each claim that may depend on them and, for custom resources, the volumes.
func UnreadData(s *snapshot.Snapshot, deleted []*object.Meta) map[schema.GroupKind]error {
	unread, namespaces := map[schema.GroupKind]error{}, map[string]bool{}
	for _, m := range deleted {
		namespaces[m.Namespace] = true
		if m.IsCustom() && !owners.Is(m.Ref) {
			// A user who may not list volumes is a tenant, and a storage system's resources are not a tenant's to delete.
			if _, err := handles(s); err != nil && !apierrors.IsForbidden(err) && !cluster.Absent(err) {
				unread[object.Volume] = err
			}
		}
	}
	for namespace, kinds := range unreadOwners(s) {
		if namespaces[namespace] || namespaces[""] {
			maps.Copy(unread, kinds)
		}
	}
	return unread
}

// unreadOwners returns, by namespace, the kinds of the owners above its claims that could not be read.
func unreadOwners(s *snapshot.Snapshot) map[string]map[schema.GroupKind]error {
	return snapshot.Derive(s, object.Claim, func() map[string]map[schema.GroupKind]error {
		unread, seen := map[string]map[schema.GroupKind]error{}, map[*object.Meta]bool{}
		var climb func(m *object.Meta, namespace string)
		climb = func(m *object.Meta, namespace string) {
			for _, reference := range m.Owners {
				switch owner, err := s.Owner(m, reference); {
				case err == nil && !seen[owner]:
					seen[owner] = true
					climb(owner, namespace)
				case err != nil && !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, snapshot.ErrNeverCollected):
					if unread[namespace] == nil {
						unread[namespace] = map[schema.GroupKind]error{}
					}
					unread[namespace][m.OwnerRef(reference).GroupKind()] = err
				}
			}
		}
		for _, claim := range s.OfKind(object.Claim) {
			if IsVolumeOrClaim(claim) {
				climb(claim, claim.Namespace)
			}
		}
		return unread
	})
}

// unlessKeptData turns a member into kept data, if that is what the user has asked for, now or in an earlier attempt.
func (j *judge) unlessKeptData(o Object) Object {
	// A release that has been installed again has taken its objects back.
	earlier := o.Annotations[object.KeptAnnotation] != "" && j.u.Progress.Phase != manager.Installed ||
		o.Entry != nil && o.Entry.Keep && o.Entry.Meta().Annotations[object.KeptAnnotation] != ""
	switch {
	case j.op.Data == AllData:
	case j.op.Data == NoData && IsData(j.s, o.Meta):
		o.Ground, o.Evidence = KeptData, "--keep-data was given"
	case earlier && IsData(j.s, o.Meta):
		o.Ground, o.Evidence = KeptData, "An earlier teardown was given --keep-data; --delete-data deletes them"
	case earlier && o.Is(object.Secret) && o.Ground != InManifest:
		o.Ground, o.Evidence = NeededByData, "An earlier teardown left them with data that it kept; --delete-data deletes them"
	}
	return o
}
