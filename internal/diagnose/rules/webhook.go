package rules

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// WebhookDead means that an admission webhook does not answer.
const WebhookDead finding.ID = "webhook-dead"

// Removing a finalizer is an update.
const (
	opDelete = admissionv1.Delete
	opUpdate = admissionv1.Update
)

// webhookConfig is a configuration of either kind: mutating webhooks have all the fields that matter here.
type webhookConfig struct {
	object.Meta
	hooks []webhook
}

type webhook struct {
	admissionv1.ValidatingWebhook
	config object.Ref
}

func newWebhookConfig(u *unstructured.Unstructured) (webhookConfig, error) {
	read, err := cluster.As[admissionv1.ValidatingWebhookConfiguration](u)
	config := webhookConfig{Meta: cluster.MetaOf(u)}
	for _, hook := range read.Webhooks {
		config.hooks = append(config.hooks, webhook{hook, config.Ref})
	}
	return config, err
}

func (w webhook) failsClosed() bool {
	return w.FailurePolicy == nil || *w.FailurePolicy == admissionv1.Fail
}

func webhookConfigs(s *facts.Facts) []webhookConfig {
	return snapshot.Derive(s.Snapshot, "", func() []webhookConfig {
		mutating, _ := facts.List(s, cluster.Query{Kind: object.MutatingWebhooks}, newWebhookConfig)
		validating, _ := facts.List(s, cluster.Query{Kind: object.ValidatingWebhooks}, newWebhookConfig)
		return slices.Concat(mutating, validating)
	})
}

func webhookBackend(s *facts.Facts, hook webhook) controllers.Verdict {
	service := hook.ClientConfig.Service
	if service == nil {
		return controllers.CalledByURL(hook.Name)
	}
	return controllers.JudgeBackend(s, object.NewRef(object.Service, service.Namespace, service.Name))
}

// configBackend judges a whole configuration, since that is what can be removed.
func configBackend(s *facts.Facts, config webhookConfig) controllers.Verdict {
	var verdicts []controllers.Verdict
	for _, hook := range config.hooks {
		verdicts = append(verdicts, webhookBackend(s, hook))
	}
	return controllers.MostAlive(verdicts)
}

// matchingWebhooks returns the webhooks whose rules and selectors cover a request. Match conditions are left to the
// dry run.
func matchingWebhooks(s *facts.Facts, m object.Meta, operation admissionv1.OperationType) []webhook {
	kind, err := s.APIs.Kind(m.GroupKind())
	if err != nil || m.Group == admissionv1.GroupName { // The server calls no webhook about its admission settings.
		return nil
	}
	var matching []webhook
	for _, config := range webhookConfigs(s) {
		for _, hook := range config.hooks {
			covers := slices.ContainsFunc(hook.Rules, func(rule admissionv1.RuleWithOperations) bool { return covers(rule, kind, operation) })
			if covers && facts.Selects(hook.ObjectSelector, m.Labels) && selectsNamespace(s, hook.NamespaceSelector, m) {
				matching = append(matching, hook)
			}
		}
	}
	return matching
}

func covers(rule admissionv1.RuleWithOperations, kind cluster.Kind, operation admissionv1.OperationType) bool {
	scope := admissionv1.ClusterScope
	if kind.Namespaced {
		scope = admissionv1.NamespacedScope
	}
	return facts.OneOf(rule.Operations, operation, "*") && facts.OneOf(rule.APIGroups, kind.Group, "*") &&
		(facts.OneOf(rule.APIVersions, "*") || facts.OneOf(rule.APIVersions, kind.Versions...)) &&
		facts.OneOf(rule.Resources, kind.Resource, kind.Resource+"/*", "*", "*/*") &&
		(rule.Scope == nil || *rule.Scope == admissionv1.AllScopes || *rule.Scope == scope)
}

func selectsNamespace(s *facts.Facts, selector *metav1.LabelSelector, m object.Meta) bool {
	if m.Is(object.Namespace) {
		return facts.Selects(selector, m.Labels)
	}
	if m.Namespace == "" || selector == nil || selector.Size() == 0 {
		return true
	}
	namespace, err := s.MetaOf(facts.NamespaceRef(m.Namespace))
	return err == nil && facts.Selects(selector, namespace.Labels)
}

// webhooksByRules reports the fail-closed webhooks that cover a request and have no backend.
func webhooksByRules(s *facts.Facts, m object.Meta, operation admissionv1.OperationType) []finding.Finding {
	var findings []finding.Finding
	for _, hook := range facts.Where(matchingWebhooks(s, m, operation), webhook.failsClosed) {
		if v := webhookBackend(s, hook); v.Dead() {
			f := deadWebhook(s, hook, v)
			f.Evidence = append([]string{fmt.Sprintf("it fails closed on %s of %s", operation, m.Kind)}, f.Evidence...)
			findings = append(findings, f)
		}
	}
	return findings
}

// deadWebhooks reports the chosen configurations that have a dead webhook. One that fails open counts only if its
// backend is gone, since then it is a leak.
func deadWebhooks(s *facts.Facts, chosen func(webhookConfig) bool) []finding.Finding {
	var findings []finding.Finding
	for _, config := range facts.Where(webhookConfigs(s), chosen) {
		dead := facts.Where(config.hooks, func(hook webhook) bool {
			v := webhookBackend(s, hook)
			return v.Fitness == controllers.Gone || v.Dead() && hook.failsClosed()
		})
		if len(dead) == 0 {
			continue
		}
		first, effect := dead[0], "it fails open, so it blocks nothing"
		if closed := facts.Where(dead, webhook.failsClosed); closed != nil {
			first, effect = closed[0], "it fails closed, so the requests that it covers are rejected"
		}
		f := deadWebhook(s, first, webhookBackend(s, first))
		f.Evidence = append(f.Evidence, effect)
		if len(dead) > 1 {
			f.Evidence = append(f.Evidence, fmt.Sprintf("%d of its %d webhooks are dead", len(dead), len(config.hooks)))
		}
		findings = append(findings, f)
	}
	return findings
}

func deadWebhook(s *facts.Facts, hook webhook, v controllers.Verdict) finding.Finding {
	f := finding.Finding{
		ID: WebhookDead, Object: hook.config, Summary: fmt.Sprintf("Webhook %s of %s does not answer", hook.Name, hook.config),
		Evidence: slices.Clone(v.Evidence), Causes: v.Causes,
	}
	for _, config := range facts.Where(webhookConfigs(s), func(config webhookConfig) bool { return config.Ref == hook.config }) {
		configBackend(s, config).OfferRemoval(&f, config.Ref)
	}
	return f
}
