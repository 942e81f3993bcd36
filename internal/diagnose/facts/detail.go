package facts

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// obstacle matches the types and reasons by which operators say that they are not getting on.
var obstacle = regexp.MustCompile(`(?i)block|fail|error|inuse|protect|depend|denied|forbid`)

// Reasons returns the conditions that bear on an object's deletion.
func (d Detail) Reasons() []Condition {
	if !d.IsCustom() || owners.Is(d.Ref) {
		return nil
	}
	return Where(d.Conditions, func(c Condition) bool {
		// Times are whole seconds, so one that became ready just before its deletion can seem to have done so after.
		ready := c.Typ == "Ready" && c.Status == "True"
		return !ready && !c.Changed.Before(d.Deleted) && c.Changed.After(d.Created) || c.Objects()
	})
}

// Objects reports whether a condition says that something is in the way. "Failed=False" does not.
func (c Condition) Objects() bool {
	return c.Status == "True" && obstacle.MatchString(c.Typ) || c.Status != "True" && !obstacle.MatchString(c.Typ) && obstacle.MatchString(c.Reason)
}

// Detail is what the rules use of a whole object of any kind. It has nothing of a spec's or a Secret's values.
type Detail struct {
	object.Meta
	// Read is false if there is only the metadata of a list.
	Read       bool
	Writes     []Write
	Conditions []Condition
	// Unready is why the object is not ready, without regard to its CRD. See [Facts.Unready].
	Unready string
	// Node is a Pod's or a VolumeAttachment's.
	Node string
	// Driver and handle are those of a volume. An attachment has the driver, and the name of its volume.
	Driver, Handle, Volume string
}

// Write is one entry of managedFields.
type Write struct {
	Manager    string
	At         time.Time
	Status     bool
	Finalizers []string
}

// Condition is one of an object's conditions.
type Condition struct {
	Typ, Status, Reason, message string
	Changed                      time.Time
}

func (c Condition) String() string {
	text := c.Typ + "=" + c.Status
	if c.Reason != "" {
		text += " (" + c.Reason + ")"
	}
	if c.message != "" {
		text += ": " + Brief(c.message)
	}
	return text
}

// NewDetail keeps what the rules use of an object.
func NewDetail(u *unstructured.Unstructured) (Detail, error) {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(u.Object, path...)
		return value
	}
	d := Detail{Meta: cluster.MetaOf(u), Read: true, Conditions: ConditionsOf(u)}
	for _, entry := range u.GetManagedFields() {
		d.Writes = append(d.Writes, newWrite(entry))
	}
	switch {
	case d.Is(object.Pod):
		d.Node = text("spec", "nodeName")
	case d.Is(object.Volume):
		d.Driver, d.Handle = text("spec", "csi", "driver"), text("spec", "csi", "volumeHandle")
	case d.Is(AttachmentKind):
		d.Node, d.Driver, d.Volume = text("spec", "nodeName"), text("spec", "attacher"), text("spec", "source", "persistentVolumeName")
	}
	d.Unready = unreadiness(u, nil)
	return d, nil
}

func newWrite(entry metav1.ManagedFieldsEntry) Write {
	var fields struct {
		Metadata struct {
			Finalizers map[string]struct{} `json:"f:finalizers"`
		} `json:"f:metadata"`
		Status json.RawMessage `json:"f:status"`
	}
	if entry.FieldsV1 != nil {
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // An entry that cannot be read is no evidence.
	}
	w := Write{Manager: entry.Manager, Status: fields.Status != nil}
	if entry.Time != nil {
		w.At = entry.Time.Time
	}
	for key := range fields.Metadata.Finalizers {
		var name string
		if quoted, ok := strings.CutPrefix(key, "v:"); ok && json.Unmarshal([]byte(quoted), &name) == nil {
			w.Finalizers = append(w.Finalizers, name)
		}
	}
	return w
}

