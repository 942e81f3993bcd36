// Package data is the one table of the kinds whose deletion destroys what no backup holds. Every refusal, --keep-data,
// the backup's notice and the advice go by it. docs/data.md has the table for users.
package data

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Label makes an object data, if its value is "true". On a CRD it makes every instance data.
const Label = "unmoor.dev/data"

// Row is one kind of data.
type Row struct {
	// Holds says what is destroyed, as the object of "a backup does not hold".
	Holds string

	is func(cluster.Kind, *object.Meta) bool
	// read says what deleting an object would destroy now.
	read func(*snapshot.Snapshot, *object.Meta) Holding
}

const (
	volumeContents = "volume contents"
	snapshots      = "the snapshots in the storage system"
	buckets        = "bucket contents"
	labelled       = "what is labelled as data"
	outside        = "resources outside the cluster"
)

// table is a function because a composite's row leads back to the table.
func table() []Row {
	return []Row{
		{volumeContents, func(_ cluster.Kind, m *object.Meta) bool { return IsVolumeOrClaim(m) }, readVolumeOrClaim},
		{snapshots, kinds(volumeSnapshot.claim, volumeSnapshot.content), volumeSnapshot.read},
		{snapshots, kinds(groupSnapshot.claim, groupSnapshot.content), groupSnapshot.read},
		{buckets, kinds(objectBucket.claim), objectBucket.read},
		{buckets, kinds(cosiBucket.claim, cosiBucket.content), cosiBucket.read},
		{outside, isManaged, readManaged},
		{outside, isComposite, readComposite},
		{outside, isACK, readACK},
		{outside, isConfigConnector, readConfigConnector},
		{labelled, isLabelled, noOptOut("it has the label " + Label)},
	}
}

// Kinds returns the kinds whose objects can be data by their kind alone, as far as a snapshot has seen the CRDs. It asks
// for nothing.
func Kinds(s *snapshot.Snapshot) map[schema.GroupKind]bool {
	all := map[schema.GroupKind]bool{}
	for _, kind := range s.APIs.Stored() {
		crd, err := s.Lookup(object.NewRef(object.CRD, "", kind.FullName()))
		if MayBe(s.APIs, &object.Meta{Ref: object.NewRef(kind.GroupKind, "", "")}) || err == nil && crd.Labels[Label] == "true" {
			all[kind.GroupKind] = true
		}
	}
	return all
}

// Labelled reports whether the row is that of a user's label, of which unmoor knows nothing more.
func (r Row) Labelled() bool {
	return r.Holds == labelled
}

func kinds(all ...schema.GroupKind) func(cluster.Kind, *object.Meta) bool {
	return func(_ cluster.Kind, m *object.Meta) bool { return m.Is(all...) }
}

// isLabelled leaves out what Kubernetes makes from a labelled object, since that gets the same labels.
func isLabelled(_ cluster.Kind, m *object.Meta) bool {
	derived := m.MadeByKubernetes() || len(m.Owners) > 0 && (m.IsWorkload() || m.Is(object.ControllerRevision))
	return m.Labels[Label] == "true" && !m.Is(object.CRD) && !derived
}

func noOptOut(evidence string) func(*snapshot.Snapshot, *object.Meta) Holding {
	return func(*snapshot.Snapshot, *object.Meta) Holding {
		return Holding{Data: true, Evidence: evidence, Obstacle: "it has no setting that would keep what it holds"}
	}
}

// RowOf returns an object's row, as far as its own metadata tells. The object may have opted out.
func RowOf(apis *cluster.APIs, m *object.Meta) (Row, bool) {
	if !m.IsCustom() && !m.Is(object.Claim, object.Volume) && m.Labels[Label] == "" {
		return Row{}, false
	}
	kind, _ := apis.Kind(m.GroupKind()) // A kind that is not served has no categories.
	for _, row := range table() {
		if row.is(kind, m) {
			return row, true
		}
	}
	return Row{}, false
}

// MayBe reports whether an object has a row. It reads nothing.
func MayBe(apis *cluster.APIs, m *object.Meta) bool {
	_, found := RowOf(apis, m)
	return found
}

