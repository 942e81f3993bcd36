package diagnose

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	inventory "github.com/unmoor-dev/unmoor/internal/oldworld"
)

const (
	// maxRounds bounds how deep a chain of causes is followed.
	maxRounds = 40
	// requestLimit is what a request that hangs can cost before it becomes a blind spot.
	requestLimit = 30 * time.Second
)

// errPending is the answer to a question that has only just been asked. Rules treat it as any other unknown, and
// what they make of it is thrown away.
var errPending = inventory.ErrNotRead

// snapshot is all that has been read from one cluster. Its methods do no I/O, but for fetch.
type snapshot struct {
	Options
	// lenient gives a Helm that may be at work the benefit of the doubt, where nobody has asked about its release.
	lenient bool
	// now is by the server's clock, from before the first read. It stands still, so that a sign of life which was read
	// early does not age while later reads are waited for.
	now   time.Time
	apis  *cluster.APIs
	world *inventory.World

	listed    map[inventory.Scope]bool
	answers   map[question]answer
	manifests history.ManifestParser
	pass
}

// pass is what one run of the rules leaves.
type pass struct {
	wantedLists []inventory.Scope
	wanted      map[question]func(context.Context, cluster.Reader) answer
	derived     map[question]any
	blind       map[string][]string
	// within has the owners whose releases are being explained.
	within     map[types.UID]bool
	dryRuns    int
	eventReads int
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

// observe runs rules, and reads what they ask for, until they have all that they need.
func observe[T any](ctx context.Context, c cluster.Reader, options Options, rules func(*snapshot) T) (result T, err error) {
	apis, err := c.APIs(ctx)
	if err != nil {
		return result, err
	}
	s := &snapshot{
		Options: options, now: c.Now(), apis: apis, world: inventory.NewWorld(apis),
		listed: map[inventory.Scope]bool{}, answers: map[question]answer{},
	}
	for round := 0; ; round++ {
		s.pass = pass{
			wanted:  map[question]func(context.Context, cluster.Reader) answer{},
			derived: map[question]any{}, blind: map[string][]string{}, within: map[types.UID]bool{},
		}
		result = rules(s)
		if errors.Is(ctx.Err(), context.Canceled) {
			return result, ctx.Err()
		}
		if len(s.wanted)+len(s.wantedLists) == 0 || round == maxRounds {
			return result, nil
		}
		s.fetch(ctx, c)
	}
}

// fetch reads all that the last pass asked for. It leaves half of the caller's time for the rounds to come.
func (s *snapshot) fetch(ctx context.Context, c cluster.Reader) {
	ctx = cluster.WithPatience(ctx, requestLimit)
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}

	var lists sync.WaitGroup
	lists.Go(func() { s.world.Fetch(ctx, c, s.wantedLists...) })
	questions := slices.Collect(maps.Keys(s.wanted))
	answers := make([]answer, len(questions))
	errs := cluster.Each(ctx, questions, func(i int, q question) error {
		answers[i] = s.wanted[q](ctx, c)
		return answers[i].err
	})
	lists.Wait()
	for i, q := range questions {
		s.answers[q] = answer{answers[i].value, errs[i]}
	}
	for _, scope := range s.wantedLists {
		s.listed[scope] = true
	}
}

// ask returns a fact. If it has not been read, it returns errPending and notes how to read it.
func ask[T any, K comparable](s *snapshot, about K, read func(context.Context, cluster.Reader) (T, error)) (T, error) {
	q := question{reflect.TypeFor[T](), about}
	a, ok := s.answers[q]
	if !ok {
		a.err = errPending
		s.wanted[q] = func(ctx context.Context, c cluster.Reader) answer {
			value, err := read(ctx, c)
			return answer{value, err}
		}
	}
	value, _ := a.value.(T)
	return value, a.err
}

// derive works something out once in a pass, however many objects it bears on.
func derive[T any, K comparable](s *snapshot, about K, work func() T) T {
	q := question{reflect.TypeFor[T](), about}
	value, ok := s.derived[q].(T)
	if !ok {
		value = work()
		s.derived[q] = value
	}
	return value
}

// settle works something out once in the whole diagnosis. The work must rest on answers that it is given, and ask
// nothing itself.
func settle[T any, K comparable](s *snapshot, about K, work func() T) T {
	q := question{reflect.TypeFor[T](), about}
	if _, ok := s.answers[q]; !ok {
		s.answers[q] = answer{value: work()}
	}
	value, _ := s.answers[q].value.(T)
	return value
}
