package run

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// batcher lets steps that run side by side share one piece of work, such as a list. Each is served by work that begins
// after it has asked.
type batcher[K, V any] struct {
	mu, turn sync.Mutex
	next     *batch[K, V]
}

type batch[K, V any] struct {
	keys  []K
	done  bool
	value V
	err   error
}

func (b *batcher[K, V]) do(keys []K, work func([]K) (V, error)) (V, error) {
	b.mu.Lock()
	if b.next == nil {
		b.next = &batch[K, V]{}
	}
	own := b.next
	own.keys = append(own.keys, keys...)
	b.mu.Unlock()

	b.turn.Lock()
	defer b.turn.Unlock()
	if !own.done {
		b.mu.Lock()
		b.next = nil
		b.mu.Unlock()
		own.value, own.err = work(own.keys)
		own.done = true
	}
	return own.value, own.err
}

// names lets one step at a time use the name of a hook's object, which two releases can share.
type names struct {
	locks sync.Map
}

func (n *names) take(ctx context.Context, all []hooks.Hook) (release func(), err error) {
	var refs []object.Ref
	for _, hook := range all {
		refs = append(refs, hook.Ref)
	}
	var taken []chan struct{}
	release = func() {
		for _, lock := range taken {
			<-lock
		}
	}
	for _, ref := range slices.Compact(slices.SortedFunc(slices.Values(refs), object.Compare)) {
		stored, _ := n.locks.LoadOrStore(ref, make(chan struct{}, 1))
		lock, _ := stored.(chan struct{})
		select {
		case lock <- struct{}{}:
			taken = append(taken, lock)
		case <-ctx.Done():
			return release, fmt.Errorf("waiting for another release's hook %s: %w", ref, ctx.Err())
		}
	}
	return release, nil
}
