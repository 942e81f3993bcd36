package wait

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// scope keeps the entries that one list covers up to date: those of a kind in
// one namespace, or across the cluster.
type scope struct {
	kind       *kind
	source     source
	namespaced bool
	namespace  string

	entries []*entry
	// names and byName index the entries; a caller may give an object twice.
	names  []types.NamespacedName
	byName map[types.NamespacedName][]*entry
	// open counts the entries that are not closed.
	open    int
	refusal refusalClock
}

func newScope(k *kind, resource schema.GroupVersionResource, namespaced bool, namespace string, entries []*entry) *scope {
	s := &scope{
		kind:       k,
		source:     source{run: k.run, resource: resource, whole: k.judge.whole},
		namespaced: namespaced,
		namespace:  namespace,
		entries:    entries,
		byName:     make(map[types.NamespacedName][]*entry, len(entries)),
	}
	for _, e := range entries {
		name := s.nameOf(e.status.Object.Namespace, e.status.Object.Name)
		if s.byName[name] == nil {
			s.names = append(s.names, name)
		}
		s.byName[name] = append(s.byName[name], e)
		s.open += count(!e.closed)
	}
	return s
}

func (s *scope) nameOf(namespace, name string) types.NamespacedName {
	if !s.namespaced {
		namespace = ""
	}
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// follow lists and then watches, over and over. Where a watch is refused or
// cut, the same loop is a poll.
func (s *scope) follow(ctx context.Context) {
	var retry backoff
	for {
		version, err := s.list(ctx)
		switch {
		case err == nil:
		case isRefusal(err) && s.namespaced && s.namespace == "":
			s.kind.followEachNamespace(ctx, s.source.resource, s.entries)
			return
		case isRefusal(err) || errors.Is(err, errUnversioned):
			s.getEach(ctx)
		case apierrors.IsNotFound(err):
			s.relocate(ctx, err)
		default:
			for _, e := range s.entries {
				s.update(e, func() { e.lose(err.Error(), false) })
			}
		}
		if s.over() {
			return
		}
		if version != "" {
			began := time.Now()
			s.watch(ctx, version)
			if time.Since(began) > lastPause {
				retry = backoff{}
			}
		}
		if s.over() || !retry.pause(ctx) {
			return
		}
	}
}

func (s *scope) over() bool { return s.kind.tracker.check() || s.open == 0 }

// update applies a change to an open entry, and publishes the result.
func (s *scope) update(e *entry, change func()) {
	if e.closed {
		return
	}
	change()
	s.open -= count(e.closed)
	s.kind.tracker.publish(e)
}

// selection narrows a scope of one object to that name, which is cheaper and
// is all that a role with resourceNames allows.
func (s *scope) selection(version string) metav1.ListOptions {
	if len(s.names) == 1 {
		return named(s.names[0].Name, version)
	}
	return metav1.ListOptions{ResourceVersion: version}
}

func named(name, version string) metav1.ListOptions {
	return metav1.ListOptions{
		FieldSelector:   fields.OneTermEqualSelector("metadata.name", name).String(),
		ResourceVersion: version,
	}
}

// list decides nothing until it has the last page.
func (s *scope) list(ctx context.Context) (string, error) {
	seen := map[types.NamespacedName]*sighting{}
	version, err := s.source.list(ctx, s.namespace, s.selection(""), func(object metav1.Object) {
		name := s.nameOf(object.GetNamespace(), object.GetName())
		if !allClosed(s.byName[name]) {
			seen[name] = s.kind.judge.sight(ctx, object)
		}
	})
	if err != nil {
		return "", err
	}
	for _, name := range s.names {
		s.record(ctx, name, seen[name])
	}
	return version, nil
}

// record applies a live read of one name; a nil sighting means not found.
func (s *scope) record(ctx context.Context, name types.NamespacedName, seen *sighting) {
	for _, e := range s.byName[name] {
		s.update(e, func() {
			if (seen == nil || e.replacedBy(seen)) && s.kind.judge.hasOutcome && e.needsReplay() {
				s.replay(ctx, name, e)
			}
			if seen == nil {
				e.miss(s.kind.condition)
			} else {
				e.see(s.kind.condition, seen)
			}
		})
	}
}

// replay looks for the outcome of an object that went unobserved, in the
// changes that the API server still remembers.
func (s *scope) replay(ctx context.Context, name types.NamespacedName, e *entry) {
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	s.source.watch(ctx, name.Namespace, named(name.Name, e.version), func(object metav1.Object, deleted bool) bool {
		seen := s.kind.judge.sight(ctx, object)
		if e.replacedBy(seen) {
			return false
		}
		e.last = seen
		return !deleted && !seen.finished
	})
	e.version = ""
}

// getEach serves a user who may not list.
func (s *scope) getEach(ctx context.Context) {
	failures := map[types.NamespacedName]error{}
	var refused error
	for _, name := range s.names {
		if allClosed(s.byName[name]) {
			continue
		}
		object, err := s.source.get(ctx, name.Namespace, name.Name)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			s.record(ctx, name, s.kind.judge.sight(ctx, object))
		case isMissing(err, s.source.resource, name.Name):
			s.record(ctx, name, nil)
		case apierrors.IsNotFound(err):
			s.relocate(ctx, err)
			return
		case isRefusal(err):
			refused = err
			fallthrough
		default:
			failures[name] = err
		}
	}
	// An object that could be read before is not given up on: an API server
	// that is starting refuses everyone until it has loaded the roles.
	lasting := s.refusal.lasting(refused)
	for name, err := range failures {
		for _, e := range s.byName[name] {
			s.update(e, func() { e.lose(err.Error(), lasting && isRefusal(err) && !e.answered) })
		}
	}
}

// relocate handles a 404 for the resource itself: the kind has moved to
// another version, or has gone.
func (s *scope) relocate(ctx context.Context, cause error) {
	found := s.kind.lookUp(ctx)
	if found.mapping != nil {
		s.source.resource = found.mapping.Resource
		found = lookup{problem: cause}
	}
	s.kind.unserved(s.entries, found, s.refusal.lasting(found.problem))
	s.open = 0
	for _, e := range s.entries {
		s.open += count(!e.closed)
	}
}

func (s *scope) watch(ctx context.Context, version string) {
	// A scope with nothing pending only watches for setbacks, which is wasted
	// if the other first lists are about to end the wait.
	if s.settled() {
		select {
		case <-s.kind.tracker.surveyed:
		case <-ctx.Done():
			return
		}
	}
	select {
	case s.kind.watches <- struct{}{}:
		defer func() { <-s.kind.watches }()
	default:
		return
	}
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	s.source.watch(ctx, s.namespace, s.selection(version), func(object metav1.Object, deleted bool) bool {
		entries := s.byName[s.nameOf(object.GetNamespace(), object.GetName())]
		if allClosed(entries) {
			return true
		}
		// A deletion carries the object's last state, which may be its outcome.
		seen := s.kind.judge.sight(ctx, object)
		for _, e := range entries {
			s.update(e, func() {
				e.see(s.kind.condition, seen)
				if deleted {
					e.miss(s.kind.condition)
					e.version = ""
				}
			})
		}
		return !s.over()
	})
}

func (s *scope) settled() bool {
	for _, e := range s.entries {
		if !e.status.settled() {
			return false
		}
	}
	return true
}
