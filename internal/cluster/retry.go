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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// attempts is how often a request is sent at least, if its failure may pass.
	attempts = 4
	// outageLimit is how long a read is sent again while its own API is away, and the server answers others. An
	// aggregated API can be down for good.
	outageLimit = 8 * time.Second
)

var pauses = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.2, Cap: 4 * time.Second, Steps: math.MaxInt}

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

// Send makes one request, within the context's patience. It is sent again for as long as the server is away.
func Send(ctx context.Context, request func(context.Context) error) error {
	return send(ctx, request, func(_ context.Context, err error) bool { return outage(err) })
}

// sendThrough is [Send] for a request about one kind, which can fail for good while the server works, as behind a dead
// webhook. So it is sent again for as long as other requests fail too, whatever the form, expired credentials included.
func sendThrough(ctx context.Context, c Reader, write bool, request func(context.Context) error) error {
	if limit, limited := ctx.Value(patience{}).(time.Duration); limited {
		ctx = context.WithValue(ctx, patience{}, limit+c.Queueing()) // The server is not to blame for that wait.
	}
	began, lastChance := time.Now(), false
	return send(ctx, request, func(ctx context.Context, err error) bool {
		if apierrors.IsTooManyRequests(err) || outage(err) && (write || time.Since(began) < outageLimit) {
			return true
		}
		_, probe := c.GetMeta(WithoutRetries(ctx), object.NewRef(object.Namespace, "", metav1.NamespaceDefault))
		// The server may have come back between the two.
		again := passing(probe) || !lastChance
		lastChance = !passing(probe)
		return again
	})
}

func send(ctx context.Context, request func(context.Context) error, worthMore func(context.Context, error) bool) error {
	limit, limited := ctx.Value(patience{}).(time.Duration)
	if !limited {
		return retry(ctx, request, worthMore)
	}
	own, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := retry(own, request, worthMore)
	if err != nil && code(err) == 0 && own.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w in %s", ErrNoAnswer, limit)
	}
	return err
}

// retry repeats a request that failed for a passing reason, more and more slowly.
// Repeating a write is safe because each carries a precondition: one that had landed comes back as a conflict.
func retry(ctx context.Context, request func(context.Context) error, worthMore func(context.Context, error) bool) (err error) {
	if ctx.Value(noRetries{}) != nil {
		return request(ctx)
	}
	sent := 0
	_ = pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (done bool, _ error) {
		// Once the context has ended, the server's last answer says more than the context's error.
		if latest := request(ctx); sent == 0 || ctx.Err() == nil || !errors.Is(latest, ctx.Err()) {
			err = latest
		}
		sent++
		return !passing(err) || sent >= attempts && !worthMore(ctx, err), nil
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
	var network *net.OpError
	// A credential plugin is asked again after a 401, and a token file is read again every minute.
	return apierrors.IsTooManyRequests(err) || apierrors.IsUnauthorized(err) || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) || apierrors.IsUnexpectedServerError(err) && code(err) >= 500 ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, &network) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) || cutStream(err)
}
