package cascade

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Cascade is everything that is deleted when the targets are, and what was considered and stays.
type Cascade struct {
	Request
	// Missing are the targets that do not exist.
	Missing []object.Ref
	Units   []*Unit
	// Items are in the order in which they were reached.
	Items []*Item
	// Volumes are deleted by their provisioners once their claims are gone. They are waited for, and are not among Items.
	Volumes []*Item
	// Remains is whether something is left of a target that is missing, which shows that it was not misspelt.
	Remains bool
	// Namespaces and Kinds are those whose whole contents are deleted, each with its Namespace or CRD.
	Namespaces map[string]*Item
	Kinds      map[schema.GroupKind]*Item
	// Emptied are the CRDs of --instances-only. They are not items.
	Emptied []*Item
	Staying map[types.UID]inventory.Object

	// Contested are the units that an owner outside the cascade would install again, with all their owners.
	Contested map[object.Ref][]object.Ref
	// UnseenOwners are the lists of owners that failed.
	UnseenOwners []owners.Unseen

	byUID map[types.UID]*Item
	byRef map[object.Ref]*Item
}

// Of returns the cascade of a request. While the snapshot has reads pending, it is only a part of it.
func Of(s *snapshot.Snapshot, request Request) (*Cascade, error) {
	f := &finder{s: s, request: request, considered: map[object.Ref]bool{}, contested: map[object.Ref][]object.Ref{}}
	objects := f.findTargets()
	for {
		takeInventories(s, request.Options, f.units)
		c := reach(s, request, f.units, objects, f.missing)
		s.List(c.Extent(s)...)
		if f.err != nil || s.Pending() || !f.followLeads(c) {
			c.Missing, c.Contested, c.UnseenOwners = f.missing, f.contested, f.listing.Unseen
			c.dropEmptyUnits()
			return c, f.err
		}
	}
}

// takeInventories gives each unit its inventory. One that it has already stands, unless more units could change it.
func takeInventories(s *snapshot.Snapshot, options Options, units []*Unit) {
	together := make(map[object.Ref]bool, len(units))
	for _, u := range units {
		together[u.ID], together[u.Ref()] = !u.Elsewhere() && u.Leave == "", !u.Elsewhere() && u.Leave == ""
	}
	for _, u := range units {
		if u.Elsewhere() || u.Inventory.Unit != nil && len(u.Inventory.With(inventory.Lookalike))+len(u.Inventory.With(inventory.Anothers)) == 0 {
			continue
		}
		u.Operation = inventory.Operation{Data: options.data(), Hooks: inventory.AllHookObjects, CRDs: options.DeleteCRDs, With: together, Leave: u.Leave}
		if u.HookChoice(options) == NoHooks {
			u.Operation.Hooks = inventory.HomeHookObjects
		}
		u.Inventory = inventory.Of(s, u.Unit, u.Operation)
	}
}

// manyNamespaces is the number above which one list of the whole cluster is cheaper than one of each.
const manyNamespaces = 3

// Extent returns the scopes in which a dependent of the cascade can be.
func (c *Cascade) Extent(s *snapshot.Snapshot) []snapshot.Scope {
	touched := map[string]bool{}
	for _, item := range slices.Concat(c.Items, c.Emptied) {
		touched[item.Namespace] = true
	}
	for _, u := range c.Units {
		for _, entry := range u.Entries {
			touched[entry.Namespace] = true
		}
		for _, namespace := range u.Namespaces {
			touched[namespace] = true
		}
		if !u.Elsewhere() {
			touched[u.ID.Namespace], touched[u.Marks.Namespace] = true, true
		}
	}
	for name := range c.Namespaces {
		touched[name] = true
	}
	var scopes []snapshot.Scope
	// An object in any namespace can depend on a cluster-scoped one.
	if touched[""] || len(touched) > manyNamespaces {
		scopes = s.Everything()
	}
	// A user who may not list the whole cluster can still list these.
	for namespace := range touched {
		if namespace != "" {
			scopes = append(scopes, s.Namespace(namespace)...)
		}
	}
	return scopes
}

// dropEmptyUnits drops each unit of which nothing at all is left, and for certain.
func (c *Cascade) dropEmptyUnits() {
	c.Units = slices.DeleteFunc(slices.Clone(c.Units), func(u *Unit) bool {
		found := slices.ContainsFunc(u.Inventory.Objects, func(o inventory.Object) bool { return o.Ground != inventory.RecordCopy })
		blind := slices.ContainsFunc(slices.Collect(maps.Keys(u.Inventory.Blind)), func(kind schema.GroupKind) bool { return !c.Options.Ignores(kind.Group) })
		empty := u.Owner == nil && len(u.Records) == 0 && !found && !blind
		if empty && slices.Contains(c.Targets, u.ID) {
			c.Missing = append(c.Missing, u.ID)
		}
		return empty
	})
}

// Item returns the item with a UID, or nil.
func (c *Cascade) Item(uid types.UID) *Item { return c.byUID[uid] }

// At returns the item with a name, or nil.
func (c *Cascade) At(ref object.Ref) *Item { return c.byRef[ref] }

// Where returns the items that match.
func (c *Cascade) Where(match func(*Item) bool) []*Item {
	var items []*Item
	for _, item := range c.Items {
		if match(item) {
			items = append(items, item)
		}
	}
	return items
}

// OfKind returns the items of some kinds.
func (c *Cascade) OfKind(kinds ...schema.GroupKind) []*Item {
	return c.Where(func(item *Item) bool { return item.Is(kinds...) })
}

// OwnersOf returns the items that own an object.
func (c *Cascade) OwnersOf(m *object.Meta) []*Item {
	var found []*Item
	for _, owner := range m.Owners {
		if item := c.byUID[owner.UID]; item != nil {
			found = append(found, item)
		}
	}
	return found
}

// InTarget reports whether an item is in a namespace, or of a CRD, that the user named.
func (c *Cascade) InTarget(item *Item) bool {
	namespace, crd := c.Namespaces[item.Namespace], c.Kinds[item.GroupKind()]
	return namespace != nil && namespace.Reason == AsTarget || crd != nil && crd.Reason == AsTarget
}

// SortedStaying returns the objects that stay, in order of their names.
func (c *Cascade) SortedStaying() []inventory.Object {
	return slices.SortedFunc(maps.Values(c.Staying), func(a, b inventory.Object) int { return object.Compare(a.Ref, b.Ref) })
}

// Refs returns the names of some items.
func Refs(items []*Item) []object.Ref {
	all := make([]object.Ref, len(items))
	for i, item := range items {
		all[i] = item.Ref
	}
	return all
}
