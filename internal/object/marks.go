package object

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The labels and annotations that Helm puts on, or reads from, the objects of a release.
const (
	ManagedByLabel             = "app.kubernetes.io/managed-by"
	ReleaseNameAnnotation      = "meta.helm.sh/release-name"
	ReleaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
	ResourcePolicyAnnotation   = "helm.sh/resource-policy"
	HookAnnotation             = "helm.sh/hook"

	// KeptAnnotation is on an object that a teardown left for the sake of data, and on the entry of a record to which
	// it gave the keep policy.
	KeptAnnotation = "unmoor.dev/kept"
	// ClaimedAnnotation is on a claim or a volume that is deleted in a teardown. It names the unit as NAMESPACE/NAME, or
	// another target as KIND/NAMESPACE/NAME, and ties the two together once what was between them is gone.
	ClaimedAnnotation = "unmoor.dev/claimed-by"

	// RescueAnnotation is on the volume of a deleted claim until its new claim is bound. It holds that claim.
	RescueAnnotation = "unmoor.dev/rescue"
	// ForgottenLabel is on the objects of a unit that unmoor forget has left, with [Marks.Digest]. An annotation would
	// change a Deployment's generation.
	ForgottenLabel = "unmoor.dev/forgotten"
	// InstanceLabel is where charts, by convention, put the release's name. Pods have it, and have no marks.
	InstanceLabel = "app.kubernetes.io/instance"

	// MarkedSelector selects every object that Helm has marked, of any release.
	MarkedSelector = ManagedByLabel + "=Helm"
)

// Marks name the release that an object belongs to. Namespace is the release's own, which under Flux need not be
// the one that stores its records.
type Marks struct {
	Name      string
	Namespace string
	// Kind is set for the marks of an owner that applies its objects itself, such as a Kustomization. They name that owner.
	Kind string
}

// String returns "namespace/name", after the kind if there is one.
func (m Marks) String() string {
	return strings.TrimSpace(m.Kind + " " + m.Namespace + "/" + m.Name)
}

// Digest stands for the marks in the value of a label.
func (m Marks) Digest() string {
	sum := sha256.Sum256([]byte(m.String()))
	return hex.EncodeToString(sum[:8])
}

// Marks returns the object's ownership marks. Like Helm, it needs the label and both annotations.
// Controllers copy marks to what they make (a Deployment's reach its ReplicaSets), so a marked object that has an
// owner need not be in any manifest.
func (m Meta) Marks() (Marks, bool) {
	marks := Marks{Name: m.Annotations[ReleaseNameAnnotation], Namespace: m.Annotations[ReleaseNamespaceAnnotation]}
	if m.Labels[ManagedByLabel] != "Helm" || marks.Name == "" || marks.Namespace == "" {
		return Marks{}, false
	}
	return marks, true
}

// MarkedBy reports whether the object's marks name the given release.
func (m Meta) MarkedBy(release Marks) bool {
	marks, ok := m.Marks()
	return ok && marks == release
}

// Origin names the object of a kind, such as a HelmRelease, for which Flux applied the object with these labels. Each
// of Flux's controllers labels under its own group. The name is empty if there is none.
func Origin(kind schema.GroupKind, labels map[string]string) Ref {
	return NewRef(kind, labels[kind.Group+"/namespace"], labels[kind.Group+"/name"])
}

// IsHook reports whether the object was made from a Helm hook. Helm puts no marks on hooks.
func (m Meta) IsHook() bool {
	return m.Annotations[HookAnnotation] != ""
}

// Keep reports whether annotations carry Helm's keep policy.
func Keep(annotations map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(annotations[ResourcePolicyAnnotation]), "keep")
}

// Instance returns the release that the object's labels name by convention, if any.
func (m Meta) Instance() string {
	return cmp.Or(m.Labels[InstanceLabel], m.Labels["release"])
}
