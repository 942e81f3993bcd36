package run

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/wait"
)

// errHookFailed is for a hook whose manager has deleted it, and has kept only the word that it failed.
var errHookFailed = errors.New("its manager says that a delete hook has failed, and has deleted that hook's Job")

// ownHooks returns the live objects that a unit's manager has made for its delete hooks of some events.
func (r *run) ownHooks(ctx context.Context, u *cascade.Unit, events ...string) (found []*object.Meta, err error) {
	var failed error
	found, err = snapshot.Decide(ctx, r.client, snapshot.New(r.plan.Seen.APIs, r.plan.Seen.Now), func(s *snapshot.Snapshot) (found []*object.Meta) {
		scopes := s.Namespace("")
		for _, namespace := range inventory.Namespaces(u.Unit) {
			scopes = append(scopes, s.Namespace(namespace)...)
		}
		s.List(snapshot.Scope{Kind: object.Job})
		failed = s.List(slices.DeleteFunc(scopes, func(scope snapshot.Scope) bool { return r.kindGone(scope.Kind) })...)[object.Job]
		for _, m := range u.Marked(s) {
			if _, copied := u.Store.Copier(m); !copied && len(m.Owners) == 0 && slices.Contains(events, u.GitOps().DeleteHook(m)) {
				found = append(found, m)
			}
		}
		return found
	})
	return found, cmp.Or(err, failed)
}

// awaitOwnHooks waits while a manager runs its delete hooks of one event. It can take a hook that has failed for done,
// so the Jobs have the last word.
func (r *run) awaitOwnHooks(ctx context.Context, u *cascade.Unit, event string) error {
	r.hooksRan.Store(true)
	running := func(o manager.Owner) bool { return slices.Contains(o.Sync.Running, event) }
	live, err := r.awaitOwner(ctx, u, "run the "+event+" hooks of", func(o manager.Owner) bool { return !running(o) || o.Sync.Failed == event })
	if errors.Is(err, hold.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	made, err := r.ownHooks(ctx, u, event)
	if err != nil {
		return err
	}
	var awaited []wait.Object
	for _, m := range made {
		if m.Is(object.Job, object.Pod) && !m.Terminating() {
			awaited = append(awaited, cluster.Awaited(*m))
		}
	}
	switch {
	case live.Sync.Failed != event && running(live):
		return &managerError{*u.Owner, "run the " + event + " hooks of"}
	case live.Sync.Failed != event && event == hooks.PostDelete:
		return nil // Its manager may be deleting them already.
	case live.Sync.Failed == event && len(awaited) == 0:
		return &hooks.Error{Hook: hooks.Hook{Ref: u.Owner.Ref}, Failed: true, Err: errHookFailed}
	case len(awaited) == 0:
		return nil
	}
	result, err := r.client.Waiter().For(ctx, wait.Hooks, awaited)
	if unmet := result.Unmet(); len(unmet) > 0 {
		return &hooks.Error{Hook: hooks.Hook{Ref: cluster.RefOf(unmet[0].Object)}, Failed: ctx.Err() == nil, Err: errors.New(unmet[0].Reason)}
	} else if err != nil {
		return err
	}
	_, err = r.awaitOwner(ctx, u, "run the "+event+" hooks of", func(o manager.Owner) bool { return !running(o) })
	return err
}

// removeOwnHooks deletes what the manager's delete hooks have left, which it does not do itself unless they say so.
func (r *run) removeOwnHooks(ctx context.Context, u *cascade.Unit) error {
	if r.plan.Options.Hooks != cascade.RunHooks || len(u.Owner.Sync.Hooks) == 0 {
		return nil
	}
	made, err := r.ownHooks(ctx, u, hooks.PreDelete, hooks.PostDelete)
	if err != nil {
		return err
	}
	var items []*cascade.Item
	for _, m := range made {
		if !hooks.Lasting(r.plan.Seen.APIs, m) && u.Store.Spares(false, nil, m) == "" {
			items = append(items, &cascade.Item{Meta: m, Reason: cascade.AsHook, Unit: u})
		}
	}
	if err := r.removeAll(ctx, items, nil); err != nil {
		return err
	}
	return r.reap(ctx, items, nil, nil)
}
