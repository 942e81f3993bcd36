package bench

import (
	"net/http"
	"sync"
	"time"
)

// Distance is a proxy that delays every request, as the way to a far cluster does.
type Distance struct {
	Delay time.Duration

	mu    sync.Mutex
	trips []trip
}

// trip is one request, from its arrival to the end of its answer.
type trip struct {
	began, ended time.Time
}

// Wrap is for [cluster.Env.WithProxy].
func (d *Distance) Wrap(apiServer http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		defer func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.trips = append(d.trips, trip{began, time.Now()})
		}()
		<-time.After(d.Delay)
		apiServer.ServeHTTP(w, r)
	})
}

// RoundTrips returns the length of the longest sequence of requests since a time, in which each began after the one
// before had ended.
func (d *Distance) RoundTrips(since time.Time) (n int64) {
	if d == nil {
		return 0
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range d.trips { // They are in the order of their ends.
		if t.began.After(since) {
			n, since = n+1, t.ended
		}
	}
	return n
}
