package run

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// ledger is what a run has done so far. Steps that run side by side share it.
type ledger struct {
	// hooksRan is whether a pre-delete hook has run, and progressed whether this round has changed anything.
	hooksRan, progressed atomic.Bool
	// hopeless is whether a wait was given up before its time.
	hopeless atomic.Bool

	mu sync.Mutex
	// planned is every object that any round was to remove, and kept every data object that it was to keep. Planned changes
	// only between rounds.
	planned, kept map[types.UID]*object.Meta
	gone          map[types.UID]object.Ref
	// guarded is what the steps of this round have begun to delete.
	guarded map[types.UID]*cascade.Item
	// pending are dependents that are not confirmed gone yet.
	pending  []*cascade.Item
	journals map[*cascade.Unit]manager.Journal
	// holds and made are by the unit's ref, which lasts from round to round. Made is what its hooks made.
	holds  map[object.Ref]*held
	made   map[object.Ref][]object.Meta
	result Result
}

// held is an owner's hold, and the end of the watch on it.
type held struct {
	*hold.Hold
	stop func()
	// released is whether the unit is confirmed gone, so that the fence has done its job.
	released bool
}

func newLedger() ledger {
	return ledger{
		planned: map[types.UID]*object.Meta{}, kept: map[types.UID]*object.Meta{}, gone: map[types.UID]object.Ref{},
		holds: map[object.Ref]*held{}, made: map[object.Ref][]object.Meta{},
	}
}

func (l *ledger) locked(work func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	work()
}

func (l *ledger) beginRound(p *plan.Plan) {
	l.progressed.Store(false)
	l.hopeless.Store(false)
	l.pending, l.guarded, l.journals = nil, map[types.UID]*cascade.Item{}, map[*cascade.Unit]manager.Journal{}
	for _, step := range p.Steps {
		for _, item := range slices.Concat(step.Items, step.Along) {
			l.planned[item.UID] = item.Meta
		}
	}
	for _, m := range p.Protection.Kept {
		l.kept[m.UID] = m
	}
}

func (l *ledger) isGone(uid types.UID) (gone bool) {
	l.locked(func() { _, gone = l.gone[uid] })
	return gone
}

func (l *ledger) goneRefs() (gone map[types.UID]object.Ref) {
	l.locked(func() { gone = maps.Clone(l.gone) })
	return gone
}

func (l *ledger) confirm(m *object.Meta) {
	l.locked(func() {
		if _, known := l.gone[m.UID]; !known {
			l.gone[m.UID] = m.Ref
			l.progressed.Store(true)
		}
	})
}

// stillPending adds some dependents to the pending, and returns all that are not confirmed gone.
func (l *ledger) stillPending(more ...*cascade.Item) (pending []*cascade.Item) {
	l.locked(func() {
		l.pending = slices.DeleteFunc(append(l.pending, more...), func(item *cascade.Item) bool { _, gone := l.gone[item.UID]; return gone })
		pending = slices.Clone(l.pending)
	})
	return pending
}

func (l *ledger) stillGuarded() (items []*cascade.Item) {
	l.locked(func() {
		maps.DeleteFunc(l.guarded, func(uid types.UID, _ *cascade.Item) bool { _, gone := l.gone[uid]; return gone })
		items = slices.Collect(maps.Values(l.guarded))
	})
	return items
}

func (l *ledger) madeBy(u *cascade.Unit) (made []object.Meta) {
	l.locked(func() { made = slices.Clone(l.made[u.Ref()]) })
	return made
}

func (l *ledger) madeUIDs() map[types.UID]bool {
	uids := map[types.UID]bool{}
	l.locked(func() {
		for _, m := range slices.Concat(slices.Collect(maps.Values(l.made))...) {
			uids[m.UID] = true
		}
	})
	return uids
}
