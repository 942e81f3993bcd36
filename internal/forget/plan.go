// Package forget removes a unit's owner and its records, and leaves every object running, for another manager or
// another name to adopt. The objects keep their marks, and a later delete of the old name leaves them. Of a HelmRelease
// with a remote cluster, only the owner is removed.
package forget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// Findings about forgetting.
const (
	// MayUninstall refuses an owner whose manager cannot be kept from deleting the objects.
	MayUninstall finding.ID = "manager-may-uninstall"
	// StillNeeded notes owners that depend on one which is removed.
	StillNeeded finding.ID = "owner-still-needed"
)

// RecordAnnotation is on a release's newest record, and names the owner that is removed first. By it, a resumed run finds the release.
const RecordAnnotation = "unmoor.dev/forgotten-with"

// Request is what the user has named.
type Request struct {
	Targets []object.Ref
	Driver  history.Driver
	// AssumeDead takes a Helm that may still be at work, and a manager that does not answer, for dead.
	AssumeDead, IgnoreManager bool
}

// Unit is what becomes of one release, Kustomization or Application.
type Unit struct {
	ID    object.Ref
	Marks object.Marks
	// Owner, if there is one, is deleted after its Belongings, and then the Records are. The Objects are labelled, and stay.
	Owner                        *manager.Owner
	Belongings, Records, Objects []object.Meta
	// orphans is whether the owner has other dependents than its belongings.
	orphans bool
}

// Plan is what would be done.
type Plan struct {
	Request
	Units           []Unit
	Missing         []object.Ref
	Notes, Refusals []finding.Finding
}

// Prepare reads, decides, and checks the user's rights.
func Prepare(ctx context.Context, c cluster.Reader, request Request) (*Plan, error) {
	s, err := snapshot.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	var failed error
	p, err := snapshot.Decide(ctx, c, s, func(s *snapshot.Snapshot) (p *Plan) {
		p, failed = Decide(s, request)
		return p
	})
	if err = cmp.Or(err, failed); err != nil {
		return nil, err
	}
	var needs []cluster.Need
	for _, u := range p.Units {
		for _, m := range u.Deleted() {
			needs = append(needs, cluster.Need{Verb: "delete", Ref: m.Ref})
		}
		for _, m := range slices.Concat(u.Objects, u.Deleted()[len(u.Belongings):]) {
			needs = append(needs, cluster.Need{Verb: "patch", Ref: m.Ref})
		}
	}
	denied, err := c.Denied(ctx, needs)
	if len(denied) > 0 {
		p.Refusals = append(p.Refusals, finding.Finding{ID: plan.RightsMissing, Object: denied[0].Ref, Summary: "You may not " + denied[0].String()})
	}
	return p, err
}

// Deleted returns all that is deleted of a unit, in its order.
func (u Unit) Deleted() []object.Meta {
	if u.Owner == nil {
		return u.Records
	}
	return slices.Concat(u.Belongings, []object.Meta{u.Owner.Meta}, u.Records)
}

// Decide does no I/O. While the snapshot has reads pending, its result means nothing.
func Decide(s *snapshot.Snapshot, request Request) (*Plan, error) {
	p := &Plan{Request: request}
	var namespaces []string
	for _, target := range request.Targets {
		namespaces = append(namespaces, target.Namespace)
	}
	listing, err := observe.Owners(s, namespaces)
	if err == nil && !apierrors.IsForbidden(listing.Err()) {
		err = listing.Err()
	}
	for _, target := range request.Targets {
		if err == nil {
			err = p.add(s, listing, target)
		}
	}
	for _, u := range p.Units {
		if u.Owner != nil {
			p.checkOwner(s, listing, u.Owner)
		}
	}
	return p, err
}

