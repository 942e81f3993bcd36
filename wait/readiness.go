package wait

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// readiness needs both kstatus's verdict and the kind's own signs.
func readiness(kind schema.GroupKind, body *unstructured.Unstructured, columns signs) Verdict {
	if reason := neverReady(kind, body); reason != "" {
		return Verdict{Met: true, Reason: reason}
	}
	verdict := byKstatus(kind, body)
	if own := signsFor(kind, body, columns).verdict(body); verdict.Met && !own.Met {
		return own
	}
	return verdict
}

// byKstatus is kstatus's verdict, with a reason that says what is lacking.
func byKstatus(kind schema.GroupKind, body *unstructured.Unstructured) Verdict {
	// To kstatus a Pod that has ended is Current, however it ended.
	if kind == podKind && podOutcome(body).Failed {
		return podOutcome(body)
	}
	normalizeObservedGeneration(body)
	result, err := status.Compute(body)
	switch {
	case err != nil && kind == podKind:
		// kstatus rejects the phase Unknown, which a Pod can leave again.
		return Verdict{Reason: withDetail(err.Error(), podTrouble(body))}
	case err != nil:
		// The shape of a status does not change, so waiting would only hang.
		return Verdict{Failed: true, Reason: "its status does not follow the conventions that readiness is read by: " + err.Error()}
	case result.Status == status.CurrentStatus:
		ready := condition(body, "Ready")
		if observed := number(ready, "observedGeneration"); observed > 0 && observed < body.GetGeneration() && kind != podKind {
			return Verdict{Reason: fmt.Sprintf("its Ready condition is for generation %d, not %d", observed, body.GetGeneration())}
		}
		return Verdict{Met: true, Reason: result.Message}
	}
	verdict := Verdict{Failed: result.Status == status.FailedStatus}
	if kind == podKind {
		verdict.Reason = withDetail(result.Message, podTrouble(body))
		return verdict
	}
	// For most custom resources, kstatus's message is a condition's own.
	adverse := adverseConditions(body)
	if verdict.Reason = adverse; !strings.Contains(adverse, result.Message) {
		verdict.Reason = withDetail(result.Message, adverse)
	}
	if verdict.Reason == "" {
		verdict.Reason = string(result.Status)
	}
	return verdict
}

// normalizeObservedGeneration lets kstatus read a status.observedGeneration
// that is not an integer. Digits in a string are taken at their value; what
// cannot be a generation, such as a hash, says nothing and is dropped.
func normalizeObservedGeneration(body *unstructured.Unstructured) {
	fields, _ := body.Object["status"].(map[string]any)
	value, found := fields["observedGeneration"]
	if _, integer := value.(int64); integer || !found {
		return
	}
	observed, err := strconv.ParseInt(fmt.Sprint(value), 10, 64)
	if err != nil || observed > body.GetGeneration() {
		delete(fields, "observedGeneration")
		return
	}
	fields["observedGeneration"] = observed
}

// jobOutcome is Met or Failed once the Job has finished.
func jobOutcome(job *unstructured.Unstructured) Verdict {
	if failed := condition(job, "Failed"); text(failed, "status") == "True" {
		return Verdict{Failed: true, Reason: describeCondition(failed)}
	}
	if text(condition(job, "Complete"), "status") == "True" {
		return Verdict{Met: true, Reason: "completed"}
	}
	if text(condition(job, "Suspended"), "status") == "True" {
		return Verdict{Reason: "suspended"}
	}
	return Verdict{Reason: fmt.Sprintf("not complete: %d active, %d succeeded, %d failed",
		number(job.Object, "status", "active"), number(job.Object, "status", "succeeded"), number(job.Object, "status", "failed"))}
}

// podOutcome is Met or Failed once the Pod has finished.
func podOutcome(pod *unstructured.Unstructured) Verdict {
	switch text(pod.Object, "status", "phase") {
	case "Succeeded":
		return Verdict{Met: true, Reason: "succeeded"}
	case "Failed":
		return Verdict{Failed: true, Reason: withDetail("its phase is Failed", podTrouble(pod))}
	case "Running":
		return Verdict{Reason: withDetail("still running", containerTrouble(pod))}
	}
	return Verdict{Reason: withDetail("not started", podTrouble(pod))}
}

// adverseConditions describes the well-known conditions that are amiss.
func adverseConditions(body *unstructured.Unstructured) string {
	var found []string
	for _, c := range records(body.Object, "status", "conditions") {
		name, holds := text(c, "type"), text(c, "status") == "True"
		if holds && slices.Contains([]string{"Stalled", "Reconciling", "ReplicaFailure", "Failed"}, name) ||
			!holds && slices.Contains([]string{"Ready", "Progressing", "Established", "NamesAccepted"}, name) {
			found = append(found, describeCondition(c))
		}
	}
	return strings.Join(found, "; ")
}

func describeCondition(c map[string]any) string {
	description := "condition " + text(c, "type") + "=" + text(c, "status")
	if reason := text(c, "reason"); reason != "" {
		description += " (" + reason + ")"
	}
	if message := text(c, "message"); message != "" {
		description += ": " + message
	}
	return description
}

func withDetail(summary, detail string) string {
	if summary == "" || detail == "" {
		return summary + detail
	}
	return summary + "; " + detail
}
