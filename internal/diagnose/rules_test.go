package diagnose

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func webhookOn(rule, more string) string {
	return fmt.Sprintf(`ValidatingWebhookConfiguration guard | webhooks: [{name: guard.acme.io, clientConfig: {service: {namespace: ops, name: guard}},
		rules: [{apiVersions: ['*'], %s}], %s}]`, rule, more)
}

const (
	onEverything = "apiGroups: ['*'], resources: ['*'], operations: ['*']"
	heldMap      = "ConfigMap shop/a deletionTimestamp: OLD, finalizers: [x.dev/hold]"
	guardService = "Service ops/guard | spec: {selector: {app: guard}}"
)

func TestExplain(t *testing.T) {
	rejects := func(message string) *apierrors.StatusError { return apierrors.NewInternalError(errors.New(message)) }
	const (
		usesClaim  = "spec: {nodeName: n1, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}"
		heldClaim  = "PersistentVolumeClaim shop/data deletionTimestamp: OLD, finalizers: [kubernetes.io/pvc-protection]"
		stoppedPod = "Pod shop/a deletionTimestamp: OLD | spec: {nodeName: n1}"
	)
	for _, c := range []struct {
		name string
		// The first object is the target.
		objects   []string
		forbidden []string
		dryRun    *apierrors.StatusError
		want      string
		state     State
	}{
		{name: "nothing wrong", objects: []string{"ConfigMap shop/a finalizers: [x.dev/hold]"}, state: Clear},
		{name: "just deleted", objects: []string{"ConfigMap shop/a deletionTimestamp: NEW, finalizers: [x.dev/hold]"}, want: "object-held(in-progress)", state: Slow},
		{name: "long held", objects: []string{heldMap}, want: "object-held(controller-unknown)"},
		{name: "every finalizer", objects: []string{"ConfigMap shop/a deletionTimestamp: OLD, finalizers: [x.dev/a, x.dev/b, x.dev/a]"},
			want: "object-held(controller-unknown controller-unknown)"},

		{name: "a dead webhook, by its rules", objects: []string{heldMap, webhookOn(onEverything, "")}, want: "object-held(webhook-dead controller-unknown)"},
		{name: "one that is only down", objects: []string{heldMap, webhookOn(onEverything, ""), guardService, deployment("ops/guard", "x", 0, 0)},
			want: "object-held(webhook-dead(scaled-to-zero) controller-unknown)"},
		{name: "one that fails open", objects: []string{heldMap, webhookOn(onEverything, "failurePolicy: Ignore")}, want: "object-held(controller-unknown)"},
		{name: "one on another operation", objects: []string{heldMap, webhookOn("apiGroups: [''], resources: ['*'], operations: [CREATE]", "")}, want: "object-held(controller-unknown)"},
		{name: "one on a subresource", objects: []string{heldMap, webhookOn("apiGroups: [''], resources: ['*/status'], operations: ['*']", "")}, want: "object-held(controller-unknown)"},
		{name: "one on another scope", objects: []string{heldMap, webhookOn(onEverything+", scope: Cluster", "")}, want: "object-held(controller-unknown)"},
		{name: "one on other objects", objects: []string{heldMap, webhookOn(onEverything, "objectSelector: {matchLabels: {a: b}}")}, want: "object-held(controller-unknown)"},
		{name: "one on other namespaces", objects: []string{heldMap, webhookOn(onEverything, "namespaceSelector: {matchLabels: {a: b}}")}, want: "object-held(controller-unknown)"},
		{name: "one that only the dry run shows", objects: []string{heldMap}, forbidden: []string{"validatingwebhookconfigurations"},
			dryRun: rejects(`failed calling webhook "guard.acme.io": x509`), want: "object-held(webhook-dead controller-unknown)"},
		{name: "an admission policy", objects: []string{heldMap}, dryRun: rejects("ValidatingAdmissionPolicy 'p' with binding 'b' denied request"),
			want: "object-held(request-rejected controller-unknown)"},

		{name: "a running Pod has the claim", objects: []string{heldClaim, "Pod shop/a | " + usesClaim}, want: "object-held(claim-in-use)"},
		{name: "a Pod with no node has not", objects: []string{heldClaim, "Pod shop/a | " + strings.Replace(usesClaim, "nodeName: n1, ", "", 1)}, want: "object-held(control-plane-stalled)"},
		{name: "volume, claim, Pod, node", objects: []string{
			"PersistentVolume v deletionTimestamp: OLD, finalizers: [kubernetes.io/pv-protection] | spec: {claimRef: {namespace: shop, name: data}}, status: {phase: Bound}",
			heldClaim, "Pod shop/a deletionTimestamp: OLD | " + usesClaim,
		}, want: "object-held(volume-bound(object-held(claim-in-use(object-held(node-down)))))"},
		{name: "a Pod on a ready node", objects: []string{stoppedPod, "Node n1 | status: {conditions: [{type: Ready, status: 'True'}]}"}, want: "object-held(pod-not-stopping)"},
		{name: "a node that is hidden is not down", objects: []string{stoppedPod}, forbidden: []string{"nodes"}, want: "object-held(pod-not-stopping)"},

		{name: "a dependent that does not block", objects: []string{
			"ConfigMap shop/top deletionTimestamp: OLD, finalizers: [foregroundDeletion]",
			heldMap + ", ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: top, uid: 'ConfigMap:shop/top'}]",
		}, want: "object-held(control-plane-stalled)"},
		{name: "a namespace that says its content is removed", objects: []string{
			"Namespace shop deletionTimestamp: OLD | status: {conditions: [{type: NamespaceContentRemaining, status: 'False', reason: ContentRemoved}]}", stoppedPod,
		}, want: "namespace-terminating(object-held(node-down))"},
		{name: "a namespace with a foreign finalizer in its spec", objects: []string{"Namespace shop deletionTimestamp: OLD | spec: {finalizers: [x.dev/hold]}"},
			want: "namespace-terminating(namespace-finalizer)"},
		{name: "a namespace that is partly hidden", objects: []string{"Namespace shop deletionTimestamp: OLD", heldMap}, forbidden: []string{"configmaps"},
			want: "namespace-terminating(cause-unseen)"},
		{name: "a namespace whose next blocker is known", objects: []string{
			"Namespace shop deletionTimestamp: OLD", stoppedPod, "Widget shop/a finalizers: [acme.io/cleanup]", widgetCRD + marked("ops/acme"),
		}, want: "namespace-terminating(object-held(node-down) deletion-blocked(controller-gone))"},

		{name: "an owner that waits for another", objects: []string{
			"HelmRelease shop/a | spec: {dependsOn: [{name: b}]}, status: {conditions: [{type: Ready, status: 'False', reason: DependencyNotReady}]}",
			"HelmRelease shop/b | spec: {dependsOn: [{name: a}]}, status: {conditions: [{type: Ready, status: 'False', reason: DependencyNotReady}]}",
		}, want: "owner-failing(owner-failing)"},
		{name: "an owner in the middle of an upgrade", objects: []string{
			"HelmRelease shop/a | status: {conditions: [{type: Ready, status: Unknown, reason: Progressing}]}",
			strings.Replace(storedRelease(t, "shop/a", "pending-upgrade"), "labels:", "creationTimestamp: NEW, labels:", 1),
		}, want: "in-progress(in-progress)", state: Slow},
		{name: "one that has said so for too long", objects: []string{
			"HelmRelease shop/a | status: {conditions: [{type: Ready, status: Unknown, reason: Progressing, lastTransitionTime: OLD}]}",
		}, want: "owner-failing"},
		{name: "a new owner", objects: []string{"HelmRelease shop/a creationTimestamp: NEW"}, want: "in-progress", state: Slow},
		{name: "one that Flux never looked at", objects: []string{"HelmRelease shop/a"}, want: "owner-failing"},
		{name: "a HelmChart whose Job cannot start", objects: []string{
			"HelmChart shop/a", "Job shop/helm-install-a | spec: {selector: {matchLabels: {job: a}}}",
			"Pod shop/p labels: {job: a} | status: {containerStatuses: [{name: helm, state: {waiting: {reason: ImagePullBackOff}}}]}",
		}, want: "not-ready(pod-failing)"},
		{name: "a HelmChart whose Job is done", objects: []string{
			"HelmChart shop/a", "Job shop/helm-install-a | status: {conditions: [{type: Complete, status: 'True'}]}",
		}, state: Clear},
		{name: "ghosts in the second of two namespaces", objects: []string{
			widgetCRD + "deletionTimestamp: OLD | spec: {group: acme.io, names: {kind: Widget}}, status: {conditions: [{type: Established, status: 'True'}]}",
			"Widget shop/a deletionTimestamp: OLD, finalizers: [x.dev/hold]", "Widget void/a deletionTimestamp: OLD, finalizers: [x.dev/hold]",
		}, want: "crd-terminating(object-held(ghost-objects controller-unknown))"},
		{name: "a fenced owner whose records are purged", objects: []string{
			"HelmRelease shop/web deletionTimestamp: OLD, finalizers: [unmoor.dev/uninstall-fence]", heldMap + ", " + marked("shop/web"),
		}, want: "object-held(object-held(controller-unknown) owner-fenced)"},
		{name: "an owner that is in its own release", objects: []string{
			"HelmRelease shop/web deletionTimestamp: OLD, finalizers: [unmoor.dev/uninstall-fence], " + marked("shop/web"),
			storedRelease(t, "shop/web", "deployed", "HelmRelease shop/web"),
		}, want: "object-held(release-unhealthy(object-held(owner-fenced)) owner-fenced)"},
		{name: "a fenced owner whose account is gone", objects: []string{
			"HelmRelease shop/a deletionTimestamp: OLD, finalizers: [unmoor.dev/uninstall-fence] | spec: {serviceAccountName: deployer}",
		}, want: "object-held(account-missing owner-fenced)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, append([]string{"Namespace shop"}, c.objects...)...)
			f.forbidden, f.dryRun = c.forbidden, c.dryRun
			if c.state == "" {
				c.state = Stuck
			}

			r, err := Explain(t.Context(), f.client(t), []object.Ref{cluster.MetaOf(parseObject(t, c.objects[0])).Ref}, facts.Options{OlderThan: DefaultOlderThan})

			if got := shape(r.Findings); err != nil || got != c.want || r.State != c.state {
				t.Errorf("got %s: %s (%v)\nwant %s: %s", r.State, got, err, c.state, c.want)
			}
			if (len(r.BlindSpots) > 0) != (c.forbidden != nil) {
				t.Errorf("got the blind spots %v", r.BlindSpots)
			}
		})
	}
}

