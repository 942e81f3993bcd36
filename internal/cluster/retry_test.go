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

func TestAShortOutagePassesAndALongOneIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, failure := range outages {
			if _, _, err := sendFailing(WithPatience(t.Context(), 5*time.Second), failure, 3*time.Second); err != nil {
				t.Errorf("%s for 3 s: %v", name, err)
			}
			sent, took, err := sendFailing(t.Context(), failure, time.Hour)
			if !errors.Is(err, failure) || took < 8*time.Second || took >= 10*time.Second || sent > 15 {
				t.Errorf("%s for good: sent %d times in %s, and got %v", name, sent, took, err)
			}
		}
	})
}

func TestOtherFailuresCostUnderASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for failure, want := range map[error]int{
			apierrors.NewInternalError(errors.New("conversion webhook failed: connection refused")): 5,
			&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}:                          5,
			io.ErrUnexpectedEOF:              5,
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

func TestASlowFailureIsRetriedUnlessClientGoHasDoneSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for failure, want := range map[error]int{outages["429 with Retry-After"]: 1, io.ErrUnexpectedEOF: 5} {
			sent := 0
			err := Send(t.Context(), func(context.Context) error {
				sent++
				<-time.After(outageLimit)
				return failure
			})
			if !errors.Is(err, failure) || sent != want {
				t.Errorf("%v: sent %d times, and got %v; want %d times", failure, sent, err, want)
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
