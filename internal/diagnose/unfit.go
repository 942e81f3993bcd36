package diagnose

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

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
func (s *Facts) lostRights(q inquiry, it suspect) []finding.Finding {
	if len(it.rights) > 0 || q.policyErr != nil || q.active {
		return nil
	}
	f := finding.Finding{
		ID: RightsLost, Object: it.account, Summary: fmt.Sprintf("%s may not edit %s", it.account, q.kind.FullName()),
		Fix: "Restore its role and binding, from wherever the controller was installed.",
	}
	var missing []object.Ref
	for _, g := range where(q.origin.grants, func(g grant) bool { return g.isFor(it.account) }) {
		missing = append(missing, where([]object.Ref{g.binding, g.role}, s.absent)...)
	}
	if len(missing) == 0 {
		return []finding.Finding{f}
	}
	release := q.origin.release
	f.Object, f.Evidence = missing[0], []string{fmt.Sprintf("%s, of %s, no longer exists", someRefs(missing), release)}
	// Behind a manager's back, or in the middle of an uninstall, a rollback would do harm.
	listing, err := s.owners("")
	if _, managed, several := listing.Of(release); err == nil && several == nil && !managed && q.origin.deployed {
		f.Fix = "Apply the release's current revision again:"
		f.Command = finding.Command{"helm", "rollback", release.Name, strconv.Itoa(q.origin.revision), "--no-hooks", "-n", release.Namespace}
		f.Caution = "That applies its whole manifest with your rights, and undoes changes made by hand. helm get manifest shows it."
	}
	return []finding.Finding{f}
}

// lapsedLease finds a leader that hangs: it still runs, and nobody has taken its Lease over.
func (s *Facts) lapsedLease(q inquiry, it suspect) []finding.Finding {
	if len(it.leases) == 0 || it.ready == 0 || q.active || slices.ContainsFunc(it.leases, s.live) {
		return nil
	}
	for _, l := range it.leases {
		if !slices.ContainsFunc(s.podsOf(it.workload), func(p pod) bool { return strings.HasPrefix(l.holder, p.Name) }) {
			continue
		}
		f := finding.Finding{
			ID: LeaseLapsed, Object: l.Ref, Summary: fmt.Sprintf("%s has not renewed %s for %s", it.Ref, l.Ref, s.age(l.renewed)),
			Fix: "Restart it.",
		}
		if !it.Is(object.Pod) {
			f.Fix, f.Command = "Restart it:", finding.Kubectl("rollout restart", it.Ref)
		}
		return []finding.Finding{f}
	}
	return nil
}
