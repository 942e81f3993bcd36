package release

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// name identifies one history.
type name struct {
	object.Ref
	driver history.Driver
}

// History returns all records of a release. A release with none is not an error.
func History(s *snapshot.Snapshot, ref object.Ref, driver history.Driver) (history.Release, error) {
	return snapshot.Ask(s, name{ref, driver}, Loader(s, ref, driver))
}

// Loader returns the cheapest way to read all records of a release.
func Loader(s *snapshot.Snapshot, ref object.Ref, driver history.Driver) func(context.Context, cluster.Reader) (history.Release, error) {
	indexed, _ := amongMany(s, ref, driver.Kinds())
	return func(ctx context.Context, c cluster.Reader) (history.Release, error) {
		if len(indexed) == 1 {
			return history.Fill(ctx, c, driver, indexed[0])
		}
		return history.Load(ctx, c, driver, ref.Namespace, ref.Name)
	}
}

// Many is the number of releases from which their records are read by name. For each list, the API server goes through
// every Secret of the namespace.
const Many = 4

// AwaitsIndex lists the records of each namespace that has many of some releases, so that those can then be read by
// name. It reports whether such a list has yet to be made.
func AwaitsIndex(s *snapshot.Snapshot, releases []object.Ref) (pending bool) {
	counts := map[string]int{}
	for _, ref := range releases {
		if counts[ref.Namespace]++; counts[ref.Namespace] != Many {
			continue
		}
		for _, kind := range history.AnyDriver.Kinds() {
			err := s.ListOne(snapshot.Scope{Kind: kind, Namespace: ref.Namespace, Labels: history.Selector})
			pending = pending || errors.Is(err, snapshot.ErrPending)
		}
	}
	return pending
}

// amongMany returns a release's records of each of some kinds, if the snapshot has those of many releases beside it.
func amongMany(s *snapshot.Snapshot, ref object.Ref, kinds []schema.GroupKind) (found []history.Release, known bool) {
	if slices.ContainsFunc(kinds, func(kind schema.GroupKind) bool {
		return s.Blind(snapshot.Scope{Kind: kind, Namespace: ref.Namespace, Labels: history.Selector}) != nil
	}) {
		return nil, false
	}
	byName := snapshot.Derive(s, ref.Namespace, func() map[string][]history.Release {
		var records []object.Meta
		for _, m := range s.InNamespace(ref.Namespace) {
			if history.IsRecord(*m) {
				records = append(records, *m)
			}
		}
		byName := map[string][]history.Release{}
		for _, release := range history.Group(records) {
			byName[release.Name] = append(byName[release.Name], release)
		}
		return byName
	})
	if len(byName) < Many {
		return nil, false
	}
	return slices.DeleteFunc(slices.Clone(byName[ref.Name]), func(r history.Release) bool { return !slices.Contains(kinds, r.Newest().GroupKind()) }), true
}

// twinsOf returns the records of the same name under the other driver. A user who may not list those could not have
// written them.
func twinsOf(s *snapshot.Snapshot, ref object.Ref, driver history.Driver) []object.Meta {
	var twins []object.Meta
	for _, kind := range history.AnyDriver.Kinds() {
		if slices.Contains(driver.Kinds(), kind) {
			continue
		}
		if indexed, known := amongMany(s, ref, []schema.GroupKind{kind}); !known || len(indexed) > 0 {
			found, _ := listRecords(s, cluster.Query{Kind: kind, Namespace: ref.Namespace, Labels: selectorOf(ref.Name)})
			twins = append(twins, found...)
		}
	}
	return twins
}

func selectorOf(release string) string {
	return history.Selector + ",name=" + release
}

func listRecords(s *snapshot.Snapshot, query cluster.Query) ([]object.Meta, error) {
	return snapshot.Ask(s, query, func(ctx context.Context, c cluster.Reader) ([]object.Meta, error) { return c.ListMeta(ctx, query) })
}

// StoredElsewhere finds the records of a release that has none where its marks say, as Flux allows.
func StoredElsewhere(s *snapshot.Snapshot, marks object.Marks) (history.Release, bool, error) {
	var records []object.Meta
	for _, kind := range history.AnyDriver.Kinds() {
		found, err := listRecords(s, cluster.Query{Kind: kind, Labels: selectorOf(marks.Name)})
		if err != nil && !errors.Is(err, snapshot.ErrPending) {
			// A user who cannot look everywhere has only their own namespace to answer for.
			found, _ = listRecords(s, cluster.Query{Kind: kind, Namespace: marks.Namespace, Labels: selectorOf(marks.Name)})
		}
		records = append(records, found...)
	}
	// Each tenant can have a release of this name, so all are asked for in one round.
	var unread error
	for _, release := range history.Group(records) {
		switch target, err := readTarget(s, release.Newest().Ref); {
		case errors.Is(err, cluster.ErrAbsent), errors.Is(err, history.ErrTooLarge):
		case err != nil:
			unread = cmp.Or(unread, err)
		case unread == nil && (string(target) == marks.Namespace || release.Newest().Namespace == marks.Namespace):
			return release, true, nil
		}
	}
	return history.Release{}, false, unread
}

// targetNamespace is where a record says that its release is installed. It is empty if the record has no payload.
type targetNamespace string

func readTarget(s *snapshot.Snapshot, ref object.Ref) (targetNamespace, error) {
	return snapshot.Ask(s, ref, func(ctx context.Context, c cluster.Reader) (targetNamespace, error) {
		record, err := history.Read(ctx, c, ref)
		if err != nil || record.Payload == nil {
			return "", err
		}
		return targetNamespace(record.Payload.Namespace), nil
	})
}
