package release

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// journalEntry is what a resumed teardown needs to know, and cannot learn from the cluster or from Helm's own fields.
type journalEntry struct {
	// Done is the last hook event that ran to its end.
	Done   string      `json:"done,omitempty"`
	Owners []types.UID `json:"owners,omitempty"`
	manager.Omissions
}

// readEntry returns the journal of a teardown in progress. One on a record that has been revived is void.
func readEntry(record history.Record) (journalEntry, bool) {
	var entry journalEntry
	if record.Status() != history.Uninstalling || json.Unmarshal([]byte(record.Annotations[manager.JournalAnnotation]), &entry) != nil {
		return journalEntry{}, false
	}
	return entry, true
}

func (e journalEntry) annotations() map[string]string {
	text, _ := json.Marshal(e) //nolint:errchkjson // Strings always encode.
	return map[string]string{manager.JournalAnnotation: string(text)}
}

// Omitted returns what the teardown that has begun on a record was told to leave out.
func Omitted(record history.Record) manager.Omissions {
	entry, _ := readEntry(record)
	return entry.Omissions
}

func progressOf(record history.Record) manager.Progress {
	entry, _ := readEntry(record)
	p := manager.Progress{Phase: manager.Installed, Record: record.Meta, Resumed: record.Annotations[manager.JournalAnnotation] != "", Owners: entry.Owners, Omits: entry.Omissions}
	if record.Status() == history.Uninstalling {
		p.Phase = manager.Uninstalling
	} else if record.Ended() {
		p.Phase = manager.Uninstalled
	}
	p.RanPreDelete = slices.ContainsFunc(record.Payload.Hooks, func(hook history.Hook) bool {
		return hook.On(hooks.PreDelete) && hook.LastRun.Phase == history.HookSucceeded
	})
	return p
}

// journal is the [manager.Journal] in a release's newest readable record.
type journal struct {
	client  cluster.ReadWriter
	release history.Release
	// record is as last read or written. It has no payload if the release has no readable record.
	record history.Record
}

// Protect gives objects the keep policy in the record's manifest, which is all that helm uninstall reads.
func (j *journal) Protect(ctx context.Context, objects []object.Ref) error {
	apis, err := j.client.APIs(ctx)
	if err != nil {
		return err
	}
	return j.edit(ctx, func(record history.Record) history.Change {
		manifest := withKeepPolicy(record.Payload.Manifest, func(entry history.Entry) bool {
			ref, _ := entry.In(apis, j.release.Marks().Namespace)
			return slices.Contains(objects, ref)
		})
		if manifest == record.Payload.Manifest {
			return history.Change{}
		}
		return history.Change{Manifest: &manifest}
	})
}

// Begin marks the release as uninstalling, which also keeps Helm from upgrading it.
func (j *journal) Begin(ctx context.Context, owners []types.UID, omits manager.Omissions) error {
	apis, err := j.client.APIs(ctx)
	if err != nil {
		return err
	}
	return j.edit(ctx, func(record history.Record) history.Change {
		if record.Ended() {
			return history.Change{} // Another run has finished since the plan.
		}
		change := history.Change{HookPhases: map[int]string{}}
		entry, ours := readEntry(record)
		if !ours {
			for i, hook := range record.Payload.Hooks {
				if hook.On(hooks.PreDelete, hooks.PostDelete) && hook.LastRun.Phase != "" && !phaseCounts(record, i, hooks.PreDelete) {
					change.HookPhases[i] = ""
				}
			}
			if len(pendingHooks(apis, record, j.release.Marks().Namespace).Before) == 0 {
				entry.Done = hooks.PreDelete
			}
		}
		if record.Status() != history.Uninstalling || record.LabelStatus() != history.Uninstalling {
			change.Status, change.Description = history.Uninstalling, "Teardown by unmoor in progress"
		}
		entry.Omissions = omits
		for _, uid := range owners {
			if len(entry.Owners) < manager.MaxOwners && !slices.Contains(entry.Owners, uid) {
				entry.Owners = append(entry.Owners, uid)
			}
		}
		if change.Annotations = entry.annotations(); record.AwaitsInstall() {
			change.Annotations[history.AwaitsInstallAnnotation] = "false"
		}
		return change
	})
}

