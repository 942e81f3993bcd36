package data

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// isManaged goes by the categories that Crossplane's providers give their CRDs. A field named deletionPolicy proves nothing.
func isManaged(kind cluster.Kind, m *object.Meta) bool {
	categorized := slices.Contains(kind.Categories, "managed") && slices.Contains(kind.Categories, "crossplane")
	return categorized || slices.Contains(m.Finalizers, "finalizer.managedresource.crossplane.io")
}

// readManaged follows ShouldDelete in crossplane-runtime. Crossplane 2's namespaced kinds have no deletionPolicy.
func readManaged(s *snapshot.Snapshot, m *object.Meta) Holding {
	live, err := whole(s, m.Ref)
	if live == nil {
		return unknown(err)
	}
	policy := text(live, "spec", "deletionPolicy")
	actions, _, _ := unstructured.NestedStringSlice(live.Object, "spec", "managementPolicies")
	all := len(actions) == 0 || slices.Contains(actions, "*")
	edit := Edit{Object: m, Path: []string{"spec", "managementPolicies"}}
	h := Holding{Evidence: "its managementPolicies allow Delete"}
	switch {
	case slices.Contains(actions, "Delete"): // This outranks Orphan.
		edit.List = slices.DeleteFunc(slices.Clone(actions), func(action string) bool { return action == "Delete" || action == "*" })
	case !all || policy == "Orphan":
		return Holding{}
	case policy != "" || m.Namespace == "":
		edit.Path, edit.Value, h.Evidence = []string{"spec", "deletionPolicy"}, "Orphan", "its deletionPolicy is Delete"
	default:
		edit.List = []string{"Observe", "Create", "Update", "LateInitialize"}
	}
	if field := edit.Path[1]; setByComposition(live, field) {
		h.Obstacle = fmt.Sprintf("the Composition of %s sets its %s, and would set it back; change it there", m.Ref, field)
	} else {
		h.OptOut = []Edit{edit}
	}
	return h
}

func setByComposition(live *unstructured.Unstructured, field string) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return strings.HasPrefix(entry.Manager, "apiextensions.crossplane.io/composed") && entry.FieldsV1 != nil &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
	})
}

// isComposite is true of Crossplane's claims and composite resources.
func isComposite(kind cluster.Kind, _ *object.Meta) bool {
	return slices.Contains(kind.Categories, "claim") || slices.Contains(kind.Categories, "composite")
}

// maxComposition bounds composites within composites, and so ends a cycle.
const maxComposition = 8

func readComposite(s *snapshot.Snapshot, m *object.Meta) Holding {
	return composed(s, m.Ref, maxComposition)
}

// composed joins the holdings of all that a claim or a composite is made of.
func composed(s *snapshot.Snapshot, ref object.Ref, depth int) Holding {
	live, err := whole(s, ref)
	if depth == 0 {
		err = errors.New("its composites are nested too deeply")
	}
	if live == nil || err != nil {
		return unknown(err)
	}
	var all Holding
	for _, part := range partsOf(s.APIs, live) {
		u, err := whole(s, part)
		var h Holding
		switch kind, _ := s.APIs.Kind(part.GroupKind()); {
		case u == nil:
			h = unknown(err)
		case !isPartOf(u, live):
		case isComposite(kind, nil):
			h = composed(s, part, depth-1)
		default:
			if h = Of(s, new(cluster.MetaOf(u))); h.Destroys() {
				h.Evidence = fmt.Sprintf("it is made of %s: %s", part, h.Evidence)
			}
		}
		all.Evidence, all.Obstacle, all.OptOut = cmp.Or(all.Evidence, h.Evidence), cmp.Or(all.Obstacle, h.Obstacle), append(all.OptOut, h.OptOut...)
	}
	return all
}

func partsOf(apis *cluster.APIs, composite *unstructured.Unstructured) []object.Ref {
	type references struct {
		Composed []corev1.ObjectReference `json:"resourceRefs"`
	}
	// A kind of another project may have this category, and other types under these names.
	read, _ := cluster.As[struct {
		Spec struct {
			Composite  corev1.ObjectReference   `json:"resourceRef"`
			Composed   []corev1.ObjectReference `json:"resourceRefs"`
			Crossplane references               `json:"crossplane"`
		} `json:"spec"`
	}](composite)
	var parts []object.Ref
	for _, part := range slices.Concat([]corev1.ObjectReference{read.Spec.Composite}, read.Spec.Composed, read.Spec.Crossplane.Composed) {
		ref := object.NewRef(part.GroupVersionKind().GroupKind(), "", part.Name)
		if kind, _ := apis.Kind(ref.GroupKind()); kind.Namespaced {
			ref.Namespace = cmp.Or(part.Namespace, composite.GetNamespace())
		}
		if ref.Name != "" {
			parts = append(parts, ref)
		}
	}
	return parts
}

// isPartOf asks the part, since a tenant's claim can name any.
func isPartOf(part, composite *unstructured.Unstructured) bool {
	claimed := text(part, "spec", "claimRef", "name") == composite.GetName() && text(part, "spec", "claimRef", "namespace") == composite.GetNamespace()
	return claimed || slices.ContainsFunc(part.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == composite.GetUID() })
}

const ackPolicy = "services.k8s.aws/deletion-policy"

func isACK(_ cluster.Kind, m *object.Meta) bool {
	return strings.HasSuffix(m.Group, ".services.k8s.aws")
}

// readACK cannot see a controller's own --deletion-policy, which counts only if neither annotation is set.
func readACK(s *snapshot.Snapshot, m *object.Meta) Holding {
	policy, set := m.Annotations[ackPolicy]
	if !set {
		if namespace, err := s.Find(object.NewRef(object.Namespace, "", m.Namespace)); err == nil {
			policy = namespace.Annotations[m.Group+"/deletion-policy"]
		}
	}
	return byAnnotation(m, ackPolicy, policy, "retain")
}

const connectorPolicy = "cnrm.cloud.google.com/deletion-policy"

// isConfigConnector leaves out the kinds that configure the connector itself.
func isConfigConnector(_ cluster.Kind, m *object.Meta) bool {
	return strings.HasSuffix(m.Group, ".cnrm.cloud.google.com") && !strings.HasSuffix("."+m.Group, ".core.cnrm.cloud.google.com")
}

func readConfigConnector(_ *snapshot.Snapshot, m *object.Meta) Holding {
	return byAnnotation(m, connectorPolicy, m.Annotations[connectorPolicy], "abandon")
}

func byAnnotation(m *object.Meta, name, policy, keeps string) Holding {
	if policy == keeps {
		return Holding{}
	}
	return Holding{Evidence: fmt.Sprintf("its annotation %s is not %s", name, keeps), OptOut: []Edit{Annotate(m, name, keeps)}}
}
