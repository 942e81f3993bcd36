// Package operation ends an Application's sync that can never finish. Until it ends, no newer commit is synced.
package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/diagnose/rules"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// The refusals.
const (
	// MayFinish refuses to end an operation in whose way nothing was found.
	MayFinish finding.ID = "operation-may-finish"
	// HookRuns refuses to end an operation, since that deletes its running hooks.
	HookRuns finding.ID = "operation-hook-running"
	// WouldCascade refuses to end the operation of a deleted owner.
	WouldCascade finding.ID = "operation-would-cascade"
)

// Options are what the user has named.
type Options struct {
	OlderThan             time.Duration
	AssumeDead, StopHooks bool
}

// Plan is what would be done about one owner.
type Plan struct {
	Owner object.Ref `json:"owner"`
	// Ends is whether there is an operation to end, and Deletes are the hooks that its manager then deletes.
	Ends     bool              `json:"ends"`
	Deletes  []object.Ref      `json:"deletes,omitempty"`
	Faults   []finding.Finding `json:"faults,omitempty"`
	Refusals []finding.Finding `json:"refusals,omitempty"`

	owner manager.Owner
}

// Prepare reads and decides. If the owner does not exist, the error wraps [cluster.ErrAbsent].
func Prepare(ctx context.Context, c cluster.Reader, ref object.Ref, options Options) (Plan, error) {
	o, err := owners.Get(ctx, c, ref)
	if err != nil {
		return Plan{}, err
	}
	var faults []finding.Finding
	if o.Sync.Operation.Present && !o.Terminating() {
		report, err := diagnose.Explain(ctx, c, []object.Ref{ref}, facts.Options{OlderThan: options.OlderThan})
		if err != nil {
			return Plan{}, err
		}
		finding.Walk(report.Findings, func(f *finding.Finding) {
			if f.ID == rules.OperationStuck && f.Object == ref {
				f.Fix, f.Command = "", advice.Command{}
				faults = append(faults, *f)
			}
		})
	}
	return decide(o, faults, c.Now(), options), nil
}

func decide(o manager.Owner, faults []finding.Finding, now time.Time, options Options) Plan {
	op := o.Sync.Operation
	p := Plan{Owner: o.Ref, Ends: op.Present, Deletes: op.Hooks, Faults: faults, owner: o}
	f := finding.Finding{ID: MayFinish, Object: o.Ref, Flags: []string{"--assume-dead"}}
	switch {
	case o.Terminating():
		p.Refusals = []finding.Finding{{
			ID: WouldCascade, Object: o.Ref, Fix: "Finish the deletion in a safe order:", Command: advice.Delete(o.Ref),
			Summary: fmt.Sprintf("%s is being deleted. A repair could let %s delete all of its objects, data too", o.Ref, o.Manager),
		}}
		return p
	case !op.Present:
		return p
	case op.Since.IsZero() || o.Suspended:
		f.Flags, f.Summary = nil, fmt.Sprintf("%s is not working on the operation of %s, and only it can end one", o.Manager, o.Ref)
		f.Fix, f.Command = "To see why:", advice.Why(o.Ref)
	case options.AssumeDead, !op.CanEnd:
	case now.Sub(op.Since) < options.OlderThan:
		f.Summary = fmt.Sprintf("The operation of %s began only %s ago", o.Ref, now.Sub(op.Since).Round(time.Second))
	case len(faults) == 0 && len(op.Hooks) == 0:
		f.Summary = fmt.Sprintf("Nothing was seen to keep the operation of %s from finishing", o.Ref)
	}
	if f.Summary != "" {
		p.Refusals = append(p.Refusals, f)
	}
	if op.CanEnd && len(op.Hooks) > 0 && !options.StopHooks {
		p.Refusals = append(p.Refusals, finding.Finding{
			ID: HookRuns, Object: o.Ref, Objects: op.Hooks, Flags: []string{"--stop-hooks"},
			Summary: fmt.Sprintf("Ending the operation of %s deletes hooks that are still running", o.Ref),
			Caution: "A migration that is stopped halfway can leave its database broken.",
		})
	}
	return p
}

// errChanged means that the operation is no longer the one that was approved.
var errChanged = errors.New("it changed meanwhile, and needs another plan; run this again")

// Apply ends the operation of a plan that has no refusal, and waits until it has ended.
func Apply(ctx context.Context, c *cluster.Client, p Plan, store *backup.Store) error {
	if err := store.Save(ctx, c, backup.Contents{Label: "recover-" + p.Owner.String(), Items: backup.Items(backup.Edited, nil, p.owner.Meta)}); err != nil {
		return err
	}
	planned, keeper := p.owner.Sync.Operation, owners.Keeper(c, "")
	over := func(o manager.Owner) bool {
		return !o.Sync.Operation.Present || !o.Sync.Operation.Since.Equal(planned.Since)
	}
	_, err := keeper.Edit(ctx, p.owner, func(o manager.Owner) ([]cluster.Op, error) {
		switch op := o.Sync.Operation; {
		case o.Terminating():
			return nil, fmt.Errorf("%s: %w", o.Ref, hold.ErrTerminating)
		case over(o) || !op.CanEnd:
			return nil, nil
		case slices.ContainsFunc(op.Hooks, func(hook object.Ref) bool { return !slices.Contains(planned.Hooks, hook) }):
			return nil, errChanged
		}
		return o.Sync.EndOperation(), nil
	})
	if err == nil {
		_, err = keeper.Until(ctx, p.owner, over)
	}
	return err
}
