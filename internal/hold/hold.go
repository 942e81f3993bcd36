package hold

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// Hold is a fence, and perhaps a suspension, on one owner. It is safe for concurrent use. Each of its writes reads
// again after a conflict, and writes nothing if there is nothing left to do.
type Hold struct {
	keeper *Keeper
	holder Holder

	mu    sync.Mutex
	owner manager.Owner
	// hasTerm and suspended are what the owner is expected to carry.
	hasTerm, suspended bool
	// lifted is whether the hold has been given up, so that its absence is no loss.
	lifted bool
	// token is the latest reconcile request that the hold made, and handled is what Flux had handled by then.
	token, handled string
}

// Owner returns the owner as the hold last wrote or read it.
func (h *Hold) Owner() manager.Owner {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.owner
}

// Extend begins the term anew.
func (h *Hold) Extend(ctx context.Context) error {
	return h.edit(ctx, func(o manager.Owner) ([]cluster.Op, error) {
		term, hasTerm := TermOn(o.Meta)
		if !hasTerm || h.lifted {
			return nil, nil
		}
		ops := o.Annotate(map[string]string{TermAnnotation: h.keeper.renew(term)})
		if o.Suspended {
			return ops, nil
		}
		return ops, o.Manager.CheckWrite(ctx, h.keeper.Client, o)
	})
}

// LiftSuspension removes the suspension if unmoor alone owns it, and says so in an Event. The same write asks Flux for
// a reconcile, which [Hold.Await] then waits for. Someone else's suspension stays, and is no error: see [SuspensionOf].
func (h *Hold) LiftSuspension(ctx context.Context) error {
	announce, err := h.liftSuspension(ctx)
	announce()
	return err
}

// liftSuspension leaves the Event to its caller, so that a slow one need not hold up the fence.
func (h *Hold) liftSuspension(ctx context.Context) (announce func(), err error) {
	lifting := false
	err = h.edit(ctx, func(o manager.Owner) ([]cluster.Op, error) {
		h.suspended = false
		if lifting = mustResume(o); !lifting {
			return nil, nil
		}
		return append(o.Annotate(h.request(o)), cluster.Remove(o.Manager.Suspension().Path...)), o.Manager.CheckWrite(ctx, h.keeper.Client, o)
	})
	return func() {
		if err == nil && lifting {
			h.keeper.Events.Normal(ctx, h.Owner().Meta, ReasonSuspensionLifted, "unmoor removed its own suspension")
		}
	}, err
}

// mustResume reports whether unmoor's suspension has to come off before its fence. It stays on a deleted owner whose
// manager applies objects itself: that manager has nothing left to do, and could only start to prune.
func mustResume(o manager.Owner) bool {
	return SuspensionOf(o) == Ours && (o.GitOps() == nil || !o.Terminating())
}

// request returns the annotations that ask the manager for a reconcile, and notes the token for [Hold.Await].
func (h *Hold) request(o manager.Owner) map[string]string {
	token := manager.NewToken()
	annotations := o.Manager.Request(token, false)
	if len(annotations) > 0 {
		h.token, h.handled = token, o.HandledToken
	}
	return annotations
}

// LiftFence removes the fence and the term, a standing fence too. An owner that is being deleted may vanish with it,
// so the caller must have confirmed that the release is gone, or say that it is not. While unmoor's suspension is
// still there the fence stays, and that is an error. An owner that is gone is none.
func (h *Hold) LiftFence(ctx context.Context) error {
	return h.lift(ctx, func(manager.Owner) (bool, error) { return false, nil }, nil)
}

// Release ends work on an owner that is to stay: it lifts the suspension, then the fence, unless that is a standing
// one. If the owner has been deleted meanwhile, the fence stays and the error wraps [ErrTerminating].
func (h *Hold) Release(ctx context.Context) error {
	return h.ReleaseWith(ctx, nil)
}

// ReleaseWith is [Hold.Release] that sets annotations, such as a request for a reconcile, in its last write.
func (h *Hold) ReleaseWith(ctx context.Context, annotations map[string]string) error {
	return h.release(ctx, true, annotations)
}

