package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager/flux"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/wait"
)

// regatherPause spaces out the attempts to find again what is waited for.
const regatherPause = time.Second

// waitRun is one run of the command. It goes in rounds, because what a release or a selector stands for can change
// while it is waited for.
type waitRun struct {
	*session
	waitRequest
	app    *app
	waiter *wait.Waiter

	releases  []*waitedRelease
	mustExist map[object.Ref]bool
	// shown is the last line for each object, so that a new round repeats nothing.
	shown map[object.Ref]string
	// missing is a named object that did not exist at its first read.
	missing object.Ref
}

func newWaitRun(a *app, s *session, request waitRequest) *waitRun {
	return &waitRun{
		session: s, waitRequest: request, app: a,
		waiter:    s.Waiter(),
		mustExist: map[object.Ref]bool{},
		shown:     map[object.Ref]string{},
	}
}

func (w *waitRun) run(ctx context.Context) (waitDocument, error) {
	set, err := w.gather(ctx)
	if err != nil {
		return waitDocument{}, err
	}
	for {
		statuses, err := w.round(ctx, set)
		if err != nil {
			return waitDocument{}, err
		}
		if len(set.changing) == 0 && !w.onlySelectedLeft(statuses) {
			return newWaitDocument(w.condition, set, statuses, ctx.Err()), nil
		}
		next := w.regather(ctx)
		if next != nil && len(set.changing) == 0 && len(next.objects) < len(set.objects) {
			// A StatefulSet makes a Pod's successor only once that Pod is gone.
			pause(ctx)
			next = w.regather(ctx)
		}
		if next == nil {
			return newWaitDocument(w.condition, set, statuses, ctx.Err()), nil
		}
		set = next
	}
}

// regather returns nil if ctx ends first.
func (w *waitRun) regather(ctx context.Context) *waitSet {
	for shown := ""; ctx.Err() == nil; {
		set, err := w.gather(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			return set
		case err.Error() != shown:
			shown = err.Error()
			w.app.progress.Step(shown + "; trying again")
		}
		pause(ctx)
	}
	return nil
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(regatherPause):
	}
}

// onlySelectedLeft reports whether all that fell short did so by being deleted out of a selection, as the Pods of a
// rollout are. Their successors then stand for them. A Job has none.
func (w *waitRun) onlySelectedLeft(statuses []wait.Status) bool {
	unmet := wait.Result{Objects: statuses}.Unmet()
	return len(unmet) > 0 && (w.condition == wait.Ready || w.condition == wait.Jobs) &&
		!slices.ContainsFunc(unmet, func(s wait.Status) bool {
			return s.Object.UID == "" || s.Presence != wait.Absent || refOfWaited(s.Object).Is(object.Job)
		})
}

// round waits for one set. If a release is still changing, the round lasts until one of its records does.
func (w *waitRun) round(parent context.Context, set *waitSet) ([]wait.Status, error) {
	var records sync.WaitGroup
	ctx, stop := context.WithCancel(parent)
	defer stop()
	for _, record := range set.changing {
		records.Go(func() {
			w.awaitChange(ctx, record)
			// A deadline has to reach the other wait as one, or that wait would not look for reasons.
			if parent.Err() == nil {
				stop()
			}
		})
	}
	for _, s := range set.known {
		w.show(s)
	}
	result, err := w.waiter.For(ctx, w.condition, set.objects, wait.WithProgress(func(e wait.Event) {
		if ref := refOfWaited(e.Status.Object); w.mustExist[ref] && e.Status.Presence == wait.Absent && w.shown[ref] == "" {
			w.missing = ref
			stop()
			return
		}
		w.show(discreet(e.Status))
		w.app.progress.Status(fmt.Sprintf("%d of %d %s", e.Done, e.Total, waitWords[w.condition]))
	}))
	_, unmet := errors.AsType[*wait.UnmetError](err)
	invalid := err != nil && !unmet && ctx.Err() == nil
	if invalid {
		stop()
	}
	records.Wait()
	switch {
	case invalid:
		return nil, err
	case w.missing != object.Ref{}:
		return nil, w.notFound(parent, w.missing)
	}
	statuses := slices.Concat(set.known, result.Objects)
	for i := range statuses {
		statuses[i] = discreet(statuses[i])
	}
	return statuses, nil
}

// discreet takes Helm's error, which can quote values, out of what a HelmRelease says.
func discreet(s wait.Status) wait.Status {
	if refOfWaited(s.Object).Is(object.HelmRelease) {
		s.Reason = flux.WithoutHelmsText(s.Reason)
	}
	return s
}

// awaitChange returns when the record has been rewritten or removed, or ctx has ended.
func (w *waitRun) awaitChange(ctx context.Context, record history.Record) {
	changed := wait.ReaderFor(record.GroupKind(), func(live *unstructured.Unstructured) (wait.Verdict, error) {
		return wait.Verdict{Met: live.GetResourceVersion() != record.ResourceVersion}, nil
	})
	// However it ends, the records are read again.
	_, _ = w.waiter.For(ctx, wait.Ready, []wait.Object{cluster.Awaited(record.Meta)}, wait.WithStatusReaders(changed))
}

// show prints a change. What is as it should be from the start is no change.
func (w *waitRun) show(s wait.Status) {
	ref, line := refOfWaited(s.Object), s.Object.String()+": "+s.Reason
	switch {
	case s.Met:
		line = s.Object.String() + " is " + waitWords[w.condition]
	case s.Failed:
		line = s.Object.String() + " failed: " + s.Reason
	}
	before := w.shown[ref]
	w.shown[ref] = line
	if line != before && (before != "" || !s.Met || w.app.verbosity > 0) {
		w.app.progress.Step(line)
	}
}
