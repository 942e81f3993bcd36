package cluster

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestFewerRequestsAreInFlightAfterARejection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seats, requests = 3, 600
		var inFlight, rejected atomic.Int32
		paced := (&pace{limit: MostInFlight}).wrap(transportFunc(func(*http.Request) (*http.Response, error) {
			defer inFlight.Add(-1)
			answer := httptest.NewRecorder()
			if inFlight.Add(1) > seats {
				rejected.Add(1)
				answer.WriteHeader(http.StatusTooManyRequests)
			}
			<-time.After(10 * time.Millisecond)
			return answer.Result(), nil
		}))

		var workers sync.WaitGroup
		for range 30 {
			workers.Go(func() {
				for range requests / 30 {
					response, err := paced.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
					if err != nil || response.Body.Close() != nil {
						t.Error(err)
					}
				}
			})
		}
		workers.Wait()

		if rejected.Load() > requests/10 {
			t.Errorf("%d of %d requests were rejected", rejected.Load(), requests)
		}
	})
}

func TestARequestThatIgnoresItsContextIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		hung := abandoning{transportFunc(func(*http.Request) (*http.Response, error) { <-release; return nil, http.ErrAbortHandler })}

		_, err := hung.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)) //nolint:bodyclose // There is none.

		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}
