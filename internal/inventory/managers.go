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

// otherManager returns the sign of a recognized manager of the whole unit: on its records or its owner, or on its
// objects. With a record, a sign on only some of the objects means that the manager has taken those over.
func (j *judge) otherManager() manager.Sign {
	sign := j.u.OtherManager
	if j.u.Origin != nil {
		sign = cmp.Or(sign, manager.Recognize(&j.u.Origin.Meta))
	}
	var signs []manager.Sign
	for _, m := range Marked(j.s, j.u) {
		if len(m.Owners) == 0 && !m.MadeByKubernetes() && j.u.Store.Copier(m) == "" {
			signs = append(signs, manager.Recognize(m))
		}
	}
	if j.u.Recorded && slices.Contains(signs, manager.Sign{}) {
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
