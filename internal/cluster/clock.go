package cluster

import (
	"net/http"
	"sync/atomic"
	"time"
)

// serverClock follows the Date header of the server's answers.
type serverClock struct {
	offset atomic.Int64
}

func (c *serverClock) now() time.Time {
	return time.Now().Add(time.Duration(c.offset.Load()))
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
