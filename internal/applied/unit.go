// Package applied presents what a [manager.GitOps] has applied for an owner as a [manager.Unit]. Such a unit has no
// records: its entries are what its owner lists, and its journal is on its owner.
package applied

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Marking is how a manager marks what it applies.
type Marking interface {
	// Selector, MarksOf and Copier are those of a [manager.Store].
	Selector() string
	MarksOf(*object.Meta) (object.Marks, bool)
	Copier(*object.Meta) (program string, sure bool)
}

// Unit returns an owner's unit. Tracking is [manager.Unit.Tracking].
func Unit(s *snapshot.Snapshot, o *manager.Owner, marking Marking, tracking string, entries []manager.Entry) *manager.Unit {
	u := &manager.Unit{
		ID: o.Ref, Marks: o.Marks(), Origin: o, Store: store{marking, o}, Tracking: tracking, Recorded: o.UID != "", Entries: entries,
	}
	if u.Recorded {
		u.Facts, u.Progress = []string{o.Sync.Source}, progressOf(o)
	}
	// No inventory has what a failed apply made, so the marks have to say where that is. What a unit cannot do without,
	// its inventory lists again.
	s.List(snapshot.Selecting(marking.Selector(), s.Everything())...)
	named := map[object.Ref]bool{}
	for i, entry := range entries {
		if named[object.NewRef(entry.GroupKind(), "", entry.Name)] = true; entry.Is(object.Role, object.ClusterRole) {
			entries[i].JSON = contentOf(s, entry.Ref)
		}
	}
	namespaces := map[string]bool{o.TargetNamespace: true}
	for _, m := range u.Marked(s) {
		// An object with the name of an entry, in a namespace that has none, is a restored copy.
		if program, _ := marking.Copier(m); program == "" && len(m.Owners) == 0 && !named[object.NewRef(m.GroupKind(), "", m.Name)] {
			namespaces[m.Namespace] = true
		}
	}
	delete(namespaces, "")
	u.Namespaces = slices.Sorted(maps.Keys(namespaces))
	return u
}

// contentOf returns a live role, since the order of a teardown goes by its rules. Without it only CRDs tell.
func contentOf(s *snapshot.Snapshot, role object.Ref) json.RawMessage {
	byRef, _ := snapshot.Ask(s, snapshot.ScopeOf(role), func(ctx context.Context, c cluster.Reader) (map[object.Ref]json.RawMessage, error) {
		byRef := map[object.Ref]json.RawMessage{}
		_, err := cluster.Collect(ctx, c, cluster.Query{Kind: role.GroupKind(), Namespace: role.Namespace}, func(u *unstructured.Unstructured) (_ struct{}, _ bool, err error) {
			u.SetManagedFields(nil)
			byRef[cluster.MetaOf(u).Ref], err = u.MarshalJSON()
			return struct{}{}, false, err
		})
		return byRef, err
	})
	return byRef[role]
}

// store is the [manager.Store] of one owner.
type store struct {
	Marking
	owner *manager.Owner
}

// Spares also honours Helm's keep policy, whether the manager does or not.
func (st store) Spares(_ bool, _ *manager.Entry, live *object.Meta) string {
	if object.Keep(live.Annotations) {
		return "The live object has " + object.ResourcePolicyAnnotation + ": keep"
	}
	return st.owner.Sync.Spares(live)
}

// Doubts has none, since every object that such a manager makes has marks.
func (store) Doubts(*snapshot.Snapshot, *object.Meta, bool) []manager.Doubt { return nil }

func (store) SetAside(*object.Meta) bool { return false }

func (store) ReadRecords(context.Context, cluster.Reader) ([]object.Meta, error) { return nil, nil }

func (st store) Journal(c cluster.ReadWriter) manager.Journal { return journal{c, st.owner} }
