package cluster

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

// bothRoots saves discovery a round trip. client-go reads /api and then /apis, so this asks for the second with the first.
type bothRoots struct {
	next  http.RoundTripper
	ahead atomic.Pointer[answerAhead]
}

type answerAhead struct {
	response *http.Response
	err      error
}

func (t *bothRoots) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/apis") {
		if ahead := t.ahead.Swap(nil); ahead != nil {
			return ahead.response, ahead.err
		}
	}
	if !strings.HasSuffix(request.URL.Path, "/api") || !strings.Contains(request.Header.Get("Accept"), "apidiscovery") {
		return t.next.RoundTrip(request)
	}
	groups, answered := request.Clone(request.Context()), make(chan *answerAhead, 1)
	groups.URL.Path += "s"
	go func() { answered <- readWhole(t.next, groups) }()
	core := readWhole(t.next, request)
	t.ahead.Store(<-answered) // This replaces an answer that a failed discovery has left.
	return core.response, core.err
}

// readWhole returns an answer that outlasts its request's context.
func readWhole(next http.RoundTripper, request *http.Request) *answerAhead {
	response, err := next.RoundTrip(request)
	if err != nil {
		return &answerAhead{err: err}
	}
	content, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return &answerAhead{err: err}
	}
	response.Body = io.NopCloser(bytes.NewReader(content))
	return &answerAhead{response: response}
}
