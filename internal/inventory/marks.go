package inventory

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// judgeMarked gives a verdict on each object that carries the unit's marks and is in no record.
func (j *judge) judgeMarked() {
	// A workload beside which no record is left is the release itself, as a restore leaves it, whoever wrote its marks.
	restored := !j.u.Recorded && j.u.GitOps() == nil && slices.ContainsFunc(j.u.Marked(j.s), func(m *object.Meta) bool {
		return m.IsWorkload() && len(m.Owners) == 0 && m.Namespace == j.u.Marks.Namespace
	})
	for _, m := range j.u.Marked(j.s) {
		if _, judged := j.verdictOn(m.UID); judged {
			continue
		}
		o := Object{Meta: m}
		if o.Ground, o.Evidence = j.groundOfMarked(m, restored); o.Ground != 0 {
			o.Unproven = o.Ground == ByMarks && !vouchedFor(j.u, m)
			if program, _ := j.u.Store.Copier(m); o.Ground == ByMarks && program != "" && len(m.Owners) == 0 {
				o.Unproven, o.Evidence = true, fmt.Sprintf("The marks were written by %s, and no record shows whether they are copies", program)
			}
			j.give(o)
		}
	}
}

// groundOfMarked returns no ground for an object that is deleted with its owner, or not at all.
func (j *judge) groundOfMarked(m *object.Meta, restored bool) (Ground, string) {
	copier, copied := j.u.Store.Copier(m)
	// Controllers copy marks to what they make, as a Deployment's reach its ReplicaSets.
	fromOwner := len(m.Owners) > 0 && (copier != "" || !slices.ContainsFunc(m.Writers, func(w object.Writer) bool { return w.Marks }))
	switch {
	case m.MadeByKubernetes() && (copier != "" || fromOwner):
		return 0, ""
	case j.u.LeavesDependents() && (j.u.Recorded || m.Is(object.ReplicaSet, object.ControllerRevision)):
		return Orphaned, "The owner asks for the propagation policy Orphan"
	case fromOwner && !OwnersAreGone(j.s, m):
		return 0, ""
	case m.Namespace != "" && !slices.Contains(j.namespaces, m.Namespace):
		return CopiedMarks, fmt.Sprintf("The %s is not known to have used namespace %s", j.u.Noun(), m.Namespace)
	case copied && !fromOwner && !restored:
		return CopiedMarks, "The marks were written by " + copier + ", and not by " + j.managerName()
	case !j.u.Recorded && j.forgotten(m):
		return Forgotten, "unmoor forget has left it for another manager"
	case len(j.u.Twins) > 0:
		return MarkedOtherwise, "A release of the same name, under the other storage driver, has the same marks"
	}
	if evidence := j.appliedByOther(nil, m); evidence != "" {
		return ManagedByOther, evidence
	}
	if evidence := j.u.Store.Spares(j.op.Upgrade, nil, m); evidence != "" {
		return KeptByPolicy, evidence
	}
	if by := j.u.GitOps(); by != nil {
		return j.groundOfApplied(by, m)
	}
	return ByMarks, "It has the release's marks, and no record names it"
}

// forgotten reports whether an object was forgotten with this unit, and the unit's manager has not written it since.
func (j *judge) forgotten(m *object.Meta) bool {
	own := slices.IndexFunc(m.Writers, func(w object.Writer) bool { return w.Name == cluster.FieldManager })
	return m.Labels[object.ForgottenLabel] == j.u.Marks.Digest() && (own < 0 || !slices.ContainsFunc(m.Writers, func(w object.Writer) bool {
		return (w.Marks || j.u.GitOps() != nil && j.u.GitOps().Wrote(w.Name)) && w.Time.After(m.Writers[own].Time)
	}))
}

// groundOfApplied is for a marked object that its owner does not list.
func (j *judge) groundOfApplied(by manager.GitOps, m *object.Meta) (Ground, string) {
	switch {
	case by.DeleteHook(m) == "":
		return ByMarks, fmt.Sprintf("It has the marks of %s, whose status does not list it", j.u.ID)
	case j.op.Hooks == NoHookObjects:
		return HookLeft, by.String() + " leaves what a delete hook has made"
	case j.op.Hooks == AllHookObjects && len(j.u.Origin.Sync.Hooks) > 0:
		return 0, "" // The manager would run the hook again.
	}
	return FromHook, fmt.Sprintf("A delete hook of %s made it", j.u.ID)
}

func (j *judge) managerName() string {
	if by := j.u.GitOps(); by != nil {
		return by.String()
	}
	return "Helm"
}

// judgeRecords lists the records that are not the unit's history.
func (j *judge) judgeRecords() {
	for i := range j.u.Twins {
		j.give(Object{Meta: &j.u.Twins[i], Ground: TwinRecord, Evidence: "They are stored by the other driver, which HELM_DRIVER selects"})
	}
	for _, m := range j.s.InNamespace(j.u.ID.Namespace) {
		if j.u.Store.SetAside(m) {
			j.give(Object{Meta: m, Ground: RecordCopy, Evidence: "They are labelled as set aside from this release"})
		}
	}
}

// vouchedFor reports whether a marked object shows that it is the unit's, where its marks alone do not.
// A tenant can write a record or an owner that claims another namespace's release. It cannot make a manager sign that
// release's objects with the tenant's owner.
func vouchedFor(u *manager.Unit, m *object.Meta) bool {
	if by := u.GitOps(); by != nil {
		return !u.WeakMarks || manager.Wrote(by, m)
	}
	signed := owners.Origin(m.Labels)
	if u.Origin == nil || !u.Origin.Signs {
		return u.Marks.Namespace == u.ID.Namespace || signed.Namespace == u.ID.Namespace
	}
	home := u.Origin.Namespace
	adopted := u.Origin.Tracking || u.Origin.Terminating()
	return signed.Name == "" && adopted && home == u.Marks.Namespace && home == u.ID.Namespace || signed == u.Origin.Ref
}

// RecordedForOrigin reports whether a record shows that the unit's origin made its manager apply the unit.
func (i Inventory) RecordedForOrigin() bool {
	return slices.ContainsFunc(i.Unit.Entries, func(entry manager.Entry) bool { return owners.Origin(entry.Meta().Labels) == i.Unit.Origin.Ref })
}

// SignedForOrigin returns the objects on which the manager has put the name of the unit's origin.
func (i Inventory) SignedForOrigin() []Object {
	return slices.DeleteFunc(slices.Clone(i.Objects), func(o Object) bool {
		marks, _ := i.Unit.Store.MarksOf(o.Meta)
		return marks != i.Unit.Marks || o.Verdict == Lookalike || owners.Origin(o.Labels) != i.Unit.Origin.Ref
	})
}
