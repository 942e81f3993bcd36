package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/cache"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/uninstalljob"
)

// arrivalPoll is how often the controller asks whether a manager's CRD has arrived.
const arrivalPoll = 3 * time.Second

// fillPatience is how long all work waits for the caches.
const fillPatience = 20 * time.Second

// watched is a mirror of any type.
type watched interface {
	start(context.Context, *cluster.Client, cluster.Kind) error
	synced() bool
}

// waiting is a mirror that starts once the cluster serves a kind.
type waiting struct {
	watched
	kind, needs schema.GroupKind
}

// watch fills the caches, and from then on wakes whatever a change concerns.
func (r *reconciler) watch(ctx context.Context, wake func(object.Ref)) {
	c := r.cache
	c.leading.Store(true)
	w := waker{c, wake}
	var mirrors []waiting
	for kind, m := range c.byManager {
		m.owners.whole, m.owners.trim, m.owners.keys, m.owners.changed = true, trimOwner, ownerKeys, w.owner
		mirrors = append(mirrors, waiting{&m.owners, kind, kind})
		if jobs := jobsOf(m.Manager); jobs != nil {
			m.jobs.query.Labels, m.jobs.trim, m.jobs.changed = jobs.Label(), trimMeta(object.Job, jobs.Label()), w.managersJob(jobs)
			mirrors = append(mirrors, waiting{&m.jobs, object.Job, kind})
		}
	}
	for kind, m := range map[schema.GroupKind]*mirror[record]{object.Secret: &c.secrets, object.ConfigMap: &c.configMaps} {
		m.query.Labels, m.trim, m.keys, m.changed = history.Selector, trimRecord, soleKey((*record).ref), w.record
		mirrors = append(mirrors, waiting{m, kind, kind})
	}
	c.namespaces.trim, c.namespaces.changed = trimMeta(object.Namespace), w.namespace
	mirrors = append(mirrors, waiting{&c.namespaces, object.Namespace, object.Namespace})
	if r.Uninstaller != "" {
		for kind, m := range map[schema.GroupKind]*mirror[object.Meta]{object.Job: &c.jobs, object.ConfigMap: &c.grants} {
			m.query, m.trim, m.keys, m.changed = cluster.Query{Namespace: r.Namespace, Labels: uninstalljob.OwnerLabel}, trimMeta(kind), soleKey(madeFor), w.made
			mirrors = append(mirrors, waiting{m, kind, kind})
		}
	}
	time.AfterFunc(fillPatience, func() { close(c.overdue) })
	go r.startMirrors(ctx, mirrors)
}

func (r *reconciler) startMirrors(ctx context.Context, all []waiting) {
	left, filled := slices.Clone(all), false
	_ = wait.PollUntilContextCancel(ctx, arrivalPoll, true, func(ctx context.Context) (bool, error) { // It ends only with the context.
		if filled && !r.arrived(ctx, left) {
			return false, nil
		}
		var err error
		if left, err = r.startServed(ctx, left); err != nil {
			r.log.Error(err, "Cannot watch the cluster yet")
		} else if !filled {
			filled = cache.WaitForCacheSync(ctx.Done(), func() bool {
				return !slices.ContainsFunc(all, func(w waiting) bool { return !w.synced() })
			})
			if filled {
				close(r.cache.started)
				r.log.Info("Watching", "owners", len(r.cache.owners()))
			}
		}
		return filled && len(left) == 0, nil
	})
}

// startServed returns the mirrors that have to wait on. A kind of which discovery cannot tell is an error, since
// its owners' releases would pass for plain ones.
func (r *reconciler) startServed(ctx context.Context, mirrors []waiting) (left []waiting, failure error) {
	apis, err := r.client.Rediscover(ctx)
	if err != nil {
		return mirrors, err
	}
	for _, m := range mirrors {
		_, err := apis.Kind(m.needs)
		kind, kindErr := apis.Kind(m.kind)
		if err = errors.Join(err, kindErr); err == nil {
			err = m.start(ctx, r.client, kind)
		}
		if err != nil {
			left = append(left, m)
		}
		if !errors.Is(err, cluster.ErrNotServed) {
			failure = errors.Join(failure, err)
		}
	}
	return left, failure
}

// arrived asks for the names of the API groups alone, which costs far less than a whole discovery.
func (r *reconciler) arrived(ctx context.Context, mirrors []waiting) bool {
	client, err := discovery.NewDiscoveryClientForConfig(r.client.Config())
	var served metav1.APIGroupList
	if err != nil || client.RESTClient().Get().AbsPath("/apis").Do(ctx).Into(&served) != nil {
		return false
	}
	return slices.ContainsFunc(mirrors, func(m waiting) bool {
		return m.kind == m.needs && serves(ctx, client, served, m.needs)
	})
}

// serves asks a group for its kinds. Other projects share Argo CD's group, so the group's name is not enough.
func serves(ctx context.Context, client *discovery.DiscoveryClient, served metav1.APIGroupList, kind schema.GroupKind) bool {
	i := slices.IndexFunc(served.Groups, func(group metav1.APIGroup) bool { return group.Name == kind.Group })
	var kinds metav1.APIResourceList
	return i >= 0 && client.RESTClient().Get().AbsPath("/apis", served.Groups[i].PreferredVersion.GroupVersion).Do(ctx).Into(&kinds) == nil &&
		slices.ContainsFunc(kinds.APIResources, func(resource metav1.APIResource) bool { return resource.Kind == kind.Kind })
}

func madeFor(made *object.Meta) object.Ref {
	ref, _ := uninstalljob.OwnerOf(*made)
	return ref
}