func TestHelmsErrorIsNotQuoted(t *testing.T) {
	f := newFixture(t, "Namespace shop", storedRelease(t, "shop/umbrella", "deployed", "HelmRelease shop/inner"),
		"HelmRelease shop/inner "+marked("shop/umbrella")+" | status: {conditions: [{type: Ready, status: 'False', reason: UpgradeFailed, message: hunter2}]}",
		"Event shop/e | type: Warning, reason: UpgradeFailed, message: hunter2, involvedObject: {uid: 'HelmRelease:shop/inner'}")

	r, err := Explain(t.Context(), f.client(t), []object.Ref{object.NewRef(object.Release, "shop", "umbrella")}, facts.Options{})

	if text := fmt.Sprint(r); err != nil || strings.Count(text, "UpgradeFailed") != 2 || strings.Contains(text, "hunter2") {
		t.Errorf("want the reasons of the condition and the Event, and no message, got %s (%v)", text, err)
	}
}

func TestScan(t *testing.T) {
	leaked := "ConfigMap shop/a " + marked("shop/web")
	byFlux := strings.Replace(leaked, "labels: {", "labels: {helm.toolkit.fluxcd.io/name: web, helm.toolkit.fluxcd.io/namespace: shop, ", 1)
	deployed := storedRelease(t, "shop/web", "deployed", "ConfigMap shop/a")
	const deleteJob = "Job shop/helm-delete-web labels: {helmcharts.helm.cattle.io/chart: web}"
	for _, c := range []struct {
		name      string
		objects   []string
		forbidden []string
		want      string
	}{
		{name: "a stray", objects: []string{leaked, storedRelease(t, "shop/web", "deployed")}, want: "strays-left"},
		{name: "a sound release", objects: []string{leaked, deployed}},
		{name: "a failed one is not wedged", objects: []string{storedRelease(t, "shop/web", "failed")}},
		{name: "a locked one", objects: []string{storedRelease(t, "shop/web", "pending-upgrade")}, want: "release-locked"},
		{name: "one locked a moment ago", objects: []string{strings.Replace(storedRelease(t, "shop/web", "pending-upgrade"), "labels:", "creationTimestamp: NEW, labels:", 1)}},
		{name: "a young deletion", objects: []string{"ConfigMap shop/a deletionTimestamp: NEW, finalizers: [x.dev/hold]"}},

		{name: "objects with no release", objects: []string{leaked}, want: "objects-leaked"},
		{name: "objects of an uninstalled one", objects: []string{leaked, storedRelease(t, "shop/web", "uninstalled")}, want: "objects-leaked"},
		{name: "a namesake elsewhere is no excuse", objects: []string{leaked, storedRelease(t, "ops/web", "deployed")}, want: "objects-leaked"},
		{name: "kept objects", objects: []string{strings.Replace(leaked, "annotations: {", "annotations: {helm.sh/resource-policy: keep, ", 1)}},
		{name: "copied marks", objects: []string{leaked + ", ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u}]"}},
		{name: "an owner is about to install it", objects: []string{leaked, "HelmRelease shop/web"}},
		{name: "hidden records are not absent", objects: []string{leaked}, forbidden: []string{"secrets"}},

		{name: "an orphan", objects: []string{byFlux, deployed}, want: "release-orphaned"},
		{name: "its owner is there", objects: []string{byFlux, deployed, "HelmRelease shop/web"}},
		{name: "another owner has adopted it", objects: []string{byFlux, deployed, "HelmRelease shop/next | spec: {releaseName: web}"}},
		{name: "a hidden owner is not gone", objects: []string{byFlux, deployed}, forbidden: []string{"helmreleases"}},
		{name: "two owners", objects: []string{deployed, "HelmRelease shop/web", "HelmRelease shop/next | spec: {releaseName: web}"}, want: "several-owners"},
		{name: "Flux has given up", objects: []string{"HelmRelease shop/web | status: {conditions: [{type: Stalled, status: 'True', reason: RetriesExceeded}]}"}, want: "owner-failing"},
		{name: "a hold that still runs", objects: []string{`HelmRelease shop/web creationTimestamp: NEW, annotations: {unmoor.dev/hold: '{"expires":"2020-01-01T12:05:00Z"}'}`}},
		{name: "one that has run out", objects: []string{`HelmRelease shop/web annotations: {unmoor.dev/hold: '{"expires":OLD}'}`}, want: "hold-expired"},
		{name: "a standing fence", objects: []string{"HelmRelease shop/web finalizers: [unmoor.dev/uninstall-fence]"}},

		{name: "a delete Job of an earlier chart", objects: []string{deleteJob, "HelmChart shop/web"}, want: "stale-delete-job"},
		{name: "that of this deletion", objects: []string{deleteJob + ", creationTimestamp: NEW", "HelmChart shop/web deletionTimestamp: NEW"}},
		{name: "ghosts", objects: []string{"ConfigMap lost/a"}, want: "ghost-objects"},
		{name: "a leaked webhook that fails open", objects: []string{webhookOn(onEverything, "failurePolicy: Ignore")}, want: "webhook-dead"},
		{name: "one that is only down", objects: []string{webhookOn(onEverything, "failurePolicy: Ignore"), guardService, deployment("ops/guard", "x", 0, 0)}},
		{name: "one called by URL", objects: []string{"ValidatingWebhookConfiguration a | webhooks: [{name: a, clientConfig: {url: 'https://a.invalid'}}]"}},
		{name: "a blocker is told once", objects: []string{heldMap, webhookOn(onEverything, "")}, want: "object-held(webhook-dead controller-unknown)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, append([]string{"Namespace shop", "Namespace ops"}, c.objects...)...)
			f.forbidden = c.forbidden

			r, err := Scan(t.Context(), f.client(t), "", facts.Options{OlderThan: DefaultOlderThan})

			if got := shape(r.Findings); err != nil || got != c.want || (len(r.BlindSpots) > 0) != (c.forbidden != nil) {
				t.Errorf("got %q, with the blind spots %v (%v); want %q", got, r.BlindSpots, err, c.want)
			}
		})
	}
}

