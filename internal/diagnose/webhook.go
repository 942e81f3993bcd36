package diagnose

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/unmoor-dev/unmoor/internal/cluster"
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

func (s *Facts) webhookConfigs() []webhookConfig {
	return snapshot.Derive(s.Snapshot, "", func() []webhookConfig {
		mutating, _ := list(s, cluster.Query{Kind: object.MutatingWebhooks}, newWebhookConfig)
		validating, _ := list(s, cluster.Query{Kind: object.ValidatingWebhooks}, newWebhookConfig)
		return slices.Concat(mutating, validating)
	})
}

func (s *Facts) webhookBackend(hook webhook) Verdict {
	service := hook.ClientConfig.Service
	if service == nil {
		return calledByURL(hook.Name)
	}
	return s.backend(object.NewRef(object.Service, service.Namespace, service.Name))
}

// configBackend judges a whole configuration, since that is what can be removed.
func (s *Facts) configBackend(config webhookConfig) Verdict {
	var verdicts []Verdict
	for _, hook := range config.hooks {
		verdicts = append(verdicts, s.webhookBackend(hook))
	}
	return mostAlive(verdicts)
}

// matchingWebhooks returns the webhooks whose rules and selectors cover a request. Match conditions are left to the
// dry run.
func (s *Facts) matchingWebhooks(m object.Meta, operation admissionv1.OperationType) []webhook {
	kind, err := s.APIs.Kind(m.GroupKind())
	if err != nil || m.Group == admissionv1.GroupName { // The server calls no webhook about its admission settings.
		return nil
	}
	var matching []webhook
	for _, config := range s.webhookConfigs() {
		for _, hook := range config.hooks {
			covers := slices.ContainsFunc(hook.Rules, func(rule admissionv1.RuleWithOperations) bool { return covers(rule, kind, operation) })
			if covers && selects(hook.ObjectSelector, m.Labels) && s.selectsNamespace(hook.NamespaceSelector, m) {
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
	return oneOf(rule.Operations, operation, "*") && oneOf(rule.APIGroups, kind.Group, "*") &&
		(oneOf(rule.APIVersions, "*") || oneOf(rule.APIVersions, kind.Versions...)) &&
		oneOf(rule.Resources, kind.Resource, kind.Resource+"/*", "*", "*/*") &&
		(rule.Scope == nil || *rule.Scope == admissionv1.AllScopes || *rule.Scope == scope)
}

func oneOf[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(list, func(item T) bool { return slices.Contains(wanted, item) })
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err != nil || parsed.Matches(set)
}

func (s *Facts) selectsNamespace(selector *metav1.LabelSelector, m object.Meta) bool {
	if m.Is(object.Namespace) {
		return selects(selector, m.Labels)
	}
	if m.Namespace == "" || selector == nil || selector.Size() == 0 {
		return true
	}
	namespace, err := s.meta(namespaceRef(m.Namespace))
	return err == nil && selects(selector, namespace.Labels)
}

// webhooksByRules reports the fail-closed webhooks that cover a request and have no backend.
func (s *Facts) webhooksByRules(m object.Meta, operation admissionv1.OperationType) []finding.Finding {
	var findings []finding.Finding
	for _, hook := range where(s.matchingWebhooks(m, operation), webhook.failsClosed) {
		if v := s.webhookBackend(hook); v.dead() {
			f := s.deadWebhook(hook, v)
			f.Evidence = append([]string{fmt.Sprintf("it fails closed on %s of %s", operation, m.Kind)}, f.Evidence...)
			findings = append(findings, f)
		}
	}
	return findings
}

// deadWebhooks reports the chosen configurations that have a dead webhook. One that fails open counts only if its
// backend is gone, since then it is a leak.
func (s *Facts) deadWebhooks(chosen func(webhookConfig) bool) []finding.Finding {
	var findings []finding.Finding
	for _, config := range where(s.webhookConfigs(), chosen) {
		dead := where(config.hooks, func(hook webhook) bool {
			v := s.webhookBackend(hook)
			return v.Fitness == Gone || v.dead() && hook.failsClosed()
		})
		if len(dead) == 0 {
			continue
		}
		first, effect := dead[0], "it fails open, so it blocks nothing"
		if closed := where(dead, webhook.failsClosed); closed != nil {
			first, effect = closed[0], "it fails closed, so the requests that it covers are rejected"
		}
		f := s.deadWebhook(first, s.webhookBackend(first))
		f.Evidence = append(f.Evidence, effect)
		if len(dead) > 1 {
			f.Evidence = append(f.Evidence, fmt.Sprintf("%d of its %d webhooks are dead", len(dead), len(config.hooks)))
		}
		findings = append(findings, f)
	}
	return findings
}

func (s *Facts) deadWebhook(hook webhook, v Verdict) finding.Finding {
	f := finding.Finding{
		ID: WebhookDead, Object: hook.config, Summary: fmt.Sprintf("Webhook %s of %s does not answer", hook.Name, hook.config),
		Evidence: slices.Clone(v.Evidence), Causes: v.Causes,
	}
	for _, config := range where(s.webhookConfigs(), func(config webhookConfig) bool { return config.Ref == hook.config }) {
		s.configBackend(config).offerRemoval(&f, config.Ref)
	}
	return f
}