func (p *Plan) add(s *snapshot.Snapshot, listing owners.Listing, target object.Ref) error {
	owner, id, err := resolve(s, listing, target)
	if several, contested := errors.AsType[*owners.SeveralError](err); contested {
		p.Refusals = append(p.Refusals, finding.Finding{
			ID: plan.OwnerInDoubt, Object: several.Release, Objects: several.Owners, Summary: several.Error(),
			Fix: "Suspend the one that is a mistake and then delete it, which leaves the release alone",
		})
		return nil
	}
	if err != nil || slices.ContainsFunc(p.Units, func(u Unit) bool { return u.ID == id && (owner == nil || u.Owner != nil && u.Owner.UID == owner.UID) }) {
		return err
	}
	unit := &manager.Unit{ID: id}
	switch {
	case owner != nil && !owner.Remote:
		unit, err = owner.Manager.Unit(s, owner)
	case owner == nil && id.Name != "":
		unit, err = release.Read(s, id, p.Driver, nil)
	}
	switch {
	case err != nil:
		return err
	case owner == nil && len(unit.Records) == 0:
		p.Missing = append(p.Missing, target)
		return nil
	}
	u := Unit{ID: id, Marks: unit.Marks, Owner: owner, Records: unit.Records}
	if unit.Store != nil {
		found := inventory.Of(s, unit, inventory.Operation{})
		for _, o := range found.Objects {
			if marks, _ := unit.Store.MarksOf(o.Meta); marks == unit.Marks && !o.Follows() && !o.Terminating() && (o.Verdict == inventory.Member || o.Verdict == inventory.Kept) {
				u.Objects = append(u.Objects, *o.Meta)
			}
		}
		p.checkUnit(s, unit, found)
	}
	if owner != nil {
		if err := u.addBelongings(s); err != nil {
			return err
		}
	}
	p.Units = append(p.Units, u)
	return nil
}

// resolve returns no release for an owner that does not exist, unless an earlier run has left its records.
func resolve(s *snapshot.Snapshot, listing owners.Listing, target object.Ref) (*manager.Owner, object.Ref, error) {
	if target.Is(object.Release) {
		owner, found, err := listing.Of(target)
		if !found {
			return nil, target, err
		}
		return &owner, target, nil
	}
	if !owners.Is(target) {
		return nil, target, fmt.Errorf("%s cannot be forgotten; name a release, a helmrelease, a helmchart, a kustomization or an application", target)
	}
	owner, err := owners.Read(s, target)
	if err == nil && !owner.Remote {
		_, _, err = listing.Of(owner.Release())
	}
	if err == nil {
		return &owner, owner.Release(), nil
	} else if !cluster.Absent(err) {
		return nil, target, err
	}
	releases, err := snapshot.Ask(s, target.Namespace, func(ctx context.Context, c cluster.Reader) ([]history.Release, error) {
		releases, err := history.Index(ctx, c, history.AnyDriver, "")
		if apierrors.IsForbidden(err) {
			return history.Index(ctx, c, history.AnyDriver, target.Namespace)
		}
		return releases, err
	})
	for _, r := range releases {
		if _, managed, _ := listing.Of(r.Ref()); !managed && r.Newest().Annotations[RecordAnnotation] == target.String() {
			return nil, r.Ref(), nil
		}
	}
	return nil, object.Ref{}, err
}

func (u *Unit) addBelongings(s *snapshot.Snapshot) error {
	s.List(s.Namespace(u.Owner.Namespace)...)
	for _, ref := range u.Owner.Belongings {
		if m, err := s.Find(ref); err == nil && u.Owner.Owns(*m) {
			u.Belongings = append(u.Belongings, *m)
		} else if errors.Is(err, cluster.ErrDiscovery) || cluster.MayPass(err) {
			return fmt.Errorf("looking for what %s made for %s: %w", u.Owner.Manager, u.Owner.Ref, err)
		}
	}
	u.orphans = slices.ContainsFunc(s.Dependents(u.Owner.UID), func(m *object.Meta) bool { return !u.Owner.Owns(*m) })
	return nil
}
