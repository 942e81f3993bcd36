package controller

import (
	"context"
	"errors"
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager/k3s"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// removeStaleJob deletes a delete Job that an earlier HelmChart left, before k3s can take it for the next uninstall.
func (r *reconciler) removeStaleJob(ctx context.Context, ref object.Ref) error {
	job, found := r.cache.k3sJobs.get(ref)
	if !found || job.Terminating() {
		return nil
	}
	chartRef, ok := k3s.ChartOfDeleteJob(*job)
	if !ok {
		return nil
	}
	// A cached chart could be older than the Job, and would make this uninstall's own Job look stale.
	live, err := r.client.GetMeta(ctx, chartRef)
	chart := &live
	if errors.Is(err, cluster.ErrAbsent) || errors.Is(err, cluster.ErrNotServed) {
		chart, err = nil, nil
	}
	if err != nil || !k3s.Stale(*job, chart) || r.policyIn(ref.Namespace, live).ignore {
		return err
	}
	switch err := r.client.Delete(ctx, *job); {
	case errors.Is(err, cluster.ErrAbsent), errors.Is(err, cluster.ErrChanged):
		return nil
	case err != nil:
		return err
	}
	r.metrics.staleJobs.Inc()
	r.say(ctx, *either(job, chart), reasonStaleJob, fmt.Sprintf("Removed %s, which k3s would have taken for the next uninstall of %s", ref, chartRef))
	return nil
}
