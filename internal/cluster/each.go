package cluster

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Each calls work for every item, [Parallelism] at a time, and goes on through errors. It returns them by index.
// Once the context ends, the items not yet begun get its error.
func Each[T any](ctx context.Context, items []T, work func(i int, item T) error) []error {
	return EachUpTo(ctx, Parallelism, items, work)
}

// EachUpTo is [Each] with another bound.
func EachUpTo[T any](ctx context.Context, atOnce int, items []T, work func(i int, item T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, item := range items {
		group.Go(func() error {
			if errs[i] = ctx.Err(); errs[i] == nil {
				errs[i] = work(i, item)
			}
			return nil
		})
	}
	_ = group.Wait() // No worker returns an error.
	return errs
}

// FirstError returns the first error that is not nil.
func FirstError(errs []error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
