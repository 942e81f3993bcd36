// Package drain gives up unmoor's holds in bounded time. The controller does so when it stops, and the sweep when the
// controller could not. It uninstalls nothing.
package drain

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/uninstalljob"
)

// Outcome is what became of one hold.
type Outcome string

// The outcomes.
const (
	Released Outcome = "released"
	// NotUninstalled means that the owner was being deleted, and was let go while its release was still there.
	NotUninstalled Outcome = "released without an uninstall"
	// Unreadable means that the owner was being deleted, and was let go without its release being seen.
	Unreadable  Outcome = "released with its state unreadable"
	NotReleased Outcome = "not released"
)

// Result is what became of the hold on one owner.
type Result struct {
	Owner   object.Ref     `json:"owner"`
	Release object.Ref     `json:"release"`
	Outcome Outcome        `json:"outcome"`
	Why     string         `json:"why,omitempty"`
	Command advice.Command `json:"command,omitzero"`
}

// Drainer lifts holds.
type Drainer struct {
	Keeper *hold.Keeper
	Reach  uninstalljob.Reach
	// Jobs is set for a sweep, which also lifts guard fences and commands' holds, and in the end lets go of owners
	// whose release is not confirmed gone. Without it only the controller's repair holds are lifted.
	Jobs *uninstalljob.Jobs
}

func (d *Drainer) sweeping() bool {
	return d.Jobs != nil
}

// Lifts reports whether an owner has a hold that is this drainer's to lift.
func (d *Drainer) Lifts(o manager.Owner) bool {
	if d.sweeping() {
		return hold.Marked(o)
	}
	term, _ := hold.TermOn(o.Meta)
	return term.Holder == hold.Controller
}

// List returns the owners that have a hold to lift. It lists again until it has seen all of every kind, and when the
// context ends first returns those it did see and the last error.
func (d *Drainer) List(ctx context.Context) ([]manager.Owner, error) {
	var listing owners.Listing
	err := Retry(ctx, func() error {
		if _, err := d.Keeper.Client.Rediscover(ctx); err != nil {
			return err
		}
		listing = owners.ListHeld(ctx, d.Keeper.Client, d.Lifts)
		return listing.Err()
	})
	return listing.Owners, err
}

// Lift works on the owners in passes, until all are settled or the context ends, and returns a result for each.
// From lastCall on, unless that is zero, it waits for no manager, Job or read. The context must have a deadline.
func (d *Drainer) Lift(ctx context.Context, held []manager.Owner, lastCall time.Time) []Result {
	all := make([]*item, len(held))
	for i, o := range held {
		all[i] = &item{uid: o.UID, Result: Result{Owner: o.Ref, Release: o.Release(), Outcome: NotReleased, Why: notTried}}
	}
	open := slices.Clone(all)
	repeat(ctx, func() bool {
		if len(open) == 0 || ctx.Err() != nil {
			return true
		}
		end, _ := ctx.Deadline()
		last := !lastCall.IsZero() && !time.Now().Before(lastCall)
		if !lastCall.IsZero() && !last {
			end = lastCall
		}
		each := share(time.Until(end), len(open))
		// The successors of all owners that are being deleted are found in one list for each pass.
		successors := sync.OnceValue(func() owners.Listing {
			ctx, cancel := context.WithTimeout(ctx, each/2)
			defer cancel()
			return owners.ListWhere[manager.Helm](ctx, d.Keeper.Client, func(o manager.Owner) bool { return !o.Terminating() }, "")
		})
		cluster.Each(ctx, open, func(_ int, it *item) error {
			ctx, cancel := context.WithTimeout(ctx, each)
			defer cancel()
			d.attempt(ctx, it, pass{last, successors})
			return nil
		})
		open = slices.DeleteFunc(open, func(it *item) bool { return it.settled })
		return len(open) == 0
	})
	results := make([]Result, len(all))
	for i, it := range all {
		results[i] = it.Result
	}
	return results
}

// share divides the time that is left so that every release gets a turn, even if all before it hang.
func share(left time.Duration, releases int) time.Duration {
	waves := (releases + cluster.Parallelism - 1) / cluster.Parallelism
	return min(Share, left/time.Duration(waves))
}

// Retry calls attempt until it succeeds or the context ends, with a pause in between. It returns the last error that
// was not merely the context's end.
func Retry(ctx context.Context, attempt func() error) error {
	var failure error
	repeat(ctx, func() bool {
		err := attempt()
		if err == nil || failure == nil || ctx.Err() == nil {
			failure = err
		}
		return err == nil
	})
	return failure
}

// repeat calls pass at least once, and again after each [Pause], until it is done or the context ends.
func repeat(ctx context.Context, pass func() (done bool)) {
	_ = wait.Backoff{Duration: Pause}.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) { return pass(), nil })
}
