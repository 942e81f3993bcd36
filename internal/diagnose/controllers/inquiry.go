package controllers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// inquiry is all the evidence on one finalizer's controller.
type inquiry struct {
	clues
	kind cluster.Kind
	view view
	// grants are the rights to edit the kind in any namespace. They are all there are if policyErr is nil.
	grants    []facts.Grant
	policyErr error
	workloads []facts.Workload
	leases    []facts.Lease
	origin    origin
	// err is why some of the evidence is missing.
	err error
}

// view is equal for inquiries that have the same grants and Leases. It has a namespace only if those could not be read
// everywhere, so that one finalizer in a thousand namespaces is worked out once.
type view struct {
	kind      schema.GroupKind
	namespace string
}

// holdings are the grants and Leases of one workload.
type holdings struct {
	grants []facts.Grant
	leases []facts.Lease
}

func holdingsOf(s *facts.Facts, q inquiry, w facts.Workload) holdings {
	type key struct {
		view
		workload object.Ref
	}
	return snapshot.Derive(s.Snapshot, key{q.view, w.Ref}, func() holdings {
		return holdings{facts.Where(q.grants, func(g facts.Grant) bool { return g.IsFor(w.Account) }), facts.Where(q.leases, func(l facts.Lease) bool { return l.HeldBy(w) })}
	})
}

func inquire(s *facts.Facts, c clues) inquiry {
	q := inquiry{clues: c}
	var kindErr, workloadsErr, leasesErr error
	q.kind, kindErr = s.APIs.Kind(c.kind)
	p := s.PolicyOf(c.namespace)
	q.workloads, workloadsErr = s.Workloads(c.namespace)
	q.leases, leasesErr = facts.Everywhere(s, object.Lease, c.namespace, facts.NewLease)
	if q.view.kind = c.kind; p.Err != nil || leasesErr != nil {
		q.view.namespace = c.namespace
	}
	q.grants, q.policyErr = snapshot.Derive(s.Snapshot, q.view, func() []facts.Grant { return p.Grants(q.kind) }), p.Err
	if c.own {
		q.origin = originOf(s, q.kind)
	}
	q.err = errors.Join(kindErr, p.Err, workloadsErr, leasesErr, q.origin.err)
	if workloadsErr != nil {
		return q
	}
	// An account with the right and no workload may still have a Pod: a Job's, a bare one, or one that is stopping.
	var searched []object.Ref
	for _, g := range q.reaching() {
		account, ok := g.Account()
		if !ok || slices.Contains(searched, account) || slices.ContainsFunc(q.workloads, func(w facts.Workload) bool { return w.Account == account }) {
			continue
		}
		searched = append(searched, account)
		pods, err := s.PodsAsWorkloads(cluster.Query{Kind: object.Pod, Namespace: account.Namespace, Fields: "spec.serviceAccountName=" + account.Name})
		q.workloads, q.err = append(q.workloads, pods...), errors.Join(q.err, err)
	}
	return q
}

// reaching returns the grants that hold where the object is.
func (q inquiry) reaching() []facts.Grant {
	return facts.Where(q.grants, func(g facts.Grant) bool { return g.Reaches(q.namespace) })
}

// suspect is a workload, with what ties it to the finalizer.
type suspect struct {
	facts.Workload
	// rights are its grants that reach the object.
	rights []facts.Grant
	leases []facts.Lease
	weight int
	ties   []string
}

// What a tie weighs. A workload needs a likely one to count at all.
const (
	slight  = 1
	likely  = 3
	certain = 12
	// rightful outranks all else: what may not edit the object serves it only if nothing else can.
	rightful = 100
)

// prime returns the workloads that the evidence fits best, if it fits any.
func prime(s *facts.Facts, q inquiry) []suspect {
	var best []suspect
	for _, w := range q.workloads {
		switch suspect := weigh(s, q, w); {
		case suspect.weight == 0:
		case len(best) == 0 || suspect.weight > best[0].weight:
			best = append(best[:0], suspect)
		case suspect.weight == best[0].weight:
			best = append(best, suspect)
		}
	}
	return best
}

