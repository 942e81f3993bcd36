package cascade

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// lead is a sign that a unit is in the cascade.
type lead struct {
	key object.Ref
	add func()
}

// followLeads adds the units that a cascade has reached, and reports whether there were any. It takes the surest kind
// of lead first, since what seems foreign may turn out to be part of a unit that is not.
func (f *finder) followLeads(c *Cascade) bool {
	linkParents(f.units)
	for _, find := range []func(*Cascade) []lead{
		func(c *Cascade) []lead { return f.reachedOwners(c, false) },
		func(c *Cascade) []lead { return f.reachedOwners(c, true) },
		f.reachedRecords, f.outsideOwners, f.reachedMarks,
	} {
		found := false
		for _, l := range find(c) {
			if !f.considered[l.key] {
				f.considered[l.key], found = true, true
				l.add()
			}
		}
		if found || f.s.Pending() {
			return true
		}
	}
	return false
}

func (f *finder) reachedOwners(c *Cascade, foreign bool) []lead {
	var leads []lead
	for _, item := range c.Items {
		if !owners.Is(item.Ref) || item.Reason == AsOwner || item.Foreign != foreign {
			continue
		}
		u := Unit{Via: item.Via, Foreign: foreign, Parent: item.Unit}
		if item.Via == (object.Ref{}) && item.Unit != nil {
			u.Via = item.Unit.Ref()
		}
		leads = append(leads, lead{item.Ref, func() { f.addOwner(item.Ref, u) }})
	}
	return leads
}

func (f *finder) reachedRecords(c *Cascade) []lead {
	var leads []lead
	for _, item := range c.Items {
		if item.Reason != InNamespace && item.Reason != AsDependent || !history.IsRecord(*item.Meta) {
			continue
		}
		id, driver := object.NewRef(object.Release, item.Namespace, item.Labels["name"]), history.Secrets
		if item.Is(object.ConfigMap) {
			driver = history.ConfigMaps
		}
		leads = append(leads, lead{
			object.Ref{Group: string(driver), Namespace: id.Namespace, Name: id.Name},
			func() { f.addRelease(id, driver, Unit{Via: item.Via, Foreign: item.Foreign, Parent: item.Unit}) },
		})
	}
	return leads
}

// outsideOwners finds the owners that would be left with a broken unit: those that install into a namespace that is
// deleted, and those that depend on an owner that is.
func (f *finder) outsideOwners(c *Cascade) []lead {
	if len(c.Namespaces) == 0 && !slices.ContainsFunc(f.units, func(u *Unit) bool { return u.Owner != nil }) {
		return nil
	}
	var leads []lead
	listing, _ := f.owners()
	for _, owner := range slices.Concat(listing.Owners, owners.GitOpsListing(f.s).Owners) {
		u := Unit{Foreign: true}
		for _, dependency := range owner.DependsOn {
			// One that is being deleted under a fence is from an earlier attempt, and still needs finishing.
			if c.At(dependency) != nil && (!owner.Terminating() || hold.Fenced(owner.Meta)) {
				u.Via = dependency
			}
		}
		// An owner that applies objects itself often has more than this namespace, so the plan refuses it instead.
		for _, name := range []string{owner.StorageNamespace, owner.TargetNamespace} {
			if namespace := c.Namespaces[name]; namespace != nil && !owner.Remote && owner.Helm() != nil {
				u.Via, u.Parent = namespace.Ref, namespace.Unit
			}
		}
		itself := f.request.UnitOf != nil && f.request.UnitOf.UID == owner.UID
		if c.Item(owner.UID) == nil && u.Via != (object.Ref{}) && !itself {
			leads = append(leads, lead{owner.Ref, func() { f.addOwned(&owner, u) }})
		}
	}
	return leads
}

// reachedMarks finds the releases of a namespace that have lost their records, as happens once it is terminating.
func (f *finder) reachedMarks(c *Cascade) []lead {
	if len(c.Namespaces) == 0 {
		return nil
	}
	known := map[object.Marks]bool{}
	for _, u := range f.units {
		known[u.Marks] = true
	}
	var leads []lead
	for _, m := range f.s.All() {
		marks, marked := m.Marks()
		if namespace := c.Namespaces[marks.Namespace]; marked && namespace != nil && !known[marks] && len(m.Owners) == 0 && history.ValidName(marks.Name) {
			leads = append(leads, lead{
				object.NewRef(object.Release, marks.Namespace, marks.Name),
				func() {
					f.addByMarks(marks, Unit{Via: namespace.Ref, Foreign: namespace.Reason != AsTarget, Parent: namespace.Unit})
				},
			})
		}
	}
	return leads
}

// linkParents nests each owner in the unit that made it, where both were found side by side.
func linkParents(units []*Unit) {
	byMarks, byMember := map[object.Marks]*Unit{}, map[types.UID]*Unit{}
	for _, u := range units {
		byMarks[u.Marks] = u
		for _, o := range u.Inventory.Objects {
			if u.GitOps() != nil && owners.Is(o.Ref) && (o.Verdict == inventory.Member || o.Ground == inventory.LeftByManager) {
				byMember[o.UID] = u
			}
		}
	}
	for _, u := range units {
		if u.Owner == nil {
			continue
		}
		parent := byMember[u.Owner.UID]
		if marks, ok := u.Owner.Meta.Marks(); ok && parent == nil {
			parent = byMarks[marks]
		}
		if parent != nil && parent != u && !parent.within(u) {
			u.Parent = parent
		}
	}
}
