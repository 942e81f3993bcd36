package cascade

import (
	"errors"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// finder gathers the units of a teardown.
type finder struct {
	s       *snapshot.Snapshot
	request Request

	units     []*Unit
	missing   []object.Ref
	contested map[object.Ref][]object.Ref
	// considered are the objects and releases that have been looked at as the possible start of a unit.
	considered map[object.Ref]bool
	// listing is empty until an owner is looked for.
	listing owners.Listing
	// err is the first read that failed.
	err error
}

// failed reports whether a read has no answer. The finder goes on after one, so that all reads are asked for together.
func (f *finder) failed(err error) bool {
	if f.err == nil && !errors.Is(err, snapshot.ErrPending) {
		f.err = err
	}
	return err != nil
}

// findTargets adds the targets that are units or owners, and returns the others.
func (f *finder) findTargets() (objects []*object.Meta) {
	if release.AwaitsIndex(f.s, slices.DeleteFunc(slices.Clone(f.request.Targets), func(ref object.Ref) bool { return !ref.Is(object.Release) && !owners.Is(ref) })) {
		f.owners()
		return nil
	}
	if owner := f.request.UnitOf; owner != nil {
		f.addUnitOf(owner, Unit{})
	}
	for _, owner := range f.request.Vanished {
		f.addVanished(owner)
	}
	for _, ref := range f.request.Targets {
		if ref.Is(object.Release) && !f.request.Options.InstancesOnly {
			f.addRelease(ref, f.request.Options.Driver, Unit{})
		}
	}
	for _, ref := range f.request.Targets {
		if f.request.Options.InstancesOnly && !ref.Is(object.CRD) {
			f.failed(fmt.Errorf("--instances-only is for CRDs, and %s is not one", ref))
		}
		if ref.Is(object.Release) {
			continue
		}
		m, err := f.findTarget(ref)
		uid, pinned := f.request.UIDs[ref]
		switch by := owners.GitOpsOf(ref); {
		case by != nil && errors.Is(err, cluster.ErrAbsent) && !pinned:
			f.addUnitOf(new(by.Vanished(ref)), Unit{}) // Its objects may have outlived it.
		case cluster.Absent(err) || err == nil && pinned && m.UID != uid:
			f.missing = append(f.missing, ref)
		case f.failed(err):
		case owners.Is(m.Ref):
			f.addOwner(m.Ref, Unit{})
		default:
			objects = append(objects, m)
		}
	}
	return objects
}

// findTarget also reads the built-in object that a custom one may be another name for, since a user who may not list
// the whole cluster would never come across it.
func (f *finder) findTarget(ref object.Ref) (*object.Meta, error) {
	if ref.IsCustom() && ref.Namespace == "" {
		_, _ = f.s.Find(object.NewRef(object.Namespace, "", ref.Name)) // The snapshot compares the UIDs.
	}
	return f.s.Find(ref)
}

func (f *finder) owners() (owners.Listing, bool) {
	var fallback []string
	for _, target := range f.request.Targets {
		if target.Is(object.Namespace) {
			fallback = append(fallback, target.Name)
		} else if target.Namespace != "" {
			fallback = append(fallback, target.Namespace)
		}
	}
	var err error
	f.listing, err = observe.Owners(f.s, fallback)
	return f.listing, !f.failed(err)
}

// ownerOf returns the one owner of a release, or nil. It reports false if the owners have not been read yet.
func (f *finder) ownerOf(id object.Ref) (*manager.Owner, bool) {
	listing, read := f.owners()
	owner, found, err := listing.Of(id)
	if several, ok := errors.AsType[*owners.SeveralError](err); ok {
		f.contested[id] = several.Owners
	}
	if !found {
		return nil, read
	}
	return &owner, true
}

// addRelease adds a release by the name of its records, with its owner if it has one.
func (f *finder) addRelease(id object.Ref, driver history.Driver, u Unit) {
	// These are needed in any case, and need not wait for the records.
	f.s.List(f.s.Namespace(id.Namespace)...)
	f.s.List(snapshot.Selecting(object.MarkedSelector, f.s.Namespace(""))...)
	owners.GitOpsListing(f.s)
	owner, read := f.ownerOf(id)
	unit, err := release.Read(f.s, id, driver, owner)
	switch {
	case f.failed(err), !read:
	case len(unit.Records) == 0:
		f.addByMarks(object.Marks{Name: id.Name, Namespace: id.Namespace}, u)
	default:
		if u.Unit, u.Owner = unit, owner; owner != nil {
			// An owner that the cascade reaches was added before any release that only its records lead to.
			u.Foreign = u.Via != object.Ref{}
		}
		f.admit(u)
	}
}

// addByMarks adds a release that has no records where its marks say. It may have them elsewhere, as Flux allows.
func (f *finder) addByMarks(marks object.Marks, u Unit) {
	id, target := object.NewRef(object.Release, marks.Namespace, marks.Name), u.Via == object.Ref{}
	owner, read := f.ownerOf(id)
	if owner != nil {
		u.Foreign = !target
		f.addOwned(owner, u)
		return
	}
	switch stored, found, err := release.StoredElsewhere(f.s, marks); {
	case f.failed(err), !read:
	case !found:
		u.Unit = release.ByMarks(f.s, marks)
		f.admit(u)
	case target && stored.StorageNamespace == marks.Namespace:
		f.failed(fmt.Errorf("%s has its records in a %s, where HELM_DRIVER says not to look", id, stored.Newest().Kind))
	case target:
		f.failed(fmt.Errorf("release %s has its records in namespace %s; name it with -n %[2]s", marks, stored.StorageNamespace))
	case !f.considered[stored.Newest().Ref]:
		f.considered[stored.Newest().Ref], u.Foreign = true, true
		f.addRelease(stored.Ref(), history.AnyDriver, u)
	}
}

func (f *finder) addOwner(ref object.Ref, u Unit) {
	f.owners() // They are needed in any case.
	if owner, err := owners.Read(f.s, ref); !errors.Is(err, cluster.ErrAbsent) && !f.failed(err) {
		f.addOwned(&owner, u)
	}
}

// addOwned adds an owner with its unit.
func (f *finder) addOwned(owner *manager.Owner, u Unit) {
	// The user has named another object, and this one's manager would not take what it has applied with it.
	if leaves := owner.Sync.Leaves; leaves != "" && u.Via != (object.Ref{}) && !f.request.Options.Cascade {
		u.Leave = fmt.Sprintf("%s would leave them when %s is deleted, because %s", owner.Manager, owner.Ref, leaves)
	}
	if u.Owner = owner; owner.Remote {
		u.Unit = &manager.Unit{ID: owner.Release(), Origin: owner}
		f.admit(u)
		return
	}
	if owner.Helm() != nil {
		f.ownerOf(owner.Release()) // Notes if it has another.
	}
	f.addUnitOf(owner, u)
}

// addVanished adds the unit of an owner that is gone, unless a new owner has taken it.
func (f *finder) addVanished(old *manager.Owner) {
	if old.GitOps() != nil {
		if m, err := f.s.Find(old.Ref); err == nil && m.UID != old.UID {
			f.contested[old.Ref] = []object.Ref{old.Ref}
			return
		}
	}
	if owner, _ := f.ownerOf(old.Release()); owner != nil {
		f.contested[old.Release()] = []object.Ref{owner.Ref}
		return
	}
	f.addUnitOf(old, Unit{})
}

func (f *finder) addUnitOf(origin *manager.Owner, u Unit) {
	var err error
	if u.Unit, err = origin.Manager.Unit(f.s, origin); !f.failed(err) {
		f.admit(u)
	}
}

// admit adds a unit, unless it is there.
func (f *finder) admit(u Unit) {
	if !slices.ContainsFunc(f.units, func(other *Unit) bool {
		return other.Ref() == u.Ref() && (len(u.Records) == 0 || len(other.Records) == 0 || u.Records[0].Kind == other.Records[0].Kind)
	}) {
		f.units = append(f.units, &u)
	}
}
