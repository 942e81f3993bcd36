package hooks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/wait"
)

// Error says which hook ended a run.
type Error struct {
	Hook Hook
	// Failed is whether it ran and failed. Otherwise it could not be made, or did not finish in time.
	Failed bool
	Err    error
	// Exits say how the containers of a failed hook ended, and Log is the end of the first one's log, which can hold secrets.
	Exits, Log []string
	// Live is its object, unless there is none, or its policy has deleted it.
	Live object.Meta
}

func (e *Error) Error() string {
	return fmt.Sprintf("hook %s: %v", e.Hook.Ref, e.Err)
}

func (e *Error) Unwrap() error {
	return e.Err
}

// Runner runs the hooks of one event of one release.
type Runner struct {
	Client cluster.ReadWriter
	// Pending reads the record again, and returns the event's hooks, or none if the event has ended. Another run may be at
	// work on them too.
	Pending func(context.Context) ([]Hook, error)
	// Record stores a Job's or Pod's phase in the release's record. It is what a later attempt resumes from. Running is
	// stored only if the record is as Pending last read it; else the error wraps [cluster.ErrChanged].
	Record func(ctx context.Context, hook Hook, phase string) error
	// Begin is told of each hook in turn.
	Begin func(Hook)

	// WhileHopeful returns a context that ends once it is clear that a hook cannot finish.
	WhileHopeful func(context.Context, object.Ref) (context.Context, func())

	// Made holds the objects of the hooks that were reached, whether or not a policy has deleted them since.
	Made []object.Meta
	// started are the indexes of the hooks that this run has started.
	started map[int]bool
}

// Run runs the hooks in order, and stops at the first that fails. When it resumes, it skips the Jobs and Pods that
// succeeded, waits for one that is still running, and makes the other objects again where they are missing.
func (r *Runner) Run(ctx context.Context, hooks []Hook) error {
	r.started = map[int]bool{}
	live := make([]object.Meta, len(hooks))
	for i, hook := range hooks {
		r.Begin(hook)
		err := cluster.UntilSettled(func() (err error) { live[i], err = r.one(ctx, hook); return err })
		if live[i].UID != "" {
			r.Made = append(r.Made, live[i])
		}
		if err == nil {
			continue
		}
		var stopped *Error
		if !errors.As(err, &stopped) {
			return &Error{Hook: hook, Err: err}
		}
		if stopped.Failed {
			// As in Helm, the hook's own failure is the error, whatever becomes of tidying up.
			for _, j := range toTidy(hooks[:i+1], true) {
				if r.remove(ctx, live[j]) == nil && j == i {
					stopped.Live = object.Meta{}
				}
			}
		}
		return err
	}
	for _, i := range toTidy(hooks, false) {
		if err := r.remove(ctx, live[i]); err != nil {
			return &Error{Hook: hooks[i], Err: err}
		}
	}
	return nil
}

// one fails with [cluster.ErrChanged] if another run has overtaken it.
func (r *Runner) one(ctx context.Context, hook Hook) (object.Meta, error) {
	// The object is read before the record. If it is another run's, the record then says so.
	live, liveErr := r.existing(ctx, hook)
	pending, err := r.Pending(ctx)
	i := slices.IndexFunc(pending, func(h Hook) bool { return h.Index == hook.Index })
	switch {
	case err != nil || i < 0:
		return live, err
	case r.started[hook.Index]: // The hook has several objects.
	case pending[i].Phase == history.HookFailed && hook.Phase != history.HookFailed:
		return live, &Error{Hook: hook, Failed: true, Err: errors.New("another run of unmoor saw it fail"), Live: live}
	case pending[i].Phase != hook.Phase:
		hook.Phase = pending[i].Phase
		live, liveErr = r.existing(ctx, hook)
	}
	if liveErr != nil && !hook.Done() {
		return live, liveErr
	}
	switch stepFor(hook, live, begun(slices.DeleteFunc(pending, func(h Hook) bool { return r.started[h.Index] }))) {
	case leave:
		return live, nil
	case await:
		return live, r.finish(ctx, hook, live)
	}
	if err := r.remove(ctx, live); err != nil {
		return live, err
	}
	if hook.Runs() {
		if err := r.Record(ctx, hook, history.HookRunning); err != nil {
			return object.Meta{}, err
		}
		r.started[hook.Index] = true
	}
	if live, err = r.create(ctx, hook); err != nil || !hook.Runs() {
		return live, err
	}
	return live, r.finish(ctx, hook, live)
}

