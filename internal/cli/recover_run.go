package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/report"
)

// recoverPoll is the pace of --wait.
const recoverPoll = 2 * time.Second

// recoverRun is one run of unmoor recover.
type recoverRun struct {
	*app
	flags   *recoverFlags
	session *session
	store   *backup.Store

	jobs     []*recoverJob
	notFound []object.Ref
	// unlisted is why --all may have missed owners.
	unlisted error
	// refusals are those of the run as a whole, such as a missing --yes.
	refusals []finding.Finding
	// interrupted is whether a signal ended --wait.
	interrupted bool
	// spent is how much of --timeout went before the prompt.
	spent time.Duration
}

// recoverJob is the recovery of one release. Under --all, one that fails or is refused stops no other.
type recoverJob struct {
	target recovery.Target
	actor  recovery.Actor
	plan   recovery.Plan
	// unread is why there is no plan, and failure why the plan was not carried out.
	unread, failure error
	// begun is whether anything may have been written.
	begun, timedOut bool
}

func (j *recoverJob) ready() bool {
	return j.unread == nil && !j.timedOut && len(j.plan.Steps) > 0 && len(j.plan.Refusals) == 0
}

// plan finds the releases, and leaves each job with its plan. It writes nothing.
func (r *recoverRun) plan(ctx context.Context, refs []object.Ref) (err error) {
	start := time.Now()
	ctx, cancel := r.bounded(ctx)
	defer cancel()
	defer func() { r.spent = time.Since(start) }()
	r.progress.Status("Reading the records")
	if r.flags.all {
		r.jobs, err = r.findAll(ctx)
	} else {
		r.jobs, err = r.findNamed(ctx, refs)
	}
	if err != nil {
		return err
	}
	for i, err := range cluster.Each(ctx, r.jobs, func(_ int, job *recoverJob) error { return r.decide(ctx, job) }) {
		r.jobs[i].unread = err
	}
	if !r.flags.all {
		if err := r.requireAll(ctx); err != nil {
			return err
		}
	}
	// There is no point in waiting for a verdict that could not be acted on.
	if r.flags.wait && !r.flags.dryRun && (r.flags.yes || report.IsTerminal(r.In)) {
		r.await(ctx)
	}
	for _, job := range r.jobs {
		if job.unread == nil && !job.timedOut && len(job.plan.Steps) > 0 {
			job.unread = job.plan.CheckRights(ctx, job.actor)
		}
		if job.unread == nil && r.flags.dryRun {
			job.unread = job.tryWrites(ctx)
		}
		if job.unread != nil && !r.flags.all {
			return job.unread
		}
	}
	return nil
}

// tryWrites adds a refusal for whatever would reject the first of the plan's writes that the server does not take.
func (j *recoverJob) tryWrites(ctx context.Context) error {
	writes, err := j.plan.Writes(j.actor)
	for _, write := range writes {
		rejections, err := diagnose.Rejections(ctx, write.Client, write.Object, write.Ops...)
		if j.plan.Refusals = append(j.plan.Refusals, rejections...); err != nil || len(rejections) > 0 {
			return err
		}
	}
	return err
}

// requireAll makes an error of any named release that could not be read, or does not exist.
func (r *recoverRun) requireAll(ctx context.Context) error {
	var found []*recoverJob
	for _, job := range r.jobs {
		switch {
		case job.unread != nil:
			return job.unread
		case job.plan.Newest.UID != "" || job.target.Named != job.target.Release:
			found = append(found, job)
		default:
			if err := r.missing(ctx, job.target.Named); err != nil {
				return err
			}
		}
	}
	r.jobs = found
	return nil
}

// decide observes a job's release, and replaces its plan. Any look but the first reads the owner again.
func (r *recoverRun) decide(ctx context.Context, job *recoverJob) error {
	again := job.actor.Client != nil
	if !again {
		job.actor = recovery.Actor{Client: r.session.Client, Keeper: owners.Keeper(r.session.Client, hold.Command(recovery.Verb))}
	}
	if before := job.target.Owner; before != nil {
		owner, err := *before, error(nil)
		if again {
			owner, err = owners.Get(ctx, r.session.Client, before.Ref)
		}
		if err == nil && (owner.UID != before.UID || owner.Release() != before.Release() || owner.Remote != before.Remote) {
			err = fmt.Errorf("%s no longer manages %s", owner.Ref, before.Release())
		}
		if err != nil {
			return err
		}
		job.target.Owner = &owner
		if owner.Remote && !again {
			if job.actor.Client, err = r.reach(ctx, job.target); err != nil {
				return err
			}
		}
	}
	snapshot, err := recovery.Observe(ctx, r.session.Client, job.actor.Client, job.target, r.flags.options)
	if job.target.Survey = nil; err == nil {
		job.plan = recovery.Decide(snapshot, r.flags.options)
	}
	return err
}

