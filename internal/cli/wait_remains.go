package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// gatherRemains adds what has to go for a release to be gone: what its manifests name or, where those are lost,
// what carries its marks. Kept objects, and those that another release has taken, stay by design.
func (w *waitRun) gatherRemains(ctx context.Context, apis *cluster.APIs, r *waitedRelease, release history.Release, set *waitSet) {
	r.learn(apis, release)
	named := maps.Clone(r.named)
	live := w.readLive(ctx, named)
	if !r.recorded || r.incomplete {
		marked, blind := w.findMarked(ctx, apis, r.marks)
		set.blind = append(set.blind, blind...)
		for _, m := range marked {
			live[m.Ref] = m
			if _, known := named[m.Ref]; !known {
				named[m.Ref] = false
			}
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(named), object.Compare) {
		owner, marked := live[ref].Marks()
		switch {
		case named[ref] || object.Keep(live[ref].Annotations):
			set.skipped = append(set.skipped, ref.String()+" is kept by its resource policy")
		case marked && owner != r.marks:
			set.skipped = append(set.skipped, fmt.Sprintf("%s now belongs to the release %s", ref, owner))
		default:
			set.add(waitedByName(ref))
		}
	}
}

// learn adds the objects of every revision, oldest first, so that the newest decides what is kept.
func (r *waitedRelease) learn(apis *cluster.APIs, release history.Release) {
	var parser history.ManifestParser
	for _, record := range release.Records {
		if record.Payload == nil {
			r.incomplete = true
			continue
		}
		entries, err := parser.Parse(record.Payload.Manifest)
		r.incomplete = r.incomplete || err != nil
		for _, entry := range entries {
			if ref, _ := entry.In(apis, r.marks.Namespace); ref.Name != "" {
				r.named[ref] = entry.Keep
			} else {
				r.incomplete = true
			}
		}
	}
}

// readLive returns the metadata of those objects that can be listed. It only ever excuses an object from the wait,
// so a list that fails is safe to pass over.
func (w *waitRun) readLive(ctx context.Context, refs map[object.Ref]bool) map[object.Ref]object.Meta {
	distinct := map[cluster.Query]bool{}
	for ref := range refs {
		distinct[cluster.Query{Kind: ref.GroupKind(), Namespace: ref.Namespace, Labels: object.MarkedSelector}] = true
	}
	queries := slices.Collect(maps.Keys(distinct))
	lists := make([][]object.Meta, len(queries))
	cluster.Each(ctx, queries, func(i int, query cluster.Query) (err error) {
		lists[i], err = w.ListMeta(ctx, query)
		return err
	})
	live := map[object.Ref]object.Meta{}
	for _, m := range slices.Concat(lists...) {
		live[m.Ref] = m
	}
	return live
}

// findMarked looks through every kind for a release's marks, and says where it could not.
func (w *waitRun) findMarked(ctx context.Context, apis *cluster.APIs, marks object.Marks) (marked []object.Meta, blind []string) {
	kinds := apis.Stored()
	lists := make([][]object.Meta, len(kinds))
	errs := cluster.Each(ctx, kinds, func(i int, kind cluster.Kind) (err error) {
		query := cluster.Query{Kind: kind.GroupKind, Labels: object.MarkedSelector}
		if lists[i], err = w.ListMeta(ctx, query); apierrors.IsForbidden(err) && kind.Namespaced {
			query.Namespace = marks.Namespace
			lists[i], _ = w.ListMeta(ctx, query) // The first refusal is reported either way.
		}
		return err
	})
	marked = slices.DeleteFunc(slices.Concat(lists...), func(m object.Meta) bool { return !m.MarkedBy(marks) })
	if errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(errs) > 0 {
		blind = append(blind, fmt.Sprintf("%s could not be searched everywhere for the marks of %s; the first: %v",
			finding.Count(len(errs), "kind"), marks, errs[0]))
	}
	for _, group := range apis.Down() {
		blind = append(blind, fmt.Sprintf("the API %s is not answering, so it was not searched for the marks of %s", group, marks))
	}
	return marked, blind
}
