package diagnose

import (
	"context"
	"errors"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// releases returns the releases of a namespace, or of all if it is empty, from their records' metadata alone.
func (s *snapshot) releases(namespace string) ([]history.Release, error) {
	var metas []object.Meta
	for _, kind := range s.Driver.Kinds() {
		if s.world.Blind(inventory.Scope{Kind: kind, Namespace: namespace}) != nil {
			return s.indexReleases(namespace)
		}
	}
	return derive(s, namespace, func() []history.Release {
		for _, kind := range s.Driver.Kinds() {
			for _, m := range s.world.OfKind(kind) {
				if history.IsRecord(*m) && (namespace == "" || m.Namespace == namespace) {
					metas = append(metas, *m)
				}
			}
		}
		return history.Group(metas)
	}), nil
}

func (s *snapshot) indexReleases(namespace string) ([]history.Release, error) {
	releases, err := ask(s, namespace, func(ctx context.Context, c *cluster.Client) ([]history.Release, error) {
		return history.Index(ctx, c, s.Driver, namespace)
	})
	what := "Helm's records"
	if namespace != "" {
		what += " in " + namespace
	}
	s.unseen(what, err)
	return releases, err
}

// load returns a release with its payloads. One with no record is no error.
func (s *snapshot) load(ref object.Ref, driver history.Driver) (history.Release, error) {
	type stored struct {
		object.Ref
		history.Driver
	}
	release, err := ask(s, stored{ref, driver}, func(ctx context.Context, c *cluster.Client) (history.Release, error) {
		return history.Load(ctx, c, driver, ref.Namespace, ref.Name)
	})
	s.unseen(ref.String(), err)
	release.Name, release.StorageNamespace = ref.Name, ref.Namespace
	return release, err
}

// releaseOf finds the release that some marks name, in whichever namespace and by whichever driver it is stored.
// If it has no record and there is no error, it is confirmed to have none anywhere.
func (s *snapshot) releaseOf(marks object.Marks) (history.Release, error) {
	home := object.NewRef(object.Release, marks.Namespace, marks.Name)
	release, err := s.load(home, history.AnyDriver)
	if err != nil || len(release.Records) > 0 && release.Marks() == marks {
		return release, err
	}
	all, err := s.releases("")
	for _, namesake := range where(all, func(r history.Release) bool { return r.Name == marks.Name && r.Ref() != home }) {
		other, failed := s.load(namesake.Ref(), history.AnyDriver)
		if failed == nil && len(other.Records) > 0 && other.Marks() == marks {
			return other, nil
		}
		err = errors.Join(err, failed)
	}
	return history.Release{Name: marks.Name, StorageNamespace: marks.Namespace}, err
}

// owners returns the owners of the whole cluster or, where that is forbidden, of the given namespace.
func (s *snapshot) owners(fallback string) (owners.Listing, error) {
	list := func(namespace string) (owners.Listing, error) {
		return ask(s, namespace, func(ctx context.Context, c *cluster.Client) (owners.Listing, error) {
			listing := owners.List(ctx, c, namespace)
			return listing, listing.Err()
		})
	}
	listing, err := list("")
	for _, unseen := range listing.Unseen {
		s.unseenKind(unseen.Kind, "", unseen.Err)
	}
	if forbidden(err) && fallback != "" {
		listing, _ = list(fallback)
	}
	return listing, err
}