func TestAThousandClaimsFold(t *testing.T) {
	objects := []string{"Namespace shop deletionTimestamp: OLD"}
	for i := range 1000 {
		objects = append(objects, fmt.Sprintf("PersistentVolumeClaim shop/data-%d deletionTimestamp: OLD, finalizers: [kubernetes.io/pvc-protection]", i),
			fmt.Sprintf("Pod shop/db-%d deletionTimestamp: OLD | spec: {nodeName: n1, volumes: [{name: v, persistentVolumeClaim: {claimName: data-%[1]d}}]}", i))
	}
	f := newFixture(t, objects...)

	r, err := Explain(t.Context(), f.client(t), []object.Ref{facts.NamespaceRef("shop")}, facts.Options{})

	want := "namespace-terminating(object-held(in-progress) object-held(node-down))"
	if got := shape(r.Findings); err != nil || got != want || len(r.Findings[0].Causes[0].Objects) != 1000 {
		t.Errorf("got %.300s (%v)\nwant %s, for all claims", got, err, want)
	}
}

// An aggregated API server may take a dry run for the real thing.
func TestNoDryRunOnAKindWithoutACRD(t *testing.T) {
	for crd, want := range map[string]int{widgetCRD: 1, "Namespace other": 0} {
		f := newFixture(t, "Namespace shop", crd, "Widget shop/a")

		_, err := Explain(t.Context(), f.client(t), []object.Ref{{Group: "acme.io", Kind: "Widget", Namespace: "shop", Name: "a"}}, facts.Options{Deleting: true})

		if err != nil || f.dryRuns != want {
			t.Errorf("with %s: got %d dry runs (%v), want %d", crd, f.dryRuns, err, want)
		}
	}
}
