package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// attempts is how often a request is sent when its failure may pass, but is as likely to last.
	attempts = 5
	// outageLimit is how long a request is sent again while the server is away or overloaded. With the last pause
	// it stays under a command's ten seconds for first contact, so that the error says why there was none.
	outageLimit = 8 * time.Second
)

var pauses = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.2, Cap: time.Second, Steps: math.MaxInt}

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
	if err != nil && code(err) == 0 && own.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w in %s", ErrNoAnswer, limit)
	}
	return err
}

// retry repeats a request that failed for a passing reason.
// Repeating a write is safe because each carries a precondition: one that had landed comes back as a conflict.
func retry(ctx context.Context, request func(context.Context) error) (err error) {
	if ctx.Value(noRetries{}) != nil {
		return request(ctx)
	}
	began, sent := time.Now(), 0
	// If the context ends in a pause, the request's last error says more than the context's.
	_ = pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (done bool, _ error) {
		err = request(ctx)
		sent++
		again := sent < attempts && passing(err) || time.Since(began) < outageLimit && outage(err)
		return !again, nil
	})
	return err
}

// outage reports whether the server is away or overloaded. A 500 is neither: a dead webhook causes one for good.
func outage(err error) bool {
	switch code(err) {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return utilnet.IsConnectionRefused(err) || utilnet.IsConnectionReset(err)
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
