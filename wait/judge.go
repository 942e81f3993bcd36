package wait

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	podKind        = schema.GroupKind{Kind: "Pod"}
	secretKind     = schema.GroupKind{Kind: "Secret"}
	configMapKind  = schema.GroupKind{Kind: "ConfigMap"}
	namespaceKind  = schema.GroupKind{Kind: "Namespace"}
	jobKind        = schema.GroupKind{Group: "batch", Kind: "Job"}
	deploymentKind = schema.GroupKind{Group: "apps", Kind: "Deployment"}
)

// judge holds the rules for one kind under one condition.
type judge struct {
	condition Condition
	kind      schema.GroupKind
	custom    StatusReader
	// signs are from the kind's CRD.
	signs signs
	// whole is set where metadata is not enough for a verdict.
	whole bool
	// hasOutcome is set where a verdict can outlive the object.
	hasOutcome bool
}

func newJudge(condition Condition, kind schema.GroupKind, readers []StatusReader) judge {
	// Mappers accept "job", which must not slip past the rules for Job.
	for _, known := range []schema.GroupKind{podKind, secretKind, jobKind, deploymentKind} {
		if kind.Group == known.Group && strings.EqualFold(kind.Kind, known.Kind) {
			kind = known
		}
	}
	j := judge{condition: condition, kind: kind}
	if condition == Deleted {
		return j
	}
	j.hasOutcome = condition == Hooks || kind == jobKind
	switch i := slices.IndexFunc(readers, func(r StatusReader) bool { return r.Supports(kind) }); {
	case i >= 0:
		j.custom, j.whole = readers[i], true
	case condition == Hooks:
		j.whole = kind == jobKind || kind == podKind
	default:
		j.whole = kind != secretKind && kind != configMapKind
	}
	return j
}

func (j judge) sight(ctx context.Context, object metav1.Object) *sighting {
	s := &sighting{uid: object.GetUID(), version: object.GetResourceVersion(), finalizers: object.GetFinalizers()}
	body, whole := object.(*unstructured.Unstructured)
	switch {
	case whole:
		s.Verdict, s.finished = j.ofBody(ctx, body)
		if !s.Met {
			s.pods = podSelector(j.kind, body)
		}
	case j.condition == Hooks:
		s.Verdict, s.finished = Verdict{Met: true, Reason: "exists"}, true
	case j.condition == Deleted || object.GetDeletionTimestamp() != nil:
		s.Reason = deletionReason(j.kind, object)
	default:
		s.Verdict = Verdict{Met: true, Reason: "exists"}
	}
	return s
}

func (j judge) ofBody(ctx context.Context, body *unstructured.Unstructured) (verdict Verdict, finished bool) {
	if j.custom != nil {
		verdict, err := j.custom.Read(ctx, body)
		if err != nil {
			return Verdict{Reason: "the status reader failed: " + err.Error()}, false
		}
		return verdict, j.hasOutcome && (verdict.Met || verdict.Failed)
	}
	// Outcomes come before the deletion timestamp, because a Job whose TTL has
	// run out is finished and terminating at once.
	mustFinish := j.kind == jobKind && j.condition != Ready || j.condition == Hooks
	switch {
	case j.kind == jobKind:
		verdict = jobOutcome(body)
	case j.condition == Hooks:
		verdict = podOutcome(body)
	}
	switch {
	case verdict.Met || verdict.Failed:
		return verdict, true
	case body.GetDeletionTimestamp() != nil:
		return Verdict{Reason: deletionReason(j.kind, body)}, false
	case mustFinish:
		return verdict, false
	}
	return readiness(j.kind, body, j.signs), false
}

// deletionReason says what keeps an object in existence.
func deletionReason(kind schema.GroupKind, object metav1.Object) string {
	finalizers := object.GetFinalizers()
	switch {
	case object.GetDeletionTimestamp() == nil:
		return "its deletion has not been requested"
	case len(finalizers) == 1:
		return "terminating, held by the finalizer " + finalizers[0]
	case len(finalizers) > 1:
		return "terminating, held by the finalizers " + strings.Join(finalizers, ", ")
	case kind == namespaceKind:
		return "terminating, until its contents are gone"
	case kind == podKind:
		return "terminating, until its node confirms that it has stopped"
	}
	return "terminating"
}
