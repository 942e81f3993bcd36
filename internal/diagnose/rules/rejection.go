package rules

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/upgrade"
)

// The ways in which the server, or Helm, rejects one object of a chart.
const (
	// FieldConflict means that another field manager owns a field to which a chart gives a different value.
	FieldConflict finding.ID = "field-conflict"
	// FieldInvalid means that the object is not valid, also as a new one.
	FieldInvalid finding.ID = "field-invalid"
	// PolicyRejects means that a ValidatingAdmissionPolicy denies it.
	PolicyRejects finding.ID = "policy-rejects"
	// QuotaExceeded means that a ResourceQuota does.
	QuotaExceeded finding.ID = "quota-exceeded"
	// NotAdoptable means that it exists, and is not the release's.
	NotAdoptable finding.ID = "object-not-adoptable"
)

// Admission has no structured causes. These match the API server's own words, and never Helm's.
var (
	lacksRight  = regexp.MustCompile(`is forbidden: (User .* cannot |user .* is attempting to grant)`)
	policyNamed = regexp.MustCompile(`(?s)ValidatingAdmissionPolicy '([^']*)'.*? denied request: (.*)`)
	quotaNamed  = regexp.MustCompile(`(?s)is forbidden: (?:exceeded|failed) quota: ([-.a-z0-9]+)[,:] (.*)`)
	mistyped    = regexp.MustCompile(`(\.[^\s:]+): (field not declared in schema|expected \w+|duplicate entries)|Go struct field \w*(\.\S+) (of type \S+)`)
)

// rejection explains the answer to one dry run.
func rejection(s *facts.Facts, t trial) (findings []finding.Finding) {
	if t.Foreign != nil {
		return []finding.Finding{notAdoptable(t)}
	}
	for _, other := range slices.Sorted(maps.Keys(t.Conflicts)) {
		caution := "Forcing undoes that change, and an autoscaler or operator will make it again."
		if other == advice.FieldManager {
			caution = "Forcing undoes that change, which a command from unmoor's advice has made. It may protect data."
		}
		findings = append(findings, finding.Finding{
			ID: FieldConflict, Object: t.Ref,
			Summary: fmt.Sprintf("Field manager %s has set %s of %s, and the chart wants another value", other, finding.Some(t.Conflicts[other]), t.Ref),
			Fix:     "Leave the field out of the chart, or give it the live value. To overrule the other, upgrade with --force-conflicts.",
			Caution: caution,
		})
	}
	if t.Refusal.Code == 0 {
		return findings
	}
	redactor := snapshot.Settle(s.Snapshot, part{t.Upgrade, t.Ref}, func() upgrade.Redactor { return t.Redactor(t.Entry, t.Live) })
	if f, ok := admissionRefusal(s, t, redactor); ok {
		return append(findings, f)
	}
	return append(findings, validationRefusal(s, t, redactor)...)
}

func notAdoptable(t trial) finding.Finding {
	f := finding.Finding{
		ID: NotAdoptable, Object: t.Ref, Summary: fmt.Sprintf("%s exists and is not the release's, so Helm will not write it", t.Ref),
		Evidence: []string{"it lacks Helm's marks"},
		Fix:      "Give it another name in the chart, or turn it off. If it is meant to be the release's, upgrade with --take-ownership. First find out whose it is:",
		Command:  advice.Describe(t.Ref),
		Caution:  "Once Helm has taken it, Helm overwrites it, and deletes it with the release.",
	}
	if marks, ok := t.Foreign.Marks(); ok {
		f.Evidence, f.Command = []string{"it has the marks of release " + marks.String()}, advice.Command{}
		f.Fix, f.Caution = "Give it another name in the chart, or turn it off.", "With --take-ownership, either release could later delete it."
	}
	return f
}