// PendingHooks has none once the record is gone: whoever deleted it has ended the uninstall.
func (j *journal) PendingHooks(ctx context.Context, event string) ([]hooks.Hook, error) {
	apis, err := j.client.APIs(ctx)
	if err == nil {
		err = j.readAgain(ctx, nil)
	}
	if errors.Is(err, cluster.ErrAbsent) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	pending := pendingHooks(apis, j.record, j.release.Marks().Namespace)
	if event == hooks.PreDelete {
		return pending.Before, pending.Err
	}
	return pending.After, pending.Err
}

func (j *journal) HookPhase(ctx context.Context, hook hooks.Hook, phase string) error {
	before, _ := readEntry(j.record)
	change := func(record history.Record) history.Change {
		entry, ours := readEntry(record)
		if !ours || entry.Done != before.Done || record.Payload.Hooks[hook.Index].LastRun.Phase == phase && phase != history.HookRunning {
			return history.Change{} // Another run has been here.
		}
		return history.Change{HookPhases: map[int]string{hook.Index: phase}, Annotations: entry.annotations()}
	}
	if phase != history.HookRunning {
		return j.edit(ctx, change)
	}
	// Of two runs, only one can make this write to the record that both have read.
	edited, err := history.Edit(ctx, j.client, j.record, change(j.record))
	if errors.Is(err, cluster.ErrAbsent) {
		return cluster.ErrChanged
	} else if err == nil {
		j.record = edited
	}
	return err
}

func (j *journal) HooksDone(ctx context.Context, event string) error {
	return j.edit(ctx, func(record history.Record) history.Change {
		entry, _ := readEntry(record)
		if entry.Done == event || entry.Done == hooks.PostDelete || record.Ended() {
			return history.Change{} // Another run has been here.
		}
		entry.Done = event
		change := history.Change{HookPhases: map[int]string{}, Annotations: entry.annotations()}
		for i, hook := range record.Payload.Hooks {
			if event == hooks.PreDelete && hook.On(hooks.PostDelete) && hook.LastRun.Phase != "" {
				change.HookPhases[i] = ""
			}
		}
		return change
	})
}

// End leaves the history as helm uninstall --keep-history does.
func (j *journal) End(ctx context.Context) error {
	for _, record := range j.release.Records {
		if record.Payload == nil || record.UID == j.record.UID || record.Status() != history.Deployed {
			continue
		}
		if _, err := history.Edit(ctx, j.client, record, history.Change{Status: history.Superseded}); errors.Is(err, cluster.ErrChanged) {
			return &manager.ChangedError{Object: record.Ref, How: "has changed"}
		} else if err != nil {
			return err
		}
	}
	return j.edit(ctx, func(record history.Record) history.Change {
		if record.Ended() {
			return history.Change{}
		}
		return history.Change{Status: history.Uninstalled, Description: "Uninstallation complete"}
	})
}

// edit makes one write to the record, unless nothing changes. A record that has been deleted, with its namespace or by
// its manager, needs none.
func (j *journal) edit(ctx context.Context, decide func(history.Record) history.Change) error {
	if j.record.Payload == nil {
		return nil
	}
	err := cluster.UntilSettled(func() error {
		change := decide(j.record)
		noted := change.Annotations == nil || change.Annotations[manager.JournalAnnotation] == j.record.Annotations[manager.JournalAnnotation]
		if change.Status == "" && change.Manifest == nil && len(change.HookPhases) == 0 && noted {
			return nil
		}
		edited, err := history.Edit(ctx, j.client, j.record, change)
		if err == nil {
			j.record = edited
		} else if errors.Is(err, cluster.ErrChanged) {
			return j.readAgain(ctx, err)
		}
		return err
	})
	if errors.Is(err, cluster.ErrAbsent) {
		return nil
	}
	return err
}

// readAgain returns the conflict if the record, as it is now, may still be edited.
func (j *journal) readAgain(ctx context.Context, conflict error) error {
	live, err := history.Read(ctx, j.client, j.record.Ref)
	switch {
	case err != nil:
		return err
	case live.UID != j.record.UID || live.Payload == nil || live.Payload.Manifest != j.record.Payload.Manifest || len(live.Payload.Hooks) != len(j.record.Payload.Hooks):
		return &manager.ChangedError{Object: j.release.Ref(), How: "has had its record replaced"}
	case live.Status() != j.record.Status() && live.Status() != history.Uninstalling && live.Status() != history.Uninstalled:
		return &manager.ChangedError{Object: j.release.Ref(), How: "has become " + string(live.Status())}
	}
	j.record = live
	return conflict
}
