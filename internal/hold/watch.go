package hold

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

const (
	// lookAgain is the longest that a watch is trusted to stay silent.
	lookAgain = 30 * time.Second
	// pollPause is the pace for a user who may not watch.
	pollPause = time.Second
)

// Await waits until the manager has worked through the hold's latest request, which tells that no action from before it is
// still in flight. For a hold that made no request it returns at once. The error wraps [ErrLost] or
// [ErrGone], or is the context's.
func (h *Hold) Await(ctx context.Context) error {
	h.mu.Lock()
	token, before, owner := h.token, h.handled, h.owner
	h.mu.Unlock()
	if token == "" {
		return nil
	}
	err := h.Until(ctx, func(o manager.Owner) bool {
		// A request made after the hold's replaces it, and proves as much.
		return o.HandledToken == token || o.HandledToken != before && o.HandledToken == o.RequestToken
	})
	if err != nil {
		return fmt.Errorf("waiting for %s to finish with %s: %w", owner.Manager, owner.Ref, err)
	}
	return nil
}

// Until waits until the owner meets a condition. The error wraps [ErrLost] or [ErrGone], or is the context's.
func (h *Hold) Until(ctx context.Context, met func(manager.Owner) bool) error {
	_, err := h.keeper.until(ctx, h.look, met)
	return err
}

// Until is [Hold.Until] for an owner that need not be held. It returns the owner as it met the condition.
func (k *Keeper) Until(ctx context.Context, o manager.Owner, met func(manager.Owner) bool) (manager.Owner, error) {
	return k.until(ctx, func(ctx context.Context) (manager.Owner, error) { return k.read(ctx, o) }, met)
}

func (k *Keeper) until(ctx context.Context, look func(context.Context) (manager.Owner, error), met func(manager.Owner) bool) (manager.Owner, error) {
	for {
		o, err := look(ctx)
		switch {
		case ctx.Err() != nil:
			return o, context.Cause(ctx)
		case errors.Is(err, ErrLost), errors.Is(err, ErrGone):
			return o, err
		case err == nil && met(o):
			return o, nil
		}
		if err != nil || !k.changes(ctx, o) {
			select {
			case <-ctx.Done():
			case <-time.After(pollPause):
			}
		}
	}
}

// Watch returns a context that ends when the hold is lost, with a cause that wraps [ErrLost] or [ErrGone]. Until
// stop is called it also extends the term. Lifting the hold through its own methods is no loss.
func (h *Hold) Watch(ctx context.Context) (held context.Context, stop func()) {
	held, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for pause := h.keeper.term() / 3; held.Err() == nil; {
			period, end := context.WithTimeout(held, pause)
			err := h.Until(period, func(manager.Owner) bool { return false })
			end()
			switch {
			case h.isLifted():
				return
			case errors.Is(err, ErrLost), errors.Is(err, ErrGone):
				cancel(err)
			default:
				_ = h.Extend(held) // Two more tries come before the term expires, and a takeover is seen as a loss.
			}
		}
	}()
	return held, func() {
		cancel(nil)
		<-done
	}
}

func (h *Hold) isLifted() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lifted
}

// look reads the owner and checks that the hold is still on it. The lock keeps the hold's own writes from falling
// between the read and the check.
func (h *Hold) look(ctx context.Context) (manager.Owner, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	o, err := h.keeper.read(ctx, h.owner)
	if err != nil {
		return o, err
	}
	term, hasTerm := TermOn(o.Meta)
	// A manager adds its finalizer by writing the whole list, as it last saw it. That drops a fence which came in between.
	dropped := !h.owner.Finalizer && o.Finalizer && !Fenced(o.Meta) && !o.Terminating() && hasTerm && term.Holder == h.holder && h.holder != ""
	if dropped && !h.lifted {
		stale := h.owner
		if h.owner = o; h.patch(ctx, []cluster.Op{addFence(o)}) != nil {
			h.owner = stale // The next look tries again.
			return o, cluster.ErrChanged
		}
		o = h.owner
	}
	h.owner = o
	var how string
	switch {
	case h.lifted:
		return o, nil
	case hasTerm && term.Holder != h.holder:
		how = "it is now held by " + string(term.Holder)
	case !Fenced(o.Meta):
		how = "its fence was removed"
	case h.hasTerm && !hasTerm:
		how = "its annotation " + TermAnnotation + " was removed"
	case h.suspended && !o.Suspended:
		how = "someone resumed it"
	default:
		return o, nil
	}
	return o, fmt.Errorf("%s: %w: %s", o.Ref, ErrLost, how)
}

// changes waits until the owner may have changed. It returns false if it cannot watch.
func (k *Keeper) changes(ctx context.Context, o manager.Owner) bool {
	ctx, cancel := context.WithTimeout(ctx, lookAgain)
	defer cancel()
	kind, err := k.Client.Kind(ctx, o.GroupKind())
	if err != nil {
		return false
	}
	watcher, err := k.Client.Metadata.Resource(kind.GVR()).Namespace(o.Namespace).Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", o.Name).String(),
	})
	if err != nil {
		return false
	}
	defer watcher.Stop()
	// The watch begins with the owner as it is, since the version last read may be too old to watch from.
	for event := range watcher.ResultChan() {
		seen, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok || seen.ResourceVersion != o.ResourceVersion {
			return ok
		}
	}
	return ctx.Err() != nil
}
