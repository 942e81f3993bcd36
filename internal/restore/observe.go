package restore

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// seen is the cluster, as far as it bears on a restore.
type seen struct {
	apis *cluster.APIs
	// live lacks what does not exist, and what is unread.
	live   map[object.Ref]*unstructured.Unstructured
	unread map[object.Ref]error
	// records are the live ones of each release that the backup has to do with.
	records map[object.Ref][]history.Record
	// listing has the live owners of Helm releases, and saved those of the backup.
	listing owners.Listing
	saved   map[object.Ref]manager.Owner
	// unreadable are the backup's records that Helm cannot read. Only those that it matters for are tried.
	unreadable map[object.Ref]bool
	// pods are by namespace.
	pods map[string][]corev1.Pod
	// sets are the backup's StatefulSets that exist, and that delete claims when they are scaled down.
	sets []inventory.ScalingSet
	// changed says, of some objects, in what they are not made as they were saved.
	changed map[object.Ref]finding.Finding
	// spelledOut has the old risk of each owner whose changed setting was no default, so that its manifest has it.
	spelledOut map[object.Ref]string
}

func observe(ctx context.Context, c cluster.Reader, apis *cluster.APIs, request Request, objects []*saved) (*seen, error) {
	s := &seen{
		apis: apis, live: map[object.Ref]*unstructured.Unstructured{}, unread: map[object.Ref]error{}, records: map[object.Ref][]history.Record{},
		saved: map[object.Ref]manager.Owner{}, unreadable: map[object.Ref]bool{},
		changed: map[object.Ref]finding.Finding{}, spelledOut: map[object.Ref]string{},
	}
	wanted, releases := map[object.Ref]bool{}, map[object.Ref]bool{}
	for _, f := range request.Files {
		wanted[f.Added] = true
	}
	future := afterRestore{c, map[object.Ref]*saved{}}
	for _, o := range objects {
		future.byRef[o.Ref] = o
		wanted[o.Ref], wanted[o.volume], wanted[object.NewRef(object.Namespace, "", o.Namespace)] = true, true, true
		if o.Is(object.Volume) {
			wanted[claimOf(o.Whole())] = true
		}
		for _, unit := range o.units() {
			releases[unit] = true
		}
	}
	refs := slices.DeleteFunc(slices.Collect(maps.Keys(wanted)), func(ref object.Ref) bool { return ref.Name == "" })
	found, errs := cluster.Several(ctx, c, refs, func(_ int, u *unstructured.Unstructured) (*unstructured.Unstructured, error) { return u, nil })
	for i, err := range errs {
		switch ref, forbidden := refs[i], apierrors.IsForbidden(err); {
		case err == nil:
			s.live[ref] = found[i]
		case cluster.Absent(err):
		// A tenant may read neither, and a custom kind may need a converter or an API server that is in the backup.
		case forbidden && ref.Is(object.Volume, object.Namespace), !forbidden && ref.IsCustom() && ctx.Err() == nil:
			s.unread[ref] = err
		default:
			return nil, err
		}
	}
	for _, o := range objects {
		if owners.Is(o.Ref) {
			owner, err := s.readOwner(ctx, future, o)
			if err != nil {
				return nil, err
			}
			s.saved[o.Ref], releases[owner.Release()] = owner, true
		}
	}
	if err := cmp.Or(s.readPods(ctx, c, objects), s.readSets(ctx, c, objects)); err != nil {
		return nil, err
	}
	maps.DeleteFunc(releases, func(ref object.Ref, _ bool) bool { return !ref.Is(object.Release) })
	return s, s.readReleases(ctx, c, releases, objects)
}

func (s *seen) readReleases(ctx context.Context, c cluster.Reader, releases map[object.Ref]bool, objects []*saved) error {
	namespaces := map[string]bool{}
	for ref := range releases {
		namespaces[ref.Namespace] = true
	}
	if len(namespaces) == 0 {
		return nil
	}
	sorted := slices.Sorted(maps.Keys(namespaces))
	indexes := make([][]history.Release, len(sorted))
	if err := cluster.FirstError(cluster.Each(ctx, sorted, func(i int, namespace string) (err error) {
		if indexes[i], err = history.Index(ctx, c, history.AnyDriver, namespace); apierrors.IsForbidden(err) {
			indexes[i], err = history.Index(ctx, c, history.Secrets, namespace)
		}
		return err
	})); err != nil {
		return err
	}
	for _, release := range slices.Concat(indexes...) {
		if releases[release.Ref()] {
			s.records[release.Ref()] = append(s.records[release.Ref()], release.Records...)
		}
	}
	for _, o := range objects {
		if history.IsRecord(o.meta) && s.live[o.Ref] == nil && len(s.records[releaseOf(o.meta)]) > 0 {
			record, err := history.FromObject(ctx, o.Whole())
			s.unreadable[o.Ref] = err == nil && record.Payload == nil
		}
	}
	if s.listing = owners.List(ctx, c, "", sorted...); !apierrors.IsForbidden(s.listing.Err()) {
		return s.listing.Err()
	}
	return nil
}

func releaseOf(record object.Meta) object.Ref {
	return object.NewRef(object.Release, record.Namespace, record.Labels["name"])
}

// claimOf names the claim that a volume is bound to, was bound to, or is reserved for.
func claimOf(volume *unstructured.Unstructured) object.Ref {
	return object.NewRef(object.Claim, text(volume, "spec", "claimRef", "namespace"), text(volume, "spec", "claimRef", "name"))
}
