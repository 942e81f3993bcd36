package recovery

import (
	"context"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// CheckRights returns an error that names a missing right, if the actor lacks one that the plan needs.
func (p Plan) CheckRights(ctx context.Context, actor Actor) error {
	denied, err := actor.Client.Denied(ctx, p.needs())
	if err == nil && p.writesOwner() {
		var more []cluster.Need
		more, err = actor.Keeper.Client.Denied(ctx, []cluster.Need{{Verb: "patch", Ref: p.Owner}})
		denied = append(denied, more...)
	}
	switch {
	case err != nil || len(denied) == 0:
		return err
	case len(denied) == 1:
		return fmt.Errorf("you may not %s, which the recovery needs", denied[0])
	default:
		return fmt.Errorf("you may not %s, and lack %s that the recovery needs", denied[0], pluralRights(len(denied)-1))
	}
}

func pluralRights(n int) string {
	if n == 1 {
		return "one more right"
	}
	return fmt.Sprintf("%d more rights", n)
}

func (p Plan) writesOwner() bool {
	return p.Does(manager.Fence, manager.Hold, manager.ReleaseHold, manager.Force)
}

func (p Plan) needs() []cluster.Need {
	var needs []cluster.Need
	need := func(verb string, refs ...object.Ref) {
		for _, ref := range refs {
			if verb == "create" {
				ref.Name = "" // The server authorizes a creation without one.
			}
			needs = append(needs, cluster.Need{Verb: verb, Ref: ref})
		}
	}
	for _, step := range p.Steps {
		switch step.Action {
		case StopHook, RemoveHook, manager.RerunJob:
			need("delete", step.Object)
		case EditRecord:
			need("patch", step.Object)
		case SetAside:
			need("create", asideRef(step.record))
			need("delete", step.Object)
		case RollBack:
			existing := map[object.Ref]bool{}
			for _, m := range step.rollback.existing {
				existing[m.Ref] = true
			}
			need("create", step.rollback.to.Ref)
			need("update", step.rollback.to.Ref)
			need("create", slices.DeleteFunc(slices.Clone(step.Applies), func(ref object.Ref) bool { return existing[ref] })...)
			need("patch", step.Applies...)
			need("create", step.Hooks...)
			need("delete", slices.Concat(step.Hooks, step.Deletes)...)
		}
	}
	return needs
}

// Write is one edit of a plan or, with no operations, one delete.
type Write struct {
	// Client reaches the object.
	Client *cluster.Client
	Object object.Meta
	Ops    []cluster.Op
}

// Writes returns the plan's edits and deletes, for a dry run to try on the server.
func (p Plan) Writes(actor Actor) ([]Write, error) {
	var writes []Write
	if p.writesOwner() {
		writes = append(writes, Write{actor.Keeper.Client, p.owner.Meta, p.owner.Annotate(map[string]string{hold.TermAnnotation: "{}"})})
	}
	for _, step := range p.Steps {
		switch step.Action {
		case StopHook, RemoveHook, SetAside, manager.RerunJob:
			writes = append(writes, Write{Client: actor.Client, Object: step.record.Meta})
		case EditRecord:
			ops, err := history.Ops(step.record, step.change, actor.Client.Now())
			if err != nil {
				return nil, err
			}
			writes = append(writes, Write{actor.Client, step.record.Meta, ops})
		}
	}
	return writes, nil
}

// BackUp saves all that the plan edits or deletes. A remote release and its owner go in a file each.
func (p Plan) BackUp(ctx context.Context, actor Actor, store *backup.Store) error {
	contents, units := backup.Contents{Label: "recover-" + p.Release.Path()}, []object.Ref{p.Release}
	add := func(change backup.Change, objects ...object.Meta) {
		contents.Items = append(contents.Items, backup.Items(change, units, objects...)...)
	}
	for _, step := range p.Steps {
		if step.Action == RollBack {
			newest := p.records[len(p.records)-1]
			contents.Added = object.NewRef(newest.GroupKind(), newest.Namespace, fmt.Sprintf("sh.helm.release.v1.%s.v%d", p.Release.Name, newest.Revision+1))
			add(backup.Deleted, step.rollback.prunes...)
			add(backup.Rewritten, append(slices.Clone(step.rollback.existing), step.rollback.to.Meta)...)
		}
	}
	for _, step := range p.Steps {
		switch {
		case step.record.UID == "", step.Action == manager.RerunJob:
		case step.Action != EditRecord:
			add(backup.Deleted, step.record.Meta)
		case p.Does(RollBack):
			add(backup.Rewritten, step.record.Meta)
		default:
			add(backup.Edited, step.record.Meta)
		}
	}
	// Without the revisions that failed, a restore would take them for the work of a later upgrade.
	for _, step := range p.Steps {
		for _, record := range p.records {
			if step.Action == RollBack && record.Revision > step.rollback.to.Revision {
				add(backup.Rewritten, record.Meta)
			}
		}
	}
	switch {
	case !p.writesOwner():
	case p.owner.Remote:
		if err := store.Save(ctx, actor.Keeper.Client, backup.Contents{Label: contents.Label + "-owner", Items: backup.Items(backup.Edited, nil, p.owner.Meta)}); err != nil {
			return err
		}
	default:
		add(backup.Edited, p.owner.Meta)
	}
	return store.Save(ctx, actor.Client, contents)
}
