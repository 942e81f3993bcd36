// Package teardown deletes releases, their owners, CRDs, namespaces and other objects in a safe order, and confirms
// that they are gone.
//
// [Observe] reads a [Snapshot]. [Decide] turns it into a [Plan] without I/O, so that a dry run and a real run share
// one. [Run] carries the plan out. When the cluster turns out to differ from the plan, Run does what a user would do
// after a crash: it observes and decides again, under the same options.
package teardown

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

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
	// Foreign are the types, as a user writes them, whose foreign objects may go.
	Foreign []string
	// DeleteCRDs also deletes the CRDs of a chart's crds/ folder.
	DeleteCRDs bool
	// InstancesOnly empties the CRDs that are targets, and leaves them.
	InstancesOnly bool
	KeepHistory   bool
	// IgnoreAPIs are the groups whose objects need not be seen beforehand.
	IgnoreAPIs []string
	// AssumeDead takes the Helm behind a pending record for dead.
	AssumeDead bool
}

// allowsForeign reports whether foreign objects of a kind may go. A type that matches nothing is no error here,
// since a resumed command may name a kind whose CRD it has already deleted.
func (o Options) allowsForeign(apis *cluster.APIs, kind schema.GroupKind) bool {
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

func (o Options) ignores(group string) bool {
	return group != "" && slices.Contains(o.IgnoreAPIs, group)
}
