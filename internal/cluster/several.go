package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// listFrom is how many objects of one kind and namespace are worth a list.
	listFrom = 8
	// listedForOneRead is how many listed objects cost about as much as one read.
	listedForOneRead = 5
)

// Several reads whole objects, and returns by index what convert makes of each. The error of one that does not exist
// wraps [ErrAbsent] or [ErrNotServed]. It lists where that is cheaper, and its cost follows the objects that were
// asked for, however many others are beside them. convert is called from several goroutines.
func Several[T any](ctx context.Context, c Reader, refs []object.Ref, convert func(i int, u *unstructured.Unstructured) (T, error)) ([]T, []error) {
	found, errs := make([]T, len(refs)), make([]error, len(refs))
	take := func(i int, u *unstructured.Unstructured) { found[i], errs[i] = convert(i, u) }
	// Each batch sets all its errors, so it has to run also when the context has ended.
	Each(context.WithoutCancel(ctx), batch(refs), func(_ int, indexes []int) error {
		left := make(map[string]int, len(indexes))
		for _, i := range indexes {
			left[refs[i].Name] = i
		}
		if len(left) >= listFrom {
			if err := takeListed(ctx, c, refs[indexes[0]], left, take); err != nil {
				for _, i := range left {
					errs[i] = err
				}
				return nil
			}
		}
		indexes = slices.Sorted(maps.Values(left))
		for n, err := range Each(ctx, indexes, func(_, i int) error {
			u, err := c.GetObject(ctx, refs[i])
			if err == nil {
				take(i, u)
			}
			return err
		}) {
			if err != nil {
				errs[indexes[n]] = err
			}
		}
		return nil
	})
	return found, errs
}

// takeListed lists a kind in a namespace, and deletes from wanted the names that it finds. The error is about the names
// that are left. Without one, they are to be read one by one.
func takeListed(ctx context.Context, c Reader, scope object.Ref, wanted map[string]int, take func(int, *unstructured.Unstructured)) error {
	kind, err := c.Kind(ctx, scope.GroupKind())
	if err != nil {
		return err
	}
	// A page is converted while the next is on its way.
	var converting sync.WaitGroup
	defer converting.Wait()
	for options := (metav1.ListOptions{}); len(wanted) > 0; {
		options.Limit = int64(min(len(wanted)*listedForOneRead, objectPage))
		var page *unstructured.UnstructuredList
		switch err := sendThrough(ctx, c, false, func(ctx context.Context) (err error) {
			page, err = c.ListPage(ctx, kind, scope.Namespace, options)
			return err
		}); {
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.IsForbidden(err):
			return nil
		case err != nil:
			return fmt.Errorf("listing %s: %w", kind.FullName(), err)
		}
		taken := map[int]*unstructured.Unstructured{}
		for n := range page.Items {
			u := &page.Items[n]
			if i, ok := wanted[u.GetName()]; ok {
				taken[i] = u
				delete(wanted, u.GetName())
			}
		}
		converting.Wait()
		converting.Go(func() {
			for i, u := range taken {
				take(i, u)
			}
		})
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return ErrAbsent
		}
		if rest := page.GetRemainingItemCount(); rest != nil && *rest > int64(len(wanted)*listedForOneRead) {
			return nil
		}
	}
	return nil
}

// batch groups the indexes of objects that one list may serve.
func batch(refs []object.Ref) (batches [][]int) {
	byScope := map[object.Ref][]int{}
	for i, ref := range refs {
		ref.Name = ""
		byScope[ref] = append(byScope[ref], i)
	}
	for _, scope := range slices.SortedFunc(maps.Keys(byScope), object.Compare) {
		if indexes := byScope[scope]; len(indexes) >= listFrom {
			batches = append(batches, indexes)
		} else {
			batches = slices.AppendSeq(batches, slices.Chunk(indexes, 1))
		}
	}
	return batches
}
