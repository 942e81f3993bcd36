package run

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// Kubernetes deletes an object with its last owner, and no precondition covers that. So before each step that deletes,
// the data near it is listed again, and so it is now and then while the step waits.

// dataScopes returns where data could be that one of some items owns. It leaves out what the plan failed to list.
func (r *run) dataScopes(ctx context.Context, items []*cascade.Item) (snapshot.Scopes, error) {
	namespaces, scopes := map[string]bool{}, snapshot.Scopes{}
	for _, item := range items {
		if !r.isGone(item.UID) {
			namespaces[item.Namespace] = true
		}
	}
	kinds, err := r.dataKinds(ctx)
	for name := range kinds {
		kind, unserved := r.plan.Seen.APIs.Kind(name)
		for namespace := range namespaces {
			scope := snapshot.Scope{Kind: name, Namespace: namespace}
			blind := r.plan.Seen.Blind(scope)
			if unserved == nil && (kind.Namespaced || namespace == "") && (blind == nil || errors.Is(blind, snapshot.ErrPending)) {
				scopes[scope] = true
			}
		}
	}
	return scopes, err
}

// mustList is [run.dataScopes] without the kinds that the run itself may have made unreadable.
func (r *run) mustList(ctx context.Context, items []*cascade.Item) (snapshot.Scopes, error) {
	scopes, err := r.dataScopes(ctx, items)
	maps.DeleteFunc(scopes, func(scope snapshot.Scope, _ bool) bool { return r.search.converted[scope.Kind] })
	return scopes, err
}

// guardOwned is [run.ownsNoData] with a look of its own.
func (r *run) guardOwned(ctx context.Context, items []*cascade.Item) error {
	scopes, err := r.mustList(ctx, items)
	if err != nil {
		return err
	}
	now, err := r.look(ctx, scopes)
	if err != nil {
		return err
	}
	return r.ownsNoData(ctx, now, items)
}

// ownsNoData fails if deleting some items would make Kubernetes delete data that the plan does not delete. It lists
// what the snapshot lacks, as far as that answers. From then on, [run.watchOwned] covers the items.
func (r *run) ownsNoData(ctx context.Context, now *snapshot.Snapshot, items []*cascade.Item) error {
	scopes, err := r.dataScopes(ctx, items)
	if err == nil {
		_, err = snapshot.DecideInTime(ctx, r.client, now, searchPatience, func(s *snapshot.Snapshot) int { return len(s.List(slices.Collect(maps.Keys(scopes))...)) })
	}
	if err != nil {
		return err
	}
	deleted := map[types.UID]bool{}
	for _, item := range items {
		deleted[item.UID] = !item.LeavesDependents() && !r.isGone(item.UID)
	}
	owned := slices.DeleteFunc(slices.Clone(now.All()), func(m *object.Meta) bool {
		return len(m.Owners) == 0 || m.Terminating() || r.plan.Item(m.UID) != nil || !m.IsCustom() && !data.MayBe(now.APIs, m)
	})
	atRisk, err := snapshot.Decide(ctx, r.client, now, func(s *snapshot.Snapshot) (atRisk *object.Meta) {
		for _, m := range owned {
			// An operator may take a detached claim back for ever. If its volume is retained, that must not stop the run.
			detached := func(other *object.Meta) bool { return other.UID == m.UID }
			if r.collected(s, m, deleted, mostOwners) && mayBeData(s, m) && (!slices.ContainsFunc(r.plan.Protection.Detach, detached) || data.Of(s, m).Destroys()) {
				if atRisk = m; data.Is(s, m) && !s.Pending() && r.plan.Options.Data != cascade.DeleteData {
					r.locked(func() { r.kept[m.UID] = m }) // If the new plan comes too late, the result says so.
				}
			}
		}
		return atRisk
	})
	if err == nil && atRisk != nil {
		return &manager.ChangedError{Object: atRisk.Ref, How: "is data, and would be deleted with its owner"}
	}
	r.locked(func() {
		for _, item := range items {
			r.guarded[item.UID] = item
		}
	})
	return err
}

// watchEvery is how long data can have an owner that is being deleted before the run sees that.
const watchEvery = 2 * time.Second

// watchOwned repeats [run.ownsNoData] for all that the steps have begun to delete, since a finalizer can hold an owner
// for long. On a change it ends the round. Stop returns that change.
func (r *run) watchOwned(ctx context.Context, endRound func()) (stop func() error) {
	if r.plan.Options.Data == cascade.DeleteData {
		return func() error { return nil }
	}
	ctx, cancel := context.WithCancel(ctx)
	changed := make(chan error, 1)
	go func() {
		defer close(changed)
		for pause := watchEvery; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			began, items := time.Now(), r.stillGuarded()
			if len(items) == 0 {
				continue
			}
			if err := r.ownsNoData(ctx, snapshot.New(r.plan.Seen.APIs, r.plan.Seen.Now), items); differs(err) {
				changed <- err
				endRound()
				return
			}
			pause = pauseAfter(began, watchEvery)
		}
	}()
	return func() error { cancel(); return <-changed }
}

// mostOwners bounds a chain of new owners, which may be a cycle.
const mostOwners = 8

// collected reports whether some deletions take an object's last owner. An owner that stays may have got an owner too.
func (r *run) collected(s *snapshot.Snapshot, m *object.Meta, deleted map[types.UID]bool, depth int) (loses bool) {
	for _, reference := range m.Owners {
		switch _, followed := snapshot.OwnerOf(s.APIs, m, reference); {
		case !followed || depth == 0:
			return false
		case deleted[reference.UID]:
			loses = true
		case r.isGone(reference.UID):
		default:
			owner, err := s.Owner(m, reference)
			if err == nil && r.collected(s, owner, deleted, depth-1) {
				loses = true
			} else if !errors.Is(err, cluster.ErrAbsent) {
				return false
			}
		}
	}
	return loses
}

// setChange says so if a StatefulSet that has been edited would now delete claims that the plan does not.
func (r *run) setChange(ctx context.Context, item *cascade.Item) error {
	set, err := cluster.Get[*appsv1.StatefulSet](ctx, r.client, item.Ref)
	if err == nil && set.UID == item.UID && inventory.DeletesClaims(set) && (!item.DeletesClaims || r.plan.Options.Data == cascade.KeepData) {
		return &manager.ChangedError{Object: item.Ref, How: "is set to delete its claims now"}
	}
	return err
}
