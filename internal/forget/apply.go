package forget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/wait"
)

// Failed means that a run stopped before its end.
const Failed finding.ID = "forget-failed"

// Result is what became of a plan.
type Result struct {
	// Gone are confirmed gone.
	Gone []object.Ref
	// Failure is nil if the plan was carried out in full.
	Failure error
}

// errChanged means that there is more to delete than was approved.
var errChanged = errors.New("it has changed meanwhile, and needs another plan")

type run struct {
	client *cluster.Client
	keeper *hold.Keeper
	status func(string)
	holds  []*hold.Hold
	Result
}

// Apply carries out a plan that has no refusals. An error means that nothing was changed.
//
// An owner is deleted only while its manager is suspended or disarmed, and without a fence. So whenever the run is
// killed, the owner either is managed again once its hold has expired, or ends without an uninstall.
func Apply(ctx context.Context, c *cluster.Client, approved *Plan, store *backup.Store, status func(string)) (Result, error) {
	if err := store.Save(ctx, c, approved.toSave()); err != nil {
		return Result{}, err
	}
	r := &run{client: c, keeper: owners.Keeper(c, hold.Command(hold.ForgetVerb)), status: status}
	if r.Failure = r.apply(ctx, approved); r.Failure != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
		defer cancel()
		for _, h := range r.holds {
			if live, err := owners.Get(ctx, c, h.Owner().Ref); err == nil && live.UID == h.Owner().UID && !live.Terminating() {
				_ = r.keeper.Adopt(live).Release(ctx) // Else it expires.
			}
		}
	}
	return r.Result, nil
}

func (p *Plan) toSave() backup.Contents {
	contents := backup.Contents{Label: "forget-" + p.Targets[0].String()}
	for _, u := range p.Units {
		units := []object.Ref{u.ID}
		if u.Owner != nil {
			units = slices.Compact(append(units, u.Owner.Ref))
		}
		contents.Items = slices.Concat(contents.Items, backup.Items(backup.Deleted, units, u.Deleted()[len(u.Belongings):]...))
		contents.Items = append(contents.Items, backup.Items(backup.Edited, units, u.Objects...)...)
	}
	// An owner can be another target's object.
	slices.SortStableFunc(contents.Items, func(a, b backup.Item) int { return cmp.Compare(a.Change, b.Change) })
	return contents
}

