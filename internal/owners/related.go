package owners

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// LiveParents returns the parents that would make an owner again: those that exist, are not being deleted and are
// not suspended. An error means that this is not known of one.
func LiveParents(ctx context.Context, c cluster.Reader, o manager.Owner) ([]manager.Parent, error) {
	var parents []manager.Parent
	for _, parent := range o.Parents {
		live, err := atWork(ctx, c, parent)
		if err != nil && !cluster.Absent(err) {
			return nil, fmt.Errorf("looking for what would make %s again: %w", o.Ref, err)
		}
		if live {
			parents = append(parents, parent)
		}
	}
	return parents, nil
}

func atWork(ctx context.Context, c cluster.Reader, parent manager.Parent) (bool, error) {
	if parent.Is(object.Release) {
		release, err := history.Load(ctx, c, history.AnyDriver, parent.Namespace, parent.Name)
		if err != nil || len(release.Records) == 0 {
			return false, err
		}
		status := release.Newest().Status()
		return status != history.Uninstalled && status != history.Uninstalling, nil
	}
	u, err := c.GetObject(ctx, parent.Ref)
	if err != nil {
		return false, err
	}
	suspended, _, _ := unstructured.NestedBool(u.Object, "spec", "suspend")
	return !suspended && u.GetDeletionTimestamp() == nil && (parent.UID == "" || parent.UID == u.GetUID()), nil
}

// Belongings returns those of an owner's belongings that exist and really are its own. They are in the owner's
// cluster, also when its release is not.
func Belongings(ctx context.Context, c cluster.Reader, o manager.Owner) ([]object.Meta, error) {
	var live []object.Meta
	for _, ref := range o.Belongings {
		m, err := c.GetMeta(ctx, ref)
		if err != nil && !cluster.Absent(err) {
			return nil, err
		}
		if err == nil && o.Owns(m) {
			live = append(live, m)
		}
	}
	return live, nil
}
