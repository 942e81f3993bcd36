package controllers

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// maxSearched bounds the releases that are read in search of a CRD that has no marks.
const maxSearched = 300

// origin is the release that a CRD came with, and the operator that it installed.
type origin struct {
	release  object.Ref
	revision int
	// deployed is whether the newest revision is, and uninstalled whether the release is no longer there.
	deployed, uninstalled bool
	// unclaimed is whether Helm made the CRD, without marks, and no release's chart has it.
	unclaimed bool
	// umbrellas are the releases that could have an unclaimed CRD all the same, in a subchart.
	umbrellas []object.Ref
	// operators are the workloads of its manifest that have the manifest's grants on the kind.
	operators []facts.Workload
	grants    []facts.Grant
	err       error
}

// blueprint is what a record says of a release's operator.
type blueprint struct {
	policy    facts.Policy
	workloads []facts.Workload
	crds      []string
	subcharts bool
}

func originOf(s *facts.Facts, kind cluster.Kind) origin {
	return snapshot.Derive(s.Snapshot, kind.GroupKind, func() origin {
		crd, err := s.DetailOf(object.NewRef(object.CRD, "", kind.FullName()))
		if cluster.Absent(err) {
			return origin{}
		} else if err != nil {
			return origin{err: err}
		}
		if marks, ok := crd.Marks(); ok {
			release, err := s.ReleaseOf(marks)
			if err != nil || len(release.Records) == 0 {
				return origin{release: release.Ref(), uninstalled: err == nil, err: err}
			}
			return originIn(s, release, kind)
		}
		// k3s's controller installs its own CRDs, under the same name as Flux's.
		flux := func(w facts.Write) bool {
			return w.Manager == "helm-controller" && kind.Group != object.HelmChart.Group
		}
		if slices.ContainsFunc(crd.Writes, func(w facts.Write) bool { return w.Manager == "helm" || flux(w) }) {
			return searchOrigin(s, kind)
		}
		return origin{}
	})
}

// searchOrigin looks for the release that has a CRD in its crds/ folder or, since a subchart's are in no record, an
// operator for its kind.
func searchOrigin(s *facts.Facts, kind cluster.Kind) origin {
	releases, err := s.Releases("", history.AnyDriver)
	if len(releases) > maxSearched {
		return origin{}
	}
	var found origin
	var umbrellas []object.Ref
	for _, release := range releases {
		o := originIn(s, release, kind)
		b, _ := blueprintOf(s, release)
		has := slices.Contains(b.crds, kind.FullName()) || slices.ContainsFunc(o.grants, func(g facts.Grant) bool { return g.Specific })
		if has && (found.release.Name == "" || found.uninstalled) {
			found = o
		}
		if b.subcharts && !o.uninstalled {
			umbrellas = append(umbrellas, release.Ref())
		}
		if !cluster.Absent(o.err) { // A record may be pruned or purged meanwhile.
			err = errors.Join(err, o.err)
		}
	}
	if found.err, found.unclaimed = err, err == nil && found.release.Name == ""; found.unclaimed {
		found.umbrellas = umbrellas
	}
	return found
}

func originIn(s *facts.Facts, release history.Release, kind cluster.Kind) origin {
	newest := release.Newest()
	b, err := blueprintOf(s, release)
	o := origin{
		release: release.Ref(), revision: newest.Revision, grants: b.policy.Grants(kind), err: err,
		deployed: newest.Status() == history.Deployed, uninstalled: newest.Ended(),
	}
	for _, w := range b.workloads {
		if slices.ContainsFunc(o.grants, func(g facts.Grant) bool { return g.Specific && g.IsFor(w.Account) }) {
			o.operators = append(o.operators, w)
		}
	}
	return o
}

func blueprintOf(s *facts.Facts, release history.Release) (blueprint, error) {
	ref := release.Newest().Ref
	b, err := snapshot.Ask(s.Snapshot, ref, func(ctx context.Context, c cluster.Reader) (blueprint, error) {
		record, err := history.Read(ctx, c, ref)
		if err != nil || record.Payload == nil {
			return blueprint{}, errors.Join(err, record.Unreadable)
		}
		return newBlueprint(s.APIs, record.Payload), nil
	})
	s.Unseen(release.Ref().String(), err)
	return b, err
}

// newBlueprint takes what it can parse. What it misses can only make a verdict unknown.
func newBlueprint(apis *cluster.APIs, payload *history.Payload) blueprint {
	b := blueprint{subcharts: payload.Subcharts}
	var rbac []facts.RBACObject
	entries, _ := history.ParseManifest(payload.Manifest)
	for _, entry := range entries {
		isRBAC := entry.Is(object.Role, object.ClusterRole, object.RoleBinding, object.ClusterRoleBinding)
		u := &unstructured.Unstructured{}
		if !isRBAC && !entry.Is(facts.WorkloadKinds...) || u.UnmarshalJSON(entry.JSON) != nil {
			continue
		}
		ref, _ := entry.In(apis, payload.Namespace)
		u.SetNamespace(ref.Namespace)
		if isRBAC {
			o, _ := facts.NewRBACObject(u)
			rbac = append(rbac, o)
		} else if w, err := facts.NewWorkload(u); err == nil {
			b.workloads = append(b.workloads, w)
		}
	}
	facts.Aggregate(rbac)
	b.policy = facts.NewPolicy(rbac, nil)
	for _, file := range payload.CRDFiles {
		crds, _ := history.ParseManifest(file)
		for _, crd := range crds {
			b.crds = append(b.crds, crd.Name)
		}
	}
	return b
}

// neverMeantTo reports whether a workload's own release gives it no right to edit a kind, and brings RBAC of its own.
// Such a workload only shares a name with that kind's controller.
func neverMeantTo(s *facts.Facts, w facts.Workload, kind cluster.Kind) bool {
	marks, marked := w.Marks()
	if !marked {
		return false
	}
	release, err := s.ReleaseOf(marks)
	if err != nil || len(release.Records) == 0 {
		return false
	}
	b, err := blueprintOf(s, release)
	// A role that the chart only refers to, such as cluster-admin, may have given it the right.
	ownRoles := len(b.policy.Bindings) > 0 && !slices.ContainsFunc(b.policy.Bindings, func(binding facts.RBACObject) bool {
		_, ok := b.policy.Roles[binding.RoleRef()]
		return !ok
	})
	return err == nil && ownRoles && !slices.ContainsFunc(b.policy.Grants(kind), func(g facts.Grant) bool { return g.IsFor(w.Account) })
}
