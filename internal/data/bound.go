package data

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// binding is a pair of kinds that work like a claim and its volume. The content is cluster-scoped, and its policy says
// whether deleting the claim destroys what is stored.
type binding struct {
	claim, content schema.GroupKind
	// names are the fields of a claim that can name its content. If none does, the controller goes by madeName.
	names    [][]string
	madeName func(claim *object.Meta) string
	// reference and policy are fields of the content's spec.
	reference, policy string
}

var (
	volumeSnapshot = binding{
		claim:     schema.GroupKind{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot"},
		content:   schema.GroupKind{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshotContent"},
		names:     [][]string{{"status", "boundVolumeSnapshotContentName"}, {"spec", "source", "volumeSnapshotContentName"}},
		madeName:  func(claim *object.Meta) string { return "snapcontent-" + string(claim.UID) },
		reference: "volumeSnapshotRef", policy: "deletionPolicy",
	}
	groupSnapshot = binding{
		claim:     schema.GroupKind{Group: "groupsnapshot.storage.k8s.io", Kind: "VolumeGroupSnapshot"},
		content:   schema.GroupKind{Group: "groupsnapshot.storage.k8s.io", Kind: "VolumeGroupSnapshotContent"},
		names:     [][]string{{"status", "boundVolumeGroupSnapshotContentName"}, {"spec", "source", "volumeGroupSnapshotContentName"}},
		madeName:  func(claim *object.Meta) string { return "groupsnapcontent-" + string(claim.UID) },
		reference: "volumeGroupSnapshotRef", policy: "deletionPolicy",
	}
	objectBucket = binding{
		claim:     schema.GroupKind{Group: "objectbucket.io", Kind: "ObjectBucketClaim"},
		content:   schema.GroupKind{Group: "objectbucket.io", Kind: "ObjectBucket"},
		names:     [][]string{{"spec", "objectBucketName"}},
		madeName:  func(claim *object.Meta) string { return "obc-" + claim.Namespace + "-" + claim.Name },
		reference: "claimRef", policy: "reclaimPolicy",
	}
	cosiBucket = binding{
		claim:     schema.GroupKind{Group: "objectstorage.k8s.io", Kind: "BucketClaim"},
		content:   schema.GroupKind{Group: "objectstorage.k8s.io", Kind: "Bucket"},
		names:     [][]string{{"status", "boundBucketName"}, {"status", "bucketName"}, {"spec", "existingBucketName"}},
		madeName:  func(claim *object.Meta) string { return "bc-" + string(claim.UID) },
		reference: "bucketClaimRef", policy: "deletionPolicy",
	}
)

func (b binding) read(s *snapshot.Snapshot, m *object.Meta) Holding {
	content, err := whole(s, m.Ref)
	if content != nil && m.Is(b.claim) {
		if content, err = whole(s, b.contentOf(m, content)); err == nil && !b.boundTo(content, m) {
			return Holding{Data: true, Evidence: "it is not bound yet"}
		}
	}
	if content == nil {
		return unknown(err)
	}
	policy := text(content, "spec", b.policy)
	if policy == "Retain" {
		return Holding{}
	}
	return Holding{
		Evidence: fmt.Sprintf("the %s of %s %s is %s", b.policy, b.content.Kind, content.GetName(), cmp.Or(policy, "not set")),
		OptOut:   []Edit{{Object: new(cluster.MetaOf(content)), Path: []string{"spec", b.policy}, Value: "Retain"}},
	}
}

func (b binding) contentOf(m *object.Meta, claim *unstructured.Unstructured) object.Ref {
	for _, path := range b.names {
		if name := text(claim, path...); name != "" {
			return object.NewRef(b.content, "", name)
		}
	}
	return object.NewRef(b.content, "", b.madeName(m))
}

// boundTo asks the content, since a claim can name any.
func (b binding) boundTo(content *unstructured.Unstructured, claim *object.Meta) bool {
	return content != nil && text(content, "spec", b.reference, "name") == claim.Name && text(content, "spec", b.reference, "namespace") == claim.Namespace
}

// PolicyField returns the field by which a volume, or an object that works like one, is destroyed once it has no claim.
// It is nil for any other kind.
func PolicyField(ref object.Ref) []string {
	if ref.Is(object.Volume) {
		return Volume{}.Retain().Path
	}
	for _, b := range []binding{volumeSnapshot, groupSnapshot, objectBucket, cosiBucket} {
		if ref.Is(b.content) {
			return []string{"spec", b.policy}
		}
	}
	return nil
}
