package run

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	utilwait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/wait"
)

const (
	// A wait is first diagnosed after firstLook, and then at pauses that double up to lastLook.
	firstLook = 2 * time.Second
	lastLook  = 30 * time.Second
	// sample bounds the objects of one diagnosis.
	sample = 32
)

// until returns a context that also ends with the round, or once over is true. Over is asked now and then, beside the caller's work.
func (r *run) until(ctx context.Context, over func(context.Context) bool) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(r.round, cancel)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		pauses := utilwait.Backoff{Duration: firstLook, Factor: 2, Cap: lastLook, Steps: math.MaxInt}
		_ = pauses.DelayFunc().Until(ctx, false, true, func(ctx context.Context) (bool, error) { return over(ctx), nil }) // It ends with the context.
	}()
	return ctx, func() { detach(); cancel(); <-done }
}

// whileHopeful returns a context that ends once the diagnosis of what is stuck shows that the wait cannot end. That has to
// show twice, since a controller may be between its removal and its install.
func (r *run) whileHopeful(ctx context.Context, deleting bool, stuck func() []object.Ref) (context.Context, func()) {
	return r.until(ctx, func(ctx context.Context) bool {
		refs := stuck()
		if len(refs) == 0 || !r.Hopeless(ctx, r.client, refs, deleting) {
			return false
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(firstLook):
		}
		hopeless := r.Hopeless(ctx, r.client, refs, deleting) && ctx.Err() == nil
		if hopeless {
			r.hopeless.Store(true)
		}
		return hopeless
	})
}

// holdups follows a wait for objects to be gone, and knows which of them wait for someone.
type holdups struct {
	mu         sync.Mutex
	waiting    map[object.Ref]bool
	progressed bool
}

func (h *holdups) note(status wait.Status) {
	h.mu.Lock()
	defer h.mu.Unlock()
	ref := cluster.RefOf(status.Object)
	if h.progressed = h.progressed || status.Met && h.waiting[ref]; status.Met {
		delete(h.waiting, ref)
	} else if len(status.Finalizers) > 0 || ref.Is(object.Volume, object.Namespace) {
		h.waiting[ref] = true
	}
}

// stuck returns some of them, unless one has been let go since the last call.
func (h *holdups) stuck() []object.Ref {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.progressed {
		h.progressed = false
		return nil
	}
	refs := slices.SortedFunc(maps.Keys(h.waiting), object.Compare)
	var some []object.Ref
	for i := 0; i < len(refs); i += len(refs)/sample + 1 {
		some = append(some, refs[i])
	}
	return some
}

// awaitManager runs a wait for a manager, and reports whether it gave up because the manager does not run.
func (r *run) awaitManager(ctx context.Context, owner object.Ref, await func(context.Context) error) (stopped bool, err error) {
	alive, stop := r.until(ctx, func(ctx context.Context) bool {
		working, stopped := r.Manager(ctx, r.client, owner)
		return stopped || !working && r.plan.Options.AssumeDead
	})
	defer stop()
	err = await(alive)
	return err != nil && alive.Err() != nil && ctx.Err() == nil && r.round.Err() == nil, err
}
