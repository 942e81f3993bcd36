package teardown

import (
	"context"
	"errors"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// begin marks a release as uninstalling, which also keeps Helm from upgrading it, and starts its journal.
func (r *run) begin(ctx context.Context, u *Unit) error {
	if err := r.sameRecords(ctx, u); err != nil {
		return err
	}
	if err := r.tieClaims(ctx, u); err != nil {
		return err
	}
	planned, _ := u.Release.NewestReadable()
	r.setJournal(u, planned)
	return r.editJournal(ctx, u, func(record history.Record, j *journal) history.Change {
		change := history.Change{HookPhases: map[int]string{}}
		if _, ours := readJournal(record); !ours {
			for i, hook := range record.Payload.Hooks {
				if hook.On(hooks.PreDelete, hooks.PostDelete) && hook.LastRun.Phase != "" && !phaseCounts(record, i, hooks.PreDelete) {
					change.HookPhases[i] = ""
				}
			}
			if before, _, _, _ := r.plan.cascade.pendingHooks(u); len(before) == 0 {
				j.Done = hooks.PreDelete
			}
		}
		if record.Status() != history.Uninstalling || record.LabelStatus() != history.Uninstalling {
			change.Status, change.Description = history.Uninstalling, "Teardown by unmoor in progress"
		}
		r.journalOwners(u, j)
		return change
	})
}

func (r *run) journalOwners(u *Unit, j *journal) {
	c := r.plan.cascade
	for _, item := range c.order {
		unnamed := item.unit == u && item.named == nil && len(c.world.Dependents(item.UID)) > 0
		if unnamed && len(j.Owners) < journalOwners && !slices.Contains(j.Owners, item.UID) {
			j.Owners = append(j.Owners, item.UID)
		}
	}
}

// sameRecords fails if Helm has written a revision that the plan does not know.
func (r *run) sameRecords(ctx context.Context, u *Unit) error {
	kinds := history.AnyDriver.Kinds()
	if len(u.Release.Records) > 0 {
		kinds = append(kinds[:0], u.Release.Newest().GroupKind())
	} else if u.origin != nil {
		kinds = u.origin.Driver.Kinds()
	}
	for _, kind := range kinds {
		query := cluster.Query{Kind: kind, Namespace: u.Release.StorageNamespace, Labels: history.Selector + ",name=" + u.Release.Name}
		live, err := r.client.ListMeta(ctx, query)
		if err != nil {
			return err
		}
		for _, m := range live {
			if r.plan.cascade.items[m.UID] == nil {
				return &differsError{u.Release.Ref(), "has a new revision"}
			}
		}
	}
	return nil
}

func (r *run) setJournal(u *Unit, record history.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.journals[u.Ref()] = record
}

// editJournal makes one write to the record that holds the journal, unless nothing changes. A record that has gone,
// with its namespace or by its manager's hand, needs none.
func (r *run) editJournal(ctx context.Context, u *Unit, decide func(history.Record, *journal) history.Change) error {
	r.mu.Lock()
	record, ok := r.journals[u.Ref()]
	r.mu.Unlock()
	if !ok {
		return nil
	}
	err := cluster.UntilSettled(func() error {
		j, _ := readJournal(record)
		change := decide(record, &j)
		change.Annotations = j.annotations()
		if change.Status == "" && len(change.HookPhases) == 0 && change.Annotations[journalAnnotation] == record.Annotations[journalAnnotation] {
			return nil
		}
		edited, err := history.Edit(ctx, r.client, record, change)
		if err == nil {
			r.setJournal(u, edited)
		}
		if !errors.Is(err, cluster.ErrChanged) {
			return err
		}
		live, readErr := history.Read(ctx, r.client, record.Ref)
		switch {
		case readErr != nil:
			return readErr
		case live.UID != record.UID || live.Payload == nil || live.Payload.Manifest != record.Payload.Manifest:
			return &differsError{u.Release.Ref(), "has had its record replaced"}
		case live.Status() != record.Status() && live.Status() != history.Uninstalling && live.Status() != history.Uninstalled:
			return &differsError{u.Release.Ref(), "has become " + string(live.Status())}
		}
		record = live
		r.setJournal(u, live)
		return err
	})
	if errors.Is(err, cluster.ErrAbsent) {
		return nil
	}
	return err
}

func (r *run) runHooks(ctx context.Context, step Step) error {
	u, event := step.Units[0], hooks.PostDelete
	if step.Stage == StagePreDelete {
		event, r.hooksRan = hooks.PreDelete, true
	}
	runner := hooks.Runner{
		Client: r.client,
		Begin:  func(hook hooks.Hook) { r.Progress.Status("hook " + hook.Ref.String()) },
		Record: func(ctx context.Context, hook hooks.Hook, phase string) error {
			return r.editJournal(ctx, u, func(history.Record, *journal) history.Change {
				return history.Change{HookPhases: map[int]string{hook.Index: phase}}
			})
		},
	}
	err := runner.Run(ctx, step.Hooks)
	r.progressed = true
	for _, m := range runner.Made {
		if !hooks.Lasting(m.Ref) {
			r.made[u.Ref()] = append(r.made[u.Ref()], m)
		} else if !m.Is(object.CRD) && r.plan.cascade.items[m.UID] == nil && r.plan.cascade.staying[m.UID].Meta == nil {
			// A claim or a namespace that a hook made needs a plan of its own, and perhaps a flag.
			r.pending = append(r.pending, &Item{Meta: &m, unit: u})
		}
	}
	if err != nil {
		return err
	}
	return r.editJournal(ctx, u, func(record history.Record, j *journal) history.Change {
		j.Done = event
		change := history.Change{HookPhases: map[int]string{}}
		for i, hook := range record.Payload.Hooks {
			if event == hooks.PreDelete && hook.On(hooks.PostDelete) && hook.LastRun.Phase != "" {
				change.HookPhases[i] = ""
			}
		}
		return change
	})
}

// endHistory verifies releases once more, and only then purges their records or marks them as uninstalled.
func (r *run) endHistory(ctx context.Context, step Step) error {
	local := slices.DeleteFunc(slices.Clone(step.Units), (*Unit).elsewhere)
	if err := r.verify(ctx, local); err != nil {
		return err
	}
	var older, journals []*Item
	for _, item := range step.Items {
		if record, _ := item.unit.Release.NewestReadable(); record.UID == item.UID {
			journals = append(journals, item)
		} else {
			older = append(older, item)
		}
	}
	// The journal goes last, so that a run killed in between still knows that the hooks are done.
	for _, records := range [][]*Item{older, journals} {
		errs := cluster.Each(ctx, records, func(_ int, item *Item) error {
			if err := r.client.Delete(ctx, *item.Meta); !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, cluster.ErrChanged) {
				return err
			}
			return nil
		})
		if err := cluster.FirstError(errs); err != nil {
			return err
		}
		if err := r.await(ctx, records); err != nil {
			return err
		}
	}
	for _, u := range local {
		if u.keepsHistory(r.plan.cascade.Options) {
			if err := r.markUninstalled(ctx, u); err != nil {
				return err
			}
		}
		if !slices.Contains(r.result.Releases, u.Release.Ref()) {
			r.result.Releases = append(r.result.Releases, u.Release.Ref())
		}
	}
	return r.reap(ctx, nil, step.Along)
}

// markUninstalled leaves a kept history as helm uninstall --keep-history does.
func (r *run) markUninstalled(ctx context.Context, u *Unit) error {
	newest, _ := u.Release.NewestReadable()
	for _, record := range u.Release.Records {
		if record.Payload == nil || record.UID == newest.UID || record.Status() != history.Deployed {
			continue
		}
		if _, err := history.Edit(ctx, r.client, record, history.Change{Status: history.Superseded}); errors.Is(err, cluster.ErrChanged) {
			return &differsError{record.Ref, "has changed"}
		} else if err != nil {
			return err
		}
	}
	if newest.Status() == history.Uninstalled {
		return nil
	}
	return r.editJournal(ctx, u, func(history.Record, *journal) history.Change {
		return history.Change{Status: history.Uninstalled, Description: "Uninstallation complete"}
	})
}
