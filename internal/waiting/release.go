package waiting

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/wait"
)

// waitedRelease is what has been learnt of a release during the wait.
type waitedRelease struct {
	object.Ref
	unit *manager.Unit
	// had are the objects that have been its members.
	had map[types.UID]*object.Meta
	// owner is as it was last seen, if the unit has its name. driver is set if an owner has told it.
	owner  *manager.Owner
	driver history.Driver
}

func (w *run) addReleaseName(ref object.Ref) *waitedRelease {
	i := slices.IndexFunc(w.releases, func(r *waitedRelease) bool { return r.Ref == ref })
	if i < 0 {
		i, w.releases = len(w.releases), append(w.releases, &waitedRelease{Ref: ref, had: map[types.UID]*object.Meta{}})
	}
	return w.releases[i]
}

// releaseView is one release at one moment.
type releaseView struct {
	history history.Release
	unit    *manager.Unit
	// left is taken only if the wait is for deletion, or the release has never had a record.
	left      inventory.Inventory
	namesakes []string
	// nested are the owners among the members of a unit that is no Helm release.
	nested []manager.Owner
	err    error
}

// gatherReleases reads all releases into one snapshot, so that each list is made once.
func (w *run) gatherReleases(ctx context.Context, apis *cluster.APIs, set *objectSet) error {
	s := snapshot.New(apis, w.client.Now())
	views, err := snapshot.Decide(ctx, w.client, s, func(s *snapshot.Snapshot) (views []releaseView) {
		var refs []object.Ref
		for _, r := range w.releases {
			if r.Is(object.Release) {
				refs = append(refs, r.Ref)
			}
		}
		if release.AwaitsIndex(s, refs) {
			return nil
		}
		for i := 0; i < len(w.releases); i++ { //nolint:intrange // The list grows while it is walked.
			if views = append(views, w.view(s, w.releases[i])); !s.Pending() {
				w.addNested(views[i].nested)
			}
		}
		return views
	})
	for i, r := range w.releases[:len(views)] {
		if err = cmp.Or(err, views[i].err); err == nil {
			err = w.gatherRelease(ctx, s, r, views[i], set)
		}
	}
	return err
}

func (w *run) operation(r *waitedRelease) inventory.Operation {
	op := inventory.Operation{Had: map[types.UID]bool{}, With: map[object.Ref]bool{}}
	for uid := range r.had {
		op.Had[uid] = true
	}
	for _, other := range w.releases {
		op.With[other.Ref] = !other.Is(object.Release)
	}
	return op
}

func (w *run) view(s *snapshot.Snapshot, r *waitedRelease) releaseView {
	if !r.Is(object.Release) {
		return w.viewApplied(s, r)
	}
	now, err := release.Read(s, r.Ref, cmp.Or(r.driver, w.Driver), nil)
	if err != nil {
		return releaseView{err: err}
	}
	v := releaseView{history: release.Records(now), unit: r.unitOf(now)}
	neverRecorded := !v.unit.Recorded && len(now.Records) == 0
	if w.Condition == wait.Deleted || neverRecorded {
		v.left = inventory.Of(s, v.unit, w.operation(r))
	}
	if w.Condition == wait.Deleted && neverRecorded {
		v.namesakes = namesakes(s, v.unit)
	}
	return v
}

func (w *run) gatherRelease(ctx context.Context, s *snapshot.Snapshot, r *waitedRelease, v releaseView, set *objectSet) (err error) {
	if !r.Is(object.Release) {
		gatherApplied(s, r, v, set)
		return nil
	}
	records := v.history
	own := releaseStatus(w.Condition, records)
	if r.unit = v.unit; !own.Met && !own.Failed {
		set.changing = append(set.changing, records.Newest())
	}
	switch {
	case w.Condition == wait.Deleted:
		gatherRemains(s, r, v.left, set)
		set.blind = append(set.blind, v.namesakes...)
	case v.left.Unit != nil:
		if len(v.unit.Marked(s)) == 0 {
			return &object.NotFoundError{Ref: r.Ref}
		}
		own.Reason += ", though objects still carry its marks"
	case len(records.Records) == 0 || records.Newest().Payload == nil || records.Newest().Ended():
	case w.Condition == wait.Hooks:
		err = gatherHooks(s.APIs, records.Newest().Payload.Hooks, v.unit.Marks.Namespace, set)
	default:
		err = w.gatherManifest(ctx, s.APIs, records, set)
	}
	if err != nil {
		own.Met, own.Failed, own.Reason = false, true, err.Error()
	}
	set.known = append(set.known, own)
	return nil
}

// releaseStatus judges a release by its newest record. While Helm is at work its objects can look ready, because
// they are still those of the revision before.
func releaseStatus(condition wait.Condition, records history.Release) wait.Status {
	own := wait.Status{Object: byName(records.Ref()), Presence: wait.Present}
	if len(records.Records) == 0 {
		own.Presence, own.Reason = wait.Absent, "it has no records"
		own.Met, own.Failed = condition == wait.Deleted, condition != wait.Deleted
		return own
	}
	newest := records.Newest()
	own.Reason = fmt.Sprintf("revision %d is %s", newest.Revision, newest.Status())
	if newest.AwaitsInstall() {
		own.Reason = fmt.Sprintf("revision %d was interrupted, and awaits the next install", newest.Revision)
	}
	switch {
	case condition == wait.Deleted:
		own.Met, own.Finalizers = newest.Ended(), newest.Finalizers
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

func (w *run) gatherManifest(ctx context.Context, apis *cluster.APIs, records history.Release, set *objectSet) error {
	entries, err := history.ParseManifest(records.Newest().Payload.Manifest)
	for _, entry := range entries {
		ref, _ := entry.In(apis, records.Marks().Namespace) // A kind that is not served is the waiter's to judge.
		switch {
		case ref.Name == "":
			set.blind = append(set.blind, fmt.Sprintf("a %s of %s has a generated name", ref.Kind, records.Ref()))
		case records.Newest().Status().Pending() || !w.jobExpired(ctx, entry, ref):
			set.add(byName(ref))
		case w.Condition == wait.Jobs:
			set.known = append(set.known, wait.Status{
				Object: byName(ref), Presence: wait.Absent, Failed: true,
				Reason: "it has a TTL and is gone, so its outcome is unknown",
			})
		default:
			set.skipped = append(set.skipped, ref.String()+" has a TTL and is gone")
		}
	}
	return err
}

// jobExpired reports whether the entry is a Job that removes itself and has gone, which no wait would bring back.
func (w *run) jobExpired(ctx context.Context, entry history.Entry, ref object.Ref) bool {
	var job batchv1.Job
	if !ref.Is(object.Job) || json.Unmarshal(entry.JSON, &job) != nil || job.Spec.TTLSecondsAfterFinished == nil {
		return false
	}
	_, err := w.client.GetMeta(ctx, ref)
	return errors.Is(err, cluster.ErrAbsent)
}

// gatherHooks adds the hooks that have begun. The record has the outcome of those that have ended, which Helm may
// have deleted since.
func gatherHooks(apis *cluster.APIs, hooks []history.Hook, namespace string, set *objectSet) error {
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
					Object: byName(ref), Met: phase == history.HookSucceeded, Failed: phase == history.HookFailed,
					Reason: "Helm recorded the hook as " + phase,
				})
			case ref.Name != "":
				set.add(byName(ref))
			}
		}
	}
	return nil
}
