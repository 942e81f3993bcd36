package controller

import (
	"context"
	"errors"
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// removeStaleJob deletes an uninstall Job that an earlier owner left, before its manager can take it for the next uninstall.
func (r *reconciler) removeStaleJob(ctx context.Context, ref object.Ref) error {
	for _, m := range r.cache.byManager {
		if job, found := m.jobs.get(ref); found && !job.Terminating() {
			return r.removeIfStale(ctx, m.Manager, job)
		}
	}
	return nil
}

func (r *reconciler) removeIfStale(ctx context.Context, m manager.Manager, job *object.Meta) error {
	jobs := jobsOf(m)
	ownerRef, uninstalls := jobs.OwnerOf(*job)
	if !uninstalls {
		return nil
	}
	// A cached owner could be older than the Job, and would make this uninstall's own Job look stale.
	live, err := r.client.GetMeta(ctx, ownerRef)
	owner := &live
	if cluster.Absent(err) {
		owner, err = nil, nil
	}
	if err != nil || !jobs.Stale(*job, owner) || r.policyIn(job.Namespace, live).ignore {
		return err
	}
	switch err := r.client.Delete(ctx, *job); {
	case errors.Is(err, cluster.ErrAbsent), errors.Is(err, cluster.ErrChanged):
		return nil
	case err != nil:
		return err
	}
	r.metrics.staleJobs.Inc()
	r.say(ctx, *either(job, owner), reasonStaleJob, fmt.Sprintf("Removed %s, which %s would have mistaken for the next uninstall of %s", job.Ref, m, ownerRef))
	return nil
}
