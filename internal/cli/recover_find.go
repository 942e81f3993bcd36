package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/release"
)

// findNamed returns a job for each release that the targets name, once.
func (r *recoverRun) findNamed(ctx context.Context, refs []object.Ref) ([]*recoverJob, error) {
	for _, ref := range refs {
		if !ref.Is(object.Release) && !owners.Is(ref) {
			return nil, fmt.Errorf("%s cannot be recovered; name a release, a Flux helmrelease, a k3s helmchart, an Argo CD application, a pvc or a pv", ref)
		}
	}
	listing := owners.List(ctx, r.session.Client, "", r.session.namespace)
	var jobs []*recoverJob
	for _, ref := range refs {
		t := recovery.Find(listing, ref, r.session.driver)
		if owners.Is(ref) {
			owner, err := owners.Get(ctx, r.session.Client, ref)
			if errors.Is(err, cluster.ErrAbsent) {
				if err = r.missing(ctx, ref); err == nil {
					continue
				}
			}
			if err != nil {
				return nil, err
			}
			if t = recovery.OwnedBy(owner); !owner.Remote {
				t.Several = recovery.Find(listing, t.Release, t.Driver).Several
			}
		}
		t.Named = ref
		jobs = addRecoverJob(jobs, t)
	}
	r.surveyAgain(ctx, jobs)
	return jobs, nil
}

// missing returns the error for a target that does not exist, unless that is to be ignored.
func (r *recoverRun) missing(ctx context.Context, ref object.Ref) error {
	if !r.flags.ignoreNotFound {
		return r.session.notFound(ctx, ref)
	}
	r.notFound = append(r.notFound, ref)
	return nil
}

// scope is the namespace of --all, and is empty for all of them.
func (r *recoverRun) scope() string {
	if r.flags.allNamespaces {
		return ""
	}
	return r.session.namespace
}

// surveyAgain lets many jobs share the lists of their next look. If that fails, each makes its own.
func (r *recoverRun) surveyAgain(ctx context.Context, jobs []*recoverJob) {
	if len(jobs) < release.Many {
		return
	}
	survey, _ := recovery.NewSurvey(ctx, r.session.Client, r.session.driver, r.scope())
	for _, job := range jobs {
		if o := job.target.Owner; o == nil || !o.Remote {
			job.target.Survey = survey
		}
	}
}

// findAll returns a job for each release that is stored in the namespace, and for each owner there.
func (r *recoverRun) findAll(ctx context.Context) ([]*recoverJob, error) {
	namespace := r.scope()
	if namespace != "" {
		if _, err := r.session.GetMeta(ctx, object.NewRef(object.Namespace, "", namespace)); errors.Is(err, cluster.ErrAbsent) {
			// A misspelt namespace must not pass for one in which nothing is wedged.
			return nil, r.missing(ctx, object.NewRef(object.Namespace, "", namespace))
		}
	}
	survey, err := recovery.NewSurvey(ctx, r.session.Client, r.session.driver, namespace)
	if err != nil {
		return nil, err
	}
	listing := owners.List(ctx, r.session.Client, "", r.session.namespace)
	// A remote or Stalled owner shows in no record here. A lack of rights is noted with each plan that it bears on.
	if err := listing.Err(); !apierrors.IsForbidden(err) {
		r.unlisted = err
	}
	var jobs []*recoverJob
	seen := map[object.Ref]bool{}
	for _, indexed := range survey.Releases {
		if t := recovery.Find(listing, indexed.Ref(), r.session.driver); !seen[t.Release] {
			t.Survey = survey
			seen[t.Release], jobs = true, append(jobs, &recoverJob{target: t})
		}
	}
	for _, owner := range listing.Owners {
		switch {
		case namespace != "" && owner.Namespace != namespace:
		case owner.Remote:
			jobs = append(jobs, &recoverJob{target: recovery.OwnedBy(owner)})
		case !seen[owner.Release()]:
			seen[owner.Release()], jobs = true, append(jobs, &recoverJob{target: recovery.Find(listing, owner.Release(), owner.Driver)})
		}
	}
	return jobs, nil
}

func addRecoverJob(jobs []*recoverJob, t recovery.Target) []*recoverJob {
	ownerOf := func(t recovery.Target) object.Ref {
		if t.Owner == nil {
			return object.Ref{}
		}
		return t.Owner.Ref
	}
	if slices.ContainsFunc(jobs, func(j *recoverJob) bool { return j.target.Release == t.Release && ownerOf(j.target) == ownerOf(t) }) {
		return jobs
	}
	return append(jobs, &recoverJob{target: t})
}