func (r *run) apply(ctx context.Context, approved *Plan) error {
	for _, u := range approved.Units {
		if u.Owner != nil {
			if err := r.hold(ctx, *u.Owner, approved.AssumeDead); err != nil {
				return err
			}
		}
	}
	// What a manager was in the middle of shows only now.
	p, err := Prepare(ctx, r.client, approved.Request)
	if err != nil {
		return err
	}
	if len(p.Refusals) > 0 {
		return errors.New(p.Refusals[0].Summary)
	}
	shown := map[types.UID]bool{}
	for _, u := range approved.Units {
		for _, m := range u.Deleted() {
			shown[m.UID] = true
		}
	}
	for _, u := range p.Units {
		if slices.ContainsFunc(u.Deleted()[len(u.Belongings):], func(m object.Meta) bool { return !shown[m.UID] }) {
			return fmt.Errorf("%s: %w", u.ID, errChanged)
		}
	}
	for _, u := range p.Units {
		if err := r.mark(ctx, u); err != nil {
			return err
		}
	}
	for _, u := range p.Units {
		if err := r.remove(ctx, u); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) hold(ctx context.Context, planned manager.Owner, assumeDead bool) error {
	var h *hold.Hold
	err := cluster.UntilSettled(func() error {
		o, err := owners.Get(ctx, r.client, planned.Ref)
		switch {
		case err != nil:
		case o.UID != planned.UID:
			err = fmt.Errorf("%s: %w", o.Ref, errChanged)
		case hold.SuspensionOf(o).Foreign():
			h, err = r.keeper.Fence(ctx, o)
		default:
			h, err = r.keeper.HoldForDeletion(ctx, o, false)
		}
		return err
	})
	if errors.Is(err, hold.ErrTerminating) || errors.Is(err, cluster.ErrAbsent) && planned.Terminating() {
		return nil
	} else if err != nil {
		return err
	}
	if r.holds = append(r.holds, h); assumeDead || planned.Terminating() || planned.Manager.Suspension().Path == nil {
		return nil
	}
	r.status(fmt.Sprintf("waiting for %s to finish what it is doing with %s", planned.Manager, planned.Ref))
	if err := h.Await(ctx); err != nil {
		return fmt.Errorf("%w; if it is stopped, give --assume-dead", err)
	}
	return nil
}

// mark labels the objects, and notes the owner on the newest record.
func (r *run) mark(ctx context.Context, u Unit) error {
	edits := make([]data.Edit, len(u.Objects))
	for i := range u.Objects {
		edits[i] = data.Edit{Object: &u.Objects[i], Path: []string{"metadata", "labels", object.ForgottenLabel}, Value: u.Marks.Digest()}
	}
	if u.Owner != nil && len(u.Records) > 0 {
		edits = append(edits, data.Annotate(&u.Records[len(u.Records)-1], RecordAnnotation, u.Owner.Ref.String()))
	}
	r.status("labelling the objects of " + u.ID.String())
	return cluster.FirstError(cluster.Each(ctx, edits, func(_ int, edit data.Edit) error {
		err := cluster.UntilSettled(func() error {
			live, err := r.client.GetObject(ctx, edit.Object.Ref)
			if err == nil && live.GetUID() != edit.Object.UID && history.IsRecord(*edit.Object) {
				return fmt.Errorf("%s: %w", u.ID, errChanged)
			}
			if err != nil || live.GetUID() != edit.Object.UID || len(edit.Ops(live)) == 0 {
				return err
			}
			if owners.Is(edit.Object.Ref) {
				if o, err := owners.Parse(ctx, r.client, live); err != nil || o.Manager.CheckWrite(ctx, r.client, o) != nil {
					return err // A label is not worth an uninstall.
				}
			}
			_, err = r.client.Patch(ctx, cluster.MetaOf(live), edit.Ops(live)...)
			return err
		})
		if errors.Is(err, cluster.ErrAbsent) {
			return nil
		}
		return err
	}))
}

func (r *run) remove(ctx context.Context, u Unit) error {
	if u.Owner != nil {
		if err := r.delete(ctx, u.Belongings...); err != nil {
			return err
		}
		if err := r.deleteOwner(ctx, u); err != nil {
			return err
		}
	}
	// The newest is last, so that Helm never takes an older revision for the current one.
	older := max(len(u.Records)-1, 0)
	if err := r.delete(ctx, u.Records[:older]...); err != nil {
		return err
	}
	if err := r.delete(ctx, u.Records[older:]...); err != nil || !u.ID.Is(object.Release) || u.Owner != nil && u.Owner.Remote {
		return err
	}
	driver := history.AnyDriver
	if len(u.Records) > 0 {
		driver = history.Driver(strings.ToLower(u.Records[0].Kind))
	}
	left, err := history.IndexOf(ctx, r.client, driver, u.ID.Namespace, u.ID.Name)
	if len(left) > 0 {
		return fmt.Errorf("%s: %w", u.ID, errChanged)
	}
	return err
}

func (r *run) deleteOwner(ctx context.Context, u Unit) error {
	err := cluster.UntilSettled(func() error {
		live, err := r.keeper.Edit(ctx, *u.Owner, func(o manager.Owner) ([]cluster.Op, error) {
			if o.Helm() != nil && !o.Suspended {
				return nil, fmt.Errorf("%s: %w: someone resumed it", o.Ref, hold.ErrLost)
			}
			if o.GitOps() != nil {
				if disarm := o.Sync.Disarm(o, true, false); len(disarm) > 0 {
					return disarm, nil
				}
			}
			// A manager that answers no request does not look at a suspended owner, and would never take its finalizer off.
			ignores := len(o.Manager.Request("", false)) == 0
			rest := slices.DeleteFunc(slices.Clone(o.Finalizers), func(name string) bool { return name == hold.Fence || ignores && name == o.Manager.Finalizer() })
			if len(rest) == len(o.Finalizers) {
				return nil, nil
			}
			return []cluster.Op{cluster.Set(rest, "metadata", "finalizers")}, nil
		})
		switch {
		case err != nil:
			return err
		case hold.Fenced(live.Meta):
			return cluster.ErrChanged
		case live.Terminating():
			return nil
		case u.orphans:
			return r.client.Delete(ctx, live.Meta, cluster.IfUnchanged, cluster.Propagation(metav1.DeletePropagationOrphan))
		}
		return r.client.Delete(ctx, live.Meta, cluster.IfUnchanged)
	})
	if err != nil && !errors.Is(err, cluster.ErrAbsent) {
		return err
	}
	r.status(fmt.Sprintf("waiting for %s to take its finalizer off %s", u.Owner.Manager, u.Owner.Ref))
	return r.confirm(ctx, u.Owner.Meta)
}

func (r *run) delete(ctx context.Context, objects ...object.Meta) error {
	if err := cluster.FirstError(cluster.Each(ctx, objects, func(_ int, m object.Meta) error {
		if err := r.client.Delete(ctx, m); !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, cluster.ErrChanged) {
			return err
		}
		return nil
	})); err != nil {
		return err
	}
	return r.confirm(ctx, objects...)
}

func (r *run) confirm(ctx context.Context, objects ...object.Meta) error {
	if len(objects) == 0 {
		return nil
	}
	awaited := make([]wait.Object, len(objects))
	for i, m := range objects {
		awaited[i] = cluster.Awaited(m)
	}
	result, err := r.client.Waiter().For(ctx, wait.Deleted, awaited)
	for i, status := range result.Objects {
		if status.Met {
			r.Gone = append(r.Gone, objects[i].Ref)
		} else {
			err = fmt.Errorf("%s is not gone: %s", objects[i].Ref, status.Reason)
		}
	}
	return err
}
