// Package restore puts back what a backup holds: a teardown backwards.
//
// [Prepare] reads the cluster and decides, and [Run] acts. Whatever a run has begun on has the field manager
// unmoor-restore until it is complete, so the cluster itself is the journal.
//
// The order is namespaces and CRDs; accounts, configuration and claims; workloads; webhooks; custom resources; records;
// owners. A run waits for a CRD to be served and for a webhook to answer.
//
// Objects get their old field managers, so that the next upgrade meets no conflict. A HelmRelease gets its status back, so
// that Flux has nothing to upgrade; another custom resource only if no controller had cleaned up after it. The record of
// a rollback is deleted. --only adds the namespaces, CRDs, volumes and claims of StatefulSets that it needs. --overwrite
// never replaces data, a CRD, a Job, a Pod, an owner, a StatefulSet that would delete claims, or the records of a release
// that had data. Where it leaves the records, it needs --only.
package restore

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Action is what is done to an object. Scripts see it in JSON.
type Action string

// The actions.
const (
	Create Action = "create"
	// Finish completes what an earlier run has begun.
	Finish Action = "finish"
	// Revert takes back unmoor's own edits.
	Revert    Action = "revert"
	Overwrite Action = "overwrite"
	Reserve   Action = "reserve"
	Bind      Action = "bind"
	// LiftHold is for an owner that a killed command has left held.
	LiftHold Action = "lift-hold"
	// Remove is for the record of a rollback.
	Remove Action = "delete"
)

// Item is one thing to do.
type Item struct {
	*backup.Object
	Action Action
	// Live is the object as it was seen. It has no UID if there was none.
	Live object.Meta

	// claim is that of a volume. newVolume is whether a claim cannot have its old one.
	claim     object.Ref
	newVolume bool
	// owners are those of its references that it is to get, and waits is whether a later step sets them.
	owners []metav1.OwnerReference
	waits  bool
}

// Step is one stage's items, which are written in parallel.
type Step struct {
	Stage Stage
	Items []*Item
}

// Request says what to put back.
type Request struct {
	*backup.Backup
	Only, Except []Target
	// Overwrite replaces objects that have been made again.
	Overwrite bool
}

// Plan is all that a restore will do, and all that it cannot.
type Plan struct {
	Request
	Steps []Step
	// Present are as the backup has them.
	Present []object.Ref
	// Left stay as they are by decision. Blocked cannot be put back yet.
	Left, Blocked   []finding.Finding
	Notes, Refusals []finding.Finding

	byUID map[types.UID]*backup.Object
}

// Prepare reads the cluster, decides, and checks the user's rights. It writes nothing.
func Prepare(ctx context.Context, c *cluster.Client, request Request) (*Plan, error) {
	if err := sameCluster(ctx, c, request.Files); err != nil {
		return nil, err
	}
	apis, err := c.Rediscover(ctx)
	if err != nil {
		return nil, err
	}
	if err := findLateVolumes(ctx, c, request.Objects); err != nil {
		return nil, err
	}
	objects, err := selected(apis, request)
	if err != nil {
		return nil, err
	}
	seen, err := observe(ctx, c, apis, request, objects)
	if err != nil {
		return nil, err
	}
	p := decide(seen, request, objects)
	denied, err := c.Denied(ctx, p.needs(apis))
	if len(denied) > 0 {
		f := finding.Finding{ID: RightsMissing, Summary: "You may not " + denied[0].String()}
		for _, need := range denied {
			f.Objects = append(f.Objects, need.Ref)
		}
		f.Objects = slices.Compact(f.Objects)
		p.Refusals = append(p.Refusals, f)
	}
	return p, err
}

func sameCluster(ctx context.Context, c *cluster.Client, files []backup.File) error {
	if len(files) == 0 || files[0].Format == 1 {
		return nil
	}
	here := backup.Identify(ctx, c)
	for _, f := range files {
		switch {
		case f.Cluster.Is(here):
		case f.UID == "" || here.UID == "":
			return fmt.Errorf("%s is from the cluster at %s, and this one is at %s; choose that one with --context", f.Path, f.Server, here.Server)
		default:
			return fmt.Errorf("%s is from another cluster, at %s: its kube-system has the UID %s, and this one's has %s; choose that one with --context", f.Path, f.Server, f.UID, here.UID)
		}
	}
	return nil
}

// needs leaves out the kinds that are not served yet, about which nobody can be asked.
func (p *Plan) needs(apis *cluster.APIs) (needs []cluster.Need) {
	for _, step := range p.Steps {
		for _, item := range step.Items {
			switch _, err := apis.Kind(item.GroupKind()); {
			case err != nil, item.Action == Bind && item.JSON == nil:
			case item.Action == Remove:
				needs = append(needs, cluster.Need{Verb: "delete", Ref: item.Ref})
			case item.Action == Create:
				needs = append(needs, cluster.Need{Verb: "create", Ref: item.Ref})
				fallthrough
			default:
				needs = append(needs, cluster.Need{Verb: "patch", Ref: item.Ref})
			}
		}
	}
	return needs
}

// Within reports whether a plan does nothing that an approved one did not show.
func (p *Plan) Within(approved *Plan) bool {
	type shown struct {
		object.Ref
		Action
		types.UID
		newVolume bool
	}
	before := map[shown]bool{}
	for _, item := range approved.items() {
		before[shown{item.Ref, item.Action, item.Live.UID, item.newVolume}] = true
	}
	return len(p.Refusals) == 0 && !slices.ContainsFunc(p.items(), func(item *Item) bool {
		return !before[shown{item.Ref, item.Action, item.Live.UID, item.newVolume}]
	})
}

func (p *Plan) items() (items []*Item) {
	for _, step := range p.Steps {
		items = append(items, step.Items...)
	}
	return items
}

// schedule sorts items into steps. An object is made before its owner, or the owner's controller would make another in
// its place, and so gets its references afterwards.
func schedule(items []*Item) (steps []Step) {
	at, made := map[Stage][]*Item{}, map[types.UID]int{}
	stage := func(item *Item) Stage {
		switch item.Action {
		case Bind:
			return StageBind
		case Remove:
			return StageHistory
		case Reserve:
			return StageVolumes
		}
		return stageOf(new(cluster.MetaOf(item.Whole())))
	}
	own := make([]int, len(items))
	for i, item := range items {
		own[i] = slices.Index(stages, stage(item))
		if at[stages[own[i]]] = append(at[stages[own[i]]], item); item.Action == Create {
			made[item.UID] = own[i]
		}
	}
	after := map[Stage][]*Item{}
	for i, item := range items {
		last := -1
		for _, owner := range item.owners {
			if n, isMade := made[owner.UID]; isMade {
				last = max(last, n)
			}
		}
		if item.waits = last >= own[i]; item.waits {
			after[stages[last]] = append(after[stages[last]], item)
		}
	}
	for _, s := range stages {
		// The record of a rollback is what tells a resumed run that the rest has yet to be put back.
		first := slices.DeleteFunc(slices.Clone(at[s]), func(item *Item) bool { return item.Action == Remove })
		removed := slices.DeleteFunc(at[s], func(item *Item) bool { return item.Action != Remove })
		steps = append(steps, Step{s, first}, Step{s, removed}, Step{StageOwnerReferences, after[s]})
	}
	return slices.DeleteFunc(steps, func(step Step) bool { return len(step.Items) == 0 })
}
