// Package waiting holds the scenarios of package wait, of helmwait and of unmoor wait.
package waiting

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/wait"
)

func TestMain(m *testing.M) { cluster.Main(m) }

const (
	finalizer   = "example.com/hold"
	noFinalizer = `metadata: {finalizers: null}`
	widgetGroup = "waiting.example.com"
	widgets     = "widgets." + widgetGroup
)

func held(name string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, finalizers: [%s]}}\n", name, finalizer)
}

// hold leaves a ConfigMap terminating.
func hold(e *cluster.Env, name string) {
	e.Apply(held(name))
	e.Delete("cm/" + name)
}

// job is a Job outside any hook. With a TTL it removes itself as soon as it ends.
func job(name string, ttl bool, podAnnotations ...string) string {
	manifest := strings.Replace(cluster.HookJob(name, "none", podAnnotations...), "helm.sh/hook", "note", 1)
	if ttl {
		return withTTL(manifest)
	}
	return manifest
}

func withTTL(job string) string {
	return strings.Replace(job, "backoffLimit: 0", "backoffLimit: 0\n  ttlSecondsAfterFinished: 0", 1)
}

// widgetCRD defines Widget, whose status is free-form and is written with the rest.
func widgetCRD(group string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, group)
}

func widget(group, name, status string) string {
	return fmt.Sprintf("---\n{apiVersion: %s/v1, kind: Widget, metadata: {name: %s}, status: {%s}}\n", group, name, status)
}

func objects(e *cluster.Env, group, kind string, names ...string) []wait.Object {
	var all []wait.Object
	for _, name := range names {
		all = append(all, wait.Object{Group: group, Kind: kind, Namespace: e.Namespace, Name: name})
	}
	return all
}

func configMaps(e *cluster.Env, names ...string) []wait.Object {
	return objects(e, "", "ConfigMap", names...)
}

// intercept lets answer take any request to a path with the given part; it returns false to pass one on.
func intercept(e *cluster.Env, part string, answer func(w http.ResponseWriter, r *http.Request) bool) *cluster.Env {
	return e.WithProxy(func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.URL.Path, part) || !answer(w, r) {
				server.ServeHTTP(w, r)
			}
		})
	})
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

// deadline is a context that times out when the test says so.
type deadline struct{ context.Context }

func (d deadline) Err() error {
	if d.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

// A pending is a call of For in the background.
type pending struct {
	e       *cluster.Env
	actor   string
	timeOut context.CancelFunc
	done    chan struct{}

	mu     sync.Mutex
	latest map[string]wait.Status
	result wait.Result
	err    error
}

func start(e *cluster.Env, condition wait.Condition, objects []wait.Object) *pending {
	credentials := e.Credentials()
	waiter, err := wait.New(credentials.Config)
	e.Check(err)
	ctx, cancel := context.WithTimeout(e.Ctx, cluster.Patience)
	p := &pending{e: e, actor: credentials.Actor, timeOut: cancel, done: make(chan struct{}), latest: map[string]wait.Status{}}
	go func() {
		defer close(p.done)
		p.result, p.err = waiter.For(deadline{ctx}, condition, objects, wait.WithProgress(func(event wait.Event) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.latest[event.Status.Object.Name] = event.Status
		}))
	}()
	e.T.Cleanup(func() { cancel(); <-p.done })
	return p
}

// until waits for holds, and fails if the wait ends first.
func (p *pending) until(what string, holds func() bool) {
	p.e.T.Helper()
	p.e.Eventually(what, func() bool {
		select {
		case <-p.done:
			p.e.T.Fatalf("the wait ended before %s: %+v, %v", what, p.result, p.err)
		default:
		}
		return holds()
	})
}

// sees waits until the object's status has this presence, and the text in its reason.
func (p *pending) sees(name string, presence wait.Presence, reason string) {
	p.e.T.Helper()
	p.until(fmt.Sprintf("%s was %s with %q", name, presence, reason), func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		status, seen := p.latest[name]
		return seen && status.Presence == presence && strings.Contains(status.Reason, reason)
	})
}

func (p *pending) succeeds() wait.Result {
	p.e.T.Helper()
	if <-p.done; p.err != nil || len(p.result.Unmet()) > 0 {
		p.e.T.Fatalf("want success, got %+v, %v", p.result, p.err)
	}
	return p.result
}

// fails wants the wait to end by itself, with an error that has each text.
func (p *pending) fails(texts ...string) wait.Result {
	p.e.T.Helper()
	return p.endsWith(false, texts)
}

// timesOut ends the wait, and wants an error that has each text.
func (p *pending) timesOut(texts ...string) wait.Result {
	p.e.T.Helper()
	p.timeOut()
	return p.endsWith(true, texts)
}

func (p *pending) endsWith(timeout bool, texts []string) wait.Result {
	p.e.T.Helper()
	<-p.done
	if p.err == nil || (outcome(p.err) == "timeout") != timeout ||
		slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(p.err.Error(), text) }) {
		p.e.T.Fatalf("want an error with %q (timeout: %t), got: %v", texts, timeout, p.err)
	}
	return p.result
}

// requests counts what the wait has asked, by verb and without discovery.
func (p *pending) requests() map[string]int {
	return p.e.RequestsBy(p.actor).Where(func(r *audit.Request) bool { return r.Resource != "" }).CountByVerb()
}
