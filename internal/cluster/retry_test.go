package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/object"
)

func answerWith(status int) error {
	return apierrors.NewGenericServerResponse(status, http.MethodGet, schema.GroupResource{}, "", "", 0, true)
}

var outages = map[string]error{
	"429":                  answerWith(http.StatusTooManyRequests),
	"429 with Retry-After": apierrors.NewTooManyRequests("busy", 1),
	"502":                  answerWith(http.StatusBadGateway),
	"503":                  apierrors.NewServiceUnavailable("away"),
	"504":                  apierrors.NewTimeoutError("slow", 0),
	"refused":              &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED},
	"reset":                &net.OpError{Op: "read", Err: syscall.ECONNRESET},
}

// sendFailing sends a request that fails for so long. Call it under synctest's clock.
func sendFailing(ctx context.Context, failure error, lasts time.Duration) (sent int, took time.Duration, err error) {
	began := time.Now()
	err = Send(ctx, func(context.Context) error {
		if sent++; time.Since(began) < lasts {
			return failure
		}
		return nil
	})
	return sent, time.Since(began), err
}

func TestAnOutageIsRetriedMoreAndMoreSlowlyUntilTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, failure := range outages {
			bounded, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
			if _, _, err := sendFailing(bounded, failure, time.Minute); err != nil {
				t.Errorf("%s for a minute: %v", name, err)
			}
			sent, _, err := sendFailing(bounded, failure, time.Hour)
			if !errors.Is(err, failure) || bounded.Err() == nil || sent > 70 {
				t.Errorf("%s for good: sent %d times in four minutes, and got %v", name, sent, err)
			}
			cancel()
		}
	})
}

func TestOtherFailuresCostUnderASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for failure, want := range map[error]int{
			apierrors.NewInternalError(errors.New("conversion webhook failed: connection refused")): attempts,
			&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}:                          attempts,
			io.ErrUnexpectedEOF:              attempts,
			answerWith(http.StatusForbidden): 1,
			answerWith(http.StatusNotFound):  1,
			answerWith(http.StatusConflict):  1,
		} {
			if sent, took, err := sendFailing(t.Context(), failure, time.Hour); !errors.Is(err, failure) || sent != want || took > time.Second {
				t.Errorf("%v: sent %d times in %s, and got %v; want %d times", failure, sent, took, err, want)
			}
		}
	})
}

func TestTheContextCutsRetriesShortAndKeepsTheServersAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure := outages["503"]
		bounded, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for _, c := range []struct {
			name string
			ctx  context.Context
			want time.Duration
		}{
			{"deadline", bounded, time.Second},
			{"patience", WithPatience(t.Context(), 2*time.Second), 2 * time.Second},
			{"no retries", WithoutRetries(t.Context()), 0},
		} {
			if _, took, err := sendFailing(c.ctx, failure, time.Hour); !errors.Is(err, failure) || took != c.want {
				t.Errorf("%s: got %v after %s, want the 503 after %s", c.name, err, took, c.want)
			}
		}
	})
}

// failingServer is a server on which every request fails until some time.
type failingServer struct {
	Reader
	failure error
	until   time.Time
}

func (s failingServer) answer(context.Context) error {
	if time.Now().Before(s.until) {
		return s.failure
	}
	return nil
}

func (s failingServer) GetMeta(ctx context.Context, _ object.Ref) (object.Meta, error) {
	return object.Meta{}, s.answer(ctx)
}

func TestAnyFailureIsRetriedWhileOtherRequestsFailToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, failure := range []error{apierrors.NewUnauthorized("expired"), answerWith(http.StatusInternalServerError), io.EOF, outages["503"]} {
			whole := failingServer{failure: failure, until: time.Now().Add(time.Minute)}
			if err := sendThrough(t.Context(), whole, false, whole.answer); err != nil {
				t.Errorf("%v everywhere for a minute: %v", failure, err)
			}
			began, oneKind := time.Now(), failingServer{failure: failure, until: time.Now().Add(time.Hour)}
			if err := sendThrough(t.Context(), failingServer{}, false, oneKind.answer); !errors.Is(err, failure) || time.Since(began) > 20*time.Second {
				t.Errorf("%v for one kind alone: got %v after %s", failure, err, time.Since(began))
			}
		}
	})
}

func TestADeadAggregatedAPIIsNotWaitedFor(t *testing.T) {
	var asked atomic.Int32
	c := answering(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api":
			fmt.Fprint(w, `{"kind": "APIVersions"}`)
		case "/apis":
			fmt.Fprint(w, `{"kind": "APIGroupList", "groups": [{"name": "metrics.example.com", "versions": [{"groupVersion": "metrics.example.com/v1", "version": "v1"}]}]}`)
		default:
			asked.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	apis, err := c.Rediscover(t.Context())
	if err != nil || !slices.Equal(apis.Down(), []string{"metrics.example.com"}) {
		t.Fatalf("got %+v and the error %v", apis, err)
	}
	_, err = c.ListMeta(t.Context(), Query{Kind: schema.GroupKind{Group: "metrics.example.com", Kind: "PodMetrics"}})
	if !errors.Is(err, ErrDiscovery) || asked.Load() >= attempts {
		t.Errorf("asked the dead API %d times, and got %v", asked.Load(), err)
	}
}