// existing returns the object that has the hook's name, or the zero Meta.
func (r *Runner) existing(ctx context.Context, hook Hook) (object.Meta, error) {
	if hook.Name == "" {
		return object.Meta{}, nil
	}
	live, err := r.Client.GetMeta(ctx, hook.Ref)
	switch {
	case errors.Is(err, cluster.ErrAbsent):
		return object.Meta{}, nil
	case err == nil && !live.IsHook():
		return object.Meta{}, errors.New("an object that is not a hook has its name, and is left alone")
	}
	return live, err
}

func (r *Runner) create(ctx context.Context, hook Hook) (object.Meta, error) {
	wanted := &unstructured.Unstructured{}
	if wanted.UnmarshalJSON(hook.content) != nil {
		return object.Meta{}, errors.New("its manifest is not a Kubernetes object")
	}
	wanted.SetGroupVersionKind(schema.GroupVersionKind{Group: hook.Group, Version: hook.version, Kind: hook.Kind})
	wanted.SetNamespace(hook.Namespace)
	wanted.SetName(hook.Name)
	if hook.Is(object.Job) {
		// A Job that deleted itself while unmoor was down would be run again. The teardown deletes what hooks leave.
		unstructured.RemoveNestedField(wanted.Object, "spec", "ttlSecondsAfterFinished")
	}
	made, err := r.Client.Create(ctx, wanted)
	if apierrors.IsAlreadyExists(err) {
		// The name was free a moment ago: the create landed, and its reply was lost.
		if live, readErr := r.existing(ctx, hook); readErr == nil && live.UID != "" {
			return live, nil
		}
	}
	if err != nil {
		return object.Meta{}, err
	}
	return cluster.MetaOf(made), nil
}

func (r *Runner) finish(ctx context.Context, hook Hook, live object.Meta) error {
	hopeful, stop := r.WhileHopeful(ctx, live.Ref)
	result, err := r.Client.Waiter().For(hopeful, wait.Hooks, []wait.Object{cluster.Awaited(live)})
	if stop(); err == nil {
		return r.Record(ctx, hook, history.HookSucceeded)
	}
	if len(result.Objects) == 0 {
		return err
	}
	status := result.Objects[0]
	stopped := &Error{Hook: hook, Failed: status.Failed, Err: errors.New(status.Reason)}
	if status.Presence != wait.Absent {
		stopped.Live = live
	} else if pending, err := r.Pending(ctx); err == nil && !slices.ContainsFunc(pending, func(h Hook) bool { return h.Index == hook.Index && !h.Done() }) {
		return nil // Another run saw it succeed, and deleted it.
	}
	if status.Failed {
		stopped.Exits, stopped.Log = r.readFailure(ctx, live)
		// If this write is lost, the next attempt finds the same failed object and tries it again.
		_ = r.Record(ctx, hook, history.HookFailed)
	}
	return stopped
}

func (r *Runner) remove(ctx context.Context, live object.Meta) error {
	if live.UID == "" {
		return nil
	}
	if !live.Terminating() {
		if err := r.Client.Delete(ctx, live); err != nil && !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, cluster.ErrChanged) {
			return err
		}
	}
	_, err := r.Client.Waiter().For(ctx, wait.Deleted, []wait.Object{cluster.Awaited(live)})
	return err
}
