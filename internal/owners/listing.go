package owners

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Listing is the owners that could be seen, and where there may be more.
type Listing struct {
	// Owners are sorted by kind, namespace and name.
	Owners []manager.Owner
	Unseen []Unseen

	// byName is by the name of the release alone.
	byName map[string][]int
	marks  map[object.Marks]bool
}

// NewListing returns the listing of some owners, which it sorts.
func NewListing(owners []manager.Owner, unseen ...Unseen) Listing {
	slices.SortFunc(owners, func(a, b manager.Owner) int { return object.Compare(a.Ref, b.Ref) })
	l := Listing{Owners: owners, Unseen: unseen, byName: map[string][]int{}, marks: map[object.Marks]bool{}}
	for i, o := range owners {
		if l.byName[o.Release().Name] = append(l.byName[o.Release().Name], i); !o.Remote {
			l.marks[o.Marks()] = true
		}
	}
	return l
}

// Unseen is a list that failed. An empty Namespace means the list of the whole cluster.
type Unseen struct {
	Kind      schema.GroupKind
	Namespace string
	Err       error
}

// Err joins the errors of the lists that failed. It is nil if the listing is complete, and counts as Forbidden only
// if nothing else went wrong.
func (l Listing) Err() error {
	var forbidden, others []error
	for _, unseen := range l.Unseen {
		if apierrors.IsForbidden(unseen.Err) {
			forbidden = append(forbidden, unseen.Err)
		} else {
			others = append(others, unseen.Err)
		}
	}
	return cmp.Or(errors.Join(others...), errors.Join(forbidden...))
}

// List returns the owners of Helm releases in a namespace, or of all if it is empty. A manager whose CRD is absent has none.
// If listing the whole cluster is forbidden, that is noted as unseen and the fallback namespaces are listed instead.
func List(ctx context.Context, c cluster.Reader, namespace string, fallback ...string) Listing {
	return ListWhere[manager.Helm](ctx, c, func(manager.Owner) bool { return true }, namespace, fallback...)
}

// ListWhere is [List] for one sort of manager. It keeps in memory only the owners that match.
func ListWhere[T manager.Manager](ctx context.Context, c cluster.Reader, match func(manager.Owner) bool, namespace string, fallback ...string) Listing {
	return listEach(Kinds[T](), func(l *Listing, kind schema.GroupKind) {
		if err := l.add(ctx, c, match, kind, namespace); namespace == "" && apierrors.IsForbidden(err) {
			for _, namespace := range slices.Compact(slices.Sorted(slices.Values(fallback))) {
				_ = l.add(ctx, c, match, kind, namespace) // It is noted as unseen.
			}
		}
	})
}

// ListHeld returns the owners of any kind that unmoor may hold, and that match. Of all others it reads only the metadata.
func ListHeld(ctx context.Context, c *cluster.Client, match func(manager.Owner) bool) Listing {
	return listEach(Kinds[manager.Manager](), func(l *Listing, kind schema.GroupKind) {
		held, err := c.ListMetaWhere(ctx, cluster.Query{Kind: kind}, func(m object.Meta) bool { return hold.MayBeMarked(ManagerOf(m.Ref), m) })
		refs, once := make([]object.Ref, len(held)), cluster.ListingOnce(c)
		for i, m := range held {
			refs[i] = m.Ref
		}
		read, errs := cluster.Several(ctx, c, refs, func(_ int, u *unstructured.Unstructured) (*manager.Owner, error) {
			o, err := Parse(ctx, once, u)
			if err != nil || !match(o) {
				return nil, err
			}
			return &o, nil
		})
		for _, o := range read {
			if o != nil {
				l.Owners = append(l.Owners, *o)
			}
		}
		if err = cmp.Or(slices.DeleteFunc(append(errs, err), cluster.Absent)...); err != nil {
			l.Unseen = []Unseen{{Kind: kind, Err: err}}
		}
	})
}

// listEach lists some kinds side by side.
func listEach(kinds []schema.GroupKind, list func(*Listing, schema.GroupKind)) Listing {
	var all Listing
	var work sync.WaitGroup
	parts := make([]Listing, len(kinds))
	for i, kind := range kinds {
		work.Go(func() { list(&parts[i], kind) })
	}
	work.Wait()
	for _, part := range parts {
		all.Owners, all.Unseen = append(all.Owners, part.Owners...), append(all.Unseen, part.Unseen...)
	}
	return NewListing(all.Owners, all.Unseen...)
}

func (l *Listing) add(ctx context.Context, c cluster.Reader, match func(manager.Owner) bool, kind schema.GroupKind, namespace string) error {
	query := cluster.Query{Kind: kind, Namespace: namespace}
	once := cluster.ListingOnce(c) // A manager may need the same list for each of its owners.
	found, err := cluster.Collect(ctx, c, query, func(u *unstructured.Unstructured) (manager.Owner, bool, error) {
		o, err := Parse(ctx, once, u)
		return o, match(o), err
	})
	if err != nil && !errors.Is(err, cluster.ErrNotServed) {
		l.Unseen = append(l.Unseen, Unseen{Kind: kind, Namespace: namespace, Err: err})
	}
	l.Owners = append(l.Owners, found...)
	return err
}

// SeveralError means that more than one owner names a release, so that no one manager's rules apply to it.
type SeveralError struct {
	Release object.Ref
	Owners  []object.Ref
}

func (e *SeveralError) Error() string {
	names := make([]string, len(e.Owners))
	for i, owner := range e.Owners {
		names[i] = owner.String()
	}
	return fmt.Sprintf("%s has %d owners: %s", e.Release, len(names), strings.Join(names, ", "))
}

// Of returns the owner of a release of the local cluster, if the listing has one. The error is a [SeveralError].
func (l Listing) Of(release object.Ref) (owner manager.Owner, found bool, err error) {
	var refs []object.Ref
	for _, i := range l.byName[release.Name] {
		if o := &l.Owners[i]; !o.Remote && o.Release() == release {
			owner, refs = *o, append(refs, o.Ref)
		}
	}
	if len(refs) > 1 {
		return manager.Owner{}, false, &SeveralError{Release: release, Owners: refs}
	}
	return owner, len(refs) == 1, nil
}

// Installs reports whether an owner in the listing puts these marks on objects of the local cluster.
func (l Listing) Installs(marks object.Marks) bool {
	return l.marks[marks]
}

// Successor returns an owner in the listing that has taken the release of another.
func (l Listing) Successor(o manager.Owner) (manager.Owner, bool) {
	for _, i := range l.byName[o.Release().Name] {
		if l.Owners[i].Supplants(o) {
			return l.Owners[i], true
		}
	}
	return manager.Owner{}, false
}

// Successor returns an owner that has taken the release of another. With an error there may be one unseen.
func Successor(ctx context.Context, c cluster.Reader, o manager.Owner) (successor manager.Owner, found bool, err error) {
	listing := ListWhere[manager.Helm](ctx, c, func(other manager.Owner) bool { return other.Supplants(o) }, "")
	if len(listing.Owners) == 0 {
		return manager.Owner{}, false, listing.Err()
	}
	return listing.Owners[0], true, nil
}
