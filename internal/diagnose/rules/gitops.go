package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

const (
	// OperationStuck means that a sync waits for something that does not end, or keeps failing.
	OperationStuck finding.ID = "operation-stuck"
	// AccountForbidden means that the account which a manager acts as may not delete what it has to.
	AccountForbidden finding.ID = "account-forbidden"
)

// appliedInventory returns the verdicts on what an owner has applied in this cluster.
func appliedInventory(s *facts.Facts, o manager.Owner) inventory.Inventory {
	return snapshot.Derive(s.Snapshot, o.Ref, func() inventory.Inventory {
		u, err := o.Manager.Unit(s.Snapshot, &o)
		if s.Unseen("the objects of "+o.String(), err); err != nil {
			return inventory.Inventory{}
		}
		found := inventory.Of(s.Snapshot, u, inventory.Operation{})
		for kind, err := range found.Blind {
			s.Unseen(fmt.Sprintf("%s of %s", strings.ToLower(kind.String()), o.Ref), err)
		}
		return found
	})
}

// ownMembers leaves out what Kubernetes deletes with another member.
func ownMembers(found inventory.Inventory) (members []*object.Meta) {
	for _, o := range found.With(inventory.Member) {
		if !o.Follows() && len(o.Owners) == 0 {
			members = append(members, o.Meta)
		}
	}
	return members
}

// explainApplying explains an owner that applies objects itself, and that nobody is deleting.
func explainApplying(s *facts.Facts, o manager.Owner) []finding.Finding {
	causes := slices.Concat(missingAccount(s, o), stoppedManager(s, o), operation(s, o))
	if o.Remote {
		s.NoteBlind("in another cluster", "the objects of "+o.String())
	} else if !o.Sync.Operation.Present && !s.Within[o.UID] {
		s.Within[o.UID] = true
		defer delete(s.Within, o.UID)
		causes = append(causes, unwell(s, ownMembers(appliedInventory(s, o)))...)
	}
	f, failing := ownerFailure(s, o)
	if !failing {
		return append(causes, expiredHold(s, o)...)
	}
	f.Causes = slices.Concat(causes, unreadyDependencies(s, o))
	return append([]finding.Finding{f}, expiredHold(s, o)...)
}

// unwell explains those of some objects that are being deleted, or are not ready.
func unwell(s *facts.Facts, objects []*object.Meta) []finding.Finding {
	var refs []object.Ref
	for _, m := range facts.Where(objects, func(m *object.Meta) bool { return !m.Terminating() }) {
		refs = append(refs, m.Ref)
	}
	findings := deletions(s, s.Detailed(facts.Where(objects, (*object.Meta).Terminating)), place{})
	return fold(append(findings, allUnready(s, refs)...))
}

func allUnready(s *facts.Facts, refs []object.Ref) (findings []finding.Finding) {
	found, _ := s.DetailsOf(refs)
	for _, ref := range refs {
		if d, ok := found[ref]; ok {
			findings = append(findings, unready(s, d)...)
		}
	}
	return findings
}

// operation explains a sync that has not ended.
func operation(s *facts.Facts, o manager.Owner) []finding.Finding {
	op := o.Sync.Operation
	if !op.Present {
		return nil
	}
	since := cmp.Or(op.Since, o.Written)
	f := finding.Finding{ID: OperationStuck, Object: o.Ref, Summary: fmt.Sprintf("%s has had an operation running for %s", o.Ref, s.Age(since))}
	for _, hook := range op.Hooks {
		f.Evidence = append(f.Evidence, "it waits for the hook "+hook.String())
	}
	if len(op.Awaited) > 0 {
		f.Evidence = append(f.Evidence, "it waits for "+facts.SomeRefs(op.Awaited))
	}
	if op.Retries > 0 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("it has failed %s, and is tried again", finding.Count(int(op.Retries), "time")))
	}
	if !o.Remote {
		f.Causes = allUnready(s, slices.Concat(op.Hooks, op.Awaited))
	}
	switch {
	case o.Terminating():
		f.Summary += ", and " + o.Manager.String() + " deletes nothing before it ends"
	case AllSlow(f.Causes) && op.Retries == 0:
		f.ID = InProgress
	default:
		f.Fix, f.Command = "No newer commit is synced before it ends. To end it:", advice.Recover(o.Ref)
	}
	return []finding.Finding{f}
}

// terminatingApplier finds what keeps a manager from finishing with a deleted owner that applies objects itself.
func terminatingApplier(s *facts.Facts, o manager.Owner) []finding.Finding {
	var causes []finding.Finding
	if o.Finalizer {
		causes = slices.Concat(o.GitOps().Obstacles(s.Snapshot, o), operation(s, o))
		if o.Suspended && o.Manager.Suspension().Path == nil {
			causes = append(causes, finding.Finding{
				ID: manager.OwnerSuspended, Object: o.Ref, Summary: fmt.Sprintf("%s is told to skip %s", o.Manager, o.Ref), Fix: "Find out why before you resume it.",
			})
		}
		if f, failing := ownerFailure(s, o); failing && len(causes) == 0 && f.ID != InProgress && !o.Ready.Since.Before(o.Deleted) {
			causes = append(causes, f)
		}
	}
	if o.Remote {
		return append(causes, remoteApplied(s, o)...)
	}
	return append(causes, leftToDelete(s, o)...)
}

