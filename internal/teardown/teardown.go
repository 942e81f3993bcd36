package teardown

import (
	"context"
	"time"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
	"github.com/unmoor-dev/unmoor/internal/teardown/run"
)

// Asker stands for the user.
type Asker interface {
	// Approve shows a plan, and reports whether it is to run. If the cluster has changed since the plan before, it is
	// told so, with what this one would delete beyond that one.
	Approve(ctx context.Context, p *plan.Plan, changed bool, beyond []object.Ref) bool
	// ApproveMore is for a plan that is made after the run has begun.
	ApproveMore(ctx context.Context, p *plan.Plan, beyond []object.Ref) bool
}

// Terms are how a teardown is carried out.
type Terms struct {
	// Timeout does not count the time that a question waits before the first write.
	Timeout        time.Duration
	IgnoreNotFound bool
	// Answered is whether the user has said yes in advance, to any plan that has no refusals.
	Answered bool
	Asker    Asker
	// Backup may be nil.
	Backup   *backup.Store
	Progress run.Progress
}

// Outcome is the last plan that was made before the first write, and what became of it if it ran.
type Outcome struct {
	Plan   *plan.Plan
	Result *run.Result
}

// freshFor is the age up to which a plan needs no second look. Each write has a precondition besides.
const freshFor = 3 * time.Second

// Delete plans, asks, checks that the plan still holds, and runs it. An error means that nothing was changed.
func Delete(ctx context.Context, c *cluster.Client, request cascade.Request, terms Terms) (Outcome, error) {
	left := terms.Timeout
	timed := func(work func(context.Context) error) error {
		started := time.Now()
		bounded, cancel := context.WithTimeout(ctx, left)
		defer func() { cancel(); left -= time.Since(started) }()
		return work(bounded)
	}
	var p *run.Prepared
	first, began := Prepare, time.Now()
	if request.Selection.Selects() {
		first, terms.IgnoreNotFound = prepareSelection, true
	}
	if err := timed(func(ctx context.Context) (err error) { p, err = first(ctx, c, request); return err }); err != nil {
		return Outcome{}, err
	}
	// A run that was killed may have finished some of its targets, and the same command has to finish the others.
	if len(p.Missing) > 0 && !terms.IgnoreNotFound && !p.Remains && (len(p.Missing) == len(request.Targets) || !p.Resumes()) {
		return Outcome{}, &object.NotFoundError{Ref: p.Missing[0]}
	}
	var beyond []object.Ref
	for changed := false; ; changed = true {
		if !terms.Asker.Approve(ctx, p.Plan, changed, beyond) {
			return Outcome{Plan: p.Plan}, nil
		}
		if terms.Answered && (changed || time.Since(began) < freshFor) {
			break // This plan has only just been made.
		}
		approved := p
		if err := timed(func(ctx context.Context) (err error) {
			p, err = prepareAgain(ctx, approved, !terms.Answered)
			return err
		}); err != nil {
			return Outcome{}, err
		}
		if beyond = p.Beyond(approved.Plan, nil); len(beyond)+len(p.Refusals) == 0 && !p.Empty() {
			break
		}
	}
	tools := toolsFor(terms.Backup, terms.Progress)
	if !terms.Answered {
		tools.Approve = terms.Asker.ApproveMore
	}
	var result run.Result
	err := timed(func(ctx context.Context) (err error) { result, err = run.Run(ctx, p, tools); return err })
	return Outcome{Plan: p.Plan, Result: &result}, err
}

// PrepareUnattended plans what an owner's manager would have done to its unit, and no more: nothing foreign, and no
// data outside the manifest. It leaves the owner alone. The client is the one that reaches the unit.
func PrepareUnattended(ctx context.Context, c *cluster.Client, o manager.Owner) (*run.Prepared, error) {
	options := cascade.Options{Driver: o.Driver, Data: cascade.ManifestData, Hooks: cascade.RunHooks, Unattended: true}
	if o.Uninstall.DisableHooks {
		options.Hooks = cascade.NoHooks
	}
	return Prepare(ctx, c, cascade.Request{UnitOf: &o, Options: options})
}

// RunUnattended carries out a plan from [PrepareUnattended], which has only just been made.
func RunUnattended(ctx context.Context, p *run.Prepared, progress run.Progress) (run.Result, error) {
	return run.Run(ctx, p, toolsFor(nil, progress))
}

func toolsFor(store *backup.Store, progress run.Progress) run.Tools {
	return run.Tools{Backup: store, Progress: progress, Prepare: Prepare, Hopeless: diagnose.Hopeless, Manager: diagnose.Manager}
}
