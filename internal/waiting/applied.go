package waiting

import (
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/wait"
)

// addApplied makes a wait for an owner's deletion cover all that the owner has applied itself.
func (w *run) addApplied(ref object.Ref) {
	if w.Condition == wait.Deleted && owners.GitOpsOf(ref) != nil {
		w.addReleaseName(ref)
	}
}

// addNested adds the units that are deleted with the owners of a unit. Those that their manager leaves are not.
func (w *run) addNested(nested []manager.Owner) {
	for _, o := range nested {
		switch {
		case o.Sync.Leaves != "":
		case o.GitOps() != nil:
			w.addReleaseName(o.Ref)
		case o.Remote:
			w.elsewhere[o.Ref] = true
		default:
			w.addReleaseName(o.Release()).driver = o.Driver
		}
	}
}

// viewApplied goes by the owner as it was last seen, since it can vanish before its objects do.
func (w *run) viewApplied(s *snapshot.Snapshot, r *waitedRelease) releaseView {
	switch live, err := owners.Read(s, r.Ref); {
	case err == nil:
		r.owner = &live
	case !cluster.Absent(err):
		return releaseView{err: err}
	case r.owner == nil:
		r.owner = new(owners.GitOpsOf(r.Ref).Vanished(r.Ref))
	}
	if r.owner.Remote {
		w.elsewhere[r.Ref] = true
		return releaseView{}
	}
	now, err := r.owner.Manager.Unit(s, r.owner)
	if err != nil {
		return releaseView{err: err}
	}
	v := releaseView{unit: r.unitOf(now)}
	v.left = inventory.Of(s, v.unit, w.operation(r))
	for _, member := range v.left.With(inventory.Member) {
		if !owners.Is(member.Ref) {
			continue
		}
		if o, err := owners.Read(s, member.Ref); err == nil {
			v.nested = append(v.nested, o)
		} else if !cluster.Absent(err) {
			v.err = err
		}
	}
	return v
}

func gatherApplied(s *snapshot.Snapshot, r *waitedRelease, v releaseView, set *objectSet) {
	if r.unit = v.unit; v.unit == nil {
		return
	}
	gatherRemains(s, r, v.left, set)
	// Its manager can apply more for as long as the owner exists.
	if _, err := owners.Read(s, r.Ref); err == nil {
		set.add(byName(r.Ref))
		set.unsettled = true
	}
}
