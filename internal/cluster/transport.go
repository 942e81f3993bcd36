package cluster

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

// seatLimit is the longest that one request keeps others waiting, so that an API which hangs does not stop the rest.
const seatLimit = 2 * time.Second

// pace bounds the requests in flight. The bound is halved when the server rejects one as too many, and grows again slowly.
type pace struct {
	mu                         sync.Mutex
	limit, inFlight, successes int
	// waiting are served in order.
	waiting []chan struct{}
}

func (p *pace) take(ctx context.Context) error {
	turn := make(chan struct{})
	p.change(func() { p.waiting = append(p.waiting, turn) })
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
		p.change(func() {
			if i := slices.Index(p.waiting, turn); i >= 0 {
				p.waiting = slices.Delete(p.waiting, i, i+1)
			} else {
				p.inFlight--
			}
		})
		return ctx.Err()
	}
}

// change makes a change, and lets in as many as there is room for.
func (p *pace) change(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for change(); len(p.waiting) > 0 && p.inFlight < p.limit; p.inFlight++ {
		close(p.waiting[0])
		p.waiting = p.waiting[1:]
	}
}

func (p *pace) note(rejected bool) {
	const successesForEachSeat = 20
	p.change(func() {
		if p.successes++; rejected {
			p.limit, p.successes = max(min(p.limit, p.inFlight)/2, 1), 0
		} else if p.limit < MostInFlight && p.successes >= successesForEachSeat*p.limit {
			p.limit, p.successes = p.limit+1, 0
		}
	})
}

func (p *pace) wrap(next http.RoundTripper) http.RoundTripper {
	return pacedTransport{p, next}
}

type pacedTransport struct {
	*pace
	next http.RoundTripper
}

func (t pacedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.take(request.Context()); err != nil {
		return nil, err
	}
	free := sync.OnceFunc(func() { t.change(func() { t.inFlight-- }) })
	overdue := time.AfterFunc(seatLimit, free)
	leave := func() { overdue.Stop(); free() }
	response, err := t.next.RoundTrip(request)
	if err != nil {
		leave()
		return nil, err
	}
	if t.note(response.StatusCode == http.StatusTooManyRequests); request.URL.Query().Has("watch") {
		leave()
	}
	charge, _ := request.Context().Value(meter{}).(func(int) error)
	response.Body = body{Metered(response.Body, charge), response.Body, leave}
	return response, nil
}

// WrappedRoundTripper is as for [clockTransport].
func (t pacedTransport) WrappedRoundTripper() http.RoundTripper {
	return t.next
}

type body struct {
	io.Reader
	closer io.Closer
	closed func()
}

func (b body) Close() error {
	defer b.closed()
	return b.closer.Close()
}

type meter struct{}

// WithMeter returns a context under which answers are read through [Metered].
func WithMeter(ctx context.Context, charge func(bytes int) error) context.Context {
	return context.WithValue(ctx, meter{}, charge)
}

// Metered returns a reader that tells charge of each part that it reads. Charge may block or fail, and may be nil.
func Metered(r io.Reader, charge func(bytes int) error) io.Reader {
	if charge == nil {
		return r
	}
	return io.TeeReader(r, charger(charge))
}

type charger func(bytes int) error

func (c charger) Write(p []byte) (int, error) {
	return len(p), c(len(p))
}

// abandoning gives up on a request when its context ends. client-go runs a credential plugin inside a request, with no
// regard for that context.
type abandoning struct {
	next http.RoundTripper
}

func (t abandoning) RoundTrip(request *http.Request) (*http.Response, error) {
	type answer struct {
		response *http.Response
		err      error
	}
	answered := make(chan answer, 1)
	go func() {
		response, err := t.next.RoundTrip(request) //nolint:bodyclose // The caller closes it, or its context has.
		answered <- answer{response, err}
	}()
	select {
	case a := <-answered:
		return a.response, a.err
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
}

// WrappedRoundTripper is as for [clockTransport].
func (t abandoning) WrappedRoundTripper() http.RoundTripper {
	return t.next
}
