// Package manager says what unmoor needs to know of a manager, such as Flux or k3s, and holds the plain data that one
// returns: owners, units and findings. Each package below it is one manager, and only package owners may import those.
package manager

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Manager is what each manager has to answer. There is no default answer. Each is also either a [Helm] or a [GitOps].
type Manager interface {
	// String is its name in a sentence.
	fmt.Stringer

	// Which objects are its owners?

	Kind() schema.GroupKind
	// Finalizer is the one under which it deletes what an owner applied.
	Finalizer() string
	// Controller is the name of the program that serves that finalizer.
	Controller() string
	// Parse turns an object into an owner. Without a reader it goes by that object alone.
	Parse(context.Context, cluster.Reader, *unstructured.Unstructured) (Owner, error)
	// Confidential reports whether the message that comes with a reason, in a condition or an Event, could quote values.
	Confidential(reason string) bool
	// Discreet cuts such messages from a text that has conditions as "(REASON): MESSAGE".
	Discreet(text string) string

	// What did an owner apply, and in which cluster?

	// Unit is given a snapshot of that cluster.
	Unit(*snapshot.Snapshot, *Owner) (*Unit, error)
	// Dial returns a client for the cluster of a remote owner.
	Dial(context.Context, cluster.Reader, Owner) (*cluster.Client, error)

	// How is it paused, and how does one know that it has stopped?

	// Suspension is the field that suspends an owner, and the value that does. It is zero if only deletion does.
	Suspension() Field
	// Request returns the annotations that ask for a reconcile, which has ended when [Owner.Answered]. A forced one is
	// an upgrade. If there are none, a suspension has effect at once.
	Request(token string, force bool) map[string]string
	ResumeCommand(Owner) advice.Command
	// CheckWrite returns a [ProvokesError] if any write to an owner could make the manager uninstall.
	CheckWrite(context.Context, cluster.Reader, Owner) error
}

// Helm is a manager whose units are Helm releases.
type Helm interface {
	Manager

	// Would it put an object back?

	// Origin returns the owner for which, by an object's labels, the manager applied it. The name is empty if none.
	Origin(labels map[string]string) object.Ref
	// Active reports whether more than an owner's own word says that the manager works on the unit that it names.
	Active(Owner) bool

	// What would it delete, and how is an owner removed without that?

	// ReadRisks returns an owner with the risks of an uninstall that only other objects show.
	ReadRisks(context.Context, cluster.Reader, Owner) Owner
	// KeepInstalled is for an owner whose manager answers a failed upgrade with an uninstall, after [Helm.ReadRisks]. It
	// returns the setting of [Owner.PolicyFrom] that ends this, and the command for it, if an edit by hand would last.
	// For any other owner both are zero.
	KeepInstalled(Owner) (Field, advice.Command)
	// Finished is for an owner that is being deleted and lacks the manager's finalizer. It reports whether the manager
	// has done all that it is going to.
	Finished(Owner) bool
	// KeepHistoryCommand makes the manager keep the records when it uninstalls. It is zero if the manager cannot.
	KeepHistoryCommand(Owner) advice.Command

	// What does it leave behind?

	// Owns reports whether an object with the name of one of [Owner.Belongings] is really that owner's.
	Owns(Owner, object.Meta) bool
	// LeftBehind returns the owner for which it made an object, and what to say once that owner is gone, if the object
	// then does harm.
	LeftBehind(object.Meta) (owner object.Ref, f finding.Finding, harmful bool)
	// Jobs is nil if the manager runs no Jobs.
	Jobs() Jobs

	// What does it do after a repair?

	AfterRepair(Owner, Repair) Followup
}

// Field is a place in an owner, and a value for it.
type Field struct {
	Path  []string
	Value any
}

// Jobs are the rules of a manager that does its work in Jobs.
type Jobs interface {
	// Label is on each of them.
	Label() string
	// UninstallJob names the Job that uninstalls an owner's unit.
	UninstallJob(owner object.Ref) object.Ref
	// OwnerOf names the owner that a Job is for, and reports whether the Job uninstalls.
	OwnerOf(job object.Meta) (owner object.Ref, uninstalls bool)
	// Stale reports whether an uninstall Job is left from an earlier owner, so that the manager would take its end for
	// the end of an uninstall that never ran. The owner is nil if none has the name, and must have been read after the Job.
	Stale(job object.Meta, owner *object.Meta) bool
}
