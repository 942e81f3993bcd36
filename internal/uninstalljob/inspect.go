// Package uninstalljob makes "the owner is gone" mean "the release is gone". It finds out what a manager left of a
// release, and keeps the Jobs that finish the uninstall, each of which belongs to one owner's UID.
//
// A Job has an account of its own, and takes the owner's, where there is one, before it reads a record. It honours
// spec.uninstall. If the release has nested ones, it runs only hooks that stay in their namespace and grant nothing. For
// k3s it also removes the chart's binding, ServiceAccount and Jobs.
package uninstalljob

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// State is how much is left of a release.
type State int

// The states. The zero value claims nothing.
const (
	// Unreadable means that not even the records could be read.
	Unreadable State = iota
	// Present means that it has records, or objects that nobody is deleting.
	Present
	// Leaving means that all that is left is being deleted.
	Leaving
	// Unverified means that nothing of it was seen, and not everything could be seen.
	Unverified
	// Gone is confirmed.
	Gone
)

// Remains is what was found of a release. Why names no object, since it goes into Events that a tenant reads.
type Remains struct {
	State State
	Why   string
	// MayPass is whether waiting may be all that it takes: for a read to work again, or for Pods to end.
	MayPass bool
	// Former is set if what is left is of a release that the owner's spec no longer names. It is the owner as it would
	// have to be to name that release.
	Former *manager.Owner
}

// Reach returns the client with which to work on an owner's release, as [owners.Rights.Reach] does.
type Reach func(context.Context, *cluster.Client, manager.Owner) (*cluster.Client, error)

// Inspect reads Helm's storage and the release's inventory. It takes no manager's word.
func Inspect(ctx context.Context, c *cluster.Client, reach Reach, o manager.Owner) Remains {
	reached, err := reach(ctx, c, o)
	if err != nil {
		return Remains{State: Unreadable, Why: err.Error(), MayPass: cluster.MayPass(err)}
	}
	releases, err := history.IndexOf(ctx, reached, o.Driver, o.StorageNamespace, o.ReleaseName)
	if err != nil {
		return Remains{State: Unreadable, Why: err.Error(), MayPass: cluster.MayPass(err)}
	}
	for _, release := range releases {
		if !release.Newest().Ended() {
			return Remains{State: Present, Why: "its records are still there"}
		}
	}
	// Few accounts may list every kind, so unmoor looks itself, but only where the account could look too.
	if o.TargetNamespace != o.StorageNamespace {
		if _, err := history.IndexOf(ctx, reached, o.Driver, o.TargetNamespace, o.ReleaseName); err != nil {
			return Remains{State: Unverified, Why: err.Error()}
		}
	}
	if !o.Remote {
		reached = c
	}
	remains := inspectObjects(ctx, reached, o)
	if remains.State == Present || !o.Admin {
		return remains
	}
	switch _, found, err := binding(ctx, c, o); {
	case err != nil:
		return Remains{State: Unverified, Why: err.Error()}
	case found:
		return Remains{State: Present, Why: fmt.Sprintf("the ClusterRoleBinding that %s made for it is still there", o.Manager)}
	default:
		return remains
	}
}

func inspectObjects(ctx context.Context, c cluster.Reader, o manager.Owner) Remains {
	apis, err := c.Rediscover(ctx)
	var remains Remains
	if err == nil {
		remains, err = snapshot.Decide(ctx, c, snapshot.New(apis, c.Now()), func(s *snapshot.Snapshot) Remains { return judge(s, o) })
	}
	if err != nil {
		return Remains{State: Unverified, Why: err.Error(), MayPass: cluster.MayPass(err)}
	}
	return remains
}

