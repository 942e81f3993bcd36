package run

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

const (
	// searchAfter is how long a list of every kind is trusted. A short run makes none but its plan's.
	searchAfter = 10 * time.Second
	// searchPatience bounds the wait for a list that may fail, as when the run has deleted the kind's backend.
	searchPatience = 3 * time.Second
)

// search knows which kinds a run has to list between its steps. An object of any kind can be labelled as data, or be
// given an owner, so after hooks and after a long wait it lists them all again.
type search struct {
	// outdated is set by a hook's end. Hooks that end side by side share the next search.
	outdated atomic.Bool

	mu   sync.Mutex
	due  time.Time
	data map[schema.GroupKind]bool
	// converted are the kinds whose conversion webhook the plan deletes. A list of one may fail.
	converted map[schema.GroupKind]bool
	// dependents are the scopes in which the plan's objects have got dependents that the plan lacks.
	dependents snapshot.Scopes
}

func newSearch(p *Prepared) *search {
	s := &search{due: time.Now().Add(searchAfter), data: data.Kinds(p.Seen), converted: map[schema.GroupKind]bool{}, dependents: snapshot.Scopes{}}
	for _, m := range p.Seen.All() {
		if data.MayBe(p.Seen.APIs, m) {
			s.data[m.GroupKind()] = true
		}
		if m.Is(object.CRD) {
			definition, _ := p.Seen.Definition(m.Name) // The plan has read those whose converter it could delete.
			s.converted[definition.Kind] = p.At(definition.Converter) != nil
		}
	}
	return s
}

func (s *search) dependentScopes() snapshot.Scopes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.dependents)
}

// dataKinds returns the kinds that can hold data, and searches first if that is due. A list that fails adds no kind.
func (r *run) dataKinds(ctx context.Context) (map[schema.GroupKind]bool, error) {
	s, seen := r.search, r.plan.Seen
	s.mu.Lock()
	defer s.mu.Unlock()
	began := time.Now()
	if !s.outdated.Swap(false) && began.Before(s.due) {
		return maps.Clone(s.data), nil
	}
	extent := slices.DeleteFunc(r.plan.Extent(seen), func(scope snapshot.Scope) bool { return seen.Blind(scope) != nil || r.kindGone(scope.Kind) })
	_, err := snapshot.DecideInTime(ctx, r.client, snapshot.New(seen.APIs, seen.Now), searchPatience, func(now *snapshot.Snapshot) struct{} {
		now.List(extent...)
		for _, m := range now.All() {
			switch {
			case len(m.Owners) == 0 || r.plan.Item(m.UID) != nil:
			case mayBeData(now, m):
				s.data[m.GroupKind()] = true
			case r.ownedByPlan(m):
				s.dependents.Add(m.Ref)
			}
		}
		return struct{}{}
	})
	if err == nil {
		s.due = time.Now().Add(pauseAfter(began, searchAfter))
	}
	return maps.Clone(s.data), err
}

// pauseAfter returns a pause that keeps repeated reads to a tenth of the time, also on a large cluster.
func pauseAfter(began time.Time, least time.Duration) time.Duration {
	return max(least, 9*time.Since(began))
}

func (r *run) ownedByPlan(m *object.Meta) bool {
	return slices.ContainsFunc(m.Owners, func(owner metav1.OwnerReference) bool { return r.planned[owner.UID] != nil })
}

// mayBeData includes what has opted out, and reads only for a custom resource that has no row.
func mayBeData(s *snapshot.Snapshot, m *object.Meta) bool {
	return data.MayBe(s.APIs, m) || data.Is(s, m)
}
