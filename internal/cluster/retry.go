package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	attempts   = 5
	firstPause = 50 * time.Millisecond
)

// ErrNoAnswer means that one request outlasted the limit that [WithPatience] set.
var ErrNoAnswer = errors.New("no answer")

type (
	noRetries struct{}
	patience  struct{}
)

// WithoutRetries returns a context under which a request is sent once, for callers to whom its failure is the answer.
func WithoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, noRetries{}, true)
}

// WithPatience returns a context under which each request, with its retries, has a limit of its own. An API that
// hangs then costs that much, while a long list whose pages keep coming is not cut short. The shortest limit counts.
func WithPatience(ctx context.Context, limit time.Duration) context.Context {
	if outer, ok := ctx.Value(patience{}).(time.Duration); ok {
		limit = min(limit, outer)
	}
	return context.WithValue(ctx, patience{}, limit)
}

// Send makes one request, with retries and within the context's patience. The client's own methods all do.
func Send(ctx context.Context, request func(context.Context) error) error {
	limit, limited := ctx.Value(patience{}).(time.Duration)
	if !limited {
		return retry(ctx, request)
	}
	own, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := retry(own, request)
	if err != nil && own.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w in %s", ErrNoAnswer, limit)
	}
	return err
}

// retry repeats a request that failed for a passing reason.
// Repeating a write is safe because each carries a precondition: one that had landed comes back as a conflict.
func retry(ctx context.Context, request func(context.Context) error) error {
	pause := firstPause
	for attempt := 1; ; attempt++ {
		err := request(ctx)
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
