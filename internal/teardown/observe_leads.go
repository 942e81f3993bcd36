package teardown

import (
	"context"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// lead is a sign that a release is in the cascade.
type lead struct {
	key  object.Ref
	unit Unit
	add  func(*Unit) error
}

// findUnits adds the releases that the cascade has reached, and reports whether there were any. It takes the surest
// kind of lead first, since what seems foreign may turn out to be part of a release that is not.
func (o *observer) findUnits(ctx context.Context, c *cascade) (bool, error) {
	o.linkParents()
	for _, find := range []func() []lead{
		func() []lead { return o.reachedOwners(ctx, c, false) },
		func() []lead { return o.reachedOwners(ctx, c, true) },
		func() []lead { return o.reachedRecords(ctx, c) },
		func() []lead { return o.outsideOwners(ctx, c) },
		func() []lead { return o.reachedMarks(ctx, c) },
	} {
		found := false
		for _, l := range find() {
			if o.considered[l.key] {
				continue
			}
			o.considered[l.key], found = true, true
			if err := l.add(&l.unit); err != nil {
				return false, err
			}
		}
		if found {
			return true, nil
		}
	}
	return false, nil
}

func (o *observer) reachedOwners(ctx context.Context, c *cascade, foreign bool) []lead {
	var leads []lead
	for _, item := range c.order {
		if !owners.Is(item.Ref) || item.Reason == AsOwner || item.Foreign != foreign {
			continue
		}
		u := Unit{Via: item.Via, Foreign: foreign, parent: item.unit}
		if item.Via == (object.Ref{}) && item.unit != nil {
			u.Via = item.unit.Ref()
		}
		leads = append(leads, lead{item.Ref, u, func(u *Unit) error { return o.addOwner(ctx, item.Ref, u) }})
	}
	return leads
}

func (o *observer) reachedRecords(ctx context.Context, c *cascade) []lead {
	var leads []lead
	for _, item := range c.order {
		if item.Reason != InNamespace && item.Reason != AsDependent || !history.IsRecord(*item.Meta) {
			continue
		}
		ref, driver := object.NewRef(object.Release, item.Namespace, item.Labels["name"]), history.Secrets
		if item.Is(object.ConfigMap) {
			driver = history.ConfigMaps
		}
		leads = append(leads, lead{
			object.Ref{Group: string(driver), Namespace: ref.Namespace, Name: ref.Name},
			Unit{Via: item.Via, Foreign: item.Foreign, parent: item.unit},
			func(u *Unit) error { return o.addRelease(ctx, ref, driver, u) },
		})
	}
	return leads
}

// outsideOwners finds the owners that would be left with a broken release: those that install into a namespace that
// goes, and those that depend on an owner that goes.
func (o *observer) outsideOwners(ctx context.Context, c *cascade) []lead {
	if len(c.namespaces) == 0 && !slices.ContainsFunc(o.units, func(u *Unit) bool { return u.Owner != nil }) {
		return nil
	}
	var leads []lead
	for _, owner := range o.owners(ctx).Owners {
		u := Unit{Foreign: true}
		for _, dependency := range owner.DependsOn {
			// One that is being deleted under a fence is from an earlier attempt, and still needs finishing.
			if c.itemAt(dependency) != nil && (!owner.Terminating() || hold.Fenced(owner.Meta)) {
				u.Via = dependency
			}
		}
		for _, name := range []string{owner.StorageNamespace, owner.TargetNamespace} {
			if namespace := c.namespaces[name]; namespace != nil && !owner.Remote {
				u.Via, u.parent = namespace.Ref, namespace.unit
			}
		}
		itself := o.request.ReleaseOf != nil && o.request.ReleaseOf.UID == owner.UID
		if c.items[owner.UID] == nil && u.Via != (object.Ref{}) && !itself {
			leads = append(leads, lead{owner.Ref, u, func(u *Unit) error { return o.addOwned(ctx, owner, u) }})
		}
	}
	return leads
}

// reachedMarks finds the releases of a namespace that have lost their records, as happens once it is terminating.
func (o *observer) reachedMarks(ctx context.Context, c *cascade) []lead {
	if len(c.namespaces) == 0 {
		return nil
	}
	known := map[object.Marks]bool{}
	for _, u := range o.units {
		known[u.marks] = true
	}
	var leads []lead
	for _, m := range o.world.All() {
		marks, marked := m.Marks()
		if namespace := c.namespaces[marks.Namespace]; marked && namespace != nil && !known[marks] && len(m.Owners) == 0 && history.ValidName(marks.Name) {
			leads = append(leads, lead{
				object.NewRef(object.Release, marks.Namespace, marks.Name),
				Unit{Via: namespace.Ref, Foreign: namespace.Reason != AsTarget, parent: namespace.unit},
				func(u *Unit) error { return o.addByMarks(ctx, marks, u) },
			})
		}
	}
	return leads
}

// linkParents nests each owner in the release whose chart made it, where both were found side by side.
func (o *observer) linkParents() {
	byMarks := map[object.Marks]*Unit{}
	for _, u := range o.units {
		byMarks[u.marks] = u
	}
	for _, u := range o.units {
		if u.Owner == nil {
			continue
		}
		if marks, ok := u.Owner.Meta.Marks(); ok && byMarks[marks] != nil && byMarks[marks] != u && !byMarks[marks].within(u) {
			u.parent = byMarks[marks]
		}
	}
}
