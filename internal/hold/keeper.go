package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

var (
	// ErrTerminating means that the owner is being deleted. It takes no new fence, so work on it unheld; and a fence
	// that it has stays until its release is confirmed gone.
	ErrTerminating = errors.New("it is being deleted")
	// ErrSuspended means that someone else has suspended the owner.
	ErrSuspended = errors.New("someone else has suspended it")
	// ErrHeld means that a command holds the owner, and the controller must leave it alone.
	ErrHeld = errors.New("a command holds it")
	// ErrLost means that the hold was taken over or taken off.
	ErrLost = errors.New("the hold on it was lost")
	// ErrGone means that the owner with this UID no longer exists.
	ErrGone = errors.New("it is gone")
)

// Keeper takes and lifts holds in one holder's name. Any of its writes to a HelmChart can be refused with a
// [manager.ProvokesError].
type Keeper struct {
	// Client reaches the owners' cluster.
	Client *cluster.Client
	Parse  func(context.Context, cluster.Reader, *unstructured.Unstructured) (manager.Owner, error)
	Holder Holder
	// Term is how long a term lasts; zero means [DefaultTerm].
	Term   time.Duration
	Events *Events
}

// Fence fences an owner, for work of one write. A suspension of unmoor's that is already there stays.
//
// Like [Keeper.Hold], it fails with [cluster.ErrChanged] if the owner changed since it was read, so that the caller
// decides again; with [ErrTerminating] if the owner is being deleted and has no fence; and, for the controller, with
// [ErrHeld]. A command takes over any hold.
func (k *Keeper) Fence(ctx context.Context, o manager.Owner) (*Hold, error) {
	return k.take(ctx, o, false, false)
}

// Hold fences and suspends an owner in one write. The manager may still be in the middle of an action: see
// [Hold.Await]. It fails with [ErrSuspended] if someone else has suspended the owner. On a fenced owner that is being
// deleted it takes over what is there, and adds no suspension.
func (k *Keeper) Hold(ctx context.Context, o manager.Owner) (*Hold, error) {
	return k.take(ctx, o, true, false)
}

// HoldForDeletion is [Keeper.Hold] for a teardown. The same write disarms a manager that applies objects itself: see
// [manager.Settings.Disarm].
func (k *Keeper) HoldForDeletion(ctx context.Context, o manager.Owner, runHooks bool) (*Hold, error) {
	return k.take(ctx, o, true, runHooks)
}

func (k *Keeper) take(ctx context.Context, o manager.Owner, suspend, runHooks bool) (*Hold, error) {
	before, hasTerm := TermOn(o.Meta)
	switch {
	case o.Terminating() && !Fenced(o.Meta):
		return nil, fmt.Errorf("holding %s: %w", o.Ref, ErrTerminating)
	case suspend && SuspensionOf(o).Foreign():
		return nil, fmt.Errorf("holding %s: %w", o.Ref, ErrSuspended)
	case k.Holder == Controller && before.Commanded(k.Client.Now()):
		return nil, fmt.Errorf("holding %s: %w", o.Ref, ErrHeld)
	}
	// Even a write that suspends is refused here, since the one that lifts it would provoke the uninstall.
	if err := o.Manager.CheckWrite(ctx, k.Client, o); err != nil {
		return nil, err
	}
	h := &Hold{keeper: k, owner: o, holder: k.Holder, hasTerm: true}
	annotations := map[string]string{TermAnnotation: k.renew(Term{Standing: before.Standing || !hasTerm && Fenced(o.Meta)})}
	var ops []cluster.Op
	if !Fenced(o.Meta) {
		ops = append(ops, addFence(o))
	}
	// Such a manager may have been deleted in the teardown that is now resumed, and would never answer.
	if suspend && (o.GitOps() == nil || !o.Terminating()) {
		maps.Copy(annotations, h.request(o))
	}
	edit := o.Annotate
	if suspend && !o.Suspended && !o.Terminating() {
		edit = o.Suspend
	}
	if ops = append(ops, edit(annotations)...); suspend && o.GitOps() != nil {
		if o.Annotated = true; !Fenced(o.Meta) {
			o.Finalizers = append(slices.Clone(o.Finalizers), Fence)
		}
		ops = append(ops, o.Sync.Disarm(o, true, runHooks)...)
	}
	if err := h.patch(ctx, ops); err != nil {
		return nil, err
	}
	h.suspended = SuspensionOf(h.owner) == Ours
	return h, nil
}

// Stand puts a standing fence on an owner that has none. It fails with [cluster.ErrChanged] as [Keeper.Fence] does.
func (k *Keeper) Stand(ctx context.Context, o manager.Owner) error {
	switch {
	case Fenced(o.Meta):
		return nil
	case o.Terminating():
		return fmt.Errorf("fencing %s: %w", o.Ref, ErrTerminating)
	}
	if err := o.Manager.CheckWrite(ctx, k.Client, o); err != nil {
		return err
	}
	_, err := k.Client.Patch(ctx, o.Meta, addFence(o))
	return err
}

// Adopt returns whatever hold is on an owner, without a write, so that it can be lifted. If someone else takes the
// owner in between, lifting fails with [ErrLost].
func (k *Keeper) Adopt(o manager.Owner) *Hold {
	term, hasTerm := TermOn(o.Meta)
	return &Hold{keeper: k, owner: o, holder: term.Holder, hasTerm: hasTerm, suspended: SuspensionOf(o) == Ours}
}

func (k *Keeper) term() time.Duration {
	return min(cmp.Or(k.Term, DefaultTerm), MaxTerm)
}

// renew makes a term this holder's, and begins it anew.
func (k *Keeper) renew(term Term) string {
	now := k.Client.Now().UTC().Truncate(time.Second)
	term.Holder, term.Since, term.Expires = k.Holder, cmp.Or(term.Since, now), now.Add(k.term())
	return term.encode()
}

func addFence(o manager.Owner) cluster.Op {
	return cluster.Set(append(slices.Clone(o.Finalizers), Fence), "metadata", "finalizers")
}

// Edit makes the write that decide asks for on an owner as it is now, held or not, and returns the owner as it then is.
// If no object has its UID, the error wraps [ErrGone].
func (k *Keeper) Edit(ctx context.Context, o manager.Owner, decide func(manager.Owner) ([]cluster.Op, error)) (manager.Owner, error) {
	h := &Hold{keeper: k}
	err := cluster.UntilSettled(func() (err error) {
		if h.owner, err = k.read(ctx, o); err != nil {
			return err
		}
		ops, err := decide(h.owner)
		if err != nil || len(ops) == 0 {
			return err
		}
		return h.patch(ctx, ops)
	})
	return h.owner, err
}
