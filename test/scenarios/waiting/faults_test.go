package waiting

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/wait"
)

func TestAWatchThatExpiresOrIsCut(t *testing.T) {
	e := cluster.Parallel(t)
	const expired = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}`
	for name, end := range map[string]func(http.ResponseWriter){
		"expired": func(w http.ResponseWriter) { fmt.Fprintf(w, `{"type":"ERROR","object":%s}`, expired) },
		"closed":  func(http.ResponseWriter) {},
		"reset":   func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"garbled": func(w http.ResponseWriter) { fmt.Fprint(w, `{"type":"DELETED","obj`) },
	} {
		hold(e, name)
		var watches atomic.Int32
		p := start(intercept(e, "/configmaps", func(w http.ResponseWriter, r *http.Request) bool {
			if isWatch(r) {
				watches.Add(1)
				w.Header().Set("Content-Type", "application/json")
				_ = http.NewResponseController(w).Flush()
				end(w)
			}
			return isWatch(r)
		}), wait.Deleted, configMaps(e, name))
		p.until("three watches had "+name, func() bool { return watches.Load() >= 3 })
		p.sees(name, wait.Present, finalizer)
		e.Patch("cm/"+name, noFinalizer)
		p.succeeds()
	}
}

func TestAnAnswerThatProvesNothingIsUnknown(t *testing.T) {
	e := cluster.Parallel(t)
	hold(e, "z")
	e.Apply(cluster.ConfigMap("a"))
	for name, answer := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"a proxy's 404": func(w http.ResponseWriter, r *http.Request) bool {
			http.NotFound(w, r)
			return true
		},
		"an empty 200": func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"kind":"PartialObjectMetadataList","apiVersion":"meta.k8s.io/v1"}`)
			return true
		},
		"a second page that fails": func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("continue") {
				http.Error(w, "lost", http.StatusInternalServerError)
				return true
			}
			r.URL.RawQuery = "limit=1"
			return false
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(intercept(e.For(t), "/configmaps", answer), wait.Deleted, configMaps(e, "y", "z"))
			p.sees("z", wait.Unknown, "")
			p.timesOut("y is in an unknown state", "z is in an unknown state")
		})
	}
}

func TestFewerRights(t *testing.T) {
	e := cluster.Parallel(t)
	for _, verbs := range []string{"get", "list", "get-watch"} {
		hold(e, verbs)
		user := e.User(cluster.Allow("", []string{"configmaps"}, strings.Split(verbs, "-")...))
		p := start(e.As(user), wait.Deleted, configMaps(e, verbs, "never-there"))
		p.sees(verbs, wait.Present, finalizer)
		e.Patch("cm/"+verbs, noFinalizer)
		p.succeeds()
	}
}

func TestNoRightsIsAFailureAndNeverGone(t *testing.T) {
	e := cluster.Parallel(t)
	wanted := slices.Concat(configMaps(e, "never-there"), objects(e, "gone.example.com", "Widget", "a"))
	for _, status := range start(e.As(e.User()), wait.Deleted, wanted).fails("forbidden", "its CRD cannot be checked").Objects {
		if status.Presence != wait.Unknown || status.Met || !status.Failed {
			t.Errorf("got %+v", status)
		}
	}
}

func TestThousandsOfNamespaces(t *testing.T) {
	e := cluster.Parallel(t)
	hold(e, "held")
	wanted := configMaps(e, "held")
	for i := range 3000 {
		wanted = append(wanted, configMaps(e.In(fmt.Sprint("gone-", i)), "a")...)
	}
	wide := start(e, wait.Deleted, wanted)
	narrow := start(intercept(e, "/api/v1/configmaps", func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, "not across the cluster", http.StatusForbidden)
		return true
	}), wait.Deleted, wanted[:100])
	wide.sees("held", wait.Present, finalizer)
	narrow.sees("held", wait.Present, finalizer)
	e.Patch("cm/held", noFinalizer)
	wide.succeeds()
	narrow.succeeds()
	if got := wide.requests(); got["list"] > 3 || got["get"] > 0 {
		t.Errorf("want a list across the cluster, got %v", got)
	}
}

func TestAKindIsGoneOnlyWithItsCRD(t *testing.T) {
	e := cluster.Parallel(t)
	group := e.Namespace + ".example.com"
	crd := "crd/widgets." + group
	e.Apply(widgetCRD(group) + widget(group, "a", ""))
	wanted := objects(e, group, "Widget", "a")
	// With no watch, the deletion itself goes unseen.
	p := start(intercept(e, "/widgets", func(w http.ResponseWriter, r *http.Request) bool {
		if isWatch(r) {
			http.Error(w, "no watches", http.StatusForbidden)
		}
		return isWatch(r)
	}), wait.Deleted, wanted)
	p.sees("a", wait.Present, "")

	e.Apply(strings.Replace(widgetCRD(group), "served: true", "served: false", 1))
	p.sees("a", wait.Unknown, "its CRD widgets."+group+" exists")
	fresh := start(e, wait.Deleted, wanted)
	fresh.sees("a", wait.Unknown, "its CRD widgets."+group+" exists")

	e.Delete(crd)
	p.succeeds()
	fresh.succeeds()
	e.Absent(crd)
}

func TestABuiltInKindThatDiscoveryLacks(t *testing.T) {
	e := cluster.Parallel(t)
	start(e, wait.Deleted, objects(e, "policy", "PodSecurityPolicy", "a")).succeeds()
	start(e, wait.Deleted, objects(e, "extensions", "Deployment", "a")).fails(`in the group "apps"`)
	start(e, wait.Deleted, objects(e, "", "Configmap", "a")).fails("the kind is spelt ConfigMap")
	start(e, wait.Deleted, configMaps(e.In(""), "a")).fails("no namespace was given")

	// Without aggregated discovery, one group's can fail alone.
	p := start(intercept(e, "/api", func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/api" || r.URL.Path == "/apis" {
			r.Header.Set("Accept", "application/json")
		}
		if r.URL.Path == "/apis/apps/v1" {
			http.Error(w, "down", http.StatusInternalServerError)
		}
		return r.URL.Path == "/apis/apps/v1"
	}), wait.Deleted, objects(e, "apps", "Deployment", "a"))
	p.sees("a", wait.Unknown, "discovery omits it")
	p.timesOut()
}

// These break a whole cluster, and share one to save its start.
func TestOutages(t *testing.T) {
	t.Parallel()
	e := cluster.Private(t)

	t.Run("the API server restarts", func(t *testing.T) {
		e := e.For(t)
		hold(e, "a")
		p := start(e, wait.Deleted, configMaps(e, "a"))
		p.sees("a", wait.Present, finalizer)
		e.Check(e.Plane.RestartAPIServer(e.Ctx, func() { p.sees("a", wait.Unknown, "last seen: terminating") }))
		p.sees("a", wait.Present, finalizer)
		e.Patch("cm/a", noFinalizer)
		p.succeeds()
	})

	t.Run("an aggregated API is down", func(t *testing.T) {
		e := e.For(t)
		e.Apply(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com}, spec: {
  group: down.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true,
  service: {namespace: %s, name: missing}}}`, e.Namespace))
		p := start(e, wait.Deleted, slices.Concat(objects(e, "down.example.com", "Widget", "a"), configMaps(e, "b")))
		p.sees("b", wait.Absent, "")
		p.sees("a", wait.Unknown, "APIService v1.down.example.com")
		p.timesOut("a is in an unknown state")
	})
}

