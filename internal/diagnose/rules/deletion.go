package rules

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

const (
	// ObjectHeld means that an object's deletion has begun and has not ended.
	ObjectHeld finding.ID = "object-held"
	// DeletionBlocked means that an object which has to be deleted is not being deleted, and that something is in the way.
	DeletionBlocked finding.ID = "deletion-blocked"
	// NotDeleted means that an object which was expected to be deleted is not being deleted, though nothing is in the way.
	NotDeleted finding.ID = "not-deleted"
	// InProgress means that something is under way, and that nothing was seen to stop it.
	InProgress finding.ID = "in-progress"
	// ControlPlaneStalled means that only Kubernetes' own controllers have work left, and that they are overdue.
	ControlPlaneStalled finding.ID = "control-plane-stalled"
	// CauseUnseen means that a deletion is overdue, and that its cause may be in a blind spot.
	CauseUnseen finding.ID = "cause-unseen"
)

// place is where in the tree of causes a rule has been called.
type place struct {
	// under is the namespace or CRD that the objects keep from going, if there is one.
	under object.Ref
	// path has the objects above, so that a circle of causes ends.
	path []types.UID
}

func (p place) below(d facts.Detail) place {
	p.path = append(slices.Clip(p.path), d.UID)
	if d.Is(object.Namespace, object.CRD) {
		p.under = d.Ref
	}
	return p
}

// deletions explains objects that have to be deleted, whether or not their deletion has begun. Objects that wait for the
// same thing share a finding.
func deletions(s *facts.Facts, objects []facts.Detail, at place) []finding.Finding {
	var findings []finding.Finding
	objects = facts.Where(objects, func(d facts.Detail) bool { return !slices.Contains(at.path, d.UID) })
	for _, group := range facts.GroupBy(objects, func(d facts.Detail) likeness { return likenessOf(s, d) }) {
		if group[0].Terminating() {
			findings = append(findings, held(s, group, at))
		} else {
			findings = append(findings, undeleted(s, group, at)...)
		}
	}
	return fold(findings)
}

// likeness is equal for objects whose deletions have the same causes.
type likeness struct {
	kind                       schema.GroupKind
	terminating, overdue       bool
	finalizers, verdicts, says string
	Webhooks, node             string
	// alone is set where the causes lie in the object's own contents or users.
	alone types.UID
}

func likenessOf(s *facts.Facts, d facts.Detail) likeness {
	l := likeness{kind: d.GroupKind(), terminating: d.Terminating(), finalizers: strings.Join(d.Finalizers, " "), node: d.Node}
	operation := opDelete
	if d.Is(object.Volume) {
		l.alone = d.UID
	}
	if d.Terminating() {
		operation, l.overdue = opUpdate, s.Overdue(d.Deleted)
		for _, c := range d.Reasons() {
			l.says += c.Typ + c.Reason
		}
		if d.Is(object.Namespace, object.CRD, object.Claim, facts.AttachmentKind) || owners.Is(d.Ref) ||
			slices.Contains(d.Finalizers, metav1.FinalizerDeleteDependents) {
			l.alone = d.UID
		}
	}
	for _, name := range d.OutsideFinalizers() {
		l.verdicts += controllers.JudgeFinalizer(s, d, name).Key()
	}
	for _, hook := range matchingWebhooks(s, d.Meta, operation) {
		l.Webhooks += hook.Name + " "
	}
	return l
}

// held explains like objects whose deletion has begun.
func held(s *facts.Facts, group []facts.Detail, at place) finding.Finding {
	d := slices.MinFunc(group, func(a, b facts.Detail) int { return a.Deleted.Compare(b.Deleted) })
	age := s.Age(d.Deleted)
	f := facts.About(ObjectHeld, facts.RefsOf(group), "has been terminating for "+age, "have been terminating for up to "+age)
	if d.Deleted.After(s.Now) {
		f = facts.About(ObjectHeld, facts.RefsOf(group), "is within its grace period", "are within their grace period")
	}
	seen := d.Read
	switch {
	case d.Is(object.Namespace):
		seen = terminatingNamespace(s, &f, d, at.below(d))
	case d.Is(object.CRD):
		seen = terminatingCRD(s, &f, d, at.below(d))
	case d.Is(object.Pod):
		f.Causes = stoppingPods(s, group)
	case owners.Is(d.Ref):
		f.Causes = terminatingOwner(s, d)
	case d.Is(object.Volume, facts.AttachmentKind):
		f.Causes = attachments(s, d, at.below(d))
	}
	explained := owners.GitOpsOf(d.Ref) != nil && !AllSlow(f.Causes)
	for _, name := range facts.SortedSet(d.Finalizers) {
		// A manager that works, and waits for a cause that has been found, is no cause itself.
		if !explained || !controllers.SameDomain(name, d.Group) || controllers.JudgeFinalizer(s, d, name).Fitness != controllers.Working {
			f.Causes = append(f.Causes, finalizer(s, name, d, group, at)...)
		}
	}
	if ghosts := ghostsAmong(s, group); ghosts != nil {
		f.Causes = append(ghosts, f.Causes...)
	} else if len(d.OutsideFinalizers()) > 0 || len(f.Causes) == 0 {
		f.Causes = append(finalizerEdit(s, d), f.Causes...)
	}
	if f.Causes = facts.Distinct(f.Causes); len(f.Causes) == 0 {
		f.Causes = []finding.Finding{unexplained(s, d, seen)}
	}
	if o, waits := cascadingOwner(s, group); waits && !AllSlow(f.Causes) {
		withoutSettingOff(&f, o)
	} else if f.Fix == "" {
		warnOfComingUninstall(s, d, &f)
	}
	return f
}

