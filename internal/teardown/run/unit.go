package run

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

func (r *run) journal(u *cascade.Unit) (journal manager.Journal) {
	r.locked(func() {
		if r.journals[u] == nil {
			r.journals[u] = u.Store.Journal(r.client)
		}
		journal = r.journals[u]
	})
	return journal
}

// protectEntries keeps a manager's own uninstall from deleting what stays.
func (r *run) protectEntries(ctx context.Context, u *cascade.Unit) error {
	if exposed := r.plan.Protection.Entries[u]; len(exposed) > 0 {
		return r.journal(u).Protect(ctx, exposed)
	}
	return nil
}

// begin starts a unit's journal.
func (r *run) begin(ctx context.Context, u *cascade.Unit) error {
	var claims []*object.Meta
	var unnamedOwners []types.UID
	for _, item := range r.plan.Where(func(item *cascade.Item) bool { return item.Unit == u }) {
		if r.plan.NeedsTie(item) {
			claims = append(claims, item.Meta)
		}
		// A volume names its claim as a dependent does its owner.
		if item.Entry == nil && item.HasDependents || item.Is(object.Claim) {
			unnamedOwners = append(unnamedOwners, item.UID)
		}
	}
	// A resumed run finds these claims without their StatefulSet or owner.
	if err := r.editAll(ctx, claims, setAnnotation(object.ClaimedAnnotation, u.Tie())); err != nil {
		return err
	}
	return r.journal(u).Begin(ctx, unnamedOwners, manager.Omissions{Hooks: r.plan.Options.Hooks == cascade.NoHooks, History: r.plan.Options.KeepHistory})
}

func (r *run) runHooks(ctx context.Context, step plan.Step) error {
	u, event := step.Units[0], hooks.PostDelete
	if step.Stage == plan.StagePreDelete {
		event = hooks.PreDelete
		r.hooksRan.Store(true)
	}
	if !step.Idle() {
		defer r.search.outdated.Store(true)
	}
	if u.GitOps() != nil {
		return eachUnit(ctx, step, func(ctx context.Context, u *cascade.Unit) error { return r.awaitOwnHooks(ctx, u, event) })
	}
	release, err := r.hookNames.take(ctx, step.Hooks)
	defer release()
	if err != nil {
		return err
	}
	runner := hooks.Runner{
		Client: r.client, Record: r.journal(u).HookPhase,
		Pending: func(ctx context.Context) ([]hooks.Hook, error) { return r.journal(u).PendingHooks(ctx, event) },
		WhileHopeful: func(ctx context.Context, hook object.Ref) (context.Context, func()) {
			return r.whileHopeful(ctx, false, func() []object.Ref { return []object.Ref{hook} })
		},
		Begin: func(hook hooks.Hook) { r.Progress.Status("hook " + hook.Ref.String()) },
	}
	err = runner.Run(ctx, step.Hooks)
	r.progressed.Store(true)
	for _, m := range runner.Made {
		if !hooks.Lasting(r.plan.Seen.APIs, &m) {
			r.locked(func() { r.made[u.Ref()] = append(r.made[u.Ref()], m) })
		} else if !m.Is(object.CRD) && r.plan.Item(m.UID) == nil && r.plan.Staying[m.UID].Meta == nil {
			// Data or a namespace that a hook made needs a plan of its own, and perhaps a flag.
			r.stillPending(&cascade.Item{Meta: &m, Unit: u})
		}
	}
	if err != nil {
		return err
	}
	return r.journal(u).HooksDone(ctx, event)
}

// endHistory verifies units once more, and only then purges their records or marks them as uninstalled.
func (r *run) endHistory(ctx context.Context, step plan.Step) error {
	local := slices.DeleteFunc(slices.Clone(step.Units), (*cascade.Unit).Elsewhere)
	guarded := make(chan error, 1)
	go func() { guarded <- r.guardOwned(ctx, slices.Concat(step.Items, step.Along)) }()
	if err := cmp.Or(r.verify(ctx, local), <-guarded); err != nil {
		return err
	}
	var older, journals []*cascade.Item
	for _, item := range step.Items {
		if item.Unit.Progress.Record.UID == item.UID {
			journals = append(journals, item)
		} else {
			older = append(older, item)
		}
	}
	// The journal is deleted last, so that a run killed in between still knows that the hooks are done.
	if err := r.deleteRecords(ctx, older); err != nil {
		return err
	}
	if err := r.await(ctx, older); err != nil {
		return err
	}
	if err := r.deleteRecords(ctx, journals); err != nil {
		return err
	}
	// A record that was replaced just before its delete is a release that is still there.
	replaced := make(chan error, 1)
	go func() { replaced <- r.sameRecords(ctx, local...) }()
	if err := cmp.Or(r.await(ctx, journals), <-replaced); err != nil {
		return err
	}
	for _, u := range local {
		if u.KeepsHistory(r.plan.Options) {
			if err := r.journal(u).End(ctx); err != nil {
				return err
			}
		}
		r.locked(func() {
			if u.ID.Is(object.Release) && !slices.Contains(r.result.Releases, u.ID) {
				r.result.Releases = append(r.result.Releases, u.ID)
			}
		})
	}
	return r.reap(ctx, nil, step.Along, nil)
}

func (r *run) deleteRecords(ctx context.Context, records []*cascade.Item) error {
	return cluster.FirstError(cluster.Each(ctx, records, func(_ int, item *cascade.Item) error {
		if err := r.client.Delete(ctx, *item.Meta); !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, cluster.ErrChanged) {
			return err
		}
		return nil
	}))
}
