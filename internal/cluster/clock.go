package cluster

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// agreement is the most by which two clocks differ that are taken to agree. A Date header has whole seconds.
const agreement = 3 * time.Second

// serverClock follows the Date header of the answers while that agrees with the local clock. A proxy may write that
// header, so otherwise the API server itself is asked.
type serverClock struct {
	offset atomic.Int64
	// asked is whether the server has been, and told is its answer.
	asked atomic.Bool
	told  atomic.Pointer[time.Duration]
}

func (c *serverClock) now() time.Time {
	offset := time.Duration(c.offset.Load())
	switch told := c.told.Load(); {
	case told != nil:
		offset = *told
	case offset > agreement:
		offset = 0 // By the earlier of the two clocks, nothing seems older than it is.
	}
	return time.Now().Add(offset)
}

// checkClock takes the time from a review of the user's rights, which the server stamps and does not store.
func (c *Client) checkClock(ctx context.Context) {
	if time.Duration(c.clock.offset.Load()).Abs() <= agreement || !c.clock.asked.CompareAndSwap(false, true) {
		return
	}
	answer, err := c.ask(ctx, authorizationv1.ResourceAttributes{Verb: "get", Resource: "namespaces"})
	if err != nil {
		return
	}
	if stamped := MetaOf(answer).Written; !stamped.IsZero() {
		c.clock.told.Store(new(time.Until(stamped)))
	}
}

func (c *serverClock) watch(next http.RoundTripper) http.RoundTripper {
	return clockTransport{clock: c, next: next}
}

type clockTransport struct {
	clock *serverClock
	next  http.RoundTripper
}

func (t clockTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		t.clock.offset.Store(int64(time.Until(date)))
	}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the transport underneath, to cancel requests and close connections.
func (t clockTransport) WrappedRoundTripper() http.RoundTripper {
	return t.next
}
