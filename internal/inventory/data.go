package inventory

import (
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// UnreadData returns the kinds that could not be read, and on which it rests whether deleting some objects would
// delete data: the owners above each claim that may depend on them and, for custom resources, their CRDs and the volumes.
func UnreadData(s *snapshot.Snapshot, deleted []*object.Meta) map[schema.GroupKind]error {
	unread, namespaces := map[schema.GroupKind]error{}, map[string]bool{}
	for _, m := range deleted {
		namespaces[m.Namespace] = true
		if m.IsCustom() && !owners.Is(m.Ref) {
			maps.Copy(unread, data.Unread(s, m))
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
			if data.IsVolumeOrClaim(claim) {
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
	case j.op.Data == AllData, o.Ground == ClaimsVolume:
	case j.op.Data == NoData && data.Is(j.s, o.Meta):
		o.Ground, o.Evidence = KeptData, "--keep-data was given"
	case earlier && data.Is(j.s, o.Meta):
		o.Ground, o.Evidence = KeptData, "An earlier teardown was given --keep-data; --delete-data deletes them"
	case earlier && o.Is(object.Secret) && o.Ground != InManifest:
		o.Ground, o.Evidence = NeededByData, "An earlier teardown left them with data that it kept; --delete-data deletes them"
	}
	return o
}

// judgeVolumes finds the volumes that are deleted with the unit's claims. Such a volume is the disk, so the unit is gone
// only when it is.
func (j *judge) judgeVolumes() {
	var live []types.UID
	for _, o := range j.With(Member) {
		if o.Is(object.Claim) {
			live = append(live, o.UID)
		}
	}
	named := map[object.Ref]bool{}
	for _, entry := range j.Absent {
		if entry.Is(object.Claim) && !entry.Keep {
			named[entry.Ref] = true
		}
	}
	if len(live)+len(named)+len(j.u.Progress.Owners)+len(j.op.Had) == 0 && j.u.Recorded {
		return
	}
	volumes, err := data.ListVolumes(j.s)
	if apierrors.IsForbidden(err) && len(live)+len(named) > 0 {
		j.Unseen[object.Volume] = err
	} else if err != nil && !apierrors.IsForbidden(err) && !cluster.Absent(err) {
		j.Blind[object.Volume] = err
	}
	found := volumes.Released(j.s, func(v data.Volume) bool {
		had := j.op.Had[v.ClaimUID] || slices.Contains(j.u.Progress.Owners, v.ClaimUID) || v.Annotations[object.ClaimedAnnotation] == j.u.Tie()
		return (had || named[v.Claim]) && j.mayHaveTied(v.Claim.Namespace)
	})
	for _, uid := range live {
		if volume, deleted := volumes.DeletedWith(uid); deleted {
			found = append(found, volume)
		}
	}
	for _, volume := range found {
		j.give(Object{Meta: volume.Meta, Ground: ClaimsVolume, Via: volume.Claim, Evidence: "Its claim is the release's, and its reclaim policy is Delete"})
	}
}
