package diagnose

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// inquiry is all the evidence on one finalizer's controller.
type inquiry struct {
	clues
	kind cluster.Kind
	view view
	// grants are the rights to edit the kind in any namespace. They are all there are if policyErr is nil.
	grants    []grant
	policyErr error
	workloads []workload
	leases    []lease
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
	grants []grant
	leases []lease
}

func (s *Facts) holdings(q inquiry, w workload) holdings {
	type key struct {
		view
		workload object.Ref
	}
	return snapshot.Derive(s.Snapshot, key{q.view, w.Ref}, func() holdings {
		return holdings{where(q.grants, func(g grant) bool { return g.isFor(w.account) }), where(q.leases, func(l lease) bool { return l.heldBy(w) })}
	})
}

func (s *Facts) inquire(c clues) inquiry {
	q := inquiry{clues: c}
	var kindErr, workloadsErr, leasesErr error
	q.kind, kindErr = s.APIs.Kind(c.kind)
	p := s.policy(c.namespace)
	q.workloads, workloadsErr = s.workloads(c.namespace)
	q.leases, leasesErr = everywhere(s, object.Lease, c.namespace, newLease)
	if q.view.kind = c.kind; p.err != nil || leasesErr != nil {
		q.view.namespace = c.namespace
	}
	q.grants, q.policyErr = snapshot.Derive(s.Snapshot, q.view, func() []grant { return p.grants(q.kind) }), p.err
	if c.own {
		q.origin = s.origin(q.kind)
	}
	q.err = errors.Join(kindErr, p.err, workloadsErr, leasesErr, q.origin.err)
	if workloadsErr != nil {
		return q
	}
	// An account with the right and no workload may still have a Pod: a Job's, a bare one, or one that is stopping.
	var searched []object.Ref
	for _, g := range q.reaching() {
		account, ok := g.account()
		if !ok || slices.Contains(searched, account) || slices.ContainsFunc(q.workloads, func(w workload) bool { return w.account == account }) {
			continue
		}
		searched = append(searched, account)
		pods, err := s.podsAsWorkloads(cluster.Query{Kind: object.Pod, Namespace: account.Namespace, Fields: "spec.serviceAccountName=" + account.Name})
		q.workloads, q.err = append(q.workloads, pods...), errors.Join(q.err, err)
	}
	return q
}

// reaching returns the grants that hold where the object is.
func (q inquiry) reaching() []grant {
	return where(q.grants, func(g grant) bool { return g.reaches(q.namespace) })
}

// suspect is a workload, with what ties it to the finalizer.
type suspect struct {
	workload
	// rights are its grants that reach the object.
	rights []grant
	leases []lease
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
func (s *Facts) prime(q inquiry) []suspect {
	var best []suspect
	for _, w := range q.workloads {
		switch suspect := s.weigh(q, w); {
		case suspect.weight == 0:
		case len(best) == 0 || suspect.weight > best[0].weight:
			best = append(best[:0], suspect)
		case suspect.weight == best[0].weight:
			best = append(best, suspect)
		}
	}
	return best
}

func (s *Facts) weigh(q inquiry, w workload) suspect {
	held := s.holdings(q, w)
	all := held.grants
	it := suspect{workload: w, rights: where(all, func(g grant) bool { return g.reaches(q.namespace) }), leases: held.leases}
	if len(all) > 0 && len(it.rights) == 0 {
		return it // It is another namespace's copy of the operator.
	}
	tie := func(weight int, format string, args ...any) {
		it.weight, it.ties = it.weight+weight, append(it.ties, fmt.Sprintf(format, args...))
	}
	if q.telling() && w.isCalled(q.setter) {
		tie(certain, "its workload, image or command goes by that name")
	}
	if i := slices.IndexFunc(it.leases, q.isItsLease); i >= 0 && (q.telling() || q.driver != "") {
		tie(certain, "its Pod holds that controller's %s", it.leases[i].Ref)
	} else if i >= 0 {
		it.weight += slight
	}
	if it.weight < certain && (q.driver != "" || s.namesake(q) || q.writesAsAnother(it.leases)) {
		it.weight = 0
		return it
	}
	q.weighRights(it, tie)
	if it.weight < likely || len(all) == 0 && q.policyErr == nil && s.neverMeantTo(w, q.kind) {
		it.weight = 0
		return it
	}
	if slices.ContainsFunc(it.rights, func(g grant) bool { return g.specific && g.status }) {
		it.weight += slight
	}
	if len(it.rights) > 0 {
		it.weight += rightful
	}
	return it
}

func (q inquiry) weighRights(it suspect, tie func(weight int, format string, args ...any)) {
	for _, g := range it.rights {
		// A third party's finalizer on a kind that many may edit is tied by the API that the third party serves.
		servesDomain := slices.ContainsFunc(g.groups, func(group string) bool { return sameDomain(q.finalizer, group) })
		if g.specific && (q.own || servesDomain) {
			tie(likely, "%s lets its account edit %s", g.binding, q.kind.FullName())
			break
		}
	}
	if slices.ContainsFunc(q.origin.operators, func(operator workload) bool { return operator.Ref == it.Ref }) {
		tie(likely, "it came with the CRD, in %s", q.origin.release)
	}
}

// isCalled reports whether a field manager is one of the workload's names, or one with a controller's name added.
func (w workload) isCalled(manager string) bool {
	return slices.ContainsFunc(w.names, func(name string) bool {
		return name == manager || telling(name) && strings.HasPrefix(manager, name+"-")
	})
}

// isItsLease reports whether a Lease is one that the finalizer's controller writes.
func (c clues) isItsLease(l lease) bool {
	if c.driver != "" {
		// Every driver's sidecars write under the same names, and each names its Lease after the driver.
		return strings.HasSuffix(l.Name, strings.ReplaceAll(c.driver, ".", "-"))
	}
	return c.controllerName() != "" && slices.Contains(l.managers, c.setter)
}

// writesAsAnother reports whether a workload's own Leases show that it writes under a name of its own, which is not
// the controller's. That tells apart controllers that share one role, as Flux's do.
func (c clues) writesAsAnother(held []lease) bool {
	return c.controllerName() != "" && !slices.ContainsFunc(held, c.isItsLease) && slices.ContainsFunc(held, func(l lease) bool {
		return slices.ContainsFunc(l.managers, func(manager string) bool {
			stem, _, _ := strings.Cut(manager, "-")
			return telling(manager) && !strings.HasPrefix(c.setter, stem) && !strings.Contains(manager, "leader")
		})
	})
}

// namesake reports whether the workload that goes by the controller's name is known, and confirmed removed.
func (s *Facts) namesake(q inquiry) bool {
	return q.telling() && slices.ContainsFunc(q.origin.operators, func(w workload) bool { return w.isCalled(q.setter) && s.absent(w.Ref) })
}
