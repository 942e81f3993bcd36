package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
	"github.com/unmoor-dev/unmoor/wait"
)

// The reasons for which a run stops.
const (
	// NotGone means that objects were deleted and are still there.
	NotGone finding.ID = "not-gone"
	// DeleteRejected means that the API server refused deletes.
	DeleteRejected finding.ID = "delete-rejected"
	// HookStopped means that a delete hook failed, could not be made, or did not finish.
	HookStopped finding.ID = "hook-stopped-teardown"
	// WorkloadDown means that a workload of the target, which may be the operator, has no ready Pod.
	WorkloadDown finding.ID = "target-workload-down"
	// ManagerSilent means that a manager did not do its part.
	ManagerSilent finding.ID = "manager-silent"
	// KeepsChanging means that the cluster differed from the plan in every round.
	KeepsChanging finding.ID = "keeps-changing"
	// CannotEnd means that the run stopped before its time was up, since what it waited for needs a person.
	CannotEnd finding.ID = "wait-cannot-end"
	// NeededByStalled lists what --keep-going could not go on with.
	NeededByStalled finding.ID = "needed-by-stalled"
	// StepFailed is any other error in a step.
	StepFailed finding.ID = "step-failed"
)

// refusedError holds the refusals of a plan that was made in the middle of a run.
type refusedError struct {
	refusals []finding.Finding
}

func (e *refusedError) Error() string {
	return e.refusals[0].Summary
}

// stall describes the failures that ended a run. The cause is that of the run's context, if it had ended.
func (r *run) stall(ctx context.Context, failures []failure, cause error) *Stall {
	s := &Stall{Stage: failures[0].stage, Interrupted: errors.Is(cause, context.Canceled)}
	for _, f := range failures {
		r.describe(ctx, s, f.stage, f.err, cause)
	}
	// Units that stall for one reason would each say it.
	said := map[string]bool{}
	s.Findings = slices.DeleteFunc(s.Findings, func(f finding.Finding) (again bool) {
		key := fmt.Sprint(f.Summary, f.Objects)
		again, said[key] = said[key], true
		return again
	})
	if waiting := r.waitingTracks(failures); len(waiting) > 0 && !s.Interrupted {
		s.add(finding.Finding{ID: NeededByStalled, Objects: waiting, Summary: "These are not deleted yet, because something that has stalled needs them"})
	}
	if r.hopeless.Load() && !s.Interrupted {
		s.add(finding.Finding{ID: CannotEnd, Summary: "The run stopped early, because more time would not help"})
	}
	return s
}

// waitingTracks returns the tracks that follow one which has failed.
func (r *run) waitingTracks(failures []failure) (tracks []object.Ref) {
	stopped, named := map[int]bool{}, map[object.Ref]bool{}
	for _, f := range failures {
		if f.step >= 0 {
			stopped[f.step], named[r.plan.Steps[f.step].Track] = true, true
		}
	}
	for i, step := range r.plan.Steps {
		if slices.ContainsFunc(step.After, func(edge plan.Edge) bool { return stopped[edge.Step] }) {
			if stopped[i] = true; step.Track.Name != "" && !named[step.Track] {
				named[step.Track], tracks = true, append(tracks, step.Track)
			}
		}
	}
	return tracks
}

func (r *run) describe(ctx context.Context, s *Stall, stage plan.Stage, err, cause error) {
	var (
		unmet    *unmetError
		rejected *rejectedError
		refused  *refusedError
		changed  *manager.ChangedError
		hook     *hooks.Error
		silent   *managerError
		remote   *remoteError
		unread   *unverifiedError
	)
	switch {
	case errors.Is(cause, hold.ErrLost):
		s.add(finding.Finding{ID: StepFailed, Summary: cause.Error()})
	case errors.As(err, &remote):
		s.Findings = append(s.Findings, plan.InRemote(remote.unit, remote.stall.Findings)...)
	case s.Interrupted:
	case errors.As(err, &unmet):
		s.addUnmet(unmet)
		s.Findings = append(s.Findings, r.downWorkloads(ctx, stage)...)
	case errors.As(err, &rejected):
		s.addRejected(rejected, r.plan.Cascade)
		s.Findings = append(s.Findings, r.downWorkloads(ctx, stage)...)
	case errors.As(err, &refused):
		s.Findings = append(s.Findings, refused.refusals...)
	case errors.As(err, &changed):
		s.add(finding.Finding{
			ID: KeepsChanging, Object: changed.Object, Evidence: []string{"Last seen: " + changed.Error()},
			Summary: "The cluster kept changing under the plan", Fix: "Stop whatever makes or changes these objects",
		})
	case errors.As(err, &hook):
		s.addHook(hook)
	case errors.As(err, &silent):
		s.Stuck = append(s.Stuck, silent.owner.Ref)
		s.add(finding.Finding{
			ID: ManagerSilent, Object: silent.owner.Ref, Summary: silent.Error(),
			Fix: "Check that its " + silent.owner.Manager.Controller() + " runs; if it is in the middle of a long action, give a longer --timeout. If it is stopped, --assume-dead continues without it",
		})
	case errors.As(err, &unread):
		s.add(finding.Finding{ID: plan.NotConfirmed, Objects: unread.objects, Summary: "Objects of an ignored API cannot be confirmed gone, so the history stays"})
	case errors.Is(cause, context.DeadlineExceeded):
		s.add(finding.Finding{ID: StepFailed, Summary: "The time ran out", Evidence: []string{err.Error()}, Fix: "Give a longer --timeout"})
	default:
		s.add(finding.Finding{ID: StepFailed, Summary: err.Error()})
	}
}

