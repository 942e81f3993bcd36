package facts

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/wait"
)

// Unready returns why an object is not ready by the rules of package wait. It is empty if the object is.
func (s *Facts) Unready(d Detail) string {
	served, err := s.APIs.Kind(d.GroupKind())
	if d.Unready != "" || !d.IsCustom() || err != nil {
		return d.Unready
	}
	crd, err := Get(s, object.NewRef(object.CRD, "", served.FullName()), func(u *unstructured.Unstructured) (*unstructured.Unstructured, error) { return u, nil })
	if err != nil {
		return ""
	}
	type byColumns string
	why, err := snapshot.Ask(s.Snapshot, d.UID, func(ctx context.Context, c cluster.Reader) (byColumns, error) {
		u, err := c.GetObject(ctx, d.Ref)
		if err != nil {
			return "", err
		}
		return byColumns(unreadiness(u, crd)), nil
	})
	s.Unseen(d.String(), err)
	return string(why)
}

func unreadiness(u, crd *unstructured.Unstructured) string {
	verdict := wait.Readiness(u, crd)
	if verdict.Met || u.GetDeletionTimestamp() != nil {
		return ""
	}
	if m := owners.ManagerOf(cluster.MetaOf(u).Ref); m != nil {
		return Brief(m.Discreet(verdict.Reason))
	}
	return Brief(verdict.Reason)
}
