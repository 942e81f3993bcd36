package teardown

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// Request says what to tear down.
type Request struct {
	// Targets are objects, and releases as refs of the kind [object.Release].
	Targets []object.Ref
	// ReleaseOf, if set, is one more target: the release of this owner, in the client's cluster. The owner itself is
	// neither read nor touched.
	ReleaseOf *manager.Owner
	Options   Options

	// uids pins targets to the objects that an earlier round saw, and gone holds the owners that it deleted.
	uids map[object.Ref]types.UID
	gone map[types.UID]bool
	// vanished are owners that have gone before their release was confirmed gone.
	vanished []*manager.Owner
}

// manyNamespaces is the number above which one list of the whole cluster is cheaper than one of each.
const manyNamespaces = 3

// observer reads a snapshot.
type observer struct {
	*Snapshot
	// listing is nil until an owner is looked for.
	listing *owners.Listing
	// considered are the objects and releases that have been looked at as the possible start of a unit.
	considered map[object.Ref]bool
}

// Observe reads all that a plan for the request rests on. It reads what the cascade so far reaches, works the
// cascade out again, and ends when that reaches nothing new.
func Observe(ctx context.Context, c *cluster.Client, request Request) (*Snapshot, error) {
	apis, err := c.APIs(ctx)
	if err != nil {
		return nil, err
	}
	o := &observer{Snapshot: newSnapshot(inventory.NewWorld(apis), request.Options), considered: map[object.Ref]bool{}}
	o.client, o.request = c, request
	maps.Copy(o.gone, request.gone)
	if err := o.readTargets(ctx); err != nil {
		return nil, err
	}
	for {
		reached := reach(o.Snapshot)
		more := o.readAround(ctx, reached)
		if !more {
			if more, err = o.findUnits(ctx, reached); err != nil {
				return nil, err
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, fmt.Errorf("reading the cluster: %w", err)
		}
		if !more {
			o.dropEmptyTargets()
			o.checkOwners(ctx, reached)
			return o.Snapshot, o.readDetails(ctx, reached)
		}
	}
}

func (o *observer) readTargets(ctx context.Context) error {
	if owner := o.request.ReleaseOf; owner != nil {
		if err := o.addUnit(ctx, &Unit{origin: owner}); err != nil {
			return err
		}
	}
	for _, owner := range o.request.vanished {
		if err := o.addVanished(ctx, owner); err != nil {
			return err
		}
	}
	for _, ref := range o.request.Targets {
		if o.Options.InstancesOnly && !ref.Is(object.CRD) {
			return fmt.Errorf("--instances-only is for CRDs, and %s is not one", ref)
		}
		if ref.Is(object.Release) {
			if err := o.addRelease(ctx, ref, o.Options.Driver, &Unit{}); err != nil {
				return err
			}
		}
	}
	objects := slices.DeleteFunc(slices.Clone(o.request.Targets), func(ref object.Ref) bool { return ref.Is(object.Release) })
	o.world.FetchObjects(ctx, o.client, objects)
	for _, ref := range objects {
		m, err := o.world.Lookup(ref)
		uid, pinned := o.request.uids[ref]
		switch {
		case inventory.Absent(err) || err == nil && pinned && m.UID != uid:
			o.Missing = append(o.Missing, ref)
		case err != nil:
			return err
		case owners.Is(ref):
			if err := o.addOwner(ctx, ref, &Unit{}); err != nil {
				return err
			}
		default:
			o.objects = append(o.objects, ref)
		}
	}
	return nil
}

// readAround reads what the cascade may reach next, and reports whether any of it was new.
func (o *observer) readAround(ctx context.Context, c *cascade) bool {
	var wanted []object.Ref
	for _, u := range o.units {
		for _, named := range u.named {
			wanted = append(wanted, named.Ref)
		}
		if u.Owner != nil {
			wanted = append(wanted, u.Owner.Belongings...)
		}
	}
	namespaces, wide := c.extent(wanted)
	var scopes []inventory.Scope
	more := false
	if wide {
		// An object in any namespace can depend on a cluster-scoped one.
		more = o.world.Fetch(ctx, o.client, o.world.Everything()...)
	} else if len(o.units) > 0 {
		scopes = o.world.Marked()
	}
	if slices.ContainsFunc(wanted, object.Ref.IsCustom) {
		scopes = append(scopes, inventory.Scope{Kind: object.CRD})
	}
	for _, namespace := range namespaces {
		scopes = append(scopes, o.world.Namespace(namespace)...)
	}
	more = o.world.Fetch(ctx, o.client, scopes...) || more
	more = o.world.FetchObjects(ctx, o.client, append(wanted, c.otherOwners()...)) || more
	more = o.readDefinitions(ctx, c) || more
	return o.readSets(ctx, c) || more
}

// extent returns the namespaces that the teardown touches, and whether it needs a view of the whole cluster.
func (c *cascade) extent(wanted []object.Ref) (namespaces []string, wide bool) {
	seen := map[string]bool{}
	for _, ref := range slices.Concat(wanted, refs(c.order), refs(c.emptied)) {
		seen[ref.Namespace] = true
	}
	for _, u := range c.units {
		if !u.elsewhere() {
			seen[u.Release.StorageNamespace], seen[u.marks.Namespace] = true, true
		}
	}
	for name := range c.namespaces {
		seen[name] = true
	}
	wide = seen[""] || len(seen) > manyNamespaces
	delete(seen, "")
	return slices.Sorted(maps.Keys(seen)), wide
}

// otherOwners returns the owners that decide whether a dependent goes, where it has several or is marked.
func (c *cascade) otherOwners() []object.Ref {
	var owners []object.Ref
	add := func(m *object.Meta) {
		for _, owner := range m.Owners {
			if ref, ok := inventory.OwnerOf(c.world.APIs, m, owner); ok {
				owners = append(owners, ref)
			}
		}
	}
	for _, item := range c.order {
		for _, dependent := range c.world.Dependents(item.UID) {
			if len(dependent.Owners) > 1 {
				add(dependent)
			}
		}
	}
	for _, u := range c.units {
		for _, m := range c.world.MarkedBy(u.marks) {
			add(m)
		}
	}
	return owners
}

// dropEmptyTargets moves a release of which nothing at all was found to the missing.
func (o *observer) dropEmptyTargets() {
	o.units = slices.DeleteFunc(o.units, func(u *Unit) bool {
		empty := u.Owner == nil && len(u.Release.Records) == 0 && len(o.world.MarkedBy(u.marks)) == 0
		if empty && slices.Contains(o.request.Targets, u.Release.Ref()) {
			o.Missing = append(o.Missing, u.Release.Ref())
		}
		return empty
	})
}

// readAll fills in the answers that a map lacks, in parallel, and reports whether it lacked any.
func readAll[K comparable, V any](ctx context.Context, into map[K]lookup[V], keys []K, read func(K) (V, error)) bool {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key K) bool { _, ok := into[key]; return ok })
	values := make([]V, len(keys))
	errs := cluster.Each(ctx, keys, func(i int, key K) (err error) {
		values[i], err = read(key)
		return err
	})
	for i, key := range keys {
		if errors.Is(errs[i], cluster.ErrAbsent) {
			errs[i] = nil // It went since it was listed, and the zero value says so.
		}
		into[key] = lookup[V]{values[i], errs[i]}
	}
	return len(keys) > 0
}
