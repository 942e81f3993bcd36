package diagnose

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// detail is what the rules use of a whole object of any kind. It has nothing of a spec's or a Secret's values.
type detail struct {
	object.Meta
	// read is false if there is only the metadata of a list.
	read       bool
	writes     []write
	conditions []condition
	// unready is why the object is not ready, and is empty if it is.
	unready string
	// node is a Pod's or a VolumeAttachment's.
	node string
	// driver and handle are those of a volume. An attachment has the driver, and the name of its volume.
	driver, handle, volume string
}

// write is one entry of managedFields.
type write struct {
	manager    string
	at         time.Time
	status     bool
	finalizers []string
}

type condition struct {
	typ, status, reason, message string
	changed                      time.Time
}

func (c condition) String() string {
	text := c.typ + "=" + c.status
	if c.reason != "" {
		text += " (" + c.reason + ")"
	}
	if c.message != "" {
		text += ": " + brief(c.message)
	}
	return text
}

func newDetail(u *unstructured.Unstructured) (detail, error) {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(u.Object, path...)
		return value
	}
	d := detail{Meta: cluster.MetaOf(u), read: true, conditions: conditionsOf(u)}
	for _, entry := range u.GetManagedFields() {
		d.writes = append(d.writes, newWrite(entry))
	}
	switch {
	case d.Is(object.Pod):
		d.node = text("spec", "nodeName")
	case d.Is(object.Volume):
		d.driver, d.handle = text("spec", "csi", "driver"), text("spec", "csi", "volumeHandle")
	case d.Is(attachmentKind):
		d.node, d.driver, d.volume = text("spec", "nodeName"), text("spec", "attacher"), text("spec", "source", "persistentVolumeName")
	}
	// A status that kstatus cannot read says nothing either way.
	if result, err := status.Compute(u); err == nil && result.Status != status.CurrentStatus && !d.Terminating() {
		d.unready = brief(result.Message)
		if ready, m := d.condition("Ready"), owners.ManagerOf(d.Ref); m != nil && ready.typ != "" {
			d.unready = m.Discreet(ready.String())
		}
	}
	return d, nil
}

func newWrite(entry metav1.ManagedFieldsEntry) write {
	var fields struct {
		Metadata struct {
			Finalizers map[string]struct{} `json:"f:finalizers"`
		} `json:"f:metadata"`
		Status json.RawMessage `json:"f:status"`
	}
	if entry.FieldsV1 != nil {
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // An entry that cannot be read is no evidence.
	}
	w := write{manager: entry.Manager, status: fields.Status != nil}
	if entry.Time != nil {
		w.at = entry.Time.Time
	}
	for key := range fields.Metadata.Finalizers {
		var name string
		if quoted, ok := strings.CutPrefix(key, "v:"); ok && json.Unmarshal([]byte(quoted), &name) == nil {
			w.finalizers = append(w.finalizers, name)
		}
	}
	return w
}

// conditionsOf takes what it can: a custom resource may have anything under that name.
func conditionsOf(u *unstructured.Unstructured) []condition {
	var conditions []condition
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
			conditions = append(conditions, condition{text("type"), text("status"), text("reason"), text("message"), changed})
		}
	}
	return conditions
}

func (d detail) condition(typ string) condition {
	if i := slices.IndexFunc(d.conditions, func(c condition) bool { return c.typ == typ }); i >= 0 {
		return d.conditions[i]
	}
	return condition{}
}

func (s *Facts) detail(ref object.Ref) (detail, error) {
	return get(s, ref, newDetail)
}

// listFrom is how many objects of one kind make a list cheaper than a read of each.
const listFrom = 8

// details reads objects, and returns those that were read and those that are confirmed absent.
func (s *Facts) details(refs []object.Ref) (found map[object.Ref]detail, absent map[object.Ref]bool) {
	found, absent = map[object.Ref]detail{}, map[object.Ref]bool{}
	for _, group := range groupBy(refs, object.Ref.GroupKind) {
		listed, err := s.listDetails(group[0].GroupKind(), group)
		for _, ref := range group {
			d, ok := listed[ref]
			switch {
			case ok:
				found[ref] = d
			case listed != nil:
				absent[ref] = true
			case err == nil:
				if d, err := s.detail(ref); err == nil {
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
func (s *Facts) listDetails(kind schema.GroupKind, refs []object.Ref) (map[object.Ref]detail, error) {
	if len(refs) < listFrom {
		return nil, nil
	}
	query := cluster.Query{Kind: kind, Namespace: sharedNamespace(refs)}
	all, err := tryList(s, query, newDetail)
	if apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		s.unseenKind(kind, query.Namespace, err)
		return nil, err
	}
	return snapshot.Derive(s.Snapshot, query, func() map[object.Ref]detail {
		byRef := make(map[object.Ref]detail, len(all))
		for _, d := range all {
			byRef[d.Ref] = d
		}
		return byRef
	}), nil
}

// detailed adds details to listed objects, and drops those that have gone since. It reads only those whose deletion
// has begun or needs a controller.
func (s *Facts) detailed(objects []*object.Meta) []detail {
	var refs []object.Ref
	for _, m := range objects {
		if m.Terminating() || len(m.Finalizers) > 0 {
			refs = append(refs, m.Ref)
		}
	}
	found, absent := s.details(refs)
	var all []detail
	for _, m := range objects {
		switch d, ok := found[m.Ref]; {
		case ok && d.UID == m.UID:
			all = append(all, d)
		case !ok && !absent[m.Ref]:
			all = append(all, detail{Meta: *m})
		}
	}
	return all
}

// sharedNamespace is empty unless all the objects are in one namespace.
func sharedNamespace(refs []object.Ref) string {
	if slices.ContainsFunc(refs, func(ref object.Ref) bool { return ref.Namespace != refs[0].Namespace }) {
		return ""
	}
	return refs[0].Namespace
}

func refsOf(objects []detail) []object.Ref {
	refs := make([]object.Ref, len(objects))
	for i, d := range objects {
		refs[i] = d.Ref
	}
	return refs
}
