package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Observe reads the hooks and objects of a release that [history.Load] returned. It sends one request for each kind
// and namespace, and none if the release is not locked. What cannot be read is in the snapshot, and is no error.
func Observe(ctx context.Context, c cluster.Reader, release history.Release, limits Limits) (Snapshot, error) {
	s := Snapshot{Now: c.Now(), Release: release.Ref(), Locks: Locks(release)}
	if len(s.Locks) == 0 {
		return s, nil
	}
	apis, err := c.APIs(ctx)
	if err != nil {
		return s, err
	}
	for _, lock := range s.Locks {
		if lock.Payload == nil {
			s.Unseen = append(s.Unseen, fmt.Sprintf("revision %d cannot be read", lock.Revision))
		}
	}
	// If the lock itself cannot be read, the revision before it probably had the same hooks.
	if record, ok := release.NewestReadable(); ok {
		namespace := release.Marks().Namespace
		if s.observeHooks(ctx, c, apis, record.Payload, namespace); IsLock(record.Status()) {
			s.observeObjects(ctx, c, apis, record.Payload, namespace, limits.MaxReads)
		}
	}
	s.Now = c.Now()
	return s, ctx.Err()
}

func (s *Snapshot) observeHooks(ctx context.Context, c cluster.Reader, apis *cluster.APIs, payload *history.Payload, namespace string) {
	var refs []object.Ref
	for _, stored := range payload.Hooks {
		if !slices.ContainsFunc(stored.Events, func(event string) bool { return event != "test" }) {
			continue
		}
		for _, ref := range s.named(apis, stored.Manifest, namespace) {
			hook := Hook{Object: Object{Meta: object.Meta{Ref: ref}}, Stored: stored}
			// Of other kinds, only this run's can hold Helm up.
			if events := Events(payload.Status); hook.IsRunnable() || events == nil || stored.On(events...) {
				s.Hooks, refs = append(s.Hooks, hook), append(refs, ref)
			}
		}
	}
	live := Read(ctx, c, refs)
	for i := range s.Hooks {
		hook := &s.Hooks[i]
		hook.Object = live[hook.Ref]
	}
}

func (s *Snapshot) observeObjects(ctx context.Context, c cluster.Reader, apis *cluster.APIs, payload *history.Payload, namespace string, maxReads int) {
	refs := s.named(apis, payload.Manifest, namespace)
	if maxReads > 0 && len(group(refs)) > maxReads {
		refs = slices.DeleteFunc(refs, alwaysReady)
	}
	if n := len(group(refs)); maxReads > 0 && n > maxReads {
		s.Unseen = append(s.Unseen, fmt.Sprintf("its objects are of %d kinds, too many to look at", n))
		return
	}
	live := Read(ctx, c, refs)
	for _, ref := range refs {
		s.Objects = append(s.Objects, live[ref])
	}
}

// named returns the objects of a manifest that can exist.
func (s *Snapshot) named(apis *cluster.APIs, manifest, namespace string) []object.Ref {
	entries, err := history.ParseManifest(manifest)
	if err != nil {
		s.Unseen = append(s.Unseen, err.Error())
	}
	var refs []object.Ref
	for _, entry := range entries {
		ref, err := entry.In(apis, namespace)
		switch {
		case errors.Is(err, cluster.ErrNotServed):
		case len(content.IsPathSegmentName(ref.Name))+len(content.IsPathSegmentName(ref.Namespace)) > 0:
		case ref.Name == "":
			s.Unseen = append(s.Unseen, fmt.Sprintf("a %s has a generated name", ref.Kind))
		default:
			refs = append(refs, ref)
		}
	}
	return refs
}

// Read returns the state of each object, with one request for each kind and namespace where the user may list.
func Read(ctx context.Context, c cluster.Reader, refs []object.Ref) map[object.Ref]Object {
	groups := group(refs)
	found := make([][]Object, len(groups))
	errs := cluster.Each(ctx, groups, func(i int, group []object.Ref) (err error) {
		found[i], err = readGroup(ctx, c, group)
		return err
	})
	live := make(map[object.Ref]Object, len(refs))
	for i, group := range groups {
		for _, ref := range group {
			live[ref] = Object{Meta: object.Meta{Ref: ref}, Err: errs[i]}
		}
		for _, o := range found[i] {
			if _, wanted := live[o.Ref]; wanted {
				live[o.Ref] = o
			}
		}
	}
	return live
}

// group sorts refs into those that one list can answer for.
func group(refs []object.Ref) [][]object.Ref {
	var groups [][]object.Ref
	index := map[object.Ref]int{}
	for _, ref := range slices.Compact(slices.SortedFunc(slices.Values(refs), object.Compare)) {
		key := object.NewRef(ref.GroupKind(), ref.Namespace, "")
		if _, ok := index[key]; !ok {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], ref)
	}
	return groups
}

func readGroup(ctx context.Context, c cluster.Reader, refs []object.Ref) ([]Object, error) {
	if len(refs) > 1 {
		if found, err := list(ctx, c, refs[0]); !apierrors.IsForbidden(err) {
			return found, err
		}
	}
	found := make([]Object, len(refs))
	for i, ref := range refs {
		var err error
		if found[i], err = get(ctx, c, ref); err != nil {
			// The controller may list any kind, and get few.
			if len(refs) == 1 && apierrors.IsForbidden(err) {
				if listed, err := list(ctx, c, ref); err == nil {
					return listed, nil
				}
			}
			found[i] = Object{Meta: object.Meta{Ref: ref}}
			if !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, cluster.ErrNotServed) {
				found[i].Err = err
			}
		}
	}
	return found, nil
}

func get(ctx context.Context, c cluster.Reader, ref object.Ref) (Object, error) {
	if alwaysReady(ref) {
		meta, err := c.GetMeta(ctx, ref)
		return Object{Meta: meta}, err
	}
	u, err := c.GetObject(ctx, ref)
	if err != nil {
		return Object{}, err
	}
	return assess(u), nil
}

func list(ctx context.Context, c cluster.Reader, like object.Ref) ([]Object, error) {
	query := cluster.Query{Kind: like.GroupKind(), Namespace: like.Namespace}
	if !alwaysReady(like) {
		return cluster.Collect(ctx, c, query, func(u *unstructured.Unstructured) (Object, bool, error) { return assess(u), true, nil })
	}
	metas, err := c.ListMeta(ctx, query)
	found := make([]Object, len(metas))
	for i, meta := range metas {
		found[i].Meta = meta
	}
	return found, err
}
