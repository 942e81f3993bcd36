package teardown

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Snapshot is all that a plan is decided from, in one cluster.
type Snapshot struct {
	Options Options
	// Missing are the targets that do not exist.
	Missing []object.Ref

	world *inventory.World
	// objects are the targets that are neither releases nor owners.
	objects []object.Ref
	units   []*Unit
	// gone are owners that an earlier attempt deleted. What is left of their dependents is part of the cascade.
	gone map[types.UID]bool

	definitions map[string]lookup[inventory.Definition]
	sets        map[object.Ref]lookup[*appsv1.StatefulSet]
	claims      map[object.Ref]lookup[*corev1.PersistentVolumeClaim]
	volumes     map[string]lookup[*corev1.PersistentVolume]
	extensions  []inventory.Extension
	dead        map[types.UID]bool
	mentions    map[types.UID][]mention
	// leaseHolders maps each Lease to its holder's identity.
	leaseHolders map[object.Ref]string
	// These are the refusals and notes that only reading could raise.
	refusals, notes []finding.Finding

	client  *cluster.Client
	request Request
}

// lookup is the answer to one read.
type lookup[T any] struct {
	value T
	err   error
}

func newSnapshot(world *inventory.World, options Options) *Snapshot {
	return &Snapshot{
		Options: options, world: world, gone: map[types.UID]bool{}, dead: map[types.UID]bool{},
		definitions: map[string]lookup[inventory.Definition]{}, sets: map[object.Ref]lookup[*appsv1.StatefulSet]{},
		claims: map[object.Ref]lookup[*corev1.PersistentVolumeClaim]{}, volumes: map[string]lookup[*corev1.PersistentVolume]{},
		mentions: map[types.UID][]mention{}, leaseHolders: map[object.Ref]string{},
	}
}

// instanceKind returns the kind of a CRD's instances, if it can have any.
func (s *Snapshot) instanceKind(crd string) (schema.GroupKind, bool) {
	definition := s.definitions[crd].value
	return definition.Kind, definition.Established
}

// Unit is one release in a teardown, with its owner if it has one.
type Unit struct {
	// Release has no record if only its marks or its owner are left, or if it is in another cluster.
	Release history.Release
	Owner   *manager.Owner
	// Via is the object whose deletion takes this release with it. It is zero for a target.
	Via object.Ref
	// Foreign is whether the release goes without being part of any target.
	Foreign bool

	marks object.Marks
	// origin is the HelmRelease that the release's objects have to name. For a remote release it is in another
	// cluster, and Owner is nil.
	origin *manager.Owner
	// parent is the release that Via goes with.
	parent *Unit
	named  []inventory.Named
	// remote is the snapshot of the cluster that the release is in, if that is another.
	remote *Snapshot
	// unheld is whether the manager cannot be stopped, and may uninstall at the same time.
	unheld bool
}

// Ref names the unit to a person: by its owner, if it has one.
func (u *Unit) Ref() object.Ref {
	if u.Owner != nil {
		return u.Owner.Ref
	}
	return u.Release.Ref()
}

// keepsHistory reports whether the records stay, marked as uninstalled.
func (u *Unit) keepsHistory(options Options) bool {
	return options.KeepHistory || u.origin != nil && u.origin.Uninstall.KeepHistory
}

// orphans reports whether the owner asks for the dependents of the release's objects to be left alive.
func (u *Unit) orphans() bool {
	return u.origin != nil && u.origin.Uninstall.Propagation == metav1.DeletePropagationOrphan
}

// hookChoice is the user's choice, or else the owner's.
func (u *Unit) hookChoice(options Options) HookChoice {
	if options.Hooks == HooksUndecided && u.origin != nil && u.origin.Uninstall.DisableHooks {
		return NoHooks
	}
	return options.Hooks
}

// within reports whether the unit is nested, at any depth, in another.
func (u *Unit) within(ancestor *Unit) bool {
	for parent := u.parent; parent != nil; parent = parent.parent {
		if parent == ancestor {
			return true
		}
	}
	return false
}

// elsewhere reports whether the release is in another cluster than its owner.
func (u *Unit) elsewhere() bool {
	return u.Owner != nil && u.Owner.Remote
}
