package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/wait"
)

// waitedRelease is one release of a wait, with what has to be remembered once its records are purged.
type waitedRelease struct {
	object.Ref
	marks object.Marks
	// kept has the objects of every manifest seen so far, each with whether its newest manifest keeps it.
	kept       map[object.Ref]bool
	dependents map[object.Ref]wait.Object
	// recorded is whether any record was seen; incomplete, whether one could not be read.
	recorded, incomplete bool
}

func (w *waitRun) addReleaseName(ref object.Ref) {
	if !slices.ContainsFunc(w.releases, func(r *waitedRelease) bool { return r.Ref == ref }) {
		w.releases = append(w.releases, &waitedRelease{
			Ref: ref, marks: object.Marks{Name: ref.Name, Namespace: ref.Namespace},
			kept: map[object.Ref]bool{}, dependents: map[object.Ref]wait.Object{},
		})
	}
}

func (w *waitRun) gatherRelease(ctx context.Context, apis *cluster.APIs, r *waitedRelease, set *waitSet) error {
	release, err := history.Load(ctx, w.Client, w.driver, r.Namespace, r.Name)
	if err != nil {
		return err
	}
	own := releaseStatus(w.condition, release)
	if !own.Met && !own.Failed {
		set.changing = append(set.changing, release.Newest())
	}
	if len(release.Records) > 0 {
		r.recorded, r.marks = true, release.Marks()
	}
	switch {
	case w.condition == wait.Deleted:
		w.gatherRemains(ctx, apis, r, release, set)
	case !r.recorded:
		if w.fetchMarked(ctx, set.world, r.marks); len(set.world.MarkedBy(r.marks)) == 0 {
			return w.notFound(ctx, r.Ref)
		}
		own.Reason += ", though objects still carry its marks"
	case len(release.Records) == 0 || release.Newest().Payload == nil || release.Newest().Status() == history.Uninstalled:
	case w.condition == wait.Hooks:
		err = gatherHooks(apis, release.Newest().Payload.Hooks, r.marks.Namespace, set)
	default:
		err = w.gatherManifest(ctx, apis, release, set)
	}
	if err != nil {
		own.Met, own.Failed, own.Reason = false, true, err.Error()
	}
	set.known = append(set.known, own)
	return nil
}

// releaseStatus judges a release by its newest record. While Helm is at work its objects can look ready, because
// they are still those of the revision before.
func releaseStatus(condition wait.Condition, release history.Release) wait.Status {
	own := wait.Status{Object: waitedByName(release.Ref()), Presence: wait.Present}
	if len(release.Records) == 0 {
		own.Presence, own.Reason = wait.Absent, "it has no records"
		own.Met, own.Failed = condition == wait.Deleted, condition != wait.Deleted
		return own
	}
	newest := release.Newest()
	own.Reason = fmt.Sprintf("revision %d is %s", newest.Revision, newest.Status())
	switch {
	case condition == wait.Deleted:
		own.Met, own.Finalizers = newest.Status() == history.Uninstalled, newest.Finalizers
	case newest.Payload == nil:
		own.Failed, own.Reason = true, fmt.Sprintf("the record of revision %d cannot be read", newest.Revision)
	case newest.Status() == history.Deployed:
		own.Met = true
	case condition == wait.Hooks && newest.Status() == history.Uninstalling:
	default:
		own.Failed = !newest.Status().Pending()
	}
	return own
}

func (w *waitRun) gatherManifest(ctx context.Context, apis *cluster.APIs, release history.Release, set *waitSet) error {
	entries, err := history.ParseManifest(release.Newest().Payload.Manifest)
	for _, entry := range entries {
		ref, _ := entry.In(apis, release.Marks().Namespace) // A kind that is not served is the waiter's to judge.
		switch {
		case ref.Name == "":
			set.blind = append(set.blind, fmt.Sprintf("a %s of %s has a generated name", ref.Kind, release.Ref()))
		case release.Newest().Status().Pending() || !w.jobExpired(ctx, entry, ref):
			set.add(waitedByName(ref))
		case w.condition == wait.Jobs:
			set.known = append(set.known, wait.Status{
				Object: waitedByName(ref), Presence: wait.Absent, Failed: true,
				Reason: "it has a TTL and is gone, so its outcome is unknown",
			})
		default:
			set.skipped = append(set.skipped, ref.String()+" has a TTL and is gone")
		}
	}
	return err
}

// jobExpired reports whether the entry is a Job that removes itself and has gone, which no wait would bring back.
func (w *waitRun) jobExpired(ctx context.Context, entry history.Entry, ref object.Ref) bool {
	var job batchv1.Job
	if !ref.Is(object.Job) || json.Unmarshal(entry.JSON, &job) != nil || job.Spec.TTLSecondsAfterFinished == nil {
		return false
	}
	_, err := w.GetMeta(ctx, ref)
	return errors.Is(err, cluster.ErrAbsent)
}

// gatherHooks adds the hooks that have begun. The record has the outcome of those that have ended, which Helm may
// have deleted since.
func gatherHooks(apis *cluster.APIs, hooks []history.Hook, namespace string, set *waitSet) error {
	for _, hook := range hooks {
		if hook.LastRun.Phase == "" {
			continue
		}
		entries, err := history.ParseManifest(hook.Manifest)
		if err != nil {
			return fmt.Errorf("hook %s: %w", hook.Name, err)
		}
		for _, entry := range entries {
			ref, _ := entry.In(apis, namespace)
			switch phase := hook.LastRun.Phase; {
			case phase == history.HookSucceeded || phase == history.HookFailed:
				set.known = append(set.known, wait.Status{
					Object: waitedByName(ref), Met: phase == history.HookSucceeded, Failed: phase == history.HookFailed,
					Reason: "Helm recorded the hook as " + phase,
				})
			case ref.Name != "":
				set.add(waitedByName(ref))
			}
		}
	}
	return nil
}
