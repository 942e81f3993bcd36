package manager

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// Addon is the kind for which k3s applies a server's manifests folder.
var Addon = schema.GroupKind{Group: "k3s.cattle.io", Kind: "Addon"}

// Parent is something that made an owner, and would make it again.
type Parent struct {
	object.Ref
	// UID is known only of a controlling owner.
	UID types.UID
	// Reason follows the parent's name in a sentence, such as "applies it from its source".
	Reason string
	// Rewrites is whether it also undoes every edit of the owner, so that no hold lasts while it exists.
	Rewrites bool
}

// ParentsOf returns the parents that an object's metadata names. Some may be gone. The owners of a
// [GitOps] manager are not among them.
func ParentsOf(m object.Meta) []Parent {
	var parents []Parent
	if ref := Applier(m); ref.Is(Addon) {
		parents = append(parents, Parent{Ref: ref, Reason: "applies it from a server's manifests folder"})
	}
	for _, owner := range m.Owners {
		if owner.Controller != nil && *owner.Controller {
			parents = append(parents, Parent{Ref: m.OwnerRef(owner), UID: owner.UID, Reason: "controls it"})
		}
	}
	if marks, ok := m.Marks(); ok {
		ref := object.Origin(object.HelmRelease, m.Labels)
		if ref.Name == "" {
			ref = object.NewRef(object.Release, marks.Namespace, marks.Name)
		}
		parents = append(parents, Parent{Ref: ref, Reason: "has it in its chart"})
	}
	return parents
}

// Applier returns the object for which one of k3s's controllers applied this one. Its name is empty if there is none.
func Applier(m object.Meta) object.Ref {
	const prefix = "objectset.rio.cattle.io/owner-"
	apiVersion, kind, _ := strings.Cut(m.Annotations[prefix+"gvk"], ", Kind=")
	groupKind := schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind()
	return object.NewRef(groupKind, m.Annotations[prefix+"namespace"], m.Annotations[prefix+"name"])
}
