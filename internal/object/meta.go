package object

import (
	"bytes"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Meta is the metadata of one live object, as read at one moment.
type Meta struct {
	Ref
	UID             types.UID
	ResourceVersion string
	Labels          map[string]string
	// Annotations lacks kubectl's last-applied configuration, which is large and can hold a Secret's data.
	Annotations map[string]string
	Finalizers  []string
	Owners      []metav1.OwnerReference
	Created     time.Time
	// Written is the latest time, by the server's clock, at which anything but the object's status was written.
	Written time.Time
	// Deleted is the deletionTimestamp, or zero.
	Deleted time.Time
	// Writers are from managedFields, without those of the status.
	Writers []Writer
}

// Writer is one field manager of an object.
type Writer struct {
	Name string
	// Time is its last write, by the server's clock.
	Time time.Time
	// Marks is whether it wrote Helm's marks, and Spec whether it wrote a field of the spec.
	Marks, Spec bool
	// Finalizers is whether it wrote a finalizer, and Converter whether it gave a CRD a conversion webhook.
	Finalizers, Converter bool
}

var (
	marksField      = []byte(`"f:` + ReleaseNameAnnotation + `"`)
	specField       = []byte(`"f:spec"`)
	finalizersField = []byte(`"f:finalizers"`)
	converterField  = []byte(`"f:clientConfig"`)
)

// NewMeta copies what unmoor uses from an object's metadata.
func NewMeta(kind schema.GroupKind, o metav1.Object) Meta {
	m := Meta{
		Ref:             NewRef(kind, o.GetNamespace(), o.GetName()),
		UID:             o.GetUID(),
		ResourceVersion: o.GetResourceVersion(),
		Labels:          o.GetLabels(),
		Finalizers:      o.GetFinalizers(),
		Owners:          o.GetOwnerReferences(),
		Created:         o.GetCreationTimestamp().Time,
		Written:         o.GetCreationTimestamp().Time,
	}
	for key, value := range o.GetAnnotations() {
		if key == corev1.LastAppliedConfigAnnotation {
			continue
		}
		if m.Annotations == nil {
			m.Annotations = map[string]string{}
		}
		m.Annotations[key] = value
	}
	if deleted := o.GetDeletionTimestamp(); deleted != nil {
		m.Deleted = deleted.Time
	}
	for _, entry := range o.GetManagedFields() {
		if entry.Subresource == "status" {
			continue
		}
		wrote := func(field []byte) bool {
			return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), field)
		}
		writer := Writer{
			Name: entry.Manager, Marks: wrote(marksField), Spec: wrote(specField),
			Finalizers: len(m.Finalizers) > 0 && wrote(finalizersField), Converter: kind == CRD && wrote(converterField),
		}
		if entry.Time != nil {
			writer.Time = entry.Time.Time
		}
		if m.Writers = append(m.Writers, writer); writer.Time.After(m.Written) {
			m.Written = writer.Time
		}
	}
	return m
}

// Terminating reports whether the object's deletion has begun.
func (m Meta) Terminating() bool {
	return !m.Deleted.IsZero()
}

// WrittenBy reports whether a field manager owns a field of the object.
func (m Meta) WrittenBy(fieldManager string) bool {
	return slices.ContainsFunc(m.Writers, func(w Writer) bool { return w.Name == fieldManager })
}

// OwnerRef names the object that an owner reference points to, if that owner is namespaced. For a cluster-scoped
// owner, clear the namespace.
func (m Meta) OwnerRef(owner metav1.OwnerReference) Ref {
	return NewRef(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), m.Namespace, owner.Name)
}

// OutsideFinalizers returns the finalizers that need a controller other than Kubernetes' own protection and
// collection. The load balancer's is one: Kubernetes names it, but a cloud's controller serves it.
func (m Meta) OutsideFinalizers() []string {
	return slices.DeleteFunc(slices.Clone(m.Finalizers), BuiltInFinalizer)
}

// builtInFinalizers are those that kube-apiserver and kube-controller-manager serve, from the source of Kubernetes 1.37.
var builtInFinalizers = []string{
	metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents, string(corev1.FinalizerKubernetes),
	"batch.kubernetes.io/job-tracking",
	"customresourcecleanup.apiextensions.k8s.io",
	"kubernetes.io/pv-controller",
	"kubernetes.io/pv-protection",
	"kubernetes.io/pvc-protection",
	"kubernetes.io/vac-protection",
	"networking.k8s.io/service-cidr-finalizer",
	"resource.kubernetes.io/delete-protection",
	"scheduling.k8s.io/podgroup-protection",
}

// BuiltInFinalizer reports whether the control plane itself serves the finalizer. The prefix kubernetes.io/ is reserved,
// so it also covers those of later versions.
func BuiltInFinalizer(name string) bool {
	return slices.Contains(builtInFinalizers, name) || strings.HasPrefix(name, "kubernetes.io/")
}

// MadeByKubernetes reports whether the control plane makes this object by itself, so that nobody would miss it.
func (m Meta) MadeByKubernetes() bool {
	switch {
	case m.Is(ServiceAccount):
		return m.Name == "default"
	case m.Is(ConfigMap):
		return m.Name == "kube-root-ca.crt"
	case m.Is(Secret):
		return m.Annotations[corev1.ServiceAccountNameKey] == "default"
	case m.Is(EndpointSlice):
		return len(m.Owners) > 0
	}
	return m.Is(Endpoints)
}
