package wait

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// Past this many namespaces, one list across the cluster replaces a list each.
	maxNamespaces = 32
	// A lookup is shared for this long by the scopes that need the same answer.
	lookupLifetime = 500 * time.Millisecond
)

// kind finds where one kind is served, and starts the scopes that read it.
type kind struct {
	*run
	name  schema.GroupKind
	judge judge

	mu       sync.Mutex
	latest   lookup
	lookedUp time.Time
}

// lookup is what is known of a kind: a mapping, or why there is none.
type lookup struct {
	mapping *meta.RESTMapping
	// removed confirms that nothing defines the kind, so it has no objects.
	removed bool
	// hopeless means that waiting will not bring the kind.
	hopeless bool
	// problem is set whenever mapping is nil.
	problem error
}

func newKind(r *run, name schema.GroupKind) *kind {
	return &kind{run: r, name: name, judge: newJudge(r.condition, name, r.readers)}
}

func (k *kind) follow(ctx context.Context, entries []*entry) {
	mapping, err := meta.ToRESTMapperWithContext(k.Mapper).RESTMappingWithContext(ctx, k.name)
	if err != nil {
		if mapping = k.await(ctx, entries); mapping == nil {
			return
		}
	}
	var retry backoff
	for err := k.readSigns(ctx, mapping.Resource); err != nil; err = k.readSigns(ctx, mapping.Resource) {
		k.unserved(entries, lookup{problem: err}, false)
		if k.tracker.check() || !retry.pause(ctx) {
			return
		}
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		newScope(k, mapping.Resource, false, "", entries).follow(ctx)
		return
	}

	var placed []*entry
	for _, e := range entries {
		if e.status.Object.Namespace == "" {
			e.lose("its kind is namespaced, and no namespace was given", true)
			k.tracker.publish(e)
			continue
		}
		placed = append(placed, e)
	}
	k.tracker.check()
	if len(byNamespace(placed)) > maxNamespaces {
		newScope(k, mapping.Resource, true, "", placed).follow(ctx)
		return
	}
	k.followEachNamespace(ctx, mapping.Resource, placed)
}

func (k *kind) followEachNamespace(ctx context.Context, resource schema.GroupVersionResource, entries []*entry) {
	for namespace, entries := range byNamespace(entries) {
		k.workers.Go(func() { newScope(k, resource, true, namespace, entries).follow(ctx) })
	}
}

// await looks for a kind that the mapper lacks. It returns nil if the wait
// ends first, or the entries have no more use for it.
func (k *kind) await(ctx context.Context, entries []*entry) *meta.RESTMapping {
	var retry backoff
	var refusal refusalClock
	for {
		found := k.lookUp(ctx)
		if found.mapping != nil {
			return found.mapping
		}
		k.unserved(entries, found, refusal.lasting(found.problem))
		if k.tracker.check() || allClosed(entries) || !retry.pause(ctx) {
			return nil
		}
	}
}

// unserved records what a lookup without a mapping means for the entries.
func (k *kind) unserved(entries []*entry, found lookup, refused bool) {
	for _, e := range entries {
		switch {
		case e.closed:
		case !found.removed:
			// Under any other condition, the kind may yet arrive.
			e.lose(found.problem.Error(), found.hopeless || refused && k.condition == Deleted && !e.answered)
		default:
			e.miss(k.condition)
			if e.last == nil {
				e.status.Reason = found.problem.Error()
			}
		}
		k.tracker.publish(e)
	}
}

// lookUp asks discovery afresh where the kind is served.
func (k *kind) lookUp(ctx context.Context) lookup {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.lookedUp) > lookupLifetime {
		k.latest = k.discover(ctx)
		k.lookedUp = time.Now()
	}
	return k.latest
}

func (k *kind) discover(ctx context.Context) lookup {
	if mapper, ok := k.Mapper.(meta.ResettableRESTMapper); ok {
		meta.ToResettableRESTMapperWithContext(mapper).ResetWithContext(ctx)
	}
	mapping, err := meta.ToRESTMapperWithContext(k.Mapper).RESTMappingWithContext(ctx, k.name)
	switch {
	case err == nil:
		// Discovery lags behind a CRD's removal, and some mappers never forget.
		if served, err := k.serves(ctx, mapping.Resource); served || err != nil {
			return lookup{mapping: mapping}
		}
	case !meta.IsNoMatchError(err):
		return lookup{problem: fmt.Errorf("discovery failed: %w", err)}
	}
	doubt := k.confirmRemoved(ctx, mapping != nil)
	// Custom kinds, whose groups have a dot, share names without being related.
	if err := k.misnamed(ctx, doubt == nil && !strings.Contains(k.name.Group, ".")); err != nil {
		return lookup{hopeless: true, problem: err}
	}
	if doubt != nil {
		return lookup{problem: fmt.Errorf("the kind %s is not being served, but %w", k.name, doubt)}
	}
	return lookup{removed: true, problem: fmt.Errorf("the cluster has no kind %s", k.name)}
}

func byNamespace(entries []*entry) map[string][]*entry {
	groups := map[string][]*entry{}
	for _, e := range entries {
		namespace := e.status.Object.Namespace
		groups[namespace] = append(groups[namespace], e)
	}
	return groups
}

func allClosed(entries []*entry) bool {
	for _, e := range entries {
		if !e.closed {
			return false
		}
	}
	return true
}
