package controller

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// note is what the controller remembers of one owner or plain release that has needed a look. It only spares requests
// and repeats: a new leader starts with none.
type note struct {
	// uid is the owner's.
	uid types.UID

	// seen is the state at the last look for a wedge, which needs no other until due.
	seen sighting
	due  time.Time
	// repaired is the record of the last repair.
	repaired types.UID
	// repairs and failures count tries in a row. None follows before notBefore.
	repairs, failures int
	notBefore         time.Time

	// waits counts the looks at a deletion that came to nothing, and queued is whether it waits for a free Job.
	waits  int
	queued bool
	// diagnosed is when the causes of a stuck deletion were last looked for.
	diagnosed time.Time
	// warned is when each reason last had a Warning, and for what.
	warned map[string]warning
}

type warning struct {
	message string
	at      time.Time
}

// memory holds the notes. A note itself needs no lock, since one ref is never reconciled twice at once.
type memory struct {
	mu     sync.Mutex
	notes  map[object.Ref]*note
	wedged map[object.Ref]bool
}

func (m *memory) of(ref object.Ref, uid types.UID) *note {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.notes[ref] == nil || m.notes[ref].uid != uid {
		m.notes[ref] = &note{uid: uid, warned: map[string]warning{}}
	}
	return m.notes[ref]
}

// sound notes that a release shows no sign of a wedge. If it has proved healthy, its backoff ends too.
func (m *memory) sound(ref object.Ref, healthy bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.wedged, ref)
	if n := m.notes[ref]; n != nil && healthy {
		n.repairs, n.failures, n.notBefore, n.due = 0, 0, time.Time{}, time.Time{}
	}
}

func (m *memory) wedge(ref object.Ref) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.wedged[ref] = true
}

func (m *memory) countWedged() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.wedged)
}

func (m *memory) forget(ref object.Ref) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.notes, ref)
	delete(m.wedged, ref)
}

// backoff doubles first for each try after the first, up to limit.
func backoff(tries int, first, limit time.Duration) time.Duration {
	delay := wait.Backoff{Duration: first, Factor: 2, Cap: limit, Steps: tries - 1}
	for delay.Steps > 0 {
		delay.Step()
	}
	return delay.Duration
}