// finalizer explains one finalizer of like objects, of which d has waited longest.
func finalizer(s *facts.Facts, name string, d facts.Detail, group []facts.Detail, at place) []finding.Finding {
	switch {
	case name == metav1.FinalizerDeleteDependents:
		return dependents(s, d, at.below(d))
	case name == metav1.FinalizerOrphanDependents:
		return collectorBlockers(s, d)
	case name == claimProtection:
		return claimUsers(s, d, at.below(d))
	case name == volumeProtection:
		return volumeClaim(s, d, at.below(d))
	case name == hold.Fence:
		return []finding.Finding{fence(s, d)}
	case object.BuiltInFinalizer(name):
		return nil
	}
	return []finding.Finding{controller(s, name, d, group, at)}
}

// undeleted explains like objects that have to be deleted and are not being deleted. Under a namespace or CRD that is usual
// for a while, so there it speaks only of what is in the way.
func undeleted(s *facts.Facts, group []facts.Detail, at place) []finding.Finding {
	d := group[0]
	if d.Is(object.Volume) {
		if awaited := awaitedVolume(s, d); awaited != nil {
			return awaited
		}
	}
	f := facts.About(DeletionBlocked, facts.RefsOf(group), "cannot be deleted", "cannot be deleted")
	f.Causes = deleteRequest(s, d)
	if f.Causes == nil {
		f = facts.About(DeletionBlocked, facts.RefsOf(group), "will be held once it is deleted", "will be held once they are deleted")
	}
	for _, name := range facts.SortedSet(d.OutsideFinalizers()) {
		if v := controllers.JudgeFinalizer(s, d, name); v.Fitness == controllers.Gone || v.Fitness == controllers.Unfit {
			f.Causes = append(f.Causes, v.Finding("finalizer "+name))
		}
	}
	switch {
	case f.Causes != nil:
		return []finding.Finding{f}
	case at.path != nil:
		return nil
	}
	f = facts.About(NotDeleted, facts.RefsOf(group), "is not being deleted", "are not being deleted")
	f.Evidence = []string{fmt.Sprintf("%s was created %s ago", d.Ref, s.Age(d.Created))}
	f.Fix = "Delete it. If that was done, find what makes it again."
	if data.MayBe(s.APIs, &d.Meta) {
		f.Fix, f.Caution = "If it is to be kept, leave it.", "It is data. Deleting it destroys what it holds, which no backup saves."
		if namespace, err := s.TryMeta(facts.NamespaceRef(d.Namespace)); d.Namespace != "" && err == nil && namespace.Terminating() {
			f.Fix, f.Caution = "", "It is data, and it is deleted with its namespace. No backup saves what it holds."
		}
	}
	return []finding.Finding{f}
}

// unexplained is the cause of a deletion in whose way nothing was found.
func unexplained(s *facts.Facts, d facts.Detail, seen bool) finding.Finding {
	f := finding.Finding{ID: InProgress, Object: d.Ref, Summary: "Kubernetes is working on " + d.String()}
	if len(d.Finalizers) > 0 {
		f.Evidence = []string{"finalizers: " + strings.Join(d.Finalizers, ", ")}
	}
	switch {
	case !s.Overdue(d.Deleted):
	case seen:
		f.ID, f.Summary = ControlPlaneStalled, "Only Kubernetes' own controllers have work left on "+d.String()
		f.Fix = "They retry with a growing pause, so give them a few minutes. Then read kube-controller-manager's log."
	default:
		f.ID, f.Summary = CauseUnseen, "What holds "+d.String()+" could not be seen"
		f.Fix = "Read the \"Not seen\" lines, or ask someone with wider rights to run this."
	}
	return f
}
