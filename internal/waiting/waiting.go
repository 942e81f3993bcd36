// Package waiting waits for objects, selections and releases. What a release or a selector stands for can change
// meanwhile, so it works in rounds. The public package wait does each round's waiting.
//
// A pending record is waited out, and any other that is not deployed fails. A manifest's Job that has a TTL and is already
// gone is skipped for ready, and fails jobs, since its outcome is unknown. For hooks, the record gives the outcome of those
// that have ended. A release with no record is unverified if Flux's objects of a release of that name are in another
// namespace: they may be this one's, under targetNamespace. So is an owner whose objects are in another cluster.
package waiting

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/wait"
)

// regatherPause spaces out the attempts to find again what is waited for.
const regatherPause = time.Second

// Words say that an object meets each condition.
var Words = map[wait.Condition]string{wait.Ready: "ready", wait.Jobs: "ready", wait.Hooks: "done", wait.Deleted: "gone"}

// Request is what to wait for. It has targets, types or objects from files, and only one of these.
type Request struct {
	Condition wait.Condition
	// Targets must exist, unless they are to be deleted.
	Targets []object.Ref
	// Types are as the user wrote them. Their objects are chosen by Selector, in Namespace or in all.
	Types         []Type
	Selector      labels.Selector
	AllNamespaces bool
	// FromFiles are in Namespace if they name none.
	FromFiles []object.Ref
	Namespace string
	Driver    history.Driver

	Progress Progress
	// Verbose also reports what is as it should be from the start.
	Verbose bool
}

// Type is a type of object, or releases.
type Type struct {
	Name    string
	Release bool
}

// Progress is told of each change, and how far the wait is.
type Progress interface {
	Step(text string)
	Status(text string)
}

// Result is how things stood when the wait ended.
type Result struct {
	Statuses []wait.Status
	// Skipped says what was left out on purpose; Blind, what could not be looked at.
	Skipped, Blind []string
	// Notes are those of [wait.Result].
	Notes []string
}

// run is one wait, over all its rounds.
type run struct {
	Request
	client cluster.Reader
	waiter *wait.Waiter

	releases  []*waitedRelease
	mustExist map[object.Ref]bool
	// elsewhere are the owners whose objects are in another cluster.
	elsewhere map[object.Ref]bool
	// shown is the last line for each object, so that a new round repeats nothing.
	shown map[object.Ref]string
	// missing is a named object that did not exist at its first read.
	missing object.Ref
	// notes are those of the last round.
	notes []string
}

// For waits until all that a request stands for meets its condition, one of them cannot, or ctx ends.
func For(ctx context.Context, c cluster.Reader, request Request) (Result, error) {
	w := &run{Request: request, client: c, waiter: c.Waiter(), mustExist: map[object.Ref]bool{}, shown: map[object.Ref]string{}, elsewhere: map[object.Ref]bool{}}
	set, err := w.gather(ctx)
	if err != nil {
		return Result{}, err
	}
	for {
		statuses, err := w.round(ctx, set)
		result := Result{Statuses: statuses, Skipped: set.skipped, Blind: set.blind, Notes: w.notes}
		met := len(wait.Result{Objects: statuses}.Unmet()) == 0
		if err != nil || len(set.changing) == 0 && !w.onlySelectedLeft(statuses) && (!met || !set.unsettled && !set.retry) {
			return result, err
		}
		if set.retry {
			pause(ctx)
		}
		next := w.regather(ctx)
		if next != nil && len(set.changing) == 0 && w.Condition != wait.Deleted && len(next.objects) < len(set.objects) {
			// A StatefulSet makes a Pod's successor only once that Pod is gone.
			pause(ctx)
			next = w.regather(ctx)
		}
		if next == nil {
			if met && set.unsettled {
				result.Blind = append(result.Blind, "the time ran out before a last look at what is left")
			}
			return result, nil
		}
		set = next
	}
}

// regather returns nil if ctx ends first.
func (w *run) regather(ctx context.Context) *objectSet {
	for shown := ""; ctx.Err() == nil; {
		set, err := w.gather(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			return set
		case err.Error() != shown:
			shown = err.Error()
			w.Progress.Step(shown + "; trying again")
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
func (w *run) onlySelectedLeft(statuses []wait.Status) bool {
	unmet := wait.Result{Objects: statuses}.Unmet()
	return len(unmet) > 0 && (w.Condition == wait.Ready || w.Condition == wait.Jobs) &&
		!slices.ContainsFunc(unmet, func(s wait.Status) bool {
			return s.Object.UID == "" || s.Presence != wait.Absent || cluster.RefOf(s.Object).Is(object.Job)
		})
}

// round waits for one set. If a release is still changing, the round lasts until one of its records does.
func (w *run) round(parent context.Context, set *objectSet) ([]wait.Status, error) {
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
	result, err := w.waiter.For(ctx, w.Condition, set.objects, wait.WithProgress(func(e wait.Event) {
		if ref := cluster.RefOf(e.Status.Object); w.mustExist[ref] && e.Status.Presence == wait.Absent && w.shown[ref] == "" {
			w.missing = ref
			stop()
			return
		}
		w.show(discreet(e.Status))
		w.Progress.Status(fmt.Sprintf("%d of %d %s", e.Done, e.Total, Words[w.Condition]))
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
		return nil, &object.NotFoundError{Ref: w.missing}
	}
	w.notes = result.Notes
	statuses := slices.Concat(set.known, result.Objects)
	for i := range statuses {
		statuses[i] = discreet(statuses[i])
	}
	return statuses, nil
}

// discreet takes Helm's error, which can quote values, out of what an owner says.
func discreet(s wait.Status) wait.Status {
	if m := owners.ManagerOf(cluster.RefOf(s.Object)); m != nil {
		s.Reason = m.Discreet(s.Reason)
	}
	return s
}

// awaitChange returns when the record has been rewritten or removed, or ctx has ended.
func (w *run) awaitChange(ctx context.Context, record history.Record) {
	changed := wait.ReaderFor(record.GroupKind(), func(live *unstructured.Unstructured) (wait.Verdict, error) {
		return wait.Verdict{Met: live.GetResourceVersion() != record.ResourceVersion}, nil
	})
	// However it ends, the records are read again.
	_, _ = w.waiter.For(ctx, wait.Ready, []wait.Object{cluster.Awaited(record.Meta)}, wait.WithStatusReaders(changed))
}

// show prints a change. What is as it should be from the start is no change.
func (w *run) show(s wait.Status) {
	ref, line := cluster.RefOf(s.Object), s.Object.String()+": "+s.Reason
	switch {
	case s.Met:
		line = s.Object.String() + " is " + Words[w.Condition]
	case s.Failed:
		line = s.Object.String() + " failed: " + s.Reason
	}
	before := w.shown[ref]
	w.shown[ref] = line
	if line != before && (before != "" || !s.Met || w.Verbose) {
		w.Progress.Step(line)
	}
}