func (s *Stall) add(f finding.Finding) {
	s.Findings = append(s.Findings, f)
}

// addUnmet makes one finding of all objects that are there for the same reason.
func (s *Stall) addUnmet(unmet *unmetError) {
	index := map[string]int{}
	for _, status := range unmet.statuses {
		f := finding.Finding{ID: NotGone, Summary: "Deleted and still there: " + status.Reason}
		switch {
		case status.Presence != wait.Present:
			f = finding.Finding{ID: plan.NotConfirmed, Summary: "Unknown, since it could not be read: " + status.Reason}
		case len(status.Finalizers) > 0:
			f.Summary = "Deleted, and held by the finalizer " + strings.Join(status.Finalizers, ", ")
		}
		if _, ok := index[f.Summary]; !ok {
			index[f.Summary] = len(s.Findings)
			s.add(f)
		}
		group := &s.Findings[index[f.Summary]]
		group.Objects, s.Stuck = append(group.Objects, cluster.RefOf(status.Object)), append(s.Stuck, cluster.RefOf(status.Object))
	}
}

func (s *Stall) addRejected(rejected *rejectedError, c *cascade.Cascade) {
	f := finding.Finding{ID: DeleteRejected, Objects: rejected.objects, Summary: "The server refused to delete " + finding.Count(len(rejected.objects), "object")}
	if c.Kinds[rejected.objects[0].GroupKind()] != nil {
		f.Summary += " (" + instancesFailed + ")"
	}
	for _, err := range rejected.errs[:min(len(rejected.errs), 3)] {
		f.Evidence = append(f.Evidence, err.Error())
	}
	s.add(f)
	s.Stuck = append(s.Stuck, rejected.objects...)
	if rejected.unmet != nil {
		s.addUnmet(rejected.unmet)
	}
}

func (s *Stall) addHook(stopped *hooks.Error) {
	f := finding.Finding{
		ID: HookStopped, Object: stopped.Hook.Ref, Summary: fmt.Sprintf("The hook %s did not finish", stopped.Hook.Ref),
		Evidence: append([]string{stopped.Err.Error()}, stopped.Exits...), Log: stopped.Log,
		Fix: "Remove the cause and run this again, or skip hooks with --no-hooks",
	}
	if stopped.Failed {
		f.Summary = fmt.Sprintf("The hook %s failed", stopped.Hook.Ref)
		f.Caution = "Some hooks fail on purpose, to guard data. Find out why before you skip it."
	}
	switch {
	case stopped.Live.UID == "" && len(stopped.Exits) > 0:
		f.Evidence = append(f.Evidence, "Its policy has deleted it, with its log. The end of a log is shown on a terminal only.")
	case stopped.Live.UID == "" || !stopped.Hook.Runs():
	case len(stopped.Exits) > 0:
		f.Command = advice.Logs(stopped.Hook.Ref, "")
	default:
		s.Unfinished = append(s.Unfinished, stopped.Hook.Ref)
	}
	s.add(f)
}

func unverified(err error) []object.Ref {
	var unread *unverifiedError
	if errors.As(err, &unread) {
		return unread.objects
	}
	var unmet *unmetError
	var found []object.Ref
	if errors.As(err, &unmet) {
		for _, status := range unmet.statuses {
			if status.Presence == wait.Unknown {
				found = append(found, cluster.RefOf(status.Object))
			}
		}
	}
	return found
}

// readiness is the part of a Deployment, StatefulSet or DaemonSet that says whether any of its Pods is ready.
type readiness struct {
	Status struct {
		ReadyReplicas int `json:"readyReplicas"`
		NumberReady   int `json:"numberReady"`
		Desired       int `json:"desiredNumberScheduled"`
	} `json:"status"`
}

// downWorkloads names the target's workloads that were left standing to finish a stage, and cannot.
func (r *run) downWorkloads(ctx context.Context, stage plan.Stage) []finding.Finding {
	const most = 20
	if stage != plan.StageCustom {
		return nil
	}
	workloads := slices.DeleteFunc(r.plan.OfKind(object.Deployment, object.StatefulSet, object.DaemonSet), func(item *cascade.Item) bool {
		return item.Parent != nil || r.isGone(item.UID)
	})
	var findings []finding.Finding
	for _, item := range workloads[:min(len(workloads), most)] {
		live, err := cluster.Get[readiness](ctx, r.client, item.Ref)
		if err != nil && !errors.Is(err, cluster.ErrAbsent) || live.Status.ReadyReplicas+live.Status.NumberReady > 0 ||
			err == nil && item.Is(object.DaemonSet) && live.Status.Desired == 0 {
			continue
		}
		f := finding.Finding{ID: WorkloadDown, Object: item.Ref, Summary: fmt.Sprintf("%s has no ready Pod; if it is the operator, nothing can finish these", item.Ref)}
		if r.hooksRan.Load() || item.Unit != nil && item.Unit.Progress.RanPreDelete {
			f.Evidence = []string{"Pre-delete hooks ran before this stage, and may have stopped it."}
		}
		findings = append(findings, f)
	}
	return findings
}
