package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// repair is one look at a release that may be wedged.
type repair struct {
	*reconciler
	target  recovery.Target
	options recovery.Options
	note    *note
	// key is the owner, or the release if it has none. Events go to the owner, or to the newest record.
	key   object.Ref
	about object.Meta
}

// run returns how soon to look again. It reports its own errors, and spaces its own tries.
func (p *repair) run(ctx context.Context, reach func() (*cluster.Client, error)) time.Duration {
	again, err := p.try(ctx, reach)
	switch {
	case err == nil:
		p.note.failures = 0
	case errors.Is(ctx.Err(), context.Canceled):
	case errors.Is(err, cluster.ErrChanged), errors.Is(err, hold.ErrHeld), errors.Is(err, hold.ErrTerminating), errors.Is(err, hold.ErrGone):
		p.note.failures++
		again = backoff(p.note.failures, atOnce, time.Minute)
	case errors.Is(err, owners.ErrRestricted):
		p.refuse(ctx, reasonRestricted, "No repair is tried: "+err.Error())
		again = repeatWarning
	default:
		p.note.failures++
		again = backoff(p.note.failures, time.Second, 10*time.Minute)
		p.note.notBefore = time.Now().Add(again)
		p.metrics.recoveries.WithLabelValues(resultFailed).Inc()
		p.warn(ctx, p.note, p.about, reasonFailed, fmt.Sprintf("The repair of %s failed, and will be tried again: %v", p.target.Release, err))
	}
	p.note.due = time.Now().Add(again)
	return again
}

func (p *repair) try(ctx context.Context, reach func() (*cluster.Client, error)) (time.Duration, error) {
	client, err := reach()
	if err != nil {
		return 0, err
	}
	snapshot, err := recovery.Observe(ctx, p.client, client, p.target, p.options)
	if err != nil {
		return 0, err
	}
	plan := recovery.Decide(snapshot, p.options)
	if p.target.Owner == nil {
		p.about = plan.Newest.Meta
	} else if inFluxsHands(*p.target.Owner, snapshot.History) {
		return time.Minute, nil // The caches were behind, or the release is remote.
	}
	wedged := slices.ContainsFunc(plan.Faults, func(f finding.Finding) bool { return f.ID != manager.HoldLeft })
	if verdict := writer.Judge(snapshot.Writer, p.options.Limits); !verdict.Dead() && !has(verdict.Refusals, writer.HookUnknown) {
		p.memory.sound(p.key, false)
		// A live Helm ends with a write to the record, which wakes the controller, so there is no need to poll fast.
		return max(verdict.AskAgain, min(p.OlderThan, 30*time.Second)), nil
	}
	if wedged {
		p.memory.wedge(p.key)
	} else {
		p.memory.sound(p.key, false)
	}
	switch o := p.target.Owner; {
	case wedged && o != nil && hold.SuspensionOf(*o).Foreign():
		p.warnFrozen(ctx, plan)
	case len(plan.Steps) == 0, o != nil && o.Terminating():
	case len(plan.Refusals) > 0:
		p.refuse(ctx, reasonRefused, describe(plan.Refusals))
		return recheckRefused, nil
	case o == nil && has(plan.Notes, recovery.OwnerUnknown):
		p.refuse(ctx, reasonRefused, describe(plan.Notes))
	case wedged && plan.Newest.UID == p.note.repaired:
		p.refuse(ctx, reasonWedgedAgain, fmt.Sprintf("%s. That record was repaired once, so someone may want it this way. If not: %s",
			plan.Faults[0].Summary, advice.Recover(p.key)))
	default:
		return p.idle(), p.apply(ctx, client, plan)
	}
	return p.idle(), nil
}

const (
	recheckRefused = 5 * time.Minute
	// recheckRemote is for a remote release, whose records are not watched.
	recheckRemote = 2 * time.Minute
)

func (p *repair) idle() time.Duration {
	if p.target.Owner != nil && p.target.Owner.Remote {
		return recheckRemote
	}
	return repeatWarning
}

func (p *repair) apply(ctx context.Context, client *cluster.Client, plan recovery.Plan) error {
	if _, err := recovery.Apply(ctx, recovery.Actor{Client: client, Keeper: p.keeper}, plan); err != nil {
		return err
	}
	p.memory.sound(p.key, false)
	p.note.repairs++
	p.note.repaired, p.note.notBefore = repairedRecord(plan), time.Now().Add(backoff(p.note.repairs, time.Minute, 6*time.Hour))
	p.metrics.recoveries.WithLabelValues(resultRecovered).Inc()
	var done []string
	for _, step := range plan.Steps {
		if step.Action != manager.Fence && step.Action != manager.Hold {
			done = append(done, step.Summary)
		}
	}
	p.say(ctx, p.about, reasonRecovered, plan.Faults[0].Summary+". Done: "+strings.Join(done, "; "))
	if len(plan.Notes) > 0 {
		p.warn(ctx, p.note, p.about, reasonLeftovers, describe(plan.Notes))
	}
	return nil
}

// repairedRecord is empty for a plan that only lifts a hold, which leaves the record its one repair.
func repairedRecord(plan recovery.Plan) types.UID {
	if plan.Faults[0].ID == manager.HoldLeft {
		return ""
	}
	return plan.Newest.UID
}

func (p *repair) refuse(ctx context.Context, reason, message string) {
	if p.warn(ctx, p.note, p.about, reason, message) {
		p.metrics.recoveries.WithLabelValues(resultRefused).Inc()
	}
}

// warnFrozen is for a release that is wedged under someone else's suspension.
func (p *repair) warnFrozen(ctx context.Context, plan recovery.Plan) {
	o := *p.target.Owner
	state := fmt.Sprintf("%s, and %s has suspended %s", plan.Faults[0].Summary, hold.Suspenders(o), o.Ref)
	if o.Terminating() {
		p.warn(ctx, p.note, o.Meta, reasonTerminating, fmt.Sprintf("%s, which is being deleted, so nothing will uninstall it. To do that: %s",
			state, advice.Delete(o.Release())))
	} else {
		p.warn(ctx, p.note, o.Meta, reasonNotOwned, fmt.Sprintf("%s. unmoor removes only its own suspensions: resume it, or run %s",
			state, advice.Recover(o.Ref)))
	}
}

func has(findings []finding.Finding, id finding.ID) bool {
	return slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.ID == id })
}

// describe puts findings in an Event. It gives evidence only about the owner, since the rest can be about objects
// that whoever reads the Event may not see.
func describe(findings []finding.Finding) string {
	texts := make([]string, len(findings))
	for i, f := range findings {
		if texts[i] = fmt.Sprintf("%s [%s]", f.Summary, f.ID); f.ID == manager.CouldUninstall {
			texts[i] += ": " + strings.Join(f.Evidence, ", ")
		}
	}
	return strings.Join(texts, "; ")
}
