// Package cascade works out all that is deleted when some targets are: the units that they reach, the members of those
// units, and what Kubernetes deletes with each. It is a function of a snapshot, and does no I/O.
package cascade

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Request says what to tear down.
type Request struct {
	// Targets are objects, and releases as refs of the kind [object.Release].
	Targets []object.Ref
	// UnitOf, if set, is one more target: the unit of this owner, in the snapshot's cluster. The owner itself is
	// neither read nor touched.
	UnitOf  *manager.Owner
	Options Options
	// Selection is set if the targets were selected, and not named. LeftOut says which matched, and are not targets.
	Selection Selection
	LeftOut   []finding.Finding

	// The rest is from earlier rounds of one run. UIDs pins targets to the objects that those saw, and Deleted is what
	// they deleted. Vanished are owners that were gone before their unit was confirmed gone.
	UIDs     map[object.Ref]types.UID
	Deleted  map[types.UID]bool
	Vanished []*manager.Owner
}

// Selection picks targets by their type. It is zero if they are named.
type Selection struct {
	// Kinds may have [object.Release].
	Kinds []schema.GroupKind
	// Namespace is empty for all, and so is that of a ref in Except.
	Namespace string
	Labels    string
	Except    []object.Ref
}

// Selects reports whether there is a selection.
func (s Selection) Selects() bool {
	return len(s.Kinds) > 0
}

// SelectedAnnotation has [Selection.Key]. It is on an object by which a resumed run finds a target that no longer matches.
const SelectedAnnotation = "unmoor.dev/selected-by"

// Key is equal for selections that pick by the same rule.
func (s Selection) Key() string {
	return strings.TrimSpace(fmt.Sprint(s.Kinds, " ", s.Namespace, " ", s.Labels))
}

// DataChoice is what the user has said about volume claims.
type DataChoice int

// The choices about data.
const (
	DataUndecided DataChoice = iota
	DeleteData
	KeepData
	// ManifestData deletes the claims that a manifest names, as Helm would, and leaves any other undecided.
	ManifestData
)

// HookChoice is what the user has said about delete hooks.
type HookChoice int

// The choices about hooks. Undecided runs those that stay within their namespace and grant nothing.
const (
	HooksUndecided HookChoice = iota
	RunHooks
	NoHooks
)

// AnyKind in [Options.Foreign] allows foreign objects of every kind.
const AnyKind = "*"

// Options are all that the user has named. The zero value is the most careful.
type Options struct {
	Driver history.Driver
	Data   DataChoice
	Hooks  HookChoice
	// Foreign are the types, as a user writes them, whose foreign objects may be deleted.
	Foreign []string
	// DeleteCRDs also deletes the CRDs that the manager never removes, such as those of a chart's crds/ folder.
	DeleteCRDs bool
	// Cascade also deletes what an owner has applied where its manager is set to leave that, or to ask first.
	Cascade bool
	// InstancesOnly empties the CRDs that are targets, and leaves them.
	InstancesOnly bool
	KeepHistory   bool
	// IgnoreAPIs are the groups whose objects need not be seen beforehand.
	IgnoreAPIs []string
	// AssumeDead takes the Helm behind a pending record for dead.
	AssumeDead bool
	// IgnoreManager goes on although a manager that unmoor cannot stop manages a unit.
	IgnoreManager bool
	// EvenIfInUse deletes what others still use.
	EvenIfInUse bool
	// KeepGoing lets each unit go at its own pace, so that a stall stops only what that unit needs.
	KeepGoing bool
	// Unattended is for a teardown that stands in for a manager's own, with nobody to ask.
	Unattended bool
}

// AllowsForeign reports whether foreign objects of a kind may be deleted. A type that matches nothing is no error here,
// since a resumed command may name a kind whose CRD it has already deleted.
func (o Options) AllowsForeign(apis *cluster.APIs, kind schema.GroupKind) bool {
	return slices.ContainsFunc(o.Foreign, func(typ string) bool {
		if typ == AnyKind || strings.EqualFold(typ, kind.String()) {
			return true
		}
		if strings.EqualFold(typ, "release") || strings.EqualFold(typ, "releases") {
			return kind == object.Release
		}
		resolved, err := apis.Resolve(typ)
		return err == nil && resolved.GroupKind == kind
	})
}

// Ignores reports whether the user has said to go on without an API group.
func (o Options) Ignores(group string) bool {
	return group != "" && slices.Contains(o.IgnoreAPIs, group)
}

// data returns the choice about data as the inventory has it.
func (o Options) data() inventory.DataChoice {
	switch o.Data {
	case DeleteData:
		return inventory.AllData
	case KeepData:
		return inventory.NoData
	default:
		return inventory.DataAsManager
	}
}
