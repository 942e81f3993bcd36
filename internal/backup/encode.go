package backup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	yaml "go.yaml.in/yaml/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// NewObject returns a live object in the form in which it can be made again. It changes its argument.
func NewObject(u *unstructured.Unstructured) (o *Object, err error) {
	m := cluster.MetaOf(u)
	o = &Object{Entry: Entry{Ref: m.Ref, UID: m.UID, Owners: m.Owners, LastApplied: u.GetAnnotations()[corev1.LastAppliedConfigAnnotation]}}
	o.Managers = slices.DeleteFunc(u.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" })
	o.keepFromRunning(u, m)
	if field := data.PolicyField(m.Ref); field != nil {
		if policy, _, _ := unstructured.NestedString(u.Object, field...); policy != "Retain" {
			o.Policy = policy
			_ = unstructured.SetNestedField(u.Object, "Retain", field...) // A spec is a map.
		}
	}
	o.strip(u)
	if o.JSON, err = json.Marshal(u.Object); err != nil {
		return nil, fmt.Errorf("encoding %s: %w", m.Ref, err)
	}
	return o, nil
}

// keepFromRunning pauses a hook, and a Job or a Pod that has finished.
func (o *Object) keepFromRunning(u *unstructured.Unstructured, m object.Meta) {
	phase, _, _ := unstructured.NestedString(u.Object, "status", "phase")
	if m.Is(object.Job) {
		job, _ := cluster.As[batchv1.Job](u) // What cannot be decoded has not finished.
		if slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
		}) {
			o.Finished = &job.Status
		}
	}
	if m.IsHook() || o.Finished != nil || phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed) {
		pause(u)
	}
}

// Gate keeps a saved Pod from running.
const Gate = "unmoor.dev/restored-hook"

func pause(u *unstructured.Unstructured) {
	switch ref := cluster.MetaOf(u).Ref; {
	case ref.Is(object.Job):
		_ = unstructured.SetNestedField(u.Object, true, "spec", "suspend") // A spec is a map.
	case ref.Is(object.Pod):
		unstructured.RemoveNestedField(u.Object, "spec", "nodeName")
		_ = unstructured.SetNestedSlice(u.Object, []any{map[string]any{"name": Gate}}, "spec", "schedulingGates")
	}
}

// strip removes what would stop an object from being made again.
func (o *Object) strip(u *unstructured.Unstructured) {
	remove := func(path ...string) { unstructured.RemoveNestedField(u.Object, path...) }
	// With references to owners that are gone, a restored object would be collected at once.
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
		"managedFields", "ownerReferences", "selfLink",
	} {
		remove("metadata", field)
	}
	remove("metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	// A custom resource's status can be its only record of something outside the cluster.
	if !o.IsCustom() {
		remove("status")
	}
	switch {
	case o.Is(object.Job):
		if manual, _, _ := unstructured.NestedBool(u.Object, "spec", "manualSelector"); !manual {
			remove("spec", "selector")
			for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
				remove("metadata", "labels", label)
				remove("spec", "template", "metadata", "labels", label)
			}
		}
	case o.Is(object.Service):
		// An address that the server has assigned has no field manager, and may be another's by then.
		chosen := slices.ContainsFunc(o.Managers, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:clusterIP`))
		})
		if ip, _, _ := unstructured.NestedString(u.Object, "spec", "clusterIP"); ip != corev1.ClusterIPNone && !chosen {
			remove("spec", "clusterIP")
			remove("spec", "clusterIPs")
		}
	case o.Is(object.Secret) && u.Object["type"] == string(corev1.SecretTypeServiceAccountToken):
		// Both are for the account's old UID. Kubernetes deletes a Secret that names it, and fills in one that does not.
		remove("metadata", "annotations", corev1.ServiceAccountUIDKey)
		remove("data", corev1.ServiceAccountTokenKey)
	case o.Is(object.Pod):
		remove("spec", "ephemeralContainers")
	case o.Is(object.Volume):
		// Left out, and not null: applied to a volume that is Bound, a null would make its claim Lost.
		remove("spec", "claimRef", "uid")
		remove("spec", "claimRef", "resourceVersion")
	case o.Is(object.Claim):
		remove("metadata", "annotations", "pv.kubernetes.io/bind-completed")
	case o.Is(object.Application):
		remove("operation") // It would start a sync, with its hooks.
	}
	if len(u.GetAnnotations()) == 0 {
		remove("metadata", "annotations")
	}
}

// unquoted matches, in JSON, what the YAML encoder fails to quote: the key <<, and Unicode's line breaks.
var unquoted = regexp.MustCompile(`\\u(003c\\u003c":|202[89])`)

func encode(item Item, u *unstructured.Unstructured) (saved, error) {
	o, err := NewObject(u)
	if err != nil {
		return saved{}, err
	}
	o.Change, o.Units, o.Outlived = item.Change, item.Units, item.Outlived
	if o.Sum = o.checksum(); unquoted.Match(o.JSON) {
		return saved{o.Entry, append(escape(o.JSON), '\n')}, nil
	}
	// kubectl reads with this library, so both agree on which strings need quotes.
	document, err := yaml.Marshal(u.Object)
	if err != nil {
		return saved{}, fmt.Errorf("encoding %s: %w", item.Ref, err)
	}
	return saved{o.Entry, document}, nil
}
