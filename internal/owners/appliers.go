package owners

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// GitOpsListing returns the owners of the managers that apply objects themselves. On a cluster with none of them it
// asks for nothing.
func GitOpsListing(s *snapshot.Snapshot) Listing {
	type gitOps struct{}
	return snapshot.Derive(s, gitOps{}, func() Listing {
		if !slices.ContainsFunc(Kinds[manager.GitOps](), func(kind schema.GroupKind) bool { return served(s, kind) }) {
			return Listing{}
		}
		listing, _ := snapshot.Ask(s, gitOps{}, func(ctx context.Context, c cluster.Reader) (Listing, error) {
			return ListWhere[manager.GitOps](ctx, c, func(manager.Owner) bool { return true }, ""), nil
		})
		return listing
	})
}

func served(s *snapshot.Snapshot, kind schema.GroupKind) bool {
	_, err := s.APIs.Kind(kind)
	return !errors.Is(err, cluster.ErrNotServed)
}

// Applier is an owner that applies an object itself, or may.
type Applier struct {
	// Ref has no namespace if the owner was not found, and its marks do not tell.
	object.Ref
	// Owner is nil if it is in another cluster, or if Err says why it cannot be read.
	Owner *manager.Owner
	Err   error
	// Marked is whether the object's marks name the owner. Listed is whether the owner's status names the object, and
	// Wanted whether its source has it.
	Marked, Listed, Wanted bool
}

func (a Applier) String() string {
	switch {
	case a.Err != nil:
		return a.Ref.String() + ", which cannot be read"
	case a.Owner == nil:
		return a.Ref.String() + " of another cluster"
	}
	return a.Ref.String()
}

// PutsBack reports whether the owner would make the object again with nobody asking.
func (a Applier) PutsBack() bool {
	o := a.Owner
	return o != nil && o.Sync.Automatic && !o.Terminating() && (a.Wanted || a.Marked && o.Sync.Incomplete)
}

type applierIndex struct {
	byObject map[object.Ref][]Applier
	// byName is by an owner's ref without its namespace.
	byName map[object.Ref][]*manager.Owner
}

func indexAppliers(s *snapshot.Snapshot) applierIndex {
	return snapshot.Derive(s, struct{}{}, func() applierIndex {
		x, all := applierIndex{map[object.Ref][]Applier{}, map[object.Ref][]*manager.Owner{}}, GitOpsListing(s).Owners
		for i := range all {
			o := &all[i]
			name := object.NewRef(o.GroupKind(), "", o.Name)
			if x.byName[name] = append(x.byName[name], o); o.Remote || o.Terminating() {
				continue
			}
			for _, listed := range o.Sync.Listed {
				x.byObject[listed.Ref] = append(x.byObject[listed.Ref], Applier{Ref: o.Ref, Owner: o, Listed: true, Wanted: listed.Wanted})
			}
		}
		return x
	})
}

// Appliers returns the owners that list an object, and the one that its marks name, unless that is confirmed gone.
func Appliers(s *snapshot.Snapshot, m *object.Meta) []Applier {
	found := slices.Clone(indexAppliers(s).byObject[m.Ref])
	for _, by := range Those[manager.GitOps]() {
		ref := by.MarkedFor(s, m)
		if ref.Name == "" {
			continue
		}
		for _, marked := range named(s, by, ref, m) {
			if i := slices.IndexFunc(found, func(a Applier) bool { return a.Ref == marked.Ref }); i >= 0 {
				found[i].Marked = true
			} else {
				found = append(found, marked)
			}
		}
	}
	return found
}

// named returns the owners that an object's marks can mean.
func named(s *snapshot.Snapshot, by manager.GitOps, ref object.Ref, m *object.Meta) (found []Applier) {
	if !served(s, by.Kind()) {
		// The manager is in another cluster, or was removed. Helm's later write shows which.
		last, wrote := manager.WroteLast(by, m)
		if !wrote || slices.ContainsFunc(m.Writers, func(w object.Writer) bool { return w.Marks && !by.Wrote(w.Name) && w.Time.After(last) }) {
			return nil
		}
		return []Applier{{Ref: ref, Marked: true}}
	}
	for _, o := range indexAppliers(s).byName[object.NewRef(by.Kind(), "", ref.Name)] {
		if ref.Namespace == "" || o.Ref == ref {
			found = append(found, Applier{Ref: o.Ref, Owner: o, Marked: true})
		}
	}
	unseen := GitOpsListing(s).Unseen
	i := slices.IndexFunc(unseen, func(u Unseen) bool { return u.Kind == by.Kind() })
	switch {
	case i < 0 || len(found) > 0:
		return found
	case ref.Namespace == "":
		return []Applier{{Ref: ref, Err: unseen[i].Err, Marked: true}}
	}
	o, err := Read(s, ref)
	if cluster.Absent(err) {
		return nil
	} else if err != nil {
		return []Applier{{Ref: ref, Err: err, Marked: true}}
	}
	a := Applier{Ref: ref, Owner: &o, Marked: true}
	if j := slices.IndexFunc(o.Sync.Listed, func(l manager.Listed) bool { return l.Ref == m.Ref }); j >= 0 {
		a.Listed, a.Wanted = true, o.Sync.Listed[j].Wanted
	}
	return []Applier{a}
}

// SameMarks reports whether two versions of an object have the same marks and opt-outs for every manager that applies
// objects itself.
func SameMarks(a, b *object.Meta) bool {
	for _, by := range Those[manager.GitOps]() {
		for _, key := range by.Keys() {
			if a.Labels[key] != b.Labels[key] || a.Annotations[key] != b.Annotations[key] {
				return false
			}
		}
	}
	return true
}