// Drop is [Hold.Release] that takes a standing fence off too.
func (h *Hold) Drop(ctx context.Context) error {
	return h.release(ctx, false, nil)
}

func (h *Hold) release(ctx context.Context, keepStanding bool, annotations map[string]string) error {
	announce, err := h.liftSuspension(ctx)
	defer announce()
	if err != nil && !errors.Is(err, ErrGone) {
		return err
	}
	return h.lift(ctx, func(o manager.Owner) (bool, error) {
		if o.Terminating() && Fenced(o.Meta) {
			return true, fmt.Errorf("%s keeps its fence: %w", o.Ref, ErrTerminating)
		}
		term, hasTerm := TermOn(o.Meta)
		return keepStanding && (term.Standing || !hasTerm), nil
	}, annotations)
}

func (h *Hold) lift(ctx context.Context, keepFence func(manager.Owner) (bool, error), annotations map[string]string) error {
	err := h.edit(ctx, func(o manager.Owner) ([]cluster.Op, error) {
		keep, err := keepFence(o)
		if err != nil {
			return nil, err
		}
		if mustResume(o) {
			return nil, fmt.Errorf("%s keeps its fence, because unmoor's suspension is still on it", o.Ref)
		}
		h.lifted = true
		ops := o.Annotate(annotations)
		if _, hasTerm := o.Annotations[TermAnnotation]; hasTerm {
			ops = append(ops, cluster.Remove("metadata", "annotations", TermAnnotation))
		}
		if !keep && Fenced(o.Meta) {
			o.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(name string) bool { return name == Fence })
			ops = append(ops, cluster.Set(o.Finalizers, "metadata", "finalizers"))
		}
		if o.GitOps() != nil && !o.Terminating() {
			ops = append(ops, o.Sync.Rearm(o)...)
		}
		if len(ops) == 0 || o.Suspended {
			return ops, nil
		}
		return ops, o.Manager.CheckWrite(ctx, h.keeper.Client, o)
	})
	if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}

// edit makes the write that decide asks for, and has it decide again on a fresh read after a conflict or a refusal.
func (h *Hold) edit(ctx context.Context, decide func(manager.Owner) ([]cluster.Op, error)) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	stale := false
	return cluster.UntilSettled(func() error {
		if stale {
			live, err := h.keeper.read(ctx, h.owner)
			if err != nil {
				return err
			}
			h.owner = live
		}
		fresh := stale
		stale = true
		if term, hasTerm := TermOn(h.owner.Meta); hasTerm && term.Holder != h.holder {
			return fmt.Errorf("%s: %w: it is now held by %s", h.owner.Ref, ErrLost, term.Holder)
		}
		ops, err := decide(h.owner)
		if err != nil && !fresh {
			return cluster.ErrChanged // No write would show that the owner has changed since it was read.
		}
		if err != nil || len(ops) == 0 {
			return err
		}
		return h.patch(ctx, ops)
	})
}

func (h *Hold) patch(ctx context.Context, ops []cluster.Op) error {
	result, err := h.keeper.Client.Patch(ctx, h.owner.Meta, ops...)
	if errors.Is(err, cluster.ErrAbsent) {
		return fmt.Errorf("%s: %w (%w)", h.owner.Ref, ErrGone, cluster.ErrAbsent)
	}
	if err != nil {
		return err
	}
	written, err := h.keeper.Parse(ctx, h.keeper.Client, result)
	if err == nil {
		h.owner = written
	}
	return err
}

// read returns an owner as it is now. If no object has its UID any more, the error wraps [ErrGone].
func (k *Keeper) read(ctx context.Context, o manager.Owner) (manager.Owner, error) {
	u, err := k.Client.GetObject(ctx, o.Ref)
	if errors.Is(err, cluster.ErrAbsent) || err == nil && u.GetUID() != o.UID {
		return manager.Owner{}, fmt.Errorf("%s: %w (%w)", o.Ref, ErrGone, cluster.ErrAbsent)
	}
	if err != nil {
		return manager.Owner{}, err
	}
	return k.Parse(ctx, k.Client, u)
}
