package wait

import (
	"slices"
	"sync"
)

// tracker holds the status of every object and decides when the wait is over.
// Each change costs the same however many objects there are.
type tracker struct {
	entries  []*entry
	progress func(Event)

	// done closes when every object is settled; surveyed, when each has had
	// its first read, successful or not.
	done, surveyed chan struct{}

	mu                   sync.Mutex
	statuses             []Status
	touched              []bool
	notes                []string
	met, settled, unread int
	frozen, finished     bool
}

func newTracker(objects []Object, progress func(Event)) *tracker {
	t := &tracker{
		entries:  make([]*entry, len(objects)),
		progress: progress,
		done:     make(chan struct{}),
		surveyed: make(chan struct{}),
		statuses: make([]Status, len(objects)),
		touched:  make([]bool, len(objects)),
		unread:   len(objects),
	}
	for i, o := range objects {
		t.statuses[i] = Status{Object: o, Reason: "no answer from the API server yet"}
		t.entries[i] = &entry{index: i, status: t.statuses[i], uid: o.UID, version: o.ResourceVersion}
	}
	return t
}

// publish records an entry's status. It never ends the wait: a list is only
// judged whole, by a check after its last object.
func (t *tracker) publish(e *entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.frozen {
		return
	}
	if !t.touched[e.index] {
		t.touched[e.index] = true
		t.unread--
	}
	old, now := t.statuses[e.index], e.status
	if old.Presence == now.Presence && old.Met == now.Met && old.Failed == now.Failed &&
		old.Reason == now.Reason && slices.Equal(old.Finalizers, now.Finalizers) {
		return
	}
	t.statuses[e.index] = now
	t.met += count(now.Met) - count(old.Met)
	t.settled += count(now.settled()) - count(old.settled())
	if t.progress != nil {
		t.progress(Event{Status: now, Done: t.met, Total: len(t.statuses)})
	}
}

func (t *tracker) note(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notes = append(t.notes, text)
}

// check ends the wait if every object is settled, and reports whether it is over.
func (t *tracker) check() (over bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.frozen:
	case t.settled == len(t.statuses):
		t.frozen, t.finished = true, true
		close(t.done)
	case t.unread == 0:
		t.unread = -1
		close(t.surveyed)
	}
	return t.frozen
}

// freeze keeps the errors of cancelled requests out of the result.
func (t *tracker) freeze() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.frozen = true
}

// result must not be called while workers run.
func (t *tracker) result() Result {
	return Result{Objects: t.statuses, Notes: slices.Sorted(slices.Values(t.notes))}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
