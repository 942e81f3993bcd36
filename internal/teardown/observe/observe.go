// Package observe holds the reads that a teardown's plan needs besides metadata. Each asks a snapshot for one fact, and
// gives it the means to read that fact. None writes, and none refuses.
package observe

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// Owners returns all owners or, for a user who may not list those, the owners in some namespaces.
func Owners(s *snapshot.Snapshot, fallback []string) (owners.Listing, error) {
	return snapshot.Ask(s, struct{}{}, func(ctx context.Context, c cluster.Reader) (owners.Listing, error) {
		return owners.List(ctx, c, "", fallback...), nil
	})
}

// LiveParents returns the parents that would make an owner again.
func LiveParents(s *snapshot.Snapshot, o *manager.Owner) ([]manager.Parent, error) {
	if len(o.Parents) == 0 {
		return nil, nil
	}
	return snapshot.Ask(s, o.UID, func(ctx context.Context, c cluster.Reader) ([]manager.Parent, error) {
		return owners.LiveParents(ctx, c, *o)
	})
}

// Provokes reports whether a write to an owner could make its manager uninstall.
func Provokes(s *snapshot.Snapshot, o *manager.Owner) bool {
	provokes, _ := snapshot.Ask(s, o.UID, func(ctx context.Context, c cluster.Reader) (*manager.ProvokesError, error) {
		var provokes *manager.ProvokesError
		errors.As(o.Manager.CheckWrite(ctx, c, *o), &provokes) // Any other error comes again when the hold is taken.
		return provokes, nil
	})
	return provokes != nil
}

// Writer returns the verdict on the Helm behind a pending release.
func Writer(s *snapshot.Snapshot, release history.Release) (writer.Verdict, error) {
	return snapshot.Ask(s, release.Newest().UID, func(ctx context.Context, c cluster.Reader) (writer.Verdict, error) {
		limits := writer.Limits{OlderThan: writer.DefaultOlderThan, HelmTimeout: writer.DefaultHelmTimeout}
		seen, err := writer.Observe(ctx, c, release, limits)
		return writer.Judge(seen, limits), err
	})
}

// Claim returns a claim, or nil if it has been deleted since it was listed.
func Claim(s *snapshot.Snapshot, ref object.Ref) (*corev1.PersistentVolumeClaim, error) {
	return ifExists[corev1.PersistentVolumeClaim](s, ref)
}

// Set returns a StatefulSet, as [Claim] does a claim.
func Set(s *snapshot.Snapshot, ref object.Ref) (*appsv1.StatefulSet, error) {
	return ifExists[appsv1.StatefulSet](s, ref)
}

func ifExists[T any](s *snapshot.Snapshot, ref object.Ref) (*T, error) {
	read, err := snapshot.Get[*T](s, ref)
	if errors.Is(err, cluster.ErrAbsent) {
		err = nil
	}
	return read, err
}

// LeaseHolders maps the Leases of a namespace, or of all if it is empty, to their holders' identities.
func LeaseHolders(s *snapshot.Snapshot, namespace string) (map[object.Ref]string, error) {
	return snapshot.Ask(s, snapshot.Scope{Kind: object.Lease, Namespace: namespace}, func(ctx context.Context, c cluster.Reader) (map[object.Ref]string, error) {
		leases, err := cluster.List[coordinationv1.Lease](ctx, c, cluster.Query{Kind: object.Lease, Namespace: namespace})
		holders := map[object.Ref]string{}
		for _, lease := range leases {
			if holder := lease.Spec.HolderIdentity; holder != nil {
				holders[object.NewRef(object.Lease, lease.Namespace, lease.Name)] = *holder
			}
		}
		return holders, err
	})
}

// Extensions returns the webhook configurations or APIServices of a kind that call a Service.
func Extensions(s *snapshot.Snapshot, kind schema.GroupKind) ([]snapshot.Extension, error) {
	return snapshot.Ask(s, kind, func(ctx context.Context, c cluster.Reader) ([]snapshot.Extension, error) {
		return cluster.Collect(ctx, c, cluster.Query{Kind: kind}, func(u *unstructured.Unstructured) (snapshot.Extension, bool, error) {
			extension, err := snapshot.NewExtension(u)
			return extension, len(extension.Services) > 0, err
		})
	})
}

// Dead reports whether an extension is known to have no backend.
func Dead(s *snapshot.Snapshot, extension snapshot.Extension) bool {
	type dead bool
	answer, _ := snapshot.Ask(s, extension.UID, func(ctx context.Context, c cluster.Reader) (dead, error) { return dead(extension.Dead(ctx, c)), nil })
	return bool(answer)
}
