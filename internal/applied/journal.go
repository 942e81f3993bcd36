package applied

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// journalEntry is what a resumed teardown needs to know, and cannot learn from the cluster.
type journalEntry struct {
	Owners []types.UID `json:"owners,omitempty"`
}

func readEntry(m object.Meta) (entry journalEntry) {
	_ = json.Unmarshal([]byte(m.Annotations[manager.JournalAnnotation]), &entry) // One that cannot be read has no owners.
	return entry
}

// progressOf gives the unit of a remote owner no journal, since that owner is not in the unit's cluster.
func progressOf(o *manager.Owner) manager.Progress {
	p := manager.Progress{Phase: manager.Installed, Resumed: o.Begun()}
	if !o.Remote {
		p.Record = o.Meta
	}
	if p.Resumed {
		p.Phase, p.Owners = manager.Uninstalling, readEntry(o.Meta).Owners
	}
	return p
}

// journal is the [manager.Journal] in an owner's annotation.
type journal struct {
	client cluster.ReadWriter
	owner  *manager.Owner
}

// Begin writes nothing to an owner that is gone. Its objects are then found by their marks.
func (j journal) Begin(ctx context.Context, owners []types.UID, _ manager.Omissions) error {
	err := cluster.UntilSettled(func() error {
		live, err := j.client.GetObject(ctx, j.owner.Ref)
		if err != nil || live.GetUID() != j.owner.UID {
			return err
		}
		m := cluster.MetaOf(live)
		entry := readEntry(m)
		for _, uid := range owners {
			if len(entry.Owners) < manager.MaxOwners && !slices.Contains(entry.Owners, uid) {
				entry.Owners = append(entry.Owners, uid)
			}
		}
		text, _ := json.Marshal(entry) //nolint:errchkjson // Strings always encode.
		if ops := data.Annotate(&m, manager.JournalAnnotation, string(text)).Ops(live); len(ops) > 0 {
			_, err = j.client.Patch(ctx, m, ops...)
		}
		return err
	})
	if cluster.Absent(err) {
		return nil
	}
	return err
}

// The rest has nothing to record: what stays is protected on the live object, the manager runs its own hooks, and no
// history is kept.

func (journal) Protect(context.Context, []object.Ref) error { return nil }

func (journal) PendingHooks(context.Context, string) ([]hooks.Hook, error) { return nil, nil }

func (journal) HookPhase(context.Context, hooks.Hook, string) error { return nil }

func (journal) HooksDone(context.Context, string) error { return nil }

func (journal) End(context.Context) error { return nil }
