package owners

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Listing is the owners that could be seen, and where there may be more.
type Listing struct {
	// Owners are sorted by kind, namespace and name.
	Owners []manager.Owner
	Unseen []Unseen

	byRelease map[object.Ref][]int
	marks     map[object.Marks]bool
}

// NewListing returns the listing of some owners, which it sorts.
func NewListing(owners []manager.Owner, unseen ...Unseen) Listing {
	slices.SortFunc(owners, func(a, b manager.Owner) int { return object.Compare(a.Ref, b.Ref) })
	l := Listing{Owners: owners, Unseen: unseen, byRelease: map[object.Ref][]int{}, marks: map[object.Marks]bool{}}
	for i, o := range owners {
		if !o.Remote {
			l.byRelease[o.Release()], l.marks[o.Marks()] = append(l.byRelease[o.Release()], i), true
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
	var l Listing
	for _, kind := range Kinds[T]() {
		if err := l.add(ctx, c, match, kind, namespace); namespace == "" && apierrors.IsForbidden(err) {
			for _, namespace := range slices.Compact(slices.Sorted(slices.Values(fallback))) {
				_ = l.add(ctx, c, match, kind, namespace) // It is noted as unseen.
			}
		}
	}
	return NewListing(l.Owners, l.Unseen...)
}

func (l *Listing) add(ctx context.Context, c cluster.Reader, match func(manager.Owner) bool, kind schema.GroupKind, namespace string) error {
	query := cluster.Query{Kind: kind, Namespace: namespace}
	once := &listsOnce{Reader: c, pages: map[string]*unstructured.UnstructuredList{}, errs: map[string]error{}}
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

// listsOnce makes one request of each list that a manager needs in order to parse many owners.
type listsOnce struct {
	cluster.Reader
	pages map[string]*unstructured.UnstructuredList
	errs  map[string]error
}

func (l *listsOnce) ListPage(ctx context.Context, kind cluster.Kind, namespace string, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	key := fmt.Sprint(kind.GroupKind, "/", namespace, "/", options.LabelSelector, "/", options.Continue)
	if _, made := l.pages[key]; !made || cluster.MayPass(l.errs[key]) {
		l.pages[key], l.errs[key] = l.Reader.ListPage(ctx, kind, namespace, options)
	}
	return l.pages[key], l.errs[key]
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
	for _, i := range l.byRelease[release] {
		owner, refs = l.Owners[i], append(refs, l.Owners[i].Ref)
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

// Successor returns an owner that has taken the release of another. With an error there may be one unseen.
func Successor(ctx context.Context, c cluster.Reader, o manager.Owner) (successor manager.Owner, found bool, err error) {
	listing := ListWhere[manager.Helm](ctx, c, func(other manager.Owner) bool { return other.Supplants(o) }, "")
	if len(listing.Owners) == 0 {
		return manager.Owner{}, false, listing.Err()
	}
	return listing.Owners[0], true, nil
}
