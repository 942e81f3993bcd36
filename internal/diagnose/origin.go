package diagnose

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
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
	operators []workload
	grants    []grant
	err       error
}

// blueprint is what a record says of a release's operator.
type blueprint struct {
	policy    policy
	workloads []workload
	crds      []string
	subcharts bool
}

func (s *Facts) origin(kind cluster.Kind) origin {
	return snapshot.Derive(s.Snapshot, kind.GroupKind, func() origin {
		crd, err := s.detail(object.NewRef(object.CRD, "", kind.FullName()))
		if cluster.Absent(err) {
			return origin{}
		} else if err != nil {
			return origin{err: err}
		}
		if marks, ok := crd.Marks(); ok {
			release, err := s.releaseOf(marks)
			if err != nil || len(release.Records) == 0 {
				return origin{release: release.Ref(), uninstalled: err == nil, err: err}
			}
			return s.originIn(release, kind)
		}
		if slices.ContainsFunc(crd.writes, func(w write) bool { return w.manager == "helm" || w.manager == "helm-controller" }) {
			return s.searchOrigin(kind)
		}
		return origin{}
	})
}

// searchOrigin looks for the release that has a CRD in its crds/ folder or, since a subchart's are in no record, an
// operator for its kind.
func (s *Facts) searchOrigin(kind cluster.Kind) origin {
	releases, err := s.releases("", history.AnyDriver)
	if len(releases) > maxSearched {
		return origin{}
	}
	var found origin
	var umbrellas []object.Ref
	for _, release := range releases {
		o := s.originIn(release, kind)
		b, _ := s.blueprint(release)
		has := slices.Contains(b.crds, kind.FullName()) || slices.ContainsFunc(o.grants, func(g grant) bool { return g.specific })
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

func (s *Facts) originIn(release history.Release, kind cluster.Kind) origin {
	newest := release.Newest()
	b, err := s.blueprint(release)
	o := origin{
		release: release.Ref(), revision: newest.Revision, grants: b.policy.grants(kind), err: err,
		deployed: newest.Status() == history.Deployed, uninstalled: newest.Status() == history.Uninstalled,
	}
	for _, w := range b.workloads {
		if slices.ContainsFunc(o.grants, func(g grant) bool { return g.specific && g.isFor(w.account) }) {
			o.operators = append(o.operators, w)
		}
	}
	return o
}

func (s *Facts) blueprint(release history.Release) (blueprint, error) {
	ref := release.Newest().Ref
	b, err := snapshot.Ask(s.Snapshot, ref, func(ctx context.Context, c cluster.Reader) (blueprint, error) {
		record, err := history.Read(ctx, c, ref)
		if err != nil || record.Payload == nil {
			return blueprint{}, errors.Join(err, record.Unreadable)
		}
		return newBlueprint(s.APIs, record.Payload), nil
	})
	s.unseen(release.Ref().String(), err)
	return b, err
}

// newBlueprint takes what it can parse. What it misses can only make a verdict unknown.
func newBlueprint(apis *cluster.APIs, payload *history.Payload) blueprint {
	b := blueprint{subcharts: payload.Subcharts}
	var rbac []rbacObject
	entries, _ := history.ParseManifest(payload.Manifest)
	for _, entry := range entries {
		isRBAC := entry.Is(object.Role, object.ClusterRole, object.RoleBinding, object.ClusterRoleBinding)
		u := &unstructured.Unstructured{}
		if !isRBAC && !entry.Is(workloadKinds...) || u.UnmarshalJSON(entry.JSON) != nil {
			continue
		}
		ref, _ := entry.In(apis, payload.Namespace)
		u.SetNamespace(ref.Namespace)
		if isRBAC {
			o, _ := newRBACObject(u)
			rbac = append(rbac, o)
		} else if w, err := newWorkload(u); err == nil {
			b.workloads = append(b.workloads, w)
		}
	}
	aggregate(rbac)
	b.policy = newPolicy(rbac, nil)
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
func (s *Facts) neverMeantTo(w workload, kind cluster.Kind) bool {
	marks, marked := w.Marks()
	if !marked {
		return false
	}
	release, err := s.releaseOf(marks)
	if err != nil || len(release.Records) == 0 {
		return false
	}
	b, err := s.blueprint(release)
	// A role that the chart only refers to, such as cluster-admin, may have given it the right.
	ownRoles := len(b.policy.bindings) > 0 && !slices.ContainsFunc(b.policy.bindings, func(binding rbacObject) bool {
		_, ok := b.policy.roles[binding.roleRef()]
		return !ok
	})
	return err == nil && ownRoles && !slices.ContainsFunc(b.policy.grants(kind), func(g grant) bool { return g.isFor(w.account) })
}
