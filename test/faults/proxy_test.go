package faults

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A write is one change to the cluster, under a name that is the same in every replay of its flow.
type write struct {
	verb, group, resource, name string
	// nth tells apart writes that are otherwise alike. A try that is turned away has the number of the next.
	nth int
}

func (w write) String() string { return fmt.Sprintf("%s:%s:%s:%d", w.verb, w.resource, w.name, w.nth) }

// generated are the resources whose objects have another name in each replay.
var generated = []string{"pods", "replicasets", "controllerrevisions", "persistentvolumes", "events"}

// A call is a request on its way through the proxy.
type call struct {
	http.ResponseWriter
	request *http.Request
	// verb is Kubernetes' own, or "discover". object is the path of the one object that the call is about, if any.
	verb, object string
	// write is the zero value unless the call would store something.
	write write
	// try counts the calls for this write, or for this URI, from 1.
	try int

	proxy *proxy
}

// A proxy stands between one run and the API server. It records the run, and lets a fault strike.
type proxy struct {
	*stage
	// inject reports whether it has dealt with the call.
	inject    func(*call) bool
	apiServer http.Handler
	// halted is closed when the run is to be killed. From then on no call gets through.
	halted chan struct{}
	halt   func()

	mu     sync.Mutex
	landed []write
	tries  map[string]int
	verbs  map[string]bool
	// struck counts the calls that the fault has struck, and mostTries is the highest try of any write.
	struck, mostTries int
}

func newProxy(s *stage, inject func(*call) bool) *proxy {
	p := &proxy{stage: s, inject: inject, halted: make(chan struct{}), tries: map[string]int{}, verbs: map[string]bool{}}
	p.halt = sync.OnceFunc(func() { close(p.halted) })
	return p
}

func (p *proxy) wrap(apiServer http.Handler) http.Handler {
	p.apiServer = apiServer
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := p.parse(w, r)
		switch {
		case p.isHalted():
			c.hang()
		case p.inject != nil && p.inject(c):
		case c.isWrite():
			c.answer(c.forward())
		default:
			apiServer.ServeHTTP(w, r)
		}
	})
}

func (p *proxy) isHalted() bool {
	select {
	case <-p.halted:
		return true
	default:
		return false
	}
}

func (p *proxy) parse(w http.ResponseWriter, r *http.Request) *call {
	c := &call{ResponseWriter: w, request: r, proxy: p}
	target := c.locate()
	switch {
	case target.resource == "":
		c.verb = "discover"
	case r.Method != http.MethodGet:
		c.verb = map[string]string{http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}[r.Method]
	case r.URL.Query().Has("watch"):
		c.verb = "watch"
	case target.name == "":
		c.verb = "list"
	default:
		c.verb = "get"
	}
	// A Lease is renewed by the clock, and so has no place in a sequence of writes.
	stores := r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(target.resource, "reviews") && target.resource != "leases"
	if stores && c.verb == "create" {
		target.name = nameInBody(r)
	}
	if slices.Contains(generated, target.resource) || target.name == "" {
		target.name = "any"
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	// An informer's watch is the same request each time, but for these.
	query := r.URL.Query()
	query.Del("timeoutSeconds")
	query.Del("resourceVersion")
	key := r.Method + " " + r.URL.Path + "?" + query.Encode()
	if stores {
		c.write = write{c.verb, p.portable(target.group), target.resource, p.portable(target.name), 1}
		for slices.Contains(p.landed, c.write) {
			c.write.nth++
		}
		key = c.write.String() + " " + c.object
	}
	p.tries[key]++
	c.try, p.verbs[c.verb] = p.tries[key], true
	if stores {
		p.mostTries = max(p.mostTries, c.try)
	}
	return c
}

// locate reads the path: /api/v1 or /apis/GROUP/VERSION, then [namespaces/NAME/]RESOURCE[/NAME[/SUBRESOURCE]].
func (c *call) locate() (target write) {
	parts, at := strings.Split(c.request.URL.Path, "/"), 3
	if len(parts) > 2 && parts[1] == "apis" {
		target.group, at = parts[2], 4
	}
	if len(parts) <= at || !strings.HasPrefix(parts[1], "api") {
		return write{}
	}
	if parts[at] == "namespaces" && len(parts) > at+2 {
		at += 2
	}
	if target.resource = parts[at]; len(parts) > at+1 {
		target.name, c.object = parts[at+1], strings.Join(parts[:at+2], "/")
	}
	return target
}

func nameInBody(r *http.Request) string {
	body, _ := io.ReadAll(r.Body) // A body that is cut short fails at the API server.
	r.Body = io.NopCloser(bytes.NewReader(body))
	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(body, &object) // Protobuf leaves the write to be known by its number.
	return object.Name
}

func (c *call) isWrite() bool { return c.write.verb != "" }

// forward sends the call on, and holds the reply back.
func (c *call) forward() *httptest.ResponseRecorder {
	reply, p := httptest.NewRecorder(), c.proxy
	p.apiServer.ServeHTTP(reply, c.request)
	if c.isWrite() && accepted(reply) {
		p.mu.Lock()
		defer p.mu.Unlock()
		for slices.Contains(p.landed, c.write) {
			c.write.nth++
		}
		p.landed = append(p.landed, c.write)
	}
	return reply
}

func accepted(reply *httptest.ResponseRecorder) bool { return reply.Code < http.StatusMultipleChoices }

func (c *call) answer(reply *httptest.ResponseRecorder) {
	maps.Copy(c.Header(), reply.Header())
	c.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(c) // The client may have been killed.
}

// refuse answers as the API server does when it fails.
func (c *call) refuse(err *apierrors.StatusError) {
	c.Header().Set("Content-Type", "application/json")
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		c.Header().Set("Retry-After", fmt.Sprint(seconds))
	}
	c.WriteHeader(int(err.ErrStatus.Code))
	_ = json.NewEncoder(c).Encode(statusOf(err))
}

func statusOf(err *apierrors.StatusError) metav1.Status {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return status
}

// hang keeps the client waiting until it gives up or dies.
func (c *call) hang() {
	_, _ = io.Copy(io.Discard, c.request.Body) // Until the body is read, the server may not notice that the client has gone.
	<-c.request.Context().Done()
}

// cut resets the call's stream.
func (*call) cut() { panic(http.ErrAbortHandler) }

// strike counts the call as struck by the fault.
func (c *call) strike() {
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	c.proxy.struck++
}

// A recording is what a proxy saw of a run.
type recording struct {
	writes            []write
	verbs             map[string]bool
	struck, mostTries int
}

func (p *proxy) recording() recording {
	p.mu.Lock()
	defer p.mu.Unlock()
	return recording{slices.Clone(p.landed), maps.Clone(p.verbs), p.struck, p.mostTries}
}
