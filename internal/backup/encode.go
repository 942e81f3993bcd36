package backup

import (
	"fmt"

	"go.yaml.in/yaml/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Encode returns an object as YAML, less what would stop it from being made again. It changes its argument.
func Encode(u *unstructured.Unstructured) ([]byte, error) {
	meta := cluster.MetaOf(u)
	ref := meta.Ref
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
	if !ref.IsCustom() {
		remove("status")
	}
	switch {
	case ref.Is(object.Job):
		if meta.IsHook() { // A restore must not run a hook again.
			_ = unstructured.SetNestedField(u.Object, true, "spec", "suspend") // A Job's spec is a map.
		}
		if manual, _, _ := unstructured.NestedBool(u.Object, "spec", "manualSelector"); !manual {
			remove("spec", "selector")
			for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
				remove("metadata", "labels", label)
				remove("spec", "template", "metadata", "labels", label)
			}
		}
	case ref.Is(object.Service):
		if ip, _, _ := unstructured.NestedString(u.Object, "spec", "clusterIP"); ip != corev1.ClusterIPNone {
			remove("spec", "clusterIP")
			remove("spec", "clusterIPs")
		}
	case ref.Is(object.Secret) && u.Object["type"] == string(corev1.SecretTypeServiceAccountToken):
		// Both are for the account's old UID. Kubernetes deletes a Secret that names it, and fills in one that does not.
		remove("metadata", "annotations", corev1.ServiceAccountUIDKey)
		remove("data", corev1.ServiceAccountTokenKey)
	case ref.Is(object.Pod):
		remove("spec", "ephemeralContainers")
		if meta.IsHook() {
			remove("spec", "nodeName")
			_ = unstructured.SetNestedSlice(u.Object, []any{map[string]any{"name": "unmoor.dev/restored-hook"}}, "spec", "schedulingGates") // So is a Pod's.
		}
	case ref.Is(object.Volume):
		remove("spec", "claimRef", "uid")
		remove("spec", "claimRef", "resourceVersion")
	case ref.Is(object.Claim):
		remove("metadata", "annotations", "pv.kubernetes.io/bind-completed")
	}
	// This is the library that kubectl reads with, so both agree on which strings need quotes.
	document, err := yaml.Marshal(u.Object)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", ref, err)
	}
	return document, nil
}
