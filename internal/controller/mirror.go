package controller

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// resync is how often everything is looked at again. That costs no request for a release that looks sound.
	resync = 10 * time.Minute
	// pageSize bounds how many whole objects are in memory at once.
	pageSize = 100
	// watchTerm is how long the server keeps a watch open. The next goes on from where it ended, with no list.
	watchTerm = 24 * time.Second
	byKey     = "key"
)

// mirror is an informer that keeps a small T of each object, and nothing else. controller-runtime's cache would keep
// whole metadata, and holds a complete list untrimmed, which for 25,000 records is more than the controller may use.
type mirror[T any] struct {
	query cluster.Query
	// whole is whether trim needs more than metadata.
	whole bool
	trim  func(metav1.Object) T
	// keys are what a T is looked up by, beside its name.
	keys func(*T) []object.Ref
	// changed is told of each change. One of its arguments is nil when an object is created or deleted.
	changed func(before, after *T)

	informer atomic.Pointer[cache.SharedIndexInformer]
}

// soleKey makes the keys of a T that has one.
func soleKey[T any](key func(*T) object.Ref) func(*T) []object.Ref {
	return func(value *T) []object.Ref { return []object.Ref{key(value)} }
}

// entry gives a T the little that an informer needs of an object.
type entry[T any] struct {
	namespace, name, version string
	value                    T
}

func (e *entry[T]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject returns the entry itself, which is never changed.
func (e *entry[T]) DeepCopyObject() runtime.Object { return e }

func (e *entry[T]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: e.namespace, Name: e.name, ResourceVersion: e.version}
}

func (m *mirror[T]) entry(o any) *entry[T] {
	switch o := o.(type) {
	case cache.DeletedFinalStateUnknown:
		return m.entry(o.Obj)
	case metav1.Object:
		return &entry[T]{o.GetNamespace(), o.GetName(), o.GetResourceVersion(), m.trim(o)}
	default:
		return o.(*entry[T])
	}
}

// start begins to mirror a kind that is served, until the context ends.
func (m *mirror[T]) start(ctx context.Context, c *cluster.Client, kind cluster.Kind) error {
	informer := cache.NewSharedIndexInformerWithOptions(m.source(c, kind), nil, cache.SharedIndexInformerOptions{
		ResyncPeriod: resync, ObjectDescription: kind.FullName(),
		Indexers: cache.Indexers{byKey: func(o any) ([]string, error) {
			if m.keys == nil {
				return nil, nil
			}
			var keys []string
			for _, key := range m.keys(&m.entry(o).value) {
				keys = append(keys, key.String())
			}
			return keys, nil
		}},
	})
	if err := informer.SetTransform(func(o any) (any, error) { return m.entry(o), nil }); err != nil {
		return fmt.Errorf("watching %s: %w", kind.FullName(), err)
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(o any) { m.changed(nil, &m.entry(o).value) },
		UpdateFunc: func(before, after any) { m.changed(&m.entry(before).value, &m.entry(after).value) },
		DeleteFunc: func(o any) { m.changed(&m.entry(o).value, nil) },
	}); err != nil {
		return fmt.Errorf("watching %s: %w", kind.FullName(), err)
	}
	m.informer.Store(&informer)
	go informer.RunWithContext(ctx)
	return nil
}

func (m *mirror[T]) source(c *cluster.Client, kind cluster.Kind) cache.ListerWatcher {
	metadata := c.Metadata.Resource(kind.GVR()).Namespace(m.query.Namespace)
	open := metadata.Watch
	if m.whole {
		open = c.Dynamic.Resource(kind.GVR()).Namespace(m.query.Namespace).Watch
	}
	// An informer answers any one failed request by listing from the first page again, so each is retried here.
	return &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (events watch.Interface, err error) {
			if options.LabelSelector = m.query.Labels; options.SendInitialEvents == nil {
				options.TimeoutSeconds = new(int64(watchTerm / time.Second))
			}
			err = cluster.Send(ctx, func(ctx context.Context) (err error) {
				events, err = endingWhenSilent(ctx, watchTerm+watchTerm/4, func(ctx context.Context) (watch.Interface, error) { return open(ctx, options) })
				return err
			})
			return events, err
		},
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (list runtime.Object, err error) {
			// The server ignores the limit of a list at any given version.
			options = metav1.ListOptions{LabelSelector: m.query.Labels, Limit: pageSize, Continue: options.Continue}
			err = cluster.Send(ctx, func(ctx context.Context) (err error) {
				if m.whole {
					list, err = m.trimPage(c.ListPage(ctx, kind, m.query.Namespace, options))
				} else {
					list, err = m.trimPage(metadata.List(ctx, options))
				}
				return err
			})
			return list, err
		},
	}
}

// endingWhenSilent opens a watch, and ends it once it has said nothing for some time. A connection that swallows events
// also swallows the server's end of the watch.
func endingWhenSilent(ctx context.Context, limit time.Duration, open func(context.Context) (watch.Interface, error)) (watch.Interface, error) {
	ctx, cancel := context.WithCancel(ctx)
	silence := time.AfterFunc(limit, cancel)
	events, err := open(ctx)
	if err != nil {
		silence.Stop()
		cancel()
		return nil, err
	}
	return watch.Filter(events, func(event watch.Event) (watch.Event, bool) {
		silence.Reset(limit)
		return event, ctx.Err() == nil // Its own end is no error, which would cause a list.
	}), nil
}

type page interface {
	runtime.Object
	metav1.ListInterface
}

func (m *mirror[T]) trimPage(p page, err error) (runtime.Object, error) {
	if err != nil {
		return nil, err
	}
	trimmed := &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: p.GetResourceVersion(), Continue: p.GetContinue()}}
	return trimmed, meta.EachListItem(p, func(o runtime.Object) error {
		trimmed.Items = append(trimmed.Items, m.entry(o))
		return nil
	})
}

// synced is true also of a mirror that has not been started, which is empty.
func (m *mirror[T]) synced() bool {
	informer := m.informer.Load()
	return informer == nil || (*informer).HasSynced()
}

func (m *mirror[T]) get(ref object.Ref) (*T, bool) {
	if informer := m.informer.Load(); informer != nil {
		if o, found, _ := (*informer).GetStore().GetByKey(ref.Path()); found { // A store in memory cannot fail.
			return &m.entry(o).value, true
		}
	}
	return nil, false
}

func (m *mirror[T]) with(key object.Ref) []*T {
	return m.values(func(store cache.Indexer) []any {
		found, _ := store.ByIndex(byKey, key.String()) // Only an unknown index fails.
		return found
	})
}

func (m *mirror[T]) all() []*T {
	return m.values(cache.Indexer.List)
}

func (m *mirror[T]) values(pick func(cache.Indexer) []any) []*T {
	informer := m.informer.Load()
	if informer == nil {
		return nil
	}
	var values []*T
	for _, o := range pick((*informer).GetIndexer()) {
		values = append(values, &m.entry(o).value)
	}
	return values
}
