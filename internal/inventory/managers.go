package inventory

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// OtherManager returns the sign of a recognized manager of a whole unit: on its records or its owner, or on its marked
// objects. With a record, a sign on only some of the objects means that the manager has taken those over.
func OtherManager(u *manager.Unit, marked []*object.Meta) manager.Sign {
	sign := u.OtherManager
	if u.Origin != nil {
		sign = cmp.Or(sign, manager.Recognize(&u.Origin.Meta))
	}
	var signs []manager.Sign
	for _, m := range marked {
		if _, copied := u.Store.Copier(m); len(m.Owners) == 0 && !m.MadeByKubernetes() && !copied {
			signs = append(signs, manager.Recognize(m))
		}
	}
	if (u.Recorded || u.GitOps() != nil) && slices.Contains(signs, manager.Sign{}) {
		return sign
	}
	return cmp.Or(sign, cmp.Or(signs...))
}

// appliedByOther says which other manager applies an object now, if one does. A live manager outranks stale marks.
func (j *judge) appliedByOther(entry *manager.Entry, m *object.Meta) string {
	if sign := manager.Recognize(m); sign.Found() && sign.Manager != j.OtherManager.Manager {
		return fmt.Sprintf("Managed by %s: %s", sign.Manager, sign.Evidence)
	}
	for _, a := range owners.Appliers(j.s, m) {
		own := a.Ref == j.u.ID || a.Owner == nil && a.Name == j.u.ID.Name && a.Is(j.u.ID.GroupKind())
		if !own && !j.op.With[a.Ref] {
			return "Applied by " + a.String()
		}
	}
	if j.u.GitOps() != nil {
		return j.installedByHelm(entry, m)
	}
	// Two releases have the same marks if one stores its records in another namespace.
	signed := owners.Origin(m.Labels)
	if j.u.Origin != nil || !j.u.Recorded || signed.Name == "" || entry != nil && owners.Origin(entry.Meta().Labels) == signed {
		return ""
	}
	if _, err := j.s.Find(signed); cluster.Absent(err) {
		return ""
	}
	return "Applied for " + signed.String()
}

// installedByHelm is for an object of a unit that is no Helm release. Helm's marks are stale on what a live owner lists,
// unless a live owner of that release has signed it too.
func (j *judge) installedByHelm(entry *manager.Entry, m *object.Meta) string {
	marks, marked := m.Marks()
	signed := owners.Origin(m.Labels)
	if !marked || j.op.With[signed] || j.op.With[object.NewRef(object.Release, marks.Namespace, marks.Name)] {
		return ""
	}
	if signed.Name != "" {
		if _, err := j.s.Find(signed); !cluster.Absent(err) {
			return "Applied for " + signed.String()
		}
	}
	if entry == nil || entry.Source != manager.FromManifest {
		return "It has the marks of release " + marks.String()
	}
	return ""
}

// unreadAppliers returns the kinds of owner whose list failed in a way that may pass. One of them could have a member.
func (j *judge) unreadAppliers() map[schema.GroupKind]error {
	unread := map[schema.GroupKind]error{}
	if len(j.Objects) == 0 {
		return unread
	}
	for _, unseen := range owners.GitOpsListing(j.s).Unseen {
		if !Lasting(j.s, unseen.Kind, unseen.Err) {
			unread[unseen.Kind] = unseen.Err
		}
	}
	return unread
}