// Holding is what deleting one object would destroy.
type Holding struct {
	// Data is whether deleting it needs a flag.
	Data bool
	// Holds is that of its row.
	Holds string
	// Evidence is a clause, such as "the deletionPolicy of VolumeSnapshotContent a is Delete".
	Evidence string
	// OptOut are the edits after which its deletion destroys nothing. Obstacle is a clause that says why there are none.
	OptOut   []Edit
	Obstacle string
}

// Destroys reports whether deleting the object, as it is now, may destroy something.
func (h Holding) Destroys() bool {
	return len(h.OptOut) > 0 || h.Obstacle != ""
}

// Of returns what deleting an object would destroy. What cannot be read is data.
func Of(s *snapshot.Snapshot, m *object.Meta) Holding {
	row, found := RowOf(s.APIs, m)
	switch {
	case found:
	case !m.IsCustom():
		return Holding{}
	case labelledCRD(s, m.GroupKind()):
		row = Row{Holds: labelled, read: noOptOut("its CRD has the label " + Label)}
	default:
		volume, backs := Backs(s, m)
		if !backs {
			return Holding{}
		}
		row = Row{Holds: volumeContents, read: noOptOut("it is the storage of " + cmp.Or(volume.Claim, volume.Ref).String())}
	}
	h := row.read(s, m)
	// A teardown that keeps an object may also write its opt-out, and a resumed run must still keep it.
	h.Holds, h.Data = row.Holds, h.Data || h.Destroys() || m.Annotations[object.KeptAnnotation] != ""
	return h
}

// Is reports whether deleting an object needs a flag.
func Is(s *snapshot.Snapshot, m *object.Meta) bool {
	return Of(s, m).Data
}

func labelledCRD(s *snapshot.Snapshot, kind schema.GroupKind) bool {
	crd, err := crdOf(s, kind)
	return err == nil && crd.Labels[Label] == "true"
}

func crdOf(s *snapshot.Snapshot, kind schema.GroupKind) (*object.Meta, error) {
	served, err := s.APIs.Kind(kind)
	if err != nil {
		return nil, err
	}
	return s.Find(object.NewRef(object.CRD, "", served.FullName()))
}

// Unread returns the kinds that could not be read, and on which it rests whether a custom resource is data. A user who
// may not read CRDs or volumes is a tenant, who has to be able to delete custom resources all the same.
func Unread(s *snapshot.Snapshot, m *object.Meta) map[schema.GroupKind]error {
	unread := map[schema.GroupKind]error{}
	if m.IsCustom() {
		_, unread[object.CRD] = crdOf(s, m.GroupKind())
		_, unread[object.Volume] = ListVolumes(s)
	}
	maps.DeleteFunc(unread, func(_ schema.GroupKind, err error) bool {
		return err == nil || apierrors.IsForbidden(err) || cluster.Absent(err) || errors.Is(err, cluster.ErrDiscovery)
	})
	return unread
}

// NotSaved says what a backup of some objects does not hold.
func NotSaved(apis *cluster.APIs, objects []object.Meta) string {
	all := []string{volumeContents}
	for i := range objects {
		if row, found := RowOf(apis, &objects[i]); found && !slices.Contains(all, row.Holds) {
			all = append(all, row.Holds)
		}
	}
	return strings.Join(all, " or ")
}

func text(u *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(u.Object, path...)
	return value
}

// whole reads one object. If that does not exist, there is neither an object nor an error.
func whole(s *snapshot.Snapshot, ref object.Ref) (*unstructured.Unstructured, error) {
	u, err := snapshot.Ask(s, ref, func(ctx context.Context, c cluster.Reader) (*unstructured.Unstructured, error) {
		return c.GetObject(ctx, ref)
	})
	if cluster.Absent(err) {
		return nil, nil //nolint:nilnil // Its absence is an answer.
	}
	return u, err
}

// unknown is the holding of an object of which something could not be read. With no error, the object has been deleted
// since it was listed.
func unknown(err error) Holding {
	if err == nil {
		return Holding{}
	}
	return Holding{Evidence: "its deletion policy cannot be read", Obstacle: err.Error()}
}
