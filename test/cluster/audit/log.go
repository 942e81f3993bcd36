package audit

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
)

// A Log follows an audit log that is written under Policy, in blocking mode.
type Log struct {
	path string

	mu       sync.Mutex
	offset   int64
	requests Requests
	open     map[string]int // audit id to position, until the request has ended
}

// NewLog follows the file at path.
func NewLog(path string) *Log { return &Log{path: path, open: map[string]int{}} }

// Read returns the requests that the server has received so far from one actor, or from all if it is empty.
//
// A client can see an answer before it is logged, and a killed client leaves requests
// in flight. But a request's arrival is logged before it is served, so Read misses
// none that has had an effect: it waits for the answer to each arrival.
func (l *Log) Read(ctx context.Context, actor string) (Requests, error) {
	end := -1
	for {
		all, err := l.catchUp()
		if err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		if end < 0 {
			end = len(all)
		}
		found := all[:end].Where(func(r *Request) bool { return actor == "" || r.Actor == actor })
		unanswered := found.Where(func(r *Request) bool { return r.Completed.IsZero() })
		if len(unanswered) == 0 {
			return found, nil
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w while these requests had no answer:\n%s", ctx.Err(), unanswered)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (l *Log) catchUp() (Requests, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	file, err := os.Open(l.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.Seek(l.offset, io.SeekStart); err != nil {
		return nil, err
	}
	for reader := bufio.NewReaderSize(file, 1<<16); ; {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // Half a line is read again next time.
			return slices.Clone(l.requests), nil
		}
		if err != nil {
			return nil, err
		}
		var e event
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, err
		}
		l.offset += int64(len(line))
		l.note(e)
	}
}

// note replaces a request and never changes it, since earlier readers still have it.
func (l *Log) note(e event) {
	r := e.request()
	i, known := l.open[e.AuditID]
	switch {
	case e.Stage == "RequestReceived":
		l.open[e.AuditID], l.requests = len(l.requests), append(l.requests, r)
	case !known:
	case e.Stage == "ResponseStarted":
		r.Completed, l.requests[i] = e.StageTimestamp, r
	default:
		delete(l.open, e.AuditID)
		r.Completed, r.Closed = cmp.Or(l.requests[i].Completed, e.StageTimestamp), e.StageTimestamp
		l.requests[i] = r
	}
}

// event is the part of audit.k8s.io/v1 Event that a Request needs.
type event struct {
	AuditID, Stage, RequestURI, Verb, UserAgent string

	User, ImpersonatedUser authenticationv1.UserInfo
	ObjectRef              struct{ APIGroup, Resource, Subresource, Namespace, Name string }
	ResponseStatus         struct{ Code int }

	RequestObject, ResponseObject            json.RawMessage
	RequestReceivedTimestamp, StageTimestamp time.Time
}

func (e *event) request() *Request {
	r := &Request{
		Actor: e.actor(), User: e.User.Username, Impersonated: e.ImpersonatedUser.Username, UserAgent: e.UserAgent,
		Verb: e.Verb, Group: e.ObjectRef.APIGroup, Resource: e.ObjectRef.Resource, Subresource: e.ObjectRef.Subresource,
		Namespace: e.ObjectRef.Namespace, Name: e.ObjectRef.Name, URI: e.RequestURI, Code: e.ResponseStatus.Code,
		Body: e.RequestObject, Response: e.ResponseObject, Received: e.RequestReceivedTimestamp,
	}
	if r.Type() == "namespaces" {
		r.Namespace = ""
	}
	if uri, err := url.Parse(e.RequestURI); err == nil {
		r.DryRun = uri.Query().Has("dryRun")
	}
	var options struct{ DryRun []string }
	if strings.HasPrefix(r.Verb, "delete") && json.Unmarshal(r.Body, &options) == nil && len(options.DryRun) > 0 {
		r.DryRun = true
	}
	return r
}

func (e *event) actor() string {
	for _, group := range e.User.Groups {
		if actor, ok := strings.CutPrefix(group, ActorGroupPrefix); ok {
			return actor
		}
	}
	if uid := e.User.Extra["authentication.kubernetes.io/pod-uid"]; len(uid) > 0 {
		return uid[0]
	}
	return e.User.Username
}
