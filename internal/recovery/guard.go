package recovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// guardAttempts bounds how often one of Helm's writes is sent again after a conflict.
const guardAttempts = 8

// guard stands between Helm's SDK and the server. Helm's writes have no precondition, take no context and are not tried
// again; the guard gives them all three.
type guard struct {
	run context.Context //nolint:containedctx // Helm's SDK passes none on.

	mu sync.Mutex
	// known are the objects that the plan saw, or that Helm has made since, as they were then.
	known map[types.UID]object.Meta
}

func newGuard(run context.Context, existing []object.Meta, records []history.Record) *guard {
	g := &guard{run: run, known: map[types.UID]object.Meta{}}
	for _, m := range existing {
		g.known[m.UID] = m
	}
	for _, record := range records {
		g.known[record.UID] = record.Meta
	}
	return g
}

func (g *guard) wrap(next http.RoundTripper) http.RoundTripper {
	return guardedTransport{g, next}
}

type guardedTransport struct {
	*guard
	next http.RoundTripper
}

func (t guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	context.AfterFunc(t.run, cancel)
	request = request.WithContext(ctx)
	if request.URL.Query().Has("watch") {
		return t.next.RoundTrip(request)
	}
	var body []byte
	if request.Body != nil {
		var err error
		if body, err = io.ReadAll(request.Body); errors.Join(err, request.Body.Close()) != nil {
			return nil, fmt.Errorf("reading a request of Helm's: %w", err)
		}
	}
	send := t.write
	if request.Method == http.MethodGet || request.Method == http.MethodPost {
		send = t.send
	}
	a, err := send(request, body)
	if err != nil {
		return nil, err
	}
	if m := a.meta(); request.Method != http.MethodGet && m.UID != "" {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.known[m.UID] = m
	}
	a.Body = io.NopCloser(bytes.NewReader(a.content))
	return a.Response, nil
}

// answer is a response whose body has been read.
type answer struct {
	*http.Response
	content []byte
}

// meta is zero unless the answer is an object.
func (a answer) meta() object.Meta {
	var read metav1.PartialObjectMetadata
	if a.StatusCode >= http.StatusMultipleChoices || json.Unmarshal(a.content, &read) != nil {
		return object.Meta{}
	}
	return object.NewMeta(read.GroupVersionKind().GroupKind(), &read)
}

func (t guardedTransport) send(request *http.Request, body []byte) (a answer, err error) {
	err = cluster.Send(request.Context(), func(ctx context.Context) (err error) {
		attempt := request.Clone(ctx)
		if attempt.Body, attempt.GetBody, attempt.ContentLength = nil, nil, int64(len(body)); len(body) > 0 {
			attempt.Body = io.NopCloser(bytes.NewReader(body))
		}
		if a.Response, err = t.next.RoundTrip(attempt); err != nil { //nolint:bodyclose // The caller closes it.
			return err
		}
		a.content, err = io.ReadAll(a.Body)
		if status := apierrors.NewGenericServerResponse(a.StatusCode, request.Method, schema.GroupResource{}, "", "", 0, true); cluster.Overloaded(status) {
			err = status
		}
		if seconds, unset := strconv.Atoi(a.Header.Get("Retry-After")); err != nil && unset == nil {
			select {
			case <-ctx.Done():
			case <-time.After(time.Duration(seconds) * time.Second):
			}
		}
		return errors.Join(err, a.Body.Close())
	})
	return a, err
}

// write reads the object, checks that it is the one that was planned for, and writes to that very version.
func (t guardedTransport) write(request *http.Request, body []byte) (answer, error) {
	read := request.Clone(request.Context())
	read.Method, read.URL.RawQuery = http.MethodGet, ""
	read.Header.Set("Accept", runtime.ContentTypeJSON)
	var written answer
	for attempt, version := 0, ""; attempt < guardAttempts; attempt++ {
		found, err := t.send(read, nil)
		live := found.meta()
		switch {
		case err != nil:
			return found, err
		case found.StatusCode == http.StatusNotFound && request.Header.Get("Content-Type") == string(types.ApplyPatchType):
			return t.send(request, body) // An apply that creates can have no precondition.
		case live.UID == "":
			return found, nil
		case live.ResourceVersion == version:
			return written, nil // The conflict is about a field, and is Helm's to report.
		case !t.planned(live):
			return found, fmt.Errorf("%s: %w", live.Ref, cluster.ErrChanged)
		}
		guarded, err := withPrecondition(request.Method, body, live)
		if err != nil {
			return found, err
		}
		if request.Header.Get("Content-Type") == "" {
			request.Header.Set("Content-Type", runtime.ContentTypeJSON)
		}
		if written, err = t.send(request, guarded); err != nil || written.StatusCode != http.StatusConflict {
			return written, err
		}
		version = live.ResourceVersion
	}
	return written, nil
}

// planned reports whether an object is still the release's to write. Nobody else may have written a record at all.
func (g *guard) planned(live object.Meta) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	before, known := g.known[live.UID]
	was, _ := before.Marks()
	is, _ := live.Marks()
	return known && was == is && (!history.IsRecord(before) || before.ResourceVersion == live.ResourceVersion)
}

func withPrecondition(method string, body []byte, live object.Meta) ([]byte, error) {
	if ops, isJSONPatch := bytes.CutPrefix(body, []byte("[")); isJSONPatch {
		return fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},%s`, live.ResourceVersion, ops), nil
	}
	fields := map[string]any{}
	if len(body) > 0 && json.Unmarshal(body, &fields) != nil {
		return nil, fmt.Errorf("a write of Helm's to %s is not in JSON, so it can be given no precondition", live.Ref)
	}
	path, value := []string{"metadata", "resourceVersion"}, live.ResourceVersion
	if method == http.MethodDelete {
		path, value = []string{"preconditions", "uid"}, string(live.UID)
	}
	if err := unstructured.SetNestedField(fields, value, path...); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}
