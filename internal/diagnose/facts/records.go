package facts

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// shelf is a place where records are kept. An empty namespace means all.
type shelf struct {
	namespace string
	driver    history.Driver
}

// Releases returns the releases of a namespace, or of all if it is empty, from their records' metadata alone.
// A search that may end in "there is none" needs [history.AnyDriver], since a manager ignores the user's HELM_DRIVER.
func (s *Facts) Releases(namespace string, driver history.Driver) ([]history.Release, error) {
	for _, kind := range driver.Kinds() {
		if s.Blind(snapshot.Scope{Kind: kind, Namespace: namespace}) != nil {
			return s.indexReleases(namespace, driver)
		}
	}
	return snapshot.Derive(s.Snapshot, shelf{namespace, driver}, func() []history.Release {
		var metas []object.Meta
		for _, kind := range driver.Kinds() {
			records := Where(s.OfKind(kind), func(m *object.Meta) bool {
				return history.IsRecord(*m) && (namespace == "" || m.Namespace == namespace)
			})
			metas = slices.Grow(metas, len(records))
			for _, m := range records {
				metas = append(metas, *m)
			}
		}
		return history.Group(metas)
	}), nil
}

func (s *Facts) indexReleases(namespace string, driver history.Driver) ([]history.Release, error) {
	releases, err := snapshot.Ask(s.Snapshot, shelf{namespace, driver}, func(ctx context.Context, c cluster.Reader) ([]history.Release, error) {
		return history.Index(ctx, c, driver, namespace)
	})
	what := "Helm's records"
	if namespace != "" {
		what += " in " + namespace
	}
	s.Unseen(what, err)
	return releases, err
}

// Outline returns the outline of a release's newest record, if that is deployed. The namespace is that of the scan.
func (s *Facts) Outline(release history.Release, namespace string) (history.Outline, bool) {
	newest := release.Newest()
	if newest.LabelStatus() != history.Deployed {
		return history.Outline{}, false
	}
	byUID, err := snapshot.Ask(s.Snapshot, snapshot.Scope{Kind: newest.GroupKind(), Namespace: namespace}, func(ctx context.Context, c cluster.Reader) (map[types.UID]history.Outline, error) {
		outlines, err := history.Outlines(ctx, c, newest.GroupKind(), namespace)
		byUID := make(map[types.UID]history.Outline, len(outlines))
		for _, outline := range outlines {
			byUID[outline.UID] = *outline
		}
		return byUID, err
	})
	outline, found := byUID[newest.UID]
	s.Unseen("the content of Helm's records", err)
	s.Unseen(release.Ref().String(), outline.Err)
	return outline, found && outline.Err == nil
}

// Load returns a release with its payloads. One with no record is no error.
func (s *Facts) Load(ref object.Ref, driver history.Driver) (history.Release, error) {
	return s.loadBy(ref, driver, release.Loader(s.Snapshot, ref, driver))
}

// Fill is load for a release that is known to have no records but those indexed.
func (s *Facts) Fill(indexed history.Release, driver history.Driver) (history.Release, error) {
	return s.loadBy(indexed.Ref(), driver, func(ctx context.Context, c cluster.Reader) (history.Release, error) {
		return history.Fill(ctx, c, driver, indexed)
	})
}

func (s *Facts) loadBy(ref object.Ref, driver history.Driver, read func(context.Context, cluster.Reader) (history.Release, error)) (history.Release, error) {
	type stored struct {
		object.Ref
		history.Driver
	}
	release, err := snapshot.Ask(s.Snapshot, stored{ref, driver}, read)
	s.Unseen(ref.String(), err)
	release.Name, release.StorageNamespace = ref.Name, ref.Namespace
	return release, err
}

// ReleaseOf finds the release that some marks name, in whichever namespace and by whichever driver it is stored.
// If it has no record and there is no error, it is confirmed to have none anywhere.
func (s *Facts) ReleaseOf(marks object.Marks) (history.Release, error) {
	home := object.NewRef(object.Release, marks.Namespace, marks.Name)
	release, err := s.Load(home, history.AnyDriver)
	if err != nil || len(release.Records) > 0 && release.Marks() == marks {
		return release, err
	}
	all, err := s.Releases("", history.AnyDriver)
	byName := snapshot.Derive(s.Snapshot, "", func() map[string][]history.Release {
		return IndexBy(all, func(r history.Release) string { return r.Name })
	})
	for _, namesake := range Where(byName[marks.Name], func(r history.Release) bool { return r.Ref() != home }) {
		other, failed := s.Load(namesake.Ref(), history.AnyDriver)
		if failed == nil && len(other.Records) > 0 && other.Marks() == marks {
			return other, nil
		}
		err = errors.Join(err, failed)
	}
	return history.Release{Name: marks.Name, StorageNamespace: marks.Namespace}, err
}

// OwnerListing returns the owners of the whole cluster or, where that is forbidden, of the given namespace.
func (s *Facts) OwnerListing(fallback string) (owners.Listing, error) {
	list := func(namespace string) (owners.Listing, error) {
		return snapshot.Ask(s.Snapshot, namespace, func(ctx context.Context, c cluster.Reader) (owners.Listing, error) {
			listing := owners.List(ctx, c, namespace)
			return listing, listing.Err()
		})
	}
	listing, err := list("")
	for _, unseen := range listing.Unseen {
		s.unseenKind(unseen.Kind, "", unseen.Err)
	}
	if apierrors.IsForbidden(err) && fallback != "" {
		listing, _ = list(fallback)
	}
	return listing, err
}
