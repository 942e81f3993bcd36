// Package owners has the list of managers, and is the only importer of their packages. It reads owners of any kind,
// finds the owner of a release, and gives the client that reaches an owner's release.
package owners

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manager/argo"
	"github.com/unmoor-dev/unmoor/internal/manager/flux"
	"github.com/unmoor-dev/unmoor/internal/manager/k3s"
	"github.com/unmoor-dev/unmoor/internal/manager/kustomize"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Managers returns every manager that unmoor drives.
func Managers() []manager.Manager {
	return []manager.Manager{flux.Manager{}, k3s.Manager{}, kustomize.Manager{}, argo.Manager{}}
}

// Those returns the managers of one sort: [manager.Helm] or [manager.GitOps].
func Those[T manager.Manager]() (those []T) {
	for _, m := range Managers() {
		if by, ok := m.(T); ok {
			those = append(those, by)
		}
	}
	return those
}

// GitOpsOf is [ManagerOf] for a manager that applies objects itself.
func GitOpsOf(ref object.Ref) manager.GitOps {
	by, _ := ManagerOf(ref).(manager.GitOps)
	return by
}

// ManagerOf returns the manager whose kind of owner a ref names, or nil.
func ManagerOf(ref object.Ref) manager.Manager {
	for _, m := range Managers() {
		if ref.Is(m.Kind()) {
			return m
		}
	}
	return nil
}

// Kinds returns the kinds of owner of one sort of manager.
func Kinds[T manager.Manager]() (kinds []schema.GroupKind) {
	for _, m := range Those[T]() {
		kinds = append(kinds, m.Kind())
	}
	return kinds
}

// Is reports whether a ref names an owner.
func Is(ref object.Ref) bool {
	return ManagerOf(ref) != nil
}

// Get reads one owner. If it does not exist, the error wraps [cluster.ErrAbsent].
func Get(ctx context.Context, c cluster.Reader, ref object.Ref) (manager.Owner, error) {
	u, err := c.GetObject(ctx, ref)
	if err != nil {
		return manager.Owner{}, err
	}
	return Parse(ctx, c, u)
}

// Read is [Get] for a decision.
func Read(s *snapshot.Snapshot, ref object.Ref) (manager.Owner, error) {
	return snapshot.Ask(s, ref, func(ctx context.Context, c cluster.Reader) (manager.Owner, error) { return Get(ctx, c, ref) })
}

// KeepInstalled is [manager.Helm.KeepInstalled] for a decision.
func KeepInstalled(s *snapshot.Snapshot, o manager.Owner) (manager.Field, advice.Command) {
	if o.UninstallRisk == "" {
		return manager.Field{}, advice.Command{}
	}
	type risksOf object.Ref
	read, _ := snapshot.Ask(s, risksOf(o.Ref), func(ctx context.Context, c cluster.Reader) (manager.Owner, error) {
		return o.Helm().ReadRisks(ctx, c, o), nil
	})
	return o.Helm().KeepInstalled(read)
}

// Parse turns an object into an owner, as [manager.Manager.Parse] does.
func Parse(ctx context.Context, c cluster.Reader, u *unstructured.Unstructured) (manager.Owner, error) {
	ref := object.NewRef(u.GroupVersionKind().GroupKind(), u.GetNamespace(), u.GetName())
	if m := ManagerOf(ref); m != nil {
		return m.Parse(ctx, c, u)
	}
	return manager.Owner{}, fmt.Errorf("%s is not an owner: those are %v", ref, Kinds[manager.Manager]())
}

// Keeper returns what takes and lifts holds in the holder's name.
func Keeper(c *cluster.Client, holder hold.Holder) *hold.Keeper {
	return &hold.Keeper{Client: c, Parse: Parse, Holder: holder, Events: &hold.Events{Client: c}}
}

// Origin returns the owner for which, by an object's labels, a manager of Helm releases applied it. The name is empty if there is none.
func Origin(labels map[string]string) object.Ref {
	for _, m := range Those[manager.Helm]() {
		if origin := m.Origin(labels); origin.Name != "" {
			return origin
		}
	}
	return object.Ref{}
}
