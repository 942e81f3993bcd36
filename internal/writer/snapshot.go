// Package writer answers one question about a locked release: may the Helm that locked it still be at work? Helm has
// no heartbeat and stores no timeout, so the answer rests on the live hooks and objects, and on the server's clock.
//
// Helm may be waiting for an object that is missing, unready, only just ready, being deleted or unreadable; a Job that has
// not finished; a load balancer with no address; or a hook that is being deleted or no longer exists.
//
// [Observe] reads, and [Judge] decides.
package writer

import (
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// The defaults of [Limits].
const (
	DefaultOlderThan   = time.Minute
	DefaultHelmTimeout = 5 * time.Minute
)

// Limits say how long a silence must be before the writer counts as dead.
type Limits struct {
	// OlderThan is how long the record and its objects must have gone unwritten.
	OlderThan time.Duration
	// HelmTimeout is the timeout that the writer is taken to have run with.
	HelmTimeout time.Duration
	// AssumeDead overrides both. It does not override a hook that runs, or one that cannot be read.
	AssumeDead bool
	// MaxReads, unless zero, bounds the requests for the manifest's objects. If they need more, the kinds that have
	// no status are left out. If that is not enough, none is read, and the writer gets all the time that it could use.
	MaxReads int
}

// LongestWait is how long a live Helm can go without a write. Its timeout applies afresh to a hook, the objects and the
// next hook.
func (l Limits) LongestWait() time.Duration {
	const decade = 10 * 365 * 24 * time.Hour // An owner can give a timeout whose triple would overflow.
	return 3*min(l.HelmTimeout, decade) + time.Minute
}

// Snapshot is what the cluster showed of a writer's work at one moment.
type Snapshot struct {
	// Now is by the server's clock.
	Now     time.Time
	Release object.Ref
	// Locks is empty if no record says that Helm is at work, and then nothing was read. See [Locks].
	Locks []history.Record
	// Hooks and Objects are those of the newest readable record; Objects only if it is a lock. Test hooks are left out.
	Hooks   []Hook
	Objects []Object
	// Unseen says which parts of the record could not be followed to live objects.
	Unseen []string
}

// Intact reports whether the record's objects were read, and each exists and is not being deleted.
func (s Snapshot) Intact() bool {
	return len(s.Unseen) == 0 && !slices.ContainsFunc(s.Objects, func(o Object) bool { return !o.Exists() || o.Terminating() })
}

// Object is one object that the record names.
type Object struct {
	// Meta has only its Ref if the object is absent or could not be read.
	object.Meta
	// Err is why it is not known whether the object exists.
	Err error
	// Unready says why Helm's waiter may not be content with it, and is empty if it is.
	Unready string
	// Failed is whether it is a Job or Pod that has failed.
	Failed bool
	// Settled is when its readiness last changed, as far as its status tells.
	Settled time.Time
}

// Exists reports whether the object was seen.
func (o Object) Exists() bool {
	return o.UID != ""
}

// Hook is one hook of the record. Its Unready is set while its Job or Pod has not finished.
type Hook struct {
	Object
	Stored history.Hook
}

// Runs reports whether the hook is a Job or Pod that has not finished. The stored phase is no guide: it stays
// "Running" after the writer's death.
func (h Hook) Runs() bool {
	return h.IsRunnable() && h.Exists() && h.Unready != ""
}

// IsRunnable reports whether the hook is of a kind that Helm waits to finish.
func (h Hook) IsRunnable() bool {
	return h.Is(object.Job, object.Pod)
}

// Replaced reports whether Helm deletes the hook's old object before it makes a new one.
func (h Hook) Replaced() bool {
	return len(h.Stored.DeletePolicies) == 0 || slices.Contains(h.Stored.DeletePolicies, "before-hook-creation")
}

// IsLock reports whether a status says that Helm may be at work on the release: it is none that a run ends with.
func IsLock(status history.Status) bool {
	return !slices.Contains([]history.Status{history.Deployed, history.Superseded, history.Failed, history.Uninstalled}, status)
}

// Locks returns the records that say that Helm is at work, newest first. Only the newest readable record counts,
// along with the unreadable ones above it, which go by their labels.
func Locks(release history.Release) []history.Record {
	var locks []history.Record
	for _, record := range slices.Backward(release.Records) {
		if IsLock(record.Status()) {
			locks = append(locks, record)
		}
		if record.Unreadable == nil {
			break
		}
	}
	return locks
}

// Events returns the hook events of the run that leaves a status: the one before the objects are changed, and the
// one after. It returns none if the status does not tell.
func Events(status history.Status) []string {
	switch status {
	case history.PendingInstall:
		return []string{"pre-install", "post-install"}
	case history.PendingUpgrade:
		return []string{"pre-upgrade", "post-upgrade"}
	case history.PendingRollback:
		return []string{"pre-rollback", "post-rollback"}
	case history.Uninstalling:
		return []string{"pre-delete", "post-delete"}
	}
	return nil
}