func admissionRefusal(s *facts.Facts, t trial, redactor upgrade.Redactor) (finding.Finding, bool) {
	f, message := finding.Finding{Object: t.Ref}, t.Refusal.Message
	operation, wanted := admissionv1.Update, upgrade.Meta(t.Entry)
	if wanted.Ref = t.Ref; t.Live == nil {
		operation = admissionv1.Create
	}
	// A webhook chooses its own words, so it comes first: it may quote any of the others.
	if match := webhookDenied.FindStringSubmatch(message); match != nil {
		f.ID, f.Summary, f.Evidence = WebhookRejects, fmt.Sprintf("Webhook %s rejects %s", match[1], t.Ref), says(redactor, match[2])
		for _, cause := range upgrade.Causes(t.Refusal) {
			f.Evidence = append(f.Evidence, "field "+facts.Brief(redactor.Message(cause.Field)))
		}
		f.Fix, f.Caution = "Change the chart's values as its message asks, or have its owner exempt the object.", "Deleting its configuration would turn the check off for everyone."
	} else if match := webhookFailed.FindStringSubmatch(message); match != nil {
		f = finding.Finding{ID: WebhookDead, Summary: fmt.Sprintf("Webhook %s does not answer", match[1]), Fix: "Ask an administrator to restore its backend."}
		if hook := webhookNamed(s, wanted, operation, match[1]); hook.Name != "" {
			f = deadWebhook(s, hook, webhookBackend(s, hook))
		}
		f.Evidence = append(f.Evidence, "so the server rejects "+t.String())
	} else if match := policyNamed.FindStringSubmatch(message); match != nil {
		f.ID, f.Summary = PolicyRejects, fmt.Sprintf("ValidatingAdmissionPolicy %s rejects %s", match[1], t.Ref)
		f.Evidence = append(says(redactor, match[2]), brokenRule(s, match[1], match[2])...)
		f.Fix = "Change the chart's values so that it passes, or have the policy's owner exempt the object."
	} else if match := quotaNamed.FindStringSubmatch(message); match != nil {
		quota := object.NewRef(schema.GroupKind{Kind: "ResourceQuota"}, t.Entry.Namespace, match[1])
		f.ID, f.Summary, f.Evidence = QuotaExceeded, fmt.Sprintf("%s does not allow %s", quota, t.Ref), []string{facts.Brief(match[2])}
		f.Fix, f.Command = "Ask for less in the chart's values, or have the quota raised. This shows what is used:", advice.Describe(quota)
	}
	return f, f.ID != ""
}

func says(redactor upgrade.Redactor, message string) []string {
	if redactor.Silent {
		return []string{"its message is not shown, since it can quote the object's content"}
	}
	return []string{"it says: " + facts.Brief(redactor.Message(message))}
}

// brokenRule returns the expression behind a policy's message, which names the field.
func brokenRule(s *facts.Facts, name, message string) []string {
	ref := object.NewRef(schema.GroupKind{Group: admissionv1.GroupName, Kind: "ValidatingAdmissionPolicy"}, "", name)
	policy, _ := snapshot.Get[admissionv1.ValidatingAdmissionPolicy](s.Snapshot, ref) // A tenant may not read it.
	for _, rule := range policy.Spec.Validations {
		if len(policy.Spec.Validations) == 1 || strings.Contains(message, strings.TrimSpace(cmp.Or(rule.Message, rule.Expression))) {
			return []string{"its rule: " + facts.Brief(strings.Join(strings.Fields(rule.Expression), " "))}
		}
	}
	return nil
}

func validationRefusal(s *facts.Facts, t trial, redactor upgrade.Redactor) (findings []finding.Finding) {
	invalid := finding.Finding{ID: FieldInvalid, Object: t.Ref, Fix: "Correct the chart, or its values."}
	var fields, inPlace []string
	for _, match := range mistyped.FindAllStringSubmatch(t.Refusal.Message, 5) {
		fields = append(fields, match[1]+match[3])
		invalid.Evidence = append(invalid.Evidence, fmt.Sprintf("%s%s: %s%s", match[1], match[3], match[2], strings.Replace(match[4], "of type", "expected", 1)))
	}
	for _, cause := range upgrade.Causes(t.Refusal) {
		switch text := facts.Brief(redactor.Cause(cause)); {
		case cause.Field == "patch" && len(fields) > 0:
		case slices.Contains(t.Immutable, cause.Field):
			inPlace = append(inPlace, text)
		case !slices.Contains(fields, cause.Field):
			fields, invalid.Evidence = append(fields, cause.Field), append(invalid.Evidence, text)
		}
	}
	if len(inPlace) > 0 {
		findings = append(findings, unchangeable(s, t, inPlace))
	}
	if len(fields) > 0 {
		invalid.Summary = fmt.Sprintf("The server rejects %s of %s", finding.Some(fields), t.Ref)
		findings = append(findings, invalid)
	}
	switch code := t.Refusal.Code; {
	case len(findings) > 0:
	case strings.Contains(t.Refusal.Message, "does not support dry run"):
		s.NoteBlind("a webhook takes no dry run", t.String())
	case code == http.StatusConflict, code >= http.StatusInternalServerError && !strings.Contains(t.Refusal.Message, "typed patch"):
		s.NoteBlind(fmt.Sprintf("the dry run failed with status %d", code), t.String())
	default:
		findings = append(findings, finding.Finding{
			ID: RequestRejected, Object: t.Ref, Summary: fmt.Sprintf("The API server rejects %s (%s)", t.Ref, http.StatusText(int(code))),
			Evidence: says(redactor, t.Refusal.Message), Fix: "Change the chart's values so that it passes.",
		})
	}
	return findings
}
