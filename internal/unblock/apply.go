package unblock

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/rules"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Failed means that the server did not take one of unblock's writes.
const Failed finding.ID = "unblock-failed"

// attempts bounds how often objects that keep changing are judged again.
const attempts = 5

// Result is what became of a plan's objects, by a read after each write.
type Result struct {
	// Gone are confirmed absent. Remaining have lost the blocker, and still exist. Unverified were written to, and
	// could not be read afterwards.
	Gone       []object.Ref `json:"gone"`
	Remaining  []object.Ref `json:"remaining,omitempty"`
	Unverified []object.Ref `json:"unverified,omitempty"`
	// Refusals are from a verdict that changed after the plan was made.
	Refusals []finding.Finding `json:"-"`
	Failures []finding.Finding `json:"failures,omitempty"`
}

// Apply carries out a plan that has no refusal. A controller may have come back while the user read the plan, and an
// object that changes may be a sign of one, so every write follows a fresh verdict, and is on the object as judged.
// It never touches an object that the plan did not show. An error means that nothing was changed.
func Apply(ctx context.Context, c *cluster.Client, approved Plan, store *backup.Store) (Result, error) {
	result := Result{Gone: []object.Ref{}}
	items := backup.Items(backup.Deleted, nil, approved.Objects...)
	for i := range items {
		items[i].Outlived = true // No controller has cleaned up.
	}
	if err := store.Save(ctx, c, backup.Contents{Label: "unblock-" + approved.Target.Name, Items: items}); err != nil {
		return result, err
	}
	open := map[types.UID]object.Meta{}
	for _, m := range approved.Objects {
		open[m.UID] = m
	}
	failures := map[types.UID]error{}
	for range attempts {
		plan, err := Prepare(ctx, c, approved.Request)
		if err != nil && !errors.Is(err, cluster.ErrAbsent) {
			if len(failures) == 0 {
				return result, err
			}
			for uid := range open {
				failures[uid] = err
			}
			break
		}
		if result.Refusals = plan.Refusals; plan.Refusals != nil {
			break
		}
		objects := slices.DeleteFunc(plan.Objects, func(m object.Meta) bool { return open[m.UID].UID == "" })
		again := false
		for i, err := range cluster.Each(ctx, objects, func(_ int, m object.Meta) error { return approved.remove(ctx, c, m) }) {
			failures[objects[i].UID] = err
			if again = again || errors.Is(err, cluster.ErrChanged); !errors.Is(err, cluster.ErrChanged) {
				delete(open, objects[i].UID)
			}
		}
		if !again {
			break
		}
	}
	result.verify(ctx, c, approved, failures)
	return result, nil
}

func (r Request) remove(ctx context.Context, c *cluster.Client, m object.Meta) error {
	if r.removesTarget() {
		return c.Delete(ctx, m, cluster.IfUnchanged)
	}
	_, err := c.Patch(ctx, m, rules.WithoutFinalizer(m, r.Finalizer)...)
	return err
}

// verify reads each object again, since a write that succeeded does not show that the blocker stayed off.
func (r *Result) verify(ctx context.Context, c *cluster.Client, p Plan, writes map[types.UID]error) {
	live := make([]object.Meta, len(p.Objects))
	errs := cluster.Each(ctx, p.Objects, func(i int, m object.Meta) (err error) {
		live[i], err = c.GetMeta(ctx, m.Ref)
		return err
	})
	for i, m := range p.Objects {
		writeErr, written := writes[m.UID]
		blocked := slices.Contains(live[i].Finalizers, p.Finalizer) || p.removesTarget() && !live[i].Terminating()
		switch {
		case errors.Is(errs[i], cluster.ErrAbsent), errs[i] == nil && live[i].UID != m.UID:
			r.Gone = append(r.Gone, m.Ref)
		case errs[i] == nil && !blocked:
			r.Remaining = append(r.Remaining, m.Ref)
		case errs[i] != nil && written && writeErr == nil:
			r.Unverified = append(r.Unverified, m.Ref)
		case r.Refusals == nil:
			f := finding.Finding{ID: Failed, Object: m.Ref, Summary: fmt.Sprintf("%s was not unblocked", m.Ref), Fix: "Fix that, and run this again."}
			if err := errors.Join(writeErr, errs[i]); err != nil {
				f.Evidence = []string{err.Error()}
			}
			r.Failures = append(r.Failures, f)
		}
	}
}
