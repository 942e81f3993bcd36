package run

import (
	"context"
	"maps"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// manyUnits is the number from which one list of all records is cheaper than a list for each unit.
const manyUnits = 4

type liveRecords struct {
	records []object.Meta
	err     error
}

// sameRecords fails if a unit has a record that the plan does not know.
func (r *run) sameRecords(ctx context.Context, units ...*cascade.Unit) error {
	if len(units) == 0 {
		return nil
	}
	live, _ := r.records.do(units, func(units []*cascade.Unit) (map[*cascade.Unit]liveRecords, error) {
		return r.readRecords(ctx, units), nil
	})
	for _, u := range units {
		for _, m := range live[u].records {
			if r.plan.Item(m.UID) == nil && r.plan.Staying[m.UID].Meta == nil {
				return &manager.ChangedError{Object: u.ID, How: "has a new revision"}
			}
		}
		if err := live[u].err; err != nil {
			return err
		}
	}
	return nil
}

func (r *run) readRecords(ctx context.Context, units []*cascade.Unit) map[*cascade.Unit]liveRecords {
	byNamespace := map[string][]*cascade.Unit{}
	for _, u := range units {
		if u.ID.Is(object.Release) {
			byNamespace[u.ID.Namespace] = append(byNamespace[u.ID.Namespace], u)
		}
	}
	if len(byNamespace) >= manyUnits && len(units)*manyUnits >= len(r.plan.Units) && r.plan.Seen.Blind(snapshot.Scope{Kind: object.Secret}) == nil {
		byNamespace = map[string][]*cascade.Unit{"": slices.Concat(slices.Collect(maps.Values(byNamespace))...)}
	}
	live := make(map[*cascade.Unit]liveRecords, len(units))
	cluster.Each(ctx, slices.Collect(maps.Keys(byNamespace)), func(_ int, namespace string) error {
		if len(byNamespace[namespace]) < 2 {
			return nil
		}
		releases, err := history.Index(ctx, r.client, history.AnyDriver, namespace)
		if err != nil {
			return err // Each is then read by itself, which knows what a user may be forbidden.
		}
		byID := map[object.Ref][]object.Meta{}
		for _, release := range releases {
			for _, record := range release.Records {
				byID[release.Ref()] = append(byID[release.Ref()], record.Meta)
			}
		}
		r.locked(func() {
			for _, u := range byNamespace[namespace] {
				live[u] = liveRecords{records: byID[u.ID]}
			}
		})
		return nil
	})
	rest := slices.DeleteFunc(slices.Clone(units), func(u *cascade.Unit) bool { _, read := live[u]; return read })
	found := make([][]object.Meta, len(rest))
	for i, err := range cluster.Each(ctx, rest, func(i int, u *cascade.Unit) (err error) {
		found[i], err = u.Store.ReadRecords(ctx, r.client)
		return err
	}) {
		live[rest[i]] = liveRecords{found[i], err}
	}
	return live
}
