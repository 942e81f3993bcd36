package waiting

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/wait"
)

// objectSet is what a request comes to at one moment.
type objectSet struct {
	objects []wait.Object
	index   map[object.Ref]bool
	// known are the statuses that records give: those of releases, and of hooks that have ended.
	known []wait.Status
	// changing are the records whose next change may alter the set.
	changing []history.Record
	// skipped says what was left out on purpose; blind, what could not be looked at.
	skipped, blind []string
	// unsettled is whether a release has to be looked at again once the objects are gone, and retry whether a blind
	// spot may pass.
	unsettled, retry bool
}

func (set *objectSet) add(o wait.Object) {
	if ref := cluster.RefOf(o); !set.index[ref] {
		set.index[ref] = true
		set.objects = append(set.objects, o)
	}
}

func byName(ref object.Ref) wait.Object {
	return wait.Object{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}
}

// gather turns the request into objects.
func (w *run) gather(ctx context.Context) (*objectSet, error) {
	apis, err := w.client.APIs(ctx)
	if err != nil {
		return nil, err
	}
	set := &objectSet{index: map[object.Ref]bool{}}
	for _, named := range w.FromFiles {
		// A kind that is not served is the waiter's to judge: its CRD may be on its way, or gone.
		ref, _ := history.Entry{Ref: named}.In(apis, w.Namespace)
		set.add(byName(ref))
		w.addApplied(ref)
	}
	for _, ref := range w.Targets {
		if ref.Is(object.Release) {
			w.addReleaseName(ref)
			continue
		}
		w.mustExist[ref] = w.Condition != wait.Deleted
		set.add(byName(ref))
		w.addApplied(ref)
	}
	if err := w.gatherSelected(ctx, apis, set); err != nil {
		return nil, err
	}
	err = w.gatherReleases(ctx, apis, set)
	for _, ref := range slices.SortedFunc(maps.Keys(w.elsewhere), object.Compare) {
		set.blind = append(set.blind, fmt.Sprintf("what %s has applied is in another cluster", ref))
	}
	return set, err
}

func (w *run) gatherSelected(ctx context.Context, apis *cluster.APIs, set *objectSet) error {
	namespace, where := w.Namespace, " in namespace "+w.Namespace
	if w.AllNamespaces {
		namespace, where = "", ""
	}
	var names []string
	for _, typ := range w.Types {
		names = append(names, typ.Name)
		if typ.Release {
			releases, err := history.Index(ctx, w.client, w.Driver, namespace)
			if err != nil {
				return err
			}
			for _, release := range releases {
				if w.Selector.Matches(labels.Set(release.Newest().Labels)) {
					w.addReleaseName(release.Ref())
				}
			}
			continue
		}
		kind, err := apis.Resolve(typ.Name)
		if err != nil {
			return err
		}
		if !kind.Namespaced && len(w.Types) == 1 {
			where = ""
		}
		metas, err := w.client.ListMeta(ctx, cluster.Query{Kind: kind.GroupKind, Namespace: namespace, Labels: w.Selector.String()})
		if err != nil {
			return err
		}
		for _, m := range metas {
			set.add(cluster.Awaited(m))
			w.addApplied(m.Ref)
		}
	}
	if len(w.Types) == 0 || len(set.objects)+len(w.releases) > 0 {
		return nil
	}
	nothing := "found no " + strings.Join(names, " or ") + where
	if !w.Selector.Empty() {
		nothing += " with the labels " + w.Selector.String()
	}
	if w.Condition != wait.Deleted {
		return fmt.Errorf("%s, so there is nothing to wait for", nothing)
	}
	set.skipped = append(set.skipped, nothing)
	return nil
}
