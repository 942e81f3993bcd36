// Package uninstalljob makes "the owner is gone" mean "the release is gone". It finds out what a manager left of a
// release, and keeps the Jobs that finish the uninstall, each of which belongs to one owner's UID.
package uninstalljob

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	inventory "github.com/unmoor-dev/unmoor/internal/oldworld"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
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
	// Former is set if what is left is of a release that the owner's spec no longer names. It is the owner as it would
	// have to be to name that release.
	Former *manager.Owner
}

// Reach returns the client with which to work on an owner's release, as [owners.Rights.Reach] does.
type Reach func(context.Context, *cluster.Client, manager.Owner) (*cluster.Client, error)

// Inspect reads Helm's storage and the objects with the release's marks. It takes no manager's word.
func Inspect(ctx context.Context, c *cluster.Client, reach Reach, o manager.Owner) Remains {
	reached, err := reach(ctx, c, o)
	if err != nil {
		return Remains{State: Unreadable, Why: err.Error()}
	}
	releases, err := history.IndexOf(ctx, reached, o.Driver, o.StorageNamespace, o.ReleaseName)
	if err != nil {
		return Remains{State: Unreadable, Why: err.Error()}
	}
	for _, release := range releases {
		if release.Newest().LabelStatus() != history.Uninstalled {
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
	if remains.State == Present || o.Manager != manager.K3s {
		return remains
	}
	switch _, found, err := binding(ctx, c, o); {
	case err != nil:
		return Remains{State: Unverified, Why: err.Error()}
	case found:
		return Remains{State: Present, Why: "the ClusterRoleBinding that k3s made for it is still there"}
	default:
		return remains
	}
}

func inspectObjects(ctx context.Context, c *cluster.Client, o manager.Owner) Remains {
	apis, err := c.Rediscover(ctx)
	if err != nil {
		return Remains{State: Unverified, Why: err.Error()}
	}
	world := inventory.NewWorld(apis)
	scopes := world.Marked()
	world.Fetch(ctx, c, scopes...)
	left := slices.DeleteFunc(slices.Clone(world.MarkedBy(o.Marks())), func(m *object.Meta) bool { return !mustGo(m, o) })
	former := formerRelease(world, o)
	switch blind := len(world.BlindSpots(scopes)); {
	case slices.ContainsFunc(left, func(m *object.Meta) bool { return !m.Terminating() }):
		return Remains{State: Present, Why: "its records are gone, but objects with its marks are still there"}
	case len(left) > 0:
		return Remains{State: Leaving, Why: "its records are gone, but objects with its marks are still being deleted"}
	case former != nil:
		return Remains{State: Present, Former: former, Why: "its spec has since been changed to name another release"}
	case blind > 0:
		return Remains{State: Unverified, Why: fmt.Sprintf("its records are gone, but %s could not be listed", finding.Count(blind, "kind"))}
	case len(apis.Down()) > 0:
		return Remains{State: Unverified, Why: "its records are gone, but an API is not answering: " + strings.Join(apis.Down(), ", ")}
	default:
		return Remains{State: Gone}
	}
}

// mustGo reports whether a marked object is one that an uninstall removes. Controllers copy marks to what they make,
// which is its own owner's business, and which an uninstall that orphans leaves on purpose.
func mustGo(m *object.Meta, o manager.Owner) bool {
	copied := m.Is(object.ReplicaSet, object.ControllerRevision) || len(m.Owners) > 0 && !m.Terminating()
	return !copied && !object.Keep(m.Annotations) && m.UID != o.UID
}

// formerRelease finds what Flux installed for a HelmRelease under other marks. When Flux has finished a deletion it
// clears its status, and the spec may name a release that was never installed. An object that is older than the
// HelmRelease was an earlier one's.
func formerRelease(world *inventory.World, o manager.Owner) *manager.Owner {
	for _, m := range world.All() {
		marks, marked := m.Marks()
		if marked && object.Origin(object.HelmRelease, m.Labels) == o.Ref && marks != o.Marks() && !m.Created.Before(o.Created) && mustGo(m, o) {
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
func Finish(o manager.Owner) finding.Command {
	if o.Remote {
		return finding.Unmoor("delete", o.Release(), "--context", "REMOTE-CLUSTER")
	}
	return finding.Unmoor("delete", o.Release())
}

// ReasonLetGo is the reason of the Warning on an owner whose fence came off without an uninstall.
const ReasonLetGo = "LetGoWithoutUninstall"

// LetGoMessage says that an owner is let go while its release is not confirmed gone, why, and what to do.
func LetGoMessage(o manager.Owner, why string) string {
	finish := Finish(o).String()
	if i := slices.IndexFunc(o.Belongings, isBinding); i >= 0 {
		finish += fmt.Sprintf(", and delete %s if k3s left it", o.Belongings[i])
	}
	return fmt.Sprintf("%s is let go without an uninstall. To finish: %s. Reason: %s", o.Release(), finish, why)
}