// ConditionsOf takes what it can: a custom resource may have anything under that name.
func ConditionsOf(u *unstructured.Unstructured) []Condition {
	var conditions []Condition
	field, _, _ := unstructured.NestedFieldNoCopy(u.Object, "status", "conditions")
	items, _ := field.([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		text := func(key string) string {
			value, _ := fields[key].(string)
			return value
		}
		changed, _ := time.Parse(time.RFC3339, text("lastTransitionTime"))
		if text("type") != "" {
			conditions = append(conditions, Condition{text("type"), text("status"), text("reason"), text("message"), changed})
		}
	}
	return conditions
}

// Condition returns the condition of a type, which is zero if the object lacks it.
func (d Detail) Condition(typ string) Condition {
	if i := slices.IndexFunc(d.Conditions, func(c Condition) bool { return c.Typ == typ }); i >= 0 {
		return d.Conditions[i]
	}
	return Condition{}
}

// DetailOf reads one object.
func (s *Facts) DetailOf(ref object.Ref) (Detail, error) {
	return Get(s, ref, NewDetail)
}

// listFrom is how many objects of one kind make a list cheaper than a read of each.
const listFrom = 8

// DetailsOf reads objects, and returns those that were read and those that are confirmed absent.
func (s *Facts) DetailsOf(refs []object.Ref) (found map[object.Ref]Detail, absent map[object.Ref]bool) {
	found, absent = map[object.Ref]Detail{}, map[object.Ref]bool{}
	for _, group := range GroupBy(refs, object.Ref.GroupKind) {
		listed, err := s.listDetails(group[0].GroupKind(), group)
		for _, ref := range group {
			d, ok := listed[ref]
			switch {
			case ok:
				found[ref] = d
			case listed != nil:
				absent[ref] = true
			case err == nil:
				if d, err := s.DetailOf(ref); err == nil {
					found[ref] = d
				} else {
					absent[ref] = cluster.Absent(err)
				}
			}
		}
	}
	return found, absent
}

// listDetails returns neither a map nor an error if the objects are better read one by one.
func (s *Facts) listDetails(kind schema.GroupKind, refs []object.Ref) (map[object.Ref]Detail, error) {
	if len(refs) < listFrom {
		return nil, nil
	}
	query := cluster.Query{Kind: kind, Namespace: SharedNamespace(refs)}
	all, err := TryList(s, query, NewDetail)
	if apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		s.unseenKind(kind, query.Namespace, err)
		return nil, err
	}
	return snapshot.Derive(s.Snapshot, query, func() map[object.Ref]Detail {
		byRef := make(map[object.Ref]Detail, len(all))
		for _, d := range all {
			byRef[d.Ref] = d
		}
		return byRef
	}), nil
}

// Detailed adds details to listed objects, and drops those that have gone since. It reads only those whose deletion
// has begun or needs a controller.
func (s *Facts) Detailed(objects []*object.Meta) []Detail {
	var refs []object.Ref
	for _, m := range objects {
		if m.Terminating() || len(m.Finalizers) > 0 {
			refs = append(refs, m.Ref)
		}
	}
	found, absent := s.DetailsOf(refs)
	var all []Detail
	for _, m := range objects {
		switch d, ok := found[m.Ref]; {
		case ok && d.UID == m.UID:
			all = append(all, d)
		case !ok && !absent[m.Ref]:
			all = append(all, Detail{Meta: *m})
		}
	}
	return all
}

// SharedNamespace is empty unless all the objects are in one namespace.
func SharedNamespace(refs []object.Ref) string {
	if slices.ContainsFunc(refs, func(ref object.Ref) bool { return ref.Namespace != refs[0].Namespace }) {
		return ""
	}
	return refs[0].Namespace
}

// RefsOf returns the names of some objects.
func RefsOf(objects []Detail) []object.Ref {
	refs := make([]object.Ref, len(objects))
	for i, d := range objects {
		refs[i] = d.Ref
	}
	return refs
}

// The kinds of storage that the rules know.
var (
	AttachmentKind = schema.GroupKind{Group: storagev1.GroupName, Kind: "VolumeAttachment"}
	CsiNodeKind    = schema.GroupKind{Group: storagev1.GroupName, Kind: "CSINode"}
)
