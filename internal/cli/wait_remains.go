package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	inventory "github.com/unmoor-dev/unmoor/internal/oldworld"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// gatherRemains adds what has to go for a release to be gone: what its manifests name or, where those are lost,
// what carries its marks, and the Pods of both. Kept objects, and those that another release has taken, stay by design.
func (w *waitRun) gatherRemains(ctx context.Context, apis *cluster.APIs, r *waitedRelease, release history.Release, set *waitSet) {
	named, err := inventory.NamedBy(apis, release)
	r.incomplete = r.incomplete || err != nil
	for _, n := range named {
		if n.Source == inventory.FromManifest {
			r.kept[n.Ref] = n.Keep
		}
	}
	world := set.world
	refs := slices.Collect(maps.Keys(r.kept))
	if !r.recorded || r.incomplete {
		set.blind = append(set.blind, w.fetchMarked(ctx, world, r.marks)...)
		for _, m := range world.MarkedBy(r.marks) {
			refs = append(refs, m.Ref)
		}
	}
	if !r.recorded {
		set.blind = append(set.blind, w.namesakes(ctx, world, r)...)
	}
	slices.SortFunc(refs, object.Compare)
	refs = slices.Compact(refs)
	// Live metadata only ever excuses an object from the wait, so a read that fails is safe to pass over.
	world.FetchObjects(ctx, w.Client, refs)

	var workloads []*object.Meta
	for _, ref := range refs {
		live, err := world.Lookup(ref)
		if err != nil {
			live = &object.Meta{}
		}
		switch owner, marked := live.Marks(); {
		case r.kept[ref] || object.Keep(live.Annotations):
			set.skipped = append(set.skipped, ref.String()+" is kept by its resource policy")
		case marked && owner != r.marks:
			set.skipped = append(set.skipped, fmt.Sprintf("%s now belongs to the release %s", ref, owner))
		default:
			set.add(waitedByName(ref))
			if live.IsWorkload() {
				workloads = append(workloads, live)
			}
		}
	}
	w.gatherDependents(ctx, world, r, workloads, set)
}

// namesakes finds objects that may be the release's under other marks. Flux can store a release in one namespace and
// install it in another, and once the records are purged nothing says that it did.
func (w *waitRun) namesakes(ctx context.Context, world *inventory.World, r *waitedRelease) []string {
	var doubts []string
	seen := map[object.Marks]bool{r.marks: true}
	for _, m := range world.All() {
		marks, _ := m.Marks()
		origin := object.Origin(object.HelmRelease, m.Labels)
		if marks.Name != r.Name || origin.Name == "" || object.Keep(m.Annotations) || seen[marks] {
			continue
		}
		seen[marks] = true
		stored, _ := history.IndexOf(ctx, w.Client, history.AnyDriver, "", r.Name) // If that fails, the doubt stands.
		if !slices.ContainsFunc(stored, func(other history.Release) bool {
			return other.StorageNamespace == marks.Namespace || other.StorageNamespace == origin.Namespace
		}) {
			doubts = append(doubts, fmt.Sprintf("%s has the marks of %s, which has no records and may be this release; -n %s waits for that one", m.Ref, marks, marks.Namespace))
		}
	}
	return doubts
}

// gatherDependents adds what the workloads own, down to their Pods, which outlive them. They are remembered, since
// nothing leads to a Pod once its owners are gone.
func (w *waitRun) gatherDependents(ctx context.Context, world *inventory.World, r *waitedRelease, workloads []*object.Meta, set *waitSet) {
	var scopes []inventory.Scope
	look := func(namespace string) {
		for _, kind := range []schema.GroupKind{object.Pod, object.ReplicaSet, object.Job} {
			scopes = append(scopes, inventory.Scope{Kind: kind, Namespace: namespace})
		}
	}
	for ref := range r.kept {
		if ref.IsWorkload() {
			look(ref.Namespace)
		}
	}
	for _, workload := range workloads {
		look(workload.Namespace)
	}
	if !r.recorded {
		look(r.marks.Namespace)
	}
	world.Fetch(ctx, w.Client, scopes...)
	set.blind = append(set.blind, waitBlindSpots(world.BlindSpots(scopes), "for the dependents of "+r.String())...)
	for _, pod := range w.orphanedPods(ctx, world, r) {
		r.dependents[pod.Ref] = cluster.Awaited(*pod)
	}
	for seen := map[object.Ref]bool{}; len(workloads) > 0; workloads = workloads[1:] {
		for _, dependent := range world.Dependents(workloads[0].UID) {
			if dependent.IsWorkload() && !seen[dependent.Ref] {
				seen[dependent.Ref], r.dependents[dependent.Ref] = true, cluster.Awaited(*dependent)
				workloads = append(workloads, dependent)
			}
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(r.dependents), object.Compare) {
		set.add(r.dependents[ref])
	}
}

// orphanedPods returns the release's Pods whose owners have already gone, as they have when helm uninstall returns.
// What still ties one to the release is its owner's name or, with no record left, the conventional label.
func (w *waitRun) orphanedPods(ctx context.Context, world *inventory.World, r *waitedRelease) []*object.Meta {
	var pods []*object.Meta
	var owners []object.Ref
	for _, pod := range world.OfKind(object.Pod) {
		if len(pod.Owners) != 1 {
			continue
		}
		ancestry := inventory.Ancestry(world.APIs, pod, pod.Owners[0])
		named := slices.ContainsFunc(ancestry, func(ref object.Ref) bool { kept, named := r.kept[ref]; return named && !kept })
		if named || pod.Namespace == r.marks.Namespace && pod.Labels[object.InstanceLabel] == r.marks.Name {
			pods, owners = append(pods, pod), append(owners, ancestry[0])
		}
	}
	world.FetchObjects(ctx, w.Client, owners)
	return slices.DeleteFunc(pods, func(pod *object.Meta) bool {
		_, gone := world.Owner(pod, pod.Owners[0])
		return !gone
	})
}

// fetchMarked looks through every kind for Helm's marks, and says where it could not.
func (w *waitRun) fetchMarked(ctx context.Context, world *inventory.World, marks object.Marks) []string {
	world.Fetch(ctx, w.Client, world.Marked()...)
	unseen := world.BlindSpots(world.Marked())
	// A tenant can still see the release's own namespace.
	own := slices.DeleteFunc(world.Namespace(marks.Namespace), func(s inventory.Scope) bool { return unseen[s.Kind] == nil })
	for i := range own {
		own[i].Marked = true
	}
	world.Fetch(ctx, w.Client, own...)

	blind := waitBlindSpots(unseen, "everywhere for the marks of "+marks.String())
	for _, group := range world.APIs.Down() {
		blind = append(blind, fmt.Sprintf("the API %s is not answering, so it was not searched for the marks of %s", group, marks))
	}
	return blind
}

// waitBlindSpots folds the kinds that could not be listed into at most one line.
func waitBlindSpots(unseen map[schema.GroupKind]error, purpose string) []string {
	var causes []string
	for _, err := range unseen {
		causes = append(causes, err.Error())
	}
	if len(causes) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s could not be searched %s; the first: %s", finding.Count(len(causes), "kind"), purpose, slices.Min(causes))}
}