// judge puts the verdict on an owner's unit into words.
func judge(s *snapshot.Snapshot, o manager.Owner) Remains {
	u, err := o.Manager.Unit(s, &o)
	if err != nil {
		return Remains{State: Unreadable, Why: err.Error()}
	}
	if u.Marks != o.Marks() {
		// A record that was kept can claim any namespace, and the owner's rights have been checked for one only.
		u = release.New(s, history.Release{Name: o.ReleaseName, StorageNamespace: o.StorageNamespace}, &o)
	}
	left := inventory.Of(s, u, inventory.Operation{MembersOnly: true})
	former := formerOwner(s, o)
	switch state := left.State(); {
	case state == inventory.Present && len(left.With(inventory.Member)) == 0:
		return Remains{State: Present, Why: "its records are still there"}
	case state == inventory.Present:
		return Remains{State: Present, Why: "its records are gone, but objects with its marks are still there"}
	case state == inventory.Leaving && slices.ContainsFunc(left.With(inventory.Member), func(o inventory.Object) bool { return !o.Follows() }):
		return Remains{State: Leaving, Why: "its records are gone, but objects with its marks are still being deleted"}
	case state == inventory.Leaving:
		return Remains{State: Leaving, Why: "its records are gone, but Pods, volumes or other dependents are still being deleted", MayPass: true}
	case former != nil:
		return Remains{State: Present, Former: former, Why: "its spec has since been changed to name another release"}
	case state == inventory.Gone:
		return Remains{State: Gone}
	}
	remains := Remains{State: Unverified}
	unread := maps.Clone(left.Blind)
	for ref, err := range left.Unread {
		unread[ref.GroupKind()] = err
	}
	for kind, err := range unread {
		remains.MayPass = remains.MayPass || !inventory.Lasting(s, kind, err)
	}
	if remains.Why = fmt.Sprintf("its records are gone, but %s could not be listed", finding.Count(len(unread), "kind")); len(unread) == len(s.APIs.Down()) {
		remains.Why = "its records are gone, but an API is not answering: " + strings.Join(s.APIs.Down(), ", ")
	}
	return remains
}

// formerOwner finds what a manager applied for an owner under other marks, and returns the owner as it would have to be
// to name that. When Flux has finished a deletion it clears its status, and the spec may name a release that was never
// installed. An object that is older than the owner was an earlier one's.
func formerOwner(s *snapshot.Snapshot, o manager.Owner) *manager.Owner {
	if !o.Signs {
		return nil
	}
	s.List(snapshot.Selecting(object.MarkedSelector, s.Everything())...)
	tried := map[object.Marks]bool{o.Marks(): true}
	for _, m := range s.All() {
		marks, marked := m.Marks()
		if !marked || tried[marks] || owners.Origin(m.Labels) != o.Ref {
			continue
		}
		tried[marks] = true
		if slices.ContainsFunc(inventory.Of(s, release.ByMarks(s, marks), inventory.Operation{}).With(inventory.Member), func(member inventory.Object) bool {
			return member.UID != o.UID && owners.Origin(member.Labels) == o.Ref && !member.Created.Before(o.Created)
		}) {
			o.ReleaseName, o.TargetNamespace, o.StorageNamespace = marks.Name, marks.Namespace, marks.Namespace
			return &o
		}
	}
	return nil
}

// binding returns the ClusterRoleBinding that k3s made for a HelmChart's Jobs.
func binding(ctx context.Context, c *cluster.Client, o manager.Owner) (object.Meta, bool, error) {
	o.Belongings = slices.DeleteFunc(slices.Clone(o.Belongings), func(ref object.Ref) bool { return !isBinding(ref) })
	live, err := owners.Belongings(ctx, c, o)
	if len(live) == 0 {
		return object.Meta{}, false, err
	}
	return live[0], true, nil
}

func isBinding(ref object.Ref) bool {
	return ref.Is(object.ClusterRoleBinding)
}

// Finish returns the command by which a person finishes an owner's uninstall once the owner is gone.
func Finish(o manager.Owner) advice.Command {
	if o.Remote {
		return advice.DeleteRemote(o.Release())
	}
	return advice.Delete(o.Release())
}

// Disarmed is why an owner whose manager applies objects itself is let go. No Job finishes such a teardown.
const Disarmed = "its teardown was not finished, and what is left of its objects stays"

// ReasonLetGo is the reason of the Warning on an owner whose fence came off without an uninstall.
const ReasonLetGo = "LetGoWithoutUninstall"

// LetGoMessage says that an owner is let go while its release is not confirmed gone, why, and what to do.
func LetGoMessage(o manager.Owner, why string) string {
	finish := Finish(o).String()
	if i := slices.IndexFunc(o.Belongings, isBinding); i >= 0 {
		finish += fmt.Sprintf(", and delete %s if %s left it", o.Belongings[i], o.Manager)
	}
	return fmt.Sprintf("The fence of %s is removed without an uninstall. To finish: %s. Reason: %s", o.Release(), finish, why)
}
