package restore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"sync"
	"time"

	utilwait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/graph"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Progress is told what a run is doing.
type Progress interface {
	Step(text string)
	Status(text string)
}

// Result is what became of a plan.
type Result struct {
	// Restored were confirmed by a read after the last write.
	Restored []object.Ref
	// Left is the plan's, and what something else made first.
	Left []finding.Finding
	// Failures are empty unless the run stopped, at a stage.
	Failures  []finding.Finding
	StalledAt Stage
}

type run struct {
	*Plan
	// client writes as [fieldManager], and plain as unmoor does everywhere else.
	client, plain *cluster.Client
	progress      Progress

	mu     sync.Mutex
	result Result
	done   map[object.Ref]object.Meta
	// ownerUIDs has, by the UID in a saved reference, a function that returns the live owner's.
	ownerUIDs sync.Map
}

// Run carries out a plan that has no refusals. An error means that nothing was changed.
func Run(ctx context.Context, c *cluster.Client, p *Plan, store *backup.Store, progress Progress) (Result, error) {
	if err := store.Save(ctx, c, p.toSave()); err != nil {
		return Result{}, err
	}
	r := &run{Plan: p, client: c.WritingAs(fieldManager), plain: c, progress: progress, done: map[object.Ref]object.Meta{}}
	r.result.Left = slices.Clone(p.Left)
	order := make(graph.Graph, len(p.Steps))
	for i := 1; i < len(order); i++ {
		order.Add(i-1, i)
	}
	for _, failure := range order.Run(func(i int) error {
		r.progress.Step(fmt.Sprintf("%d/%d %s (%d)", i+1, len(p.Steps), p.Steps[i].Stage.Title(), len(p.Steps[i].Items)))
		return r.step(ctx, p.Steps[i])
	}) {
		r.result.StalledAt = p.Steps[failure.Node].Stage
	}
	r.confirm(ctx)
	return r.result, nil
}

// toSave returns what a run replaces or edits.
func (p *Plan) toSave() backup.Contents {
	contents := backup.Contents{Label: backup.RestoreLabel}
	changes := map[Action]backup.Change{Overwrite: backup.Rewritten, Revert: backup.Rewritten, Remove: backup.Deleted, Reserve: backup.Edited}
	for _, item := range p.items() {
		if change := changes[item.Action]; change != "" {
			contents.Items = append(contents.Items, backup.Item{Meta: item.Live, Change: change})
		}
	}
	return contents
}

func (r *run) step(ctx context.Context, step Step) error {
	err := r.awaitKinds(ctx, step.Items)
	errs := cluster.Each(ctx, step.Items, func(i int, item *Item) error {
		if i%64 == 0 {
			r.progress.Status(fmt.Sprintf("%d of %d", i+1, len(step.Items)))
		}
		if err != nil {
			return err
		}
		return r.untilAdmitted(ctx, func() error { return r.put(ctx, item, step.Stage == StageOwnerReferences) })
	})
	f := finding.Finding{ID: Failed, Summary: "These were not put back", Fix: "Remove the cause and run this again, or leave them out with --except"}
	for i, err := range errs {
		if err == nil {
			continue
		}
		if f.Objects = append(f.Objects, step.Items[i].Ref); len(f.Evidence) < 3 && !slices.Contains(f.Evidence, err.Error()) {
			f.Evidence = append(f.Evidence, err.Error())
		}
	}
	if len(f.Objects) > 0 {
		r.result.Failures = append(r.result.Failures, f)
	}
	return cluster.FirstError(errs)
}

// poll asks at once, and then more and more slowly.
func poll(ctx context.Context, done func() (bool, error)) error {
	pauses := utilwait.Backoff{Duration: 25 * time.Millisecond, Factor: 1.5, Cap: time.Second, Steps: math.MaxInt}
	return pauses.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) { return done() })
}

// awaitKinds waits until the CRDs and APIServices that have just been put back serve.
func (r *run) awaitKinds(ctx context.Context, items []*Item) (unserved error) {
	err := poll(ctx, func() (bool, error) {
		apis, err := r.client.APIs(ctx)
		if unserved != nil {
			apis, err = r.client.Rediscover(ctx)
		}
		if err != nil {
			return false, err
		}
		waiting := slices.ContainsFunc(items, func(item *Item) bool { _, unserved = apis.Kind(item.GroupKind()); return unserved != nil })
		if waiting {
			r.progress.Status("waiting: " + unserved.Error())
		}
		return !waiting, nil
	})
	return cmp.Or(unserved, err)
}

// notYet matches the rejections that end once what has just been put back has started.
var notYet = regexp.MustCompile(`failed calling webhook|conversion webhook|status unknown for quota|serviceaccount "[^"]*" not found`)

func (r *run) untilAdmitted(ctx context.Context, write func() error) (last error) {
	err := poll(ctx, func() (bool, error) {
		err := write()
		if err == nil || ctx.Err() == nil || last == nil {
			last = err
		}
		if err != nil && notYet.MatchString(err.Error()) {
			r.progress.Status("waiting: " + err.Error())
			return false, nil
		}
		return true, nil
	})
	return cmp.Or(last, err)
}

// confirm reads again what the run has put back, since a controller or the garbage collector may have deleted it.
func (r *run) confirm(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	refs := slices.SortedFunc(maps.Keys(r.done), object.Compare)
	s, err := snapshot.Open(ctx, r.client)
	if err == nil {
		r.result.Restored, err = snapshot.Decide(ctx, r.client, s, func(s *snapshot.Snapshot) []object.Ref {
			return slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool {
				live, err := s.Find(ref)
				return err != nil || live.UID != r.done[ref].UID || live.Terminating()
			})
		})
	}
	if err != nil {
		r.result.Restored = nil
	}
	for _, ref := range refs {
		if _, confirmed := slices.BinarySearchFunc(r.result.Restored, ref, object.Compare); !confirmed {
			tell(&r.result.Failures, finding.Finding{ID: Failed, Summary: "These were put back, and have been deleted again or cannot be read"}, ref)
		}
	}
}