// reach connects to an owner's remote cluster, and fails within seconds if that does not answer.
func (r *recoverRun) reach(ctx context.Context, t recovery.Target) (*cluster.Client, error) {
	remote, err := owners.Client(ctx, r.session.Client, *t.Owner)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, firstContact)
	defer cancel()
	if _, err := remote.APIs(ctx); err != nil {
		return nil, fmt.Errorf("cannot reach the remote cluster of %s: %w", t.Owner.Ref, err)
	}
	return remote, nil
}

// repairTime is the part of --timeout that --wait leaves for the repairs.
func (r *recoverRun) repairTime() time.Duration {
	return min(r.timeout/10, 30*time.Second)
}

// await decides again until no job has a writer that may be alive. A verdict must hold for two looks in a row, since
// a live Helm takes a moment to notice that what it waited for has happened.
func (r *recoverRun) await(ctx context.Context) {
	waiting := slices.DeleteFunc(slices.Clone(r.jobs), func(j *recoverJob) bool { return j.unread != nil || j.plan.AskAgain == 0 })
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(-r.repairTime()))
	defer cancel()
	for len(waiting) > 0 {
		if refusals := waiting[0].plan.Refusals; len(refusals) > 0 {
			r.progress.Status("Waiting: " + refusals[0].Summary)
		}
		select {
		case <-ctx.Done():
			r.interrupted = errors.Is(ctx.Err(), context.Canceled)
			for _, job := range waiting {
				job.timedOut = job.plan.AskAgain > 0
			}
			return
		case <-time.After(recoverPoll):
		}
		r.surveyAgain(ctx, waiting)
		waiting = slices.DeleteFunc(waiting, func(job *recoverJob) bool {
			refused := job.plan.AskAgain > 0
			if err := r.decide(ctx, job); err != nil && ctx.Err() == nil {
				job.unread = err
			}
			return job.unread != nil || job.plan.AskAgain == 0 && (!refused || !job.ready())
		})
	}
}

// run shows the plans, asks, and carries out those that nothing refuses.
func (r *recoverRun) run(ctx context.Context) {
	printer := r.planPrinter(&r.flags.writing)
	var ready []*recoverJob
	var refusals []finding.Finding
	for _, job := range r.jobs {
		r.localize(job.plan.Refusals, job.plan.Notes)
		r.adviseOnWaiting(job)
		r.printPlan(printer, job)
		if refusals = append(refusals, job.plan.Refusals...); job.ready() {
			ready = append(ready, job)
		}
	}
	// Named targets stand or fall together.
	if r.flags.all && len(ready) > 0 {
		r.printSkipped(printer, refusals)
		refusals = nil
	}
	if len(ready)+len(refusals) == 0 {
		return
	}
	if all := r.approve(ctx, r.session, &r.flags.writing, recoverQuestion(ready), refusals); len(all) > 0 {
		r.refusals = all[len(refusals):]
		return
	}
	if r.flags.dryRun {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout-r.spent)
	defer cancel()
	if !r.flags.yes {
		r.surveyAgain(ctx, ready)
	}
	for _, job := range ready {
		job.failure = r.repair(ctx, job)
	}
}

func recoverQuestion(jobs []*recoverJob) question {
	var releases, deleted []object.Ref
	q := question{action: "repair the records of " + finding.Count(len(jobs), "release")}
	for _, job := range jobs {
		if releases = append(releases, job.plan.Release); job.plan.Does(recovery.RollBack) {
			q.action, q.lost = "roll back "+finding.Count(len(jobs), "release"), "what hooks have done"
		}
		for _, step := range job.plan.Steps {
			if deleted = append(deleted, step.Deletes...); step.Action == recovery.StopHook || step.Action == recovery.RemoveHook {
				deleted = append(deleted, step.Object)
			}
		}
	}
	if q.target = someRefs(releases); len(deleted) > 0 {
		q.effects = []effect{{"Also deleted", "The interrupted run made these", deleted}}
	}
	return q
}

// errReplanned means that the cluster changed under a plan, and that what it now needs is not what was approved.
var errReplanned = errors.New("it changed meanwhile, and needs another plan; run this again")

func (r *recoverRun) repair(ctx context.Context, job *recoverJob) error {
	approved := job.plan
	if err := approved.BackUp(ctx, job.actor, r.store); err != nil {
		return err
	}
	job.actor.Begin = func(step recovery.Step) { r.progress.Status(step.Summary) }
	defer r.progress.Done()
	// A person may have sat at the prompt for long enough that a hook has begun.
	current, stale := approved, !r.flags.yes
	return cluster.UntilSettled(func() error {
		if stale {
			if err := r.decide(ctx, job); err != nil {
				return err
			}
			switch current, job.plan = job.plan, approved; {
			case job.begun && current.Overtakes(approved):
				return nil
			case len(current.Steps) == 0 && len(current.Refusals) == 0: // Someone else has put it right.
				job.plan = current
				return nil
			case !current.Within(approved):
				return errReplanned
			}
		}
		stale, job.begun = true, true
		_, err := recovery.Apply(ctx, job.actor, current)
		return err
	})
}
