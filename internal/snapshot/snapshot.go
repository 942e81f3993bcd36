// Package snapshot holds what has been read from one cluster, and reads on demand.
//
// A decision is a function of a [Snapshot], and does no I/O. When it asks for something that has not been read, it gets
// [ErrPending] and the snapshot notes the read. [Decide] makes all the noted reads in parallel and calls the decision
// again, until it asks for nothing new. So only what bears on the answer is read, and nothing is read twice.
package snapshot

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// ErrPending is the answer to a read that has not been made yet. A decision treats it as any other unknown, and its
// result is then thrown away.
var ErrPending = errors.New("it was not read")

// Snapshot is what has been read from one cluster, and where it was looked for. It keeps absent apart from unknown.
// It is not safe for concurrent use.
type Snapshot struct {
	APIs *cluster.APIs
	// Now is by the server's clock, from before the first read. It stands still, so that a sign of life which was read
	// early does not age while later reads are waited for.
	Now time.Time

	objects map[object.Ref]*object.Meta
	listed  map[Scope]error
	read    map[object.Ref]error
	index   *index
	answers map[question]answer
	// settled is shared with the snapshots that are made from this one.
	settled *sync.Map
	pass
}

// pass is what one call of a decision leaves.
type pass struct {
	wantedLists   map[Scope]bool
	meanwhile     map[Scope]bool
	wantedObjects map[object.Ref]bool
	wantedAnswers map[question]func(context.Context, cluster.Reader) answer
	derived       map[question]any
}

// question identifies a fact by its type and what it is about.
type question struct {
	typ   reflect.Type
	about any
}

type answer struct {
	value any
	err   error
}

// New returns a snapshot in which nothing has been read.
func New(apis *cluster.APIs, now time.Time) *Snapshot {
	return &Snapshot{
		APIs: apis, Now: now, objects: map[object.Ref]*object.Meta{}, listed: map[Scope]error{}, read: map[object.Ref]error{},
		answers: map[question]answer{}, settled: &sync.Map{}, pass: newPass(),
	}
}

// Open is [New] for the cluster behind a reader.
func Open(ctx context.Context, c cluster.Reader) (*Snapshot, error) {
	apis, err := c.APIs(ctx)
	if err != nil {
		return nil, err
	}
	return New(apis, c.Now()), nil
}

func newPass() pass {
	return pass{
		wantedLists: map[Scope]bool{}, meanwhile: map[Scope]bool{}, wantedObjects: map[object.Ref]bool{},
		wantedAnswers: map[question]func(context.Context, cluster.Reader) answer{}, derived: map[question]any{},
	}
}

// Without returns a snapshot that lacks every answer of [Ask] and all metadata of the stale kinds, so that the next
// decision reads those again.
func (s *Snapshot) Without(stale func(schema.GroupKind) bool) *Snapshot {
	next := New(s.APIs, s.Now)
	next.settled = s.settled
	for ref, m := range s.objects {
		if !stale(ref.GroupKind()) {
			next.objects[ref] = m
		}
	}
	for scope, err := range s.listed {
		if !stale(scope.Kind) {
			next.listed[scope] = err
		}
	}
	for ref, err := range s.read {
		if !stale(ref.GroupKind()) {
			next.read[ref] = err
		}
	}
	return next
}

// Pending reports whether the decision has asked for something that has not been read. It may stop early then.
func (s *Snapshot) Pending() bool {
	return len(s.wantedLists)+len(s.wantedObjects)+len(s.wantedAnswers) > 0
}

// Ask returns a fact, which its type and what it is about identify. If it has not been read, Ask returns [ErrPending]
// and notes how to read it. Reads run in parallel, and must not touch the snapshot.
func Ask[T any, K comparable](s *Snapshot, about K, read func(context.Context, cluster.Reader) (T, error)) (T, error) {
	q := question{reflect.TypeFor[T](), about}
	a, ok := s.answers[q]
	if !ok {
		a.err = ErrPending
		s.wantedAnswers[q] = func(ctx context.Context, c cluster.Reader) answer {
			value, err := read(ctx, c)
			return answer{value, err}
		}
	}
	value, _ := a.value.(T)
	return value, a.err
}

// Get returns one whole object as a T. If it does not exist, the error wraps [cluster.ErrAbsent].
func Get[T any](s *Snapshot, ref object.Ref) (T, error) {
	return Ask(s, ref, func(ctx context.Context, c cluster.Reader) (T, error) { return cluster.Get[T](ctx, c, ref) })
}

// Derive works something out once in a call of the decision, however many objects it bears on.
func Derive[T any, K comparable](s *Snapshot, about K, work func() T) T {
	q := question{reflect.TypeFor[T](), about}
	if _, ok := s.derived[q]; !ok {
		s.derived[q] = work()
	}
	value, _ := s.derived[q].(T)
	return value
}

// Settle works something out once and for all. The result must follow from what it is about, and the work must ask
// for nothing.
func Settle[T any, K comparable](s *Snapshot, about K, work func() T) T {
	q := question{reflect.TypeFor[T](), about}
	stored, ok := s.settled.Load(q)
	if !ok {
		stored, _ = s.settled.LoadOrStore(q, work())
	}
	value, _ := stored.(T)
	return value
}