// leftToDelete explains the objects and the delete hooks of a deleted owner, given that they are in this snapshot's cluster.
func leftToDelete(s *facts.Facts, o manager.Owner) []finding.Finding {
	found := appliedInventory(s, o)
	members := ownMembers(found)
	causes := deletions(s, s.Detailed(facts.Where(members, (*object.Meta).Terminating)), place{})
	for _, hook := range found.With(inventory.Kept) {
		if event := o.GitOps().DeleteHook(hook.Meta); slices.Contains(o.Sync.Running, event) && hook.Is(object.Job, object.Pod) {
			if unfinished := allUnready(s, []object.Ref{hook.Ref}); len(unfinished) > 0 {
				causes = append(causes, finding.Finding{
					ID: HookStuck, Object: hook.Ref, Summary: fmt.Sprintf("The %s hook %s has not succeeded", event, hook.Ref),
					Fix: "Its log says what it does:", Command: advice.Logs(hook.Ref, ""), Causes: unfinished,
				})
			}
		}
	}
	if standing := facts.Where(members, func(m *object.Meta) bool { return !m.Terminating() }); o.Cascading() && len(standing) > 0 {
		causes = append(causes, forbiddenAccount(s, o, standing)...)
		if len(causes) == 0 && s.Overdue(o.Deleted) {
			causes = deletions(s, s.Detailed(standing), place{path: []types.UID{o.UID}})
		}
	}
	return causes
}

// forbiddenAccount goes by RBAC, since the manager says nothing of it in the owner's status.
func forbiddenAccount(s *facts.Facts, o manager.Owner, objects []*object.Meta) []finding.Finding {
	if o.ServiceAccount == "" {
		return nil
	}
	account, policy := object.NewRef(object.ServiceAccount, o.Namespace, o.ServiceAccount), s.PolicyOf(o.Namespace)
	f := finding.Finding{
		ID: AccountForbidden, Object: account, Fix: "Restore its bindings.",
		Summary: fmt.Sprintf("%s acts for %s as %s, which no role allows to delete these", o.Manager, o.Ref, account),
	}
	for _, group := range facts.GroupBy(objects, func(m *object.Meta) snapshot.Scope { return snapshot.ScopeOf(m.Ref) }) {
		kind, err := s.APIs.Kind(group[0].GroupKind())
		if err == nil && policy.Err == nil && !policy.Allows(account, "delete", kind, group[0].Namespace) {
			for _, m := range group {
				f.Objects = append(f.Objects, m.Ref)
			}
		}
	}
	if len(f.Objects) == 0 {
		return nil
	}
	return []finding.Finding{f}
}

func remoteApplied(s *facts.Facts, o manager.Owner) []finding.Finding {
	findings := inRemote(s, o, func(there *facts.Facts) []finding.Finding { return leftToDelete(there, o) })
	for i, f := range findings {
		if f.ID == plan.RemoteUnverified {
			findings[i].Summary = fmt.Sprintf("The cluster of %s cannot be read from here, so its objects are unverified, not gone", o.Ref)
			findings[i].Fix, findings[i].Caution = "Run unmoor against that cluster, or repair the connection to it.", ""
		}
	}
	return findings
}

// cascadingOwner returns the deleted owner, of some objects or among them, whose manager is waiting to delete the rest.
func cascadingOwner(s *facts.Facts, group []facts.Detail) (manager.Owner, bool) {
	for _, d := range group {
		if owners.GitOpsOf(d.Ref) != nil {
			if o, err := readOwner(s, d.Ref); err == nil && o.Cascading() {
				return o, true
			}
		}
		for _, by := range owners.Those[manager.GitOps]() {
			if by.MarkedFor(s.Snapshot, &d.Meta).Name == "" {
				continue
			}
			for _, a := range owners.Appliers(s.Snapshot, &d.Meta) {
				if a.Marked && a.Owner != nil && a.Owner.Cascading() {
					return *a.Owner, true
				}
			}
		}
	}
	return manager.Owner{}, false
}

// withoutSettingOff takes every fix out of a finding about a deletion that a manager is waiting behind. Any of them
// would let it delete the rest, data too. A teardown protects that first.
func withoutSettingOff(f *finding.Finding, o manager.Owner) {
	if o.Remote {
		f.Caution = fmt.Sprintf("When the cause is fixed, %s deletes all that is left of %s in that cluster, data too.", o.Manager, o.Ref)
	} else {
		f.Fix, f.Command = "Finish the deletion in a safe order:", advice.Delete(o.Ref)
		f.Caution = fmt.Sprintf("Do not fix the cause first: %s would then delete all that is left of %s, data too.", o.Manager, o.Ref)
	}
	finding.Walk(f.Causes, func(cause *finding.Finding) {
		if !cause.Command.Looks() && (!o.Remote || !cause.Command.IsZero()) {
			cause.Fix, cause.Command, cause.Caution = "", advice.Command{}, ""
		}
	})
}

// scanApplying finds the holds that have expired, and the operations that do not end.
func scanApplying(s *facts.Facts, namespace string, in facts.Contents, aged func(time.Time) bool) (findings []finding.Finding) {
	if !slices.ContainsFunc(in.Objects, func(m *object.Meta) bool { return owners.GitOpsOf(m.Ref) != nil }) {
		return nil
	}
	listing := owners.GitOpsListing(s.Snapshot)
	all := facts.Where(listing.Owners, func(o manager.Owner) bool { return namespace == "" || o.Namespace == namespace })
	for _, unseen := range listing.Unseen {
		for _, m := range facts.Where(in.Objects, func(m *object.Meta) bool { return m.Is(unseen.Kind) }) {
			if o, err := readOwner(s, m.Ref); err == nil {
				all = append(all, o)
			}
		}
	}
	for _, o := range facts.Where(all, func(o manager.Owner) bool { return !o.Terminating() }) {
		if findings = append(findings, expiredHold(s, o)...); o.Sync.Operation.CanEnd && aged(o.Sync.Operation.Since) {
			findings = append(findings, operation(s, o)...)
		}
	}
	return findings
}
