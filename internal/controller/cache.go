package controller

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// caches say where to look. Every decision to write rests on a live read.
type caches struct {
	// byManager are by the kind of owner.
	byManager           map[schema.GroupKind]*managerCaches
	secrets, configMaps mirror[record]
	namespaces          mirror[object.Meta]
	// jobs and grants are unmoor's own.
	jobs, grants mirror[object.Meta]

	// started is closed once every mirror whose kind is served has been filled.
	started chan struct{}
	// overdue is closed once they should have.
	overdue chan struct{}
	leading atomic.Bool
}

// managerCaches are one manager's owners, and its Jobs if it runs any.
type managerCaches struct {
	manager.Manager
	owners mirror[manager.Owner]
	jobs   mirror[object.Meta]
}

func newCaches() *caches {
	c := &caches{byManager: map[schema.GroupKind]*managerCaches{}, started: make(chan struct{}), overdue: make(chan struct{})}
	for _, m := range owners.Managers() {
		c.byManager[m.Kind()] = &managerCaches{Manager: m}
	}
	return c
}

// jobsOf returns a manager's rules for its Jobs. They are nil if it runs none.
func jobsOf(m manager.Manager) manager.Jobs {
	if by, ok := m.(manager.Helm); ok {
		return by.Jobs()
	}
	return nil
}

// record is what is kept of a record's metadata.
type record struct {
	// The records of a release share these strings.
	namespace, release, status unique.Handle[string]
	uid                        types.UID
	revision                   int
	written                    int64
}

func trimRecord(o metav1.Object) record {
	r := history.NewRecord(object.NewMeta(object.Secret, o))
	return record{
		namespace: unique.Make(r.Namespace), release: unique.Make(r.Labels["name"]), status: unique.Make(r.Labels["status"]),
		uid: r.UID, revision: r.Revision, written: r.Written.Unix(),
	}
}

func (r *record) ref() object.Ref {
	return object.NewRef(object.Release, r.namespace.Value(), r.release.Value())
}

func trimMeta(kind schema.GroupKind, labels ...string) func(metav1.Object) object.Meta {
	return func(o metav1.Object) object.Meta {
		m := object.NewMeta(kind, o)
		m.Labels, m.Annotations, m.Writers = ours(m.Labels, labels...), ours(m.Annotations), nil
		return m
	}
}

func trimOwner(o metav1.Object) manager.Owner {
	u := o.(*unstructured.Unstructured)
	owner, err := owners.Parse(context.Background(), nil, u)
	if err != nil {
		// Its holds still show, and the live read that they lead to reports the error.
		owner.Meta = cluster.MetaOf(u)
		owner.Manager = owners.ManagerOf(owner.Ref)
	}
	owner.Labels, owner.Annotations = ours(owner.Labels), ours(owner.Annotations)
	owner.Ready.Message, owner.Stalled.Message = "", ""
	owner.Owners, owner.Writers, owner.Parents, owner.Belongings, owner.DependsOn = nil, nil, nil, nil, nil
	owner.Sync = manager.Sync{}
	return owner
}

// A tenant can put 256 KiB of annotations on each object. unmoor's own are few and short.
const (
	mostKept    = 16
	longestKept = 512
)

// ours returns the labels or annotations that the controller goes by.
func ours(all map[string]string, also ...string) map[string]string {
	var kept map[string]string
	for key, value := range all {
		if (strings.HasPrefix(key, "unmoor.dev/") || slices.Contains(also, key)) && len(kept) < mostKept {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = strings.Clone(value[:min(len(value), longestKept)])
		}
	}
	return kept
}

func (c *caches) owner(ref object.Ref) (*manager.Owner, bool) {
	return c.byManager[ref.GroupKind()].owners.get(ref)
}

func (c *caches) ownersSynced() bool {
	return !slices.ContainsFunc(owners.Kinds[manager.Manager](), func(kind schema.GroupKind) bool { return !c.byManager[kind].owners.synced() })
}

// fromOwners joins what each manager's mirror of owners returns.
func (c *caches) fromOwners(get func(*mirror[manager.Owner]) []*manager.Owner) (all []*manager.Owner) {
	for _, kind := range owners.Kinds[manager.Manager]() {
		all = append(all, get(&c.byManager[kind].owners)...)
	}
	return all
}

func (c *caches) owners() []*manager.Owner {
	return c.fromOwners((*mirror[manager.Owner]).all)
}

// ownerKeys are the names of an owner's release: by where its records are, and by the marks of its objects.
func ownerKeys(o *manager.Owner) []object.Ref {
	if o.GitOps() != nil {
		return nil
	}
	return slices.Compact([]object.Ref{o.Release(), object.NewRef(object.Release, o.TargetNamespace, o.ReleaseName)})
}

// naming returns the owners that have a release among their keys, in this cluster or in another.
func (c *caches) naming(release object.Ref) []*manager.Owner {
	return c.fromOwners(func(m *mirror[manager.Owner]) []*manager.Owner { return m.with(release) })
}

// rivals returns the owners that share a key with one. It is among them itself.
func (c *caches) rivals(o manager.Owner) []*manager.Owner {
	var rivals []*manager.Owner
	for _, key := range ownerKeys(&o) {
		rivals = append(rivals, c.naming(key)...)
	}
	return rivals
}

// history returns a release's records, with no more than their labels tell.
func (c *caches) history(ref object.Ref, driver history.Driver) history.Release {
	records := c.secrets.with(ref)
	if driver == history.ConfigMaps || driver == history.AnyDriver && len(records) == 0 {
		records = c.configMaps.with(ref)
	}
	release := history.Release{Name: ref.Name, StorageNamespace: ref.Namespace}
	for _, r := range records {
		meta := object.Meta{UID: r.uid, Written: time.Unix(r.written, 0), Labels: map[string]string{"status": r.status.Value()}}
		release.Records = append(release.Records, history.Record{Meta: meta, Revision: r.revision})
	}
	slices.SortFunc(release.Records, func(a, b history.Record) int { return a.Revision - b.Revision })
	return release
}

// ready is the readiness probe. A replica that waits for the Lease keeps no cache, and is ready.
func (c *caches) ready(*http.Request) error {
	select {
	case <-c.started:
	default:
		if c.leading.Load() {
			return errors.New("the caches are still being filled")
		}
	}
	return nil
}

func (c *caches) filled() bool {
	select {
	case <-c.started:
		return true
	default:
		return false
	}
}
