package cluster

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	attempts   = 5
	firstPause = 50 * time.Millisecond
)

// retry repeats a request that failed for a passing reason.
// Repeating a write is safe because each carries a precondition: one that had landed comes back as a conflict.
func retry(ctx context.Context, request func() error) error {
	pause := firstPause
	for attempt := 1; ; attempt++ {
		err := request()
		if err == nil || attempt == attempts || ctx.Err() != nil || !passing(err) || ctx.Value(noRetries{}) != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(wait.Jitter(pause, 0.2)):
		}
		pause *= 2
	}
}

func passing(err error) bool {
	if _, told := apierrors.SuggestsClientDelay(err); told && apierrors.IsTooManyRequests(err) {
		return false // client-go has already waited and tried again ten times.
	}
	var network *net.OpError
	return apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) || apierrors.IsUnexpectedServerError(err) && code(err) >= 500 ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, &network) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) || cutStream(err)
}

// Each calls work for every item, [Parallelism] at a time, and goes on through errors. It returns them by index.
// Once the context ends, the items not yet begun get its error.
func Each[T any](ctx context.Context, items []T, work func(i int, item T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(Parallelism)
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
