package restore

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// fieldManager owns what a run has written to an object, until the old field managers have it back.
const fieldManager = cluster.FieldManager + "-restore"

// begun reports whether a run has written an object, and has not finished with it.
func begun(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == fieldManager && entry.Subresource == ""
	})
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := &fieldpath.Set{}
	if entry.FieldsV1 != nil {
		_ = set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) // The server has checked them.
	}
	return set
}

func withFields(entry metav1.ManagedFieldsEntry, set *fieldpath.Set) metav1.ManagedFieldsEntry {
	text, _ := set.ToJSON() // They came from JSON.
	entry.FieldsType, entry.FieldsV1 = "FieldsV1", metav1.NewFieldsV1(string(text))
	return entry
}

// fieldsBy returns the fields that some field managers own.
func fieldsBy(live *unstructured.Unstructured, managers ...string) *fieldpath.Set {
	set := &fieldpath.Set{}
	for _, entry := range live.GetManagedFields() {
		if slices.Contains(managers, entry.Manager) && entry.Subresource == "" {
			set = set.Union(fieldsOf(entry))
		}
	}
	return set
}

// editedByUnmoor goes by names alone for an object that has no managedFields, since the server then records none.
func editedByUnmoor(live *unstructured.Unstructured) *fieldpath.Set {
	set := fieldsBy(live, cluster.FieldManager)
	if len(live.GetManagedFields()) > 0 {
		return set
	}
	for field, values := range map[string]map[string]string{"labels": live.GetLabels(), "annotations": live.GetAnnotations()} {
		for name := range values {
			if strings.HasPrefix(name, "unmoor.dev/") {
				set.Insert(fieldpath.MakePathOrDie("metadata", field, name))
			}
		}
	}
	if live.GetAnnotations()[object.RescueAnnotation] != "" {
		set.Insert(fieldpath.MakePathOrDie(policyField[0], policyField[1]))
	}
	return set
}

// reversal returns the patch that gives each field which unmoor wrote last its saved value. What someone has changed since
// has another field manager, and so stays.
func reversal(saved, live *unstructured.Unstructured) (ops []cluster.Op) {
	volume := cluster.MetaOf(live).Is(object.Volume)
	for elements := range editedByUnmoor(live).Leaves().All() {
		var path []string
		for _, element := range elements {
			if element.FieldName != nil {
				path = append(path, *element.FieldName)
			}
		}
		now, present, _ := unstructured.NestedFieldNoCopy(live.Object, path...)
		before, was, _ := unstructured.NestedFieldNoCopy(saved.Object, path...)
		switch _, isMap := now.(map[string]any); {
		case len(path) < len(elements), !present, isMap, volume && slices.Contains(path, "claimRef"):
		case path[0] == "metadata" && len(path) < 3:
		case !was:
			ops = append(ops, cluster.Remove(path...))
		case !reflect.DeepEqual(now, before):
			ops = append(ops, cluster.Set(before, path...))
		}
	}
	return ops
}

// content returns the parts of an object that an overwrite replaces, by their paths joined with a dot.
func content(u *unstructured.Unstructured) map[string]any {
	parts := maps.Clone(u.Object)
	for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(parts, name)
	}
	annotations := u.GetAnnotations()
	delete(annotations, "deployment.kubernetes.io/revision") // Kubernetes counts it.
	for name, values := range map[string]map[string]string{"metadata.labels": u.GetLabels(), "metadata.annotations": annotations} {
		if len(values) > 0 {
			parts[name] = values
		}
	}
	return parts
}

// differs compares a live object with a saved one, without what the server assigns.
func differs(o *backup.Object, live *unstructured.Unstructured) bool {
	now, err := backup.NewObject(live.DeepCopy())
	if err != nil {
		return true
	}
	now.LastApplied = o.LastApplied
	return !reflect.DeepEqual(content(wanted(o)), content(wanted(now)))
}

// replacement returns the patch that gives a live object the saved content.
func replacement(saved, live *unstructured.Unstructured) (ops []cluster.Op) {
	want, have := content(saved), content(live)
	for _, name := range slices.Sorted(maps.Keys(have)) {
		if _, stays := want[name]; !stays {
			ops = append(ops, cluster.Remove(strings.SplitN(name, ".", 2)...))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		ops = append(ops, cluster.Set(want[name], strings.SplitN(name, ".", 2)...))
	}
	return ops
}

// missingOwners returns those of some references for which a live object has none of the same kind and name.
func missingOwners(references []metav1.OwnerReference, live *unstructured.Unstructured) []metav1.OwnerReference {
	now := live.GetOwnerReferences()
	return slices.DeleteFunc(slices.Clone(references), func(reference metav1.OwnerReference) bool {
		controls := func(r metav1.OwnerReference) bool { return r.Controller != nil && *r.Controller }
		return slices.ContainsFunc(now, func(other metav1.OwnerReference) bool {
			return other.Kind == reference.Kind && other.Name == reference.Name || controls(other) && controls(reference)
		})
	})
}

// handBack returns the managedFields in which the old field managers own what unmoor has written. The next server-side
// apply then meets no conflict, and can drop fields.
func handBack(o *backup.Object, live *unstructured.Unstructured, same bool) []metav1.ManagedFieldsEntry {
	ours, old := fieldsBy(live, fieldManager, cluster.FieldManager), o.Managers
	if o.UID == "" {
		old = presumedManagers(live, ours)
	}
	entries := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == fieldManager || entry.Manager == cluster.FieldManager && same
	})
	if m := cluster.MetaOf(live); m.IsHook() && !same {
		// A hook has no marks. It counts as its release's if it was made while Helm ran, or by unmoor.
		own := metav1.ManagedFieldsEntry{Manager: cluster.FieldManager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: live.GetAPIVersion()}
		old = append(slices.Clone(old), withFields(own, fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "annotations", object.HookAnnotation))))
	}
	for _, entry := range old {
		set := fieldsOf(entry)
		if same {
			set = set.Intersection(ours)
		}
		i := slices.IndexFunc(entries, func(other metav1.ManagedFieldsEntry) bool {
			return other.Manager == entry.Manager && other.Operation == entry.Operation && other.Subresource == entry.Subresource
		})
		if i >= 0 {
			entries[i] = withFields(entries[i], set.Union(fieldsOf(entries[i])))
		} else if !set.Empty() {
			entries = append(entries, withFields(entry, set))
		}
	}
	if len(entries) == 0 {
		return []metav1.ManagedFieldsEntry{{}} // An empty list would mean no change.
	}
	return entries
}

// presumedManagers is for a backup that names none. It goes by the marks.
func presumedManagers(live *unstructured.Unstructured, fields *fieldpath.Set) []metav1.ManagedFieldsEntry {
	m := cluster.MetaOf(live)
	entry := metav1.ManagedFieldsEntry{Manager: "kubectl", Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion()}
	if _, marked := m.Marks(); marked || m.IsHook() || history.IsRecord(m) {
		entry.Manager = "helm"
	}
	for _, by := range owners.Managers() {
		if object.Origin(by.Kind(), m.Labels).Name != "" {
			entry.Manager = by.Controller()
		}
	}
	// An apply removes what its manager owns and the manifest lacks, and much that the server has filled in here cannot change.
	if m.Is(object.Claim, object.Volume, object.Job, object.Pod) {
		fields = fields.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("spec")))
	}
	return []metav1.ManagedFieldsEntry{withFields(entry, fields.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "finalizers"))))}
}
