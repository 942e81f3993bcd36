package wait

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Condition is the state that a wait asks of every object.
type Condition string

const (
	// Ready is kstatus's Current, and for a custom resource also each sign of
	// readiness that its CRD's printer columns show. A paused Deployment counts
	// as ready, and so does a Job that has started.
	Ready Condition = "ready"
	// Jobs is Ready, except that Jobs must also complete.
	Jobs Condition = "jobs"
	// Hooks needs Jobs and Pods to succeed, and other kinds only to exist.
	Hooks Condition = "hooks"
	// Deleted needs every object confirmed absent.
	Deleted Condition = "deleted"
)

// Object names one object to wait for.
type Object struct {
	// Group is empty for the core group. Namespace is ignored for a
	// cluster-scoped kind.
	Group, Kind, Namespace, Name string

	// UID, if set, ties the wait to one incarnation of an existing object:
	// another UID under the name means that it is gone. Without it, Ready and
	// Jobs follow the name, while Hooks and Deleted keep to the first UID seen.
	UID types.UID

	// ResourceVersion, if set, is one at which the object existed, usually from
	// the answer to its creation. If a Job or a hook is gone before the first
	// read, its outcome is recovered from the changes since that version.
	ResourceVersion string
}

// GroupKind returns the object's group and kind.
func (o Object) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: o.Group, Kind: o.Kind}
}

// String returns a name for people, such as "Deployment shop/web".
func (o Object) String() string {
	if o.Namespace == "" {
		return o.Kind + " " + o.Name
	}
	return o.Kind + " " + o.Namespace + "/" + o.Name
}

// Presence is what live reads have shown of an object's existence.
type Presence int

const (
	// Unknown means that the object has not been read, or could not be.
	Unknown Presence = iota
	// Present means that the latest read returned the object.
	Present
	// Absent means that a live read confirmed that it does not exist.
	Absent
)

// String returns "unknown", "present" or "absent".
func (p Presence) String() string {
	switch p {
	case Present:
		return "present"
	case Absent:
		return "absent"
	default:
		return "unknown"
	}
}

// Status is the last known state of one object.
type Status struct {
	// Object is as the caller gave it.
	Object   Object
	Presence Presence
	// Met reports that the object satisfies the condition.
	Met bool
	// Failed reports that it does not, and that the wait has stopped expecting
	// it to: it failed, vanished with no outcome, or may not be read.
	Failed bool
	// Reason explains the state. It may quote text from the cluster, so clean
	// it before printing it to a terminal.
	Reason string
	// Finalizers are those that the object had when last seen, unless it is absent.
	Finalizers []string
}

func (s Status) settled() bool { return s.Met || s.Failed }

// Result is the outcome of a wait, whether or not it succeeded.
type Result struct {
	// Objects has one Status for each object given, in the same order.
	Objects []Status
	// Notes are sentences for the user on where the wait had to go by less than it should.
	Notes []string
}

// Unmet returns the statuses of the objects that fell short.
func (r Result) Unmet() []Status {
	var unmet []Status
	for _, s := range r.Objects {
		if !s.Met {
			unmet = append(unmet, s)
		}
	}
	return unmet
}

// Event reports that the status of one object changed.
type Event struct {
	Status Status
	// Done counts the objects that now meet the condition, out of Total.
	Done, Total int
}

// UnmetError is one object's part of the error that [Waiter.For] returns.
type UnmetError struct {
	Condition Condition
	Status    Status
}

// Error names the object and why it fell short.
func (e *UnmetError) Error() string {
	state := "is not ready"
	switch {
	case e.Status.Presence == Unknown:
		state = "is in an unknown state"
	case e.Status.Failed:
		state = "failed"
	case e.Condition == Deleted:
		state = "still exists"
	case e.Condition == Hooks:
		state = "has not finished"
	}
	return e.Status.Object.String() + " " + state + ": " + e.Status.Reason
}
