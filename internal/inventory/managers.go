package inventory

import (
	"cmp"
	"fmt"
	"slices"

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
	if u.Recorded && slices.Contains(signs, manager.Sign{}) {
		return sign
	}
	return cmp.Or(sign, cmp.Or(signs...))
}

// appliedByOther says which other manager applies an object now, if one does. A live manager outranks stale marks.
func (j *judge) appliedByOther(entry *manager.Entry, m *object.Meta) string {
	if sign := manager.Recognize(m); sign.Found() && sign.Manager != j.OtherManager.Manager {
		return fmt.Sprintf("Managed by %s: %s", sign.Manager, sign.Evidence)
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