func TestNoGoroutineOutlivesAWait(t *testing.T) {
	e := cluster.Parallel(t)
	hold(e, "a")
	credentials := e.Credentials()
	waiter, err := wait.New(credentials.Config)
	e.Check(err)
	// The connection belongs to the client, so it is opened before the count begins.
	_, err = waiter.For(e.Ctx, wait.Deleted, configMaps(e, "b"))
	e.Check(err)

	// Every goroutine that a wait starts, however indirectly, inherits its label.
	running := func() bool {
		var profile bytes.Buffer
		e.Check(pprof.Lookup("goroutine").WriteTo(&profile, 1))
		return strings.Contains(profile.String(), e.Namespace)
	}
	for i, end := range []func(context.CancelFunc){
		func(cancel context.CancelFunc) { cancel() },
		func(context.CancelFunc) { e.Patch("cm/a", noFinalizer) },
	} {
		ctx, cancel := context.WithCancel(e.Ctx)
		done := make(chan error)
		go pprof.Do(ctx, pprof.Labels("wait", e.Namespace), func(ctx context.Context) {
			_, err := waiter.For(ctx, wait.Deleted, configMaps(e, "a"))
			done <- err
		})
		e.Eventually("the watch", func() bool { return e.RequestsBy(credentials.Actor).CountByVerb()["watch"] > i })
		if !running() {
			t.Fatal("the profile does not show the wait's goroutines")
		}
		end(cancel)
		if err := <-done; (err == nil) != (i == 1) {
			t.Errorf("wait %d: got %v", i, err)
		}
		e.Eventually("the wait's goroutines to end", func() bool { return !running() })
		cancel()
	}
}
