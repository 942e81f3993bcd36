package cli

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	inventory "github.com/unmoor-dev/unmoor/internal/oldworld"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/wait"
)

// waitSet is what a request comes to at one moment.
type waitSet struct {
	objects []wait.Object
	index   map[object.Ref]bool
	// world is what was read to make the set. All releases share it, so that each list is made once.
	world *inventory.World
	// known are the statuses that records give: those of releases, and of hooks that have ended.
	known []wait.Status
	// changing are the records whose next change may alter the set.
	changing []history.Record
	// skipped says what was left out on purpose; blind, what could not be looked at.
	skipped, blind []string
}

func (set *waitSet) add(o wait.Object) {
	if ref := refOfWaited(o); !set.index[ref] {
		set.index[ref] = true
		set.objects = append(set.objects, o)
	}
}

func waitedByName(ref object.Ref) wait.Object {
	return wait.Object{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}
}

func refOfWaited(o wait.Object) object.Ref {
	return object.NewRef(o.GroupKind(), o.Namespace, o.Name)
}

// gather turns the request into objects.
func (w *waitRun) gather(ctx context.Context) (*waitSet, error) {
	apis, err := w.APIs(ctx)
	if err != nil {
		return nil, err
	}
	set := &waitSet{index: map[object.Ref]bool{}, world: inventory.NewWorld(apis)}
	for _, o := range w.fromFiles {
		// A kind that is not served is the waiter's to judge: its CRD may be on its way, or gone.
		ref, _ := history.Entry{Ref: cluster.MetaOf(o.Unstructured).Ref}.In(apis, w.namespace)
		set.add(waitedByName(ref))
	}
	refs, err := w.resolve(ctx, w.targets)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		if ref.Is(object.Release) {
			w.addReleaseName(ref)
			continue
		}
		w.mustExist[ref] = w.condition != wait.Deleted
		set.add(waitedByName(ref))
	}
	if err := w.gatherSelected(ctx, apis, set); err != nil {
		return nil, err
	}
	for _, release := range w.releases {
		if err := w.gatherRelease(ctx, apis, release, set); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func (w *waitRun) gatherSelected(ctx context.Context, apis *cluster.APIs, set *waitSet) error {
	namespace, where := w.namespace, " in namespace "+w.namespace
	if w.allNamespaces {
		namespace, where = "", ""
	}
	for _, typ := range w.types {
		if (target{typ: typ}).isRelease() {
			releases, err := history.Index(ctx, w.Client, w.driver, namespace)
			if err != nil {
				return err
			}
			for _, release := range releases {
				if w.selector.Matches(labels.Set(release.Newest().Labels)) {
					w.addReleaseName(release.Ref())
				}
			}
			continue
		}
		kind, err := apis.Resolve(typ)
		if err != nil {
			return err
		}
		if !kind.Namespaced && len(w.types) == 1 {
			where = ""
		}
		metas, err := w.ListMeta(ctx, cluster.Query{Kind: kind.GroupKind, Namespace: namespace, Labels: w.selector.String()})
		if err != nil {
			return err
		}
		for _, m := range metas {
			set.add(cluster.Awaited(m))
		}
	}
	if len(w.types) == 0 || len(set.objects)+len(w.releases) > 0 {
		return nil
	}
	nothing := "found no " + strings.Join(w.types, " or ") + where
	if !w.selector.Empty() {
		nothing += " with the labels " + w.selector.String()
	}
	if w.condition != wait.Deleted {
		return fmt.Errorf("%s, so there is nothing to wait for", nothing)
	}
	set.skipped = append(set.skipped, nothing)
	return nil
}
