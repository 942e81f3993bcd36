package rules

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

const (
	// WebhookRejects means that a live admission webhook denies a delete, or the removal of a finalizer.
	WebhookRejects finding.ID = "webhook-rejects"
	// RequestRejected means that an admission policy, or the server's validation, does so.
	RequestRejected finding.ID = "request-rejected"
)

// maxDryRuns bounds the dry runs of one diagnosis. Beyond it, webhooks are found by their rules alone.
const maxDryRuns = 64

// The API server names a webhook or a policy only in the text of its answer.
var (
	webhookDenied = regexp.MustCompile(`(?s)admission webhook "([^"]+)" denied the request:? *(.*)`)
	webhookFailed = regexp.MustCompile(`(?s)failed calling webhook "([^"]+)": *(.*)`)
	policyDenied  = regexp.MustCompile(`(?s)ValidatingAdmissionPolicy '.*`)
)

var errNotTried = errors.New("no dry run was made")

// WithoutFinalizer returns the edit that removes one finalizer, however often it is listed, and no other.
func WithoutFinalizer(m object.Meta, name string) []cluster.Op {
	var ops []cluster.Op
	for i, listed := range slices.Backward(m.Finalizers) {
		if listed == name {
			ops = append(ops, cluster.Remove("metadata", "finalizers", strconv.Itoa(i)))
		}
	}
	return ops
}

// finalizerEdit finds what would stop a controller from taking its finalizer off.
func finalizerEdit(s *facts.Facts, d facts.Detail) []finding.Finding {
	names := d.OutsideFinalizers()
	if len(names) == 0 && !d.Is(object.Namespace, object.CRD) {
		names = d.Finalizers
	}
	if len(names) == 0 {
		return nil
	}
	return removalOf(s, d, names[0])
}

func removalOf(s *facts.Facts, d facts.Detail, finalizer string) []finding.Finding {
	return admission(s, d, opUpdate, "the removal of finalizer "+finalizer, func(ctx context.Context, c cluster.Reader) error {
		return c.TryPatch(ctx, d.Meta, WithoutFinalizer(d.Meta, finalizer)...)
	})
}

// Rejections finds what would stop an edit of an object or, with no operation, its delete.
func Rejections(s *facts.Facts, m object.Meta, edit ...cluster.Op) []finding.Finding {
	if len(edit) == 0 {
		return deleteRequest(s, facts.Detail{Meta: m})
	}
	return admission(s, facts.Detail{Meta: m}, opUpdate, "the edit", func(ctx context.Context, c cluster.Reader) error { return c.TryPatch(ctx, m, edit...) })
}

// deleteRequest finds what would stop a delete.
func deleteRequest(s *facts.Facts, d facts.Detail) []finding.Finding {
	return admission(s, d, opDelete, "the delete", func(ctx context.Context, c cluster.Reader) error {
		return c.TryDelete(ctx, d.Meta)
	})
}

// admission tries a request. The server stops at the first webhook that fails, so the rules add the others.
func admission(s *facts.Facts, d facts.Detail, operation admissionv1.OperationType, what string, request func(context.Context, cluster.Reader) error) []finding.Finding {
	err := dryRun(s, d, what, request)
	if err == nil || errors.Is(err, cluster.ErrAbsent) {
		return nil
	}
	findings := slices.Concat(webhooksByRules(s, d.Meta, operation), converter(s, d.GroupKind(), onlyConversion(err)))
	tried := fmt.Sprintf("a dry run of %s on %s, as you", what, d.Ref)
	if match := webhookDenied.FindStringSubmatch(err.Error()); match != nil {
		return append(findings, finding.Finding{
			ID: WebhookRejects, Object: webhookNamed(s, d.Meta, operation, match[1]).config,
			Summary:  fmt.Sprintf("Webhook %s rejects %s", match[1], what),
			Evidence: []string{"it says: " + facts.Brief(match[2]), "from " + tried},
			Fix:      "Do what its message asks, or have its owner exempt objects that are being deleted.",
			Caution:  "Deleting its configuration would turn the check off for everyone.",
		})
	}
	if match := webhookFailed.FindStringSubmatch(err.Error()); match != nil {
		hook := webhookNamed(s, d.Meta, operation, match[1])
		if hook.Name == "" {
			return append(findings, finding.Finding{
				ID: WebhookDead, Summary: fmt.Sprintf("Webhook %s does not answer", match[1]), Evidence: []string{facts.Brief(match[2])},
				Fix: "Ask an administrator to restore its backend, or to remove it.",
			})
		}
		v := webhookBackend(s, hook)
		v.Evidence = append(slices.Clip(v.Evidence), "the call fails: "+facts.Brief(match[2]))
		return facts.Distinct(append(findings, deadWebhook(s, hook, v)))
	}
	if message := policyDenied.FindString(err.Error()); message != "" || apierrors.IsInvalid(err) {
		if message == "" {
			message = err.Error()
		}
		return append(findings, finding.Finding{
			ID: RequestRejected, Object: d.Ref, Summary: "The API server rejects " + what,
			Evidence: []string{facts.Brief(message), "from " + tried},
			Fix:      "Change the object so that it passes, or have the rule's owner exempt it.",
		})
	}
	mayAnswer := func(hook webhook) bool { return !webhookBackend(s, hook).Dead() }
	if len(findings) == 0 && slices.ContainsFunc(matchingWebhooks(s, d.Meta, operation), mayAnswer) {
		s.Unseen("what webhooks say to "+what+" on "+d.String(), err)
	}
	return findings
}

func onlyConversion(err error) error {
	if facts.ConversionFailed(err) {
		return err
	}
	return nil
}

// dryRun returns the server's answer to a request that changes nothing.
func dryRun(s *facts.Facts, d facts.Detail, what string, request func(context.Context, cluster.Reader) error) error {
	// An aggregated API server may ignore dryRun and do the real thing, so a custom kind needs a CRD to be tried.
	if crd, custom := crdOf(s, d.GroupKind()); custom {
		if _, err := s.MetaOf(crd); err != nil {
			return errNotTried
		}
	}
	if s.DryRuns++; s.DryRuns > maxDryRuns {
		return errNotTried
	}
	type attempt struct {
		uid           types.UID
		version, what string
	}
	_, err := snapshot.Ask(s.Snapshot, attempt{d.UID, d.ResourceVersion, what}, func(ctx context.Context, c cluster.Reader) (struct{}, error) {
		return struct{}{}, request(cluster.WithoutRetries(ctx), c)
	})
	return err
}

// webhookNamed is zero if the configurations cannot be read.
func webhookNamed(s *facts.Facts, m object.Meta, operation admissionv1.OperationType, name string) webhook {
	for _, hook := range matchingWebhooks(s, m, operation) {
		if hook.Name == name {
			return hook
		}
	}
	return webhook{}
}
