package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// listFrom is how many objects of one kind and namespace make a list cheaper than a read of each.
const listFrom = 8

// Several reads whole objects in few requests, and returns by index what convert makes of each. The error of one that
// does not exist wraps [ErrAbsent] or [ErrNotServed].
func Several[T any](ctx context.Context, c Reader, refs []object.Ref, convert func(i int, u *unstructured.Unstructured) (T, error)) ([]T, []error) {
	found, errs := make([]T, len(refs)), make([]error, len(refs))
	batches := batch(refs)
	for b, err := range Each(ctx, batches, func(_ int, batch []int) error {
		first := refs[batch[0]]
		if len(batch) == 1 {
			u, err := c.GetObject(ctx, first)
			if err == nil {
				found[batch[0]], err = convert(batch[0], u)
			}
			return err
		}
		byName := make(map[string]int, len(batch))
		for _, i := range batch {
			byName[refs[i].Name], errs[i] = i, ErrAbsent
		}
		_, err := Collect(ctx, c, Query{Kind: first.GroupKind(), Namespace: first.Namespace}, func(u *unstructured.Unstructured) (struct{}, bool, error) {
			if i, wanted := byName[u.GetName()]; wanted {
				found[i], errs[i] = convert(i, u)
			}
			return struct{}{}, false, nil
		})
		return err
	}) {
		for _, i := range batches[b] {
			errs[i] = cmp.Or(err, errs[i])
		}
	}
	return found, errs
}

// batch groups the indexes of objects that one list serves.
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
