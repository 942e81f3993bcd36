package teardown

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// vouchedFor reports whether a marked object shows that it is this unit's, where its marks alone do not.
// A tenant can write a record or a HelmRelease that claims another namespace's release. It cannot make Flux put its
// own origin on that release's objects.
func (u *Unit) vouchedFor(m *object.Meta) bool {
	named := object.Origin(object.HelmRelease, m.Labels)
	if u.origin == nil || !u.origin.Is(object.HelmRelease) {
		return u.marks.Namespace == u.Release.StorageNamespace || named.Namespace == u.Release.StorageNamespace
	}
	home := u.origin.Namespace
	adopted := u.origin.Tracking || u.origin.Terminating()
	return named.Name == "" && adopted && home == u.marks.Namespace && home == u.Release.StorageNamespace || named == u.origin.Ref
}

func namesOrigin(labels map[string]string, owner object.Ref) bool {
	return object.Origin(object.HelmRelease, labels) == owner
}

// recordedFor reports whether Flux wrote one of the release's records for a HelmRelease.
func (u *Unit) recordedFor(owner object.Ref) bool {
	return slices.ContainsFunc(u.named, func(named inventory.Named) bool {
		var m metav1.PartialObjectMetadata
		return json.Unmarshal(named.JSON, &m) == nil && namesOrigin(m.Labels, owner)
	})
}

// claimsOthersRecords reports whether only a HelmRelease's word leads to records in another namespace. An object in
// its own namespace is no witness, since its author could have made that too.
func (u *Unit) claimsOthersRecords(marked []*object.Meta) bool {
	if u.origin == nil || !u.origin.Is(object.HelmRelease) || u.origin.Namespace == u.Release.StorageNamespace || len(u.Release.Records) == 0 {
		return false
	}
	return !u.recordedFor(u.origin.Ref) && !slices.ContainsFunc(marked, func(m *object.Meta) bool {
		return m.Namespace != u.origin.Namespace && namesOrigin(m.Labels, u.origin.Ref)
	})
}
