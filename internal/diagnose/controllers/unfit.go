package controllers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// RightsLost means that RBAC no longer lets a controller edit the kind that has its finalizer.
	RightsLost finding.ID = "rights-lost"
	// LeaseLapsed means that a controller's Pod is ready, and has stopped renewing its Lease.
	LeaseLapsed finding.ID = "lease-lapsed"
)

// lostRights finds that a controller may not edit the object. A fresh write shows that some other authorizer lets it.
func lostRights(s *facts.Facts, q inquiry, it suspect) []finding.Finding {
	if len(it.rights) > 0 || q.policyErr != nil || q.active {
		return nil
	}
	f := finding.Finding{
		ID: RightsLost, Object: it.Account, Summary: fmt.Sprintf("%s may not edit %s", it.Account, q.kind.FullName()),
		Fix: "Restore its role and binding, from wherever the controller was installed.",
	}
	if q.namespaceTerminating(s) && it.Namespace != q.namespace {
		f.Evidence = []string{fmt.Sprintf("namespace %s is being deleted, so no RoleBinding can be made in it", q.namespace)}
		f.Fix, f.Command = "Give it the rights from outside that namespace:", advice.Grant(it.Account, q.kind.FullName(), clusterRoleOf(s, q, it))
		return []finding.Finding{f}
	}
	var missing []object.Ref
	for _, g := range facts.Where(q.origin.grants, func(g facts.Grant) bool { return g.IsFor(it.Account) }) {
		missing = append(missing, facts.Where([]object.Ref{g.Binding, g.Role}, s.Absent)...)
	}
	if len(missing) == 0 {
		return []finding.Finding{f}
	}
	release := q.origin.release
	f.Object, f.Evidence = missing[0], []string{fmt.Sprintf("%s, of %s, no longer exists", facts.SomeRefs(missing), release)}
	// Behind a manager's back, or in the middle of an uninstall, a rollback would do harm.
	listing, err := s.OwnerListing("")
	// It would also fail halfway if one of the release's namespaces takes no new objects.
	if _, managed, several := listing.Of(release); !q.namespaceTerminating(s) && err == nil && several == nil && !managed && q.origin.deployed {
		f.Fix = "Apply the release's current revision again:"
		f.Command = advice.Reapply(release, q.origin.revision)
	}
	return []finding.Finding{f}
}

// clusterRoleOf returns a ClusterRole that was written for the kind and that the controller has, or had by its own release.
// A record can name any role, so there the live role has to agree.
func clusterRoleOf(s *facts.Facts, q inquiry, it suspect) string {
	for i, g := range slices.Concat(q.grants, q.origin.grants) {
		if !g.IsFor(it.Account) || !g.Specific || !g.Role.Is(object.ClusterRole) {
			continue
		}
		role, err := s.TryMeta(g.Role)
		if err == nil && (i < len(q.grants) || role.MarkedBy(object.Marks{Name: q.origin.release.Name, Namespace: q.origin.release.Namespace})) {
			return role.Name
		}
	}
	return ""
}

// lapsedLease finds a leader that hangs: it still runs, and nobody has taken its Lease over.
func lapsedLease(s *facts.Facts, q inquiry, it suspect) []finding.Finding {
	if len(it.leases) == 0 || it.Ready == 0 || q.active || slices.ContainsFunc(it.leases, s.Live) {
		return nil
	}
	for _, l := range it.leases {
		if !slices.ContainsFunc(s.PodsOf(it.Workload), func(p facts.Pod) bool { return strings.HasPrefix(l.Holder, p.Name) }) {
			continue
		}
		f := finding.Finding{
			ID: LeaseLapsed, Object: l.Ref, Summary: fmt.Sprintf("%s has not renewed %s for %s", it.Ref, l.Ref, s.Age(l.Renewed)),
			Fix: "Restart it.",
		}
		if !it.Is(object.Pod) {
			f.Fix, f.Command = "Restart it:", advice.Restart(it.Ref)
		}
		return []finding.Finding{f}
	}
	return nil
}
