package ownership_test

import (
	"context"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	product "github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown"
	"github.com/unmoor-dev/unmoor/test/cluster"
)

// listManager records what it applied as a list of names, and marks it with one label. It has no Helm release.
type listManager struct {
	manager.Manager
	applied []string
}

const listLabel = "example.com/applied-for"

func (listManager) String() string { return "a list" }

func (l listManager) Unit(_ *snapshot.Snapshot, o *manager.Owner) (*manager.Unit, error) {
	u := &manager.Unit{ID: o.Ref, Marks: o.Marks(), Origin: o, Store: listStore{}, Recorded: true}
	for _, name := range l.applied {
		u.Entries = append(u.Entries, manager.Entry{Ref: object.NewRef(object.ConfigMap, o.Namespace, name), Current: true})
	}
	return u, nil
}

// listStore has no records, so its journal has nothing to write.
type listStore struct {
	manager.Store
}

type listJournal struct {
	manager.Journal
}

func (listStore) Selector() string { return listLabel }

func (listStore) MarksOf(m *object.Meta) (object.Marks, bool) {
	return object.Marks{Name: m.Labels[listLabel], Namespace: m.Namespace}, m.Labels[listLabel] != ""
}

func (listStore) Spares(_ bool, _ *manager.Entry, live *object.Meta) string {
	return live.Annotations["example.com/prune"]
}

func (listStore) Copier(*object.Meta) (string, bool) { return "", false }

func (listStore) SetAside(*object.Meta) bool { return false }

func (listStore) ReadRecords(context.Context, product.Reader) ([]object.Meta, error) { return nil, nil }

func (listStore) Journal(product.ReadWriter) manager.Journal { return listJournal{} }

func (listJournal) Protect(context.Context, []object.Ref) error { return nil }

func (listJournal) Begin(context.Context, []types.UID) error { return nil }

type silent struct{}

func (silent) Step(string) {}

func (silent) Status(string) {}

func TestUnitWithNoHelmRelease(t *testing.T) {
	e := cluster.Parallel(t)
	mine := "labels: {" + listLabel + ": app}"
	e.Apply(configMap("named", mine) + configMap("stray", mine))
	e.Apply(configMap("dependent", ownedBy(e, "configmap/named")))
	e.Plant(configMap("kept", mine+", annotations: {example.com/prune: disabled}") + configMap("taken", "labels: {"+listLabel+": other}"))
	c, err := product.New(e.Credentials().Config)
	e.Check(err)
	owner := manager.Owner{
		Meta:    object.Meta{Ref: object.Ref{Group: "example.com", Kind: "List", Namespace: e.Namespace, Name: "app"}},
		Manager: listManager{applied: []string{"named", "kept", "taken", "absent"}}, ReleaseName: "app", TargetNamespace: e.Namespace,
	}

	prepared, err := teardown.PrepareUnattended(e.Ctx, c, owner)
	e.Check(err)
	result, err := teardown.RunUnattended(e.Ctx, prepared, silent{})
	e.Check(err)

	if result.Stall != nil || !slices.Equal(result.Releases, []object.Ref{owner.Ref}) {
		t.Errorf("confirmed %v, and stalled with %+v", result.Releases, result.Stall)
	}
	e.Absent("configmap/named", "configmap/stray", "configmap/dependent")
	e.Present("configmap/kept", "configmap/taken")
}