func weigh(s *facts.Facts, q inquiry, w facts.Workload) suspect {
	held := holdingsOf(s, q, w)
	all := held.grants
	it := suspect{Workload: w, rights: facts.Where(all, func(g facts.Grant) bool { return g.Reaches(q.namespace) }), leases: held.leases}
	if len(all) > 0 && len(it.rights) == 0 && !lostWithNamespace(s, q, w, all) {
		return it // It is another namespace's copy of the operator.
	}
	tie := func(weight int, format string, args ...any) {
		it.weight, it.ties = it.weight+weight, append(it.ties, fmt.Sprintf(format, args...))
	}
	if q.telling() && w.IsCalled(q.setter) {
		tie(certain, "its workload, image or command has that name")
	}
	if i := slices.IndexFunc(it.leases, q.isItsLease); i >= 0 && (q.telling() || q.driver != "") {
		tie(certain, "its Pod holds that controller's %s", it.leases[i].Ref)
	} else if i >= 0 {
		it.weight += slight
	}
	if it.weight < certain && (q.driver != "" || namesake(s, q) || q.writesAsAnother(it.leases)) {
		it.weight = 0
		return it
	}
	q.weighRights(it, tie)
	if len(all) > 0 && len(it.rights) == 0 && q.own {
		tie(likely, "its account may edit %s in other namespaces", q.kind.FullName())
	}
	if it.weight < likely || len(all) == 0 && q.policyErr == nil && neverMeantTo(s, w, q.kind) {
		it.weight = 0
		return it
	}
	if slices.ContainsFunc(it.rights, func(g facts.Grant) bool { return g.Specific && g.Status }) {
		it.weight += slight
	}
	if len(it.rights) > 0 {
		it.weight += rightful
	}
	return it
}

// lostWithNamespace reports whether a workload serves other namespaces than its own, and the object's is being deleted.
// Its binding there is then deleted too, before the object is.
func lostWithNamespace(s *facts.Facts, q inquiry, w facts.Workload, grants []facts.Grant) bool {
	shared := slices.ContainsFunc(slices.Concat(grants, q.origin.grants), func(g facts.Grant) bool {
		return g.IsFor(w.Account) && g.Specific && g.Binding.Namespace != "" && g.Binding.Namespace != w.Namespace
	})
	return shared && q.namespaceTerminating(s)
}

func (q inquiry) namespaceTerminating(s *facts.Facts) bool {
	if q.namespace == "" {
		return false
	}
	namespace, err := s.TryMeta(facts.NamespaceRef(q.namespace))
	return err == nil && namespace.Terminating()
}

func (q inquiry) weighRights(it suspect, tie func(weight int, format string, args ...any)) {
	for _, g := range it.rights {
		// A third party's finalizer on a kind that many may edit is tied by the API that the third party serves.
		servesDomain := slices.ContainsFunc(g.Groups, func(group string) bool { return SameDomain(q.finalizer, group) })
		if g.Specific && (q.own || servesDomain) {
			tie(likely, "%s lets its account edit %s", g.Binding, q.kind.FullName())
			break
		}
	}
	if slices.ContainsFunc(q.origin.operators, func(operator facts.Workload) bool { return operator.Ref == it.Ref }) {
		tie(likely, "it came with the CRD, in %s", q.origin.release)
	}
}

// isItsLease reports whether a Lease is one that the finalizer's controller writes.
func (c clues) isItsLease(l facts.Lease) bool {
	if c.driver != "" {
		// Every driver's sidecars write under the same names, and each names its Lease after the driver.
		return strings.HasSuffix(l.Name, strings.ReplaceAll(c.driver, ".", "-"))
	}
	return c.controllerName() != "" && slices.Contains(l.Managers, c.setter)
}

// isOfItsDomain reports whether a Lease is named for the domain of the finalizer, or of its kind. Scaffolds name them so.
func (c clues) isOfItsDomain(l facts.Lease) bool {
	prefix, _, _ := strings.Cut(c.finalizer, "/")
	names := []string{prefix}
	if c.own {
		names = append(names, c.kind.Group)
	}
	return slices.ContainsFunc(names, func(name string) bool {
		domain := object.ProjectDomain(name)
		return strings.Contains(domain, ".") && strings.Contains(strings.ReplaceAll(l.Name, "-", "."), strings.ReplaceAll(domain, "-", "."))
	})
}

// writesAsAnother reports whether a workload's own Leases show that it writes under a name of its own, which is not
// the controller's. That tells apart controllers that share one role, as Flux's do.
func (c clues) writesAsAnother(held []facts.Lease) bool {
	return c.controllerName() != "" && !slices.ContainsFunc(held, c.isItsLease) && slices.ContainsFunc(held, func(l facts.Lease) bool {
		return slices.ContainsFunc(l.Managers, func(manager string) bool {
			stem, _, _ := strings.Cut(manager, "-")
			return facts.Telling(manager) && !strings.HasPrefix(c.setter, stem) && !strings.Contains(manager, "leader")
		})
	})
}

// namesake reports whether the workload that goes by the controller's name is known, and confirmed removed.
func namesake(s *facts.Facts, q inquiry) bool {
	return q.telling() && slices.ContainsFunc(q.origin.operators, func(w facts.Workload) bool { return w.IsCalled(q.setter) && s.Absent(w.Ref) })
}
