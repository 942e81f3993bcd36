package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/history"
)

func marked(release string) string {
	namespace, name, _ := strings.Cut(release, "/")
	return fmt.Sprintf("labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: %s, meta.helm.sh/release-namespace: %s}", name, namespace)
}

// heldBy is the metadata of an object that has waited for an hour on a finalizer which a manager added at a time.
func heldBy(finalizer, manager, at string) string {
	return fmt.Sprintf(`deletionTimestamp: OLD, finalizers: [%s], managedFields: [{manager: %s, time: %s, fieldsV1: {"f:metadata": {"f:finalizers": {'v:"%[1]s"': {}}}}}]`,
		finalizer, manager, at)
}

// deployment has one container, whose image has the Deployment's name.
func deployment(path, account string, replicas, ready int) string {
	_, name, _ := strings.Cut(path, "/")
	return fmt.Sprintf(`Deployment %s | spec: {replicas: %d, selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[3]s}},
		spec: {serviceAccountName: %s, containers: [{name: main, image: "example.test/%[3]s:1"}]}}}, status: {readyReplicas: %[5]d}`, path, replicas, name, account, ready)
}

func binding(name, role, subject string) string {
	kind := "ClusterRoleBinding"
	if strings.Contains(name, "/") {
		kind = "RoleBinding"
	}
	return fmt.Sprintf("%s %s | roleRef: {kind: ClusterRole, name: %s}, subjects: [{%s}]", kind, name, role, subject)
}

func account(name string) string { return "kind: ServiceAccount, namespace: ops, name: " + name }

func leaseOf(holder, manager, at string) string {
	return fmt.Sprintf("Lease ops/%s managedFields: [{manager: %[1]s, time: %s}] | spec: {holderIdentity: %s_1, leaseDurationSeconds: 15}", manager, at, holder)
}

const (
	widgetRole = "ClusterRole widgets | rules: [{apiGroups: [acme.io], resources: [widgets, widgets/status], verbs: [update]}]"
	widgetCRD  = "CustomResourceDefinition widgets.acme.io "
)

func TestVerdicts(t *testing.T) {
	var (
		operator   = deployment("ops/acme", "acme", 1, 1)
		bound      = binding("acme", "widgets", account("acme"))
		fromHelm   = widgetCRD + marked("ops/acme")
		release    = storedRelease(t, "ops/acme", "deployed", operator, widgetRole, bound)
		generic    = "Widget shop/a " + heldBy("acme.io/cleanup", "manager", "OLD")
		fromFolder = widgetCRD + "managedFields: [{manager: helm}]"
		admin      = binding("admin", "cluster-admin", account("tool"))
		pod        = "Pod ops/acme-5d8f7-x2k4q labels: {app: acme} | spec: {serviceAccountName: acme}, status: {conditions: [{type: Ready, status: 'True'}]}"
	)
	base := []string{
		"Namespace shop", widgetCRD, widgetRole, "ClusterRole cluster-admin | rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]",
		"ServiceAccount ops/acme", "ServiceAccount ops/tool", binding("people", "cluster-admin", "kind: Group, name: admins"),
	}
	for _, c := range []struct {
		name      string
		subject   string
		objects   []string
		forbidden []string
		want      controllers.Fitness
		says      string
	}{
		{name: "runs with its rights", objects: []string{operator, bound}, want: controllers.Working, says: "Deployment ops/acme"},
		{name: "found by its rights alone", subject: generic, objects: []string{operator, bound}, want: controllers.Working, says: "ClusterRoleBinding acme"},
		{name: "found by name, with rights to everything", objects: []string{operator, binding("x", "cluster-admin", account("acme"))}, want: controllers.Working},
		{name: "found by its Lease", objects: []string{deployment("ops/tool", "tool", 1, 1), admin, leaseOf("tool-5d8f7-x2k4q", "acme", "NEW")}, want: controllers.Working, says: "Lease"},
		{name: "a bare Pod", objects: []string{pod, bound}, want: controllers.Working, says: "Pod ops/acme-5d8f7"},
		{name: "preferred to a console with the same rights", objects: []string{
			operator, bound, deployment("ops/console", "tool", 0, 0), binding("console", "widgets", account("tool")),
		}, want: controllers.Working},

		{name: "scaled to zero", objects: []string{deployment("ops/acme", "acme", 0, 0), bound}, want: controllers.Unfit, says: "scaled to zero"},
		{name: "no ready Pod", objects: []string{deployment("ops/acme", "acme", 1, 0), bound}, want: controllers.Unfit, says: "no ready Pod"},
		{name: "lost its binding", subject: generic, objects: []string{operator, fromHelm, release}, want: controllers.Unfit, says: "ClusterRoleBinding acme, of Release ops/acme"},
		{name: "reinstalled under another name, then lost its binding", objects: []string{
			fromHelm, strings.Replace(operator, "|", marked("ops/next")+" |", 1), storedRelease(t, "ops/next", "deployed", operator, widgetRole, bound),
		}, want: controllers.Unfit, says: "may not edit"},
		{name: "hangs with its Lease", objects: []string{operator, bound, pod, leaseOf("acme-5d8f7-x2k4q", "acme", "OLD")}, want: controllers.Unfit, says: "has not renewed"},
		{name: "one of two that fit is down", subject: generic, objects: []string{operator, bound, deployment("ops/twin", "acme", 0, 0)}, want: controllers.Unfit, says: "same evidence fits"},

		{name: "its release was uninstalled", objects: []string{fromHelm}, want: controllers.Gone, says: "Release ops/acme, which is no longer installed"},
		{name: "its release kept its history", objects: []string{fromHelm, storedRelease(t, "ops/acme", "uninstalled")}, want: controllers.Gone},
		{name: "its Deployment was deleted", objects: []string{fromHelm, release, bound}, want: controllers.Gone, says: "Deployment ops/acme, of the CRD's"},
		{name: "its namespace was deleted", objects: []string{binding("acme", "widgets", account("lost"))}, want: controllers.Gone, says: "ServiceAccount ops/lost"},
		{name: "it came from crds/, which no release has", objects: []string{fromFolder, storedRelease(t, "shop/web", "deployed")}, want: controllers.Gone, says: "crds/"},
		{name: "its Lease is old", objects: []string{fromHelm, leaseOf("laptop", "acme", "OLD")}, want: controllers.Gone},
		{name: "a GitOps engine is no suspect", objects: []string{fromHelm, deployment("ops/kustomize-controller", "tool", 1, 1), admin}, want: controllers.Gone},
		{name: "another namespace's copy is no suspect", objects: []string{fromHelm, operator, binding("ops/acme", "widgets", account("acme"))}, want: controllers.Gone},
		{name: "another kind's operator of the same name is no suspect", objects: []string{
			fromHelm, strings.Replace(operator, "|", marked("ops/next")+" |", 1), storedRelease(t, "ops/next", "deployed", operator, "ClusterRole widgets", bound),
		}, want: controllers.Gone},
		{name: "one on the same role, with a name of its own, may be the controller renamed", objects: []string{
			fromHelm, deployment("ops/notifier", "tool", 1, 1), binding("shared", "widgets", account("tool")), leaseOf("notifier-5d8f7-x2k4q", "notifier", "NEW"),
		}, want: controllers.Unknown, says: "Deployment ops/notifier"},

		{name: "no trace at all", want: controllers.Unknown, says: "outside the cluster"},
		{name: "it may have come from a subchart's crds/", objects: []string{fromFolder, storedRelease(t, "shop/web", "deployed", "# Source: /charts/acme/templates/a.yaml")},
			want: controllers.Unknown, says: "Release shop/web"},
		{name: "a chart of CRDs alone", objects: []string{fromHelm, storedRelease(t, "ops/acme", "deployed")}, want: controllers.Unknown},
		{name: "removed, with an aggregated role, and a sibling stays", objects: []string{
			fromHelm, deployment("ops/reports", "tool", 1, 1), binding("reports", "widgets", account("tool")),
			storedRelease(t, "ops/acme", "deployed", operator, binding("acme", "sum", account("acme")), strings.Replace(widgetRole, "|", "labels: {a: b} |", 1),
				"ClusterRole sum | aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}"),
		}, want: controllers.Unknown, says: "Deployment ops/reports"},
		{name: "a user has its rights", objects: []string{fromHelm, binding("acme", "widgets", "kind: User, name: hub")}, want: controllers.Unknown, says: "User hub"},
		{name: "an account with no Pod has them", objects: []string{fromHelm, bound}, want: controllers.Unknown, says: "its token works from outside"},
		{name: "its Lease is renewed from outside", objects: []string{fromHelm, leaseOf("laptop", "acme", "NEW")}, want: controllers.Unknown, says: "laptop"},
		{name: "it wrote a moment ago", subject: "Widget shop/a " + heldBy("acme.io/cleanup", "acme", "NEW"), objects: []string{fromHelm}, want: controllers.Unknown},
		{name: "a workload has rights to everything", objects: []string{fromHelm, deployment("ops/tool", "tool", 1, 1), admin}, want: controllers.Unknown, says: "Deployment ops/tool"},
		{name: "the record is unreadable", objects: []string{fromHelm, "Secret ops/sh.helm.release.v1.acme.v1 labels: {owner: helm, name: acme}"}, want: controllers.Unknown},
		{name: "workloads are hidden", objects: []string{fromHelm}, forbidden: []string{"deployments"}, want: controllers.Unknown, says: "could be read"},
		{name: "bindings are hidden", objects: []string{fromHelm}, forbidden: []string{"rolebindings"}, want: controllers.Unknown},
		{name: "Leases are hidden", objects: []string{fromHelm}, forbidden: []string{"leases"}, want: controllers.Unknown},
		{name: "records are hidden", objects: []string{fromHelm}, forbidden: []string{"secrets"}, want: controllers.Unknown},
		{name: "Pods are hidden", objects: []string{fromHelm, release, bound}, forbidden: []string{"pods"}, want: controllers.Unknown},
		{name: "a third party's, whatever became of the kind's operator", subject: "Widget shop/a " + heldBy("backup.dev/hold", "backup", "OLD"), objects: []string{fromHelm}, want: controllers.Unknown},
		{name: "one added by hand, beside a working operator", subject: "Widget shop/a " + heldBy("me.dev/hold", "kubectl-patch", "OLD"), objects: []string{operator, bound}, want: controllers.Unknown},
		{name: "on a built-in kind", subject: "Secret shop/a " + heldBy("acme.io/cleanup", "acme", "OLD"), objects: []string{fromHelm}, want: controllers.Unknown},
		{name: "on a built-in kind, by the API that it serves", subject: "Secret shop/a " + heldBy("acme.io/cleanup", "manager", "OLD"), objects: []string{
			operator, bound, "ClusterRole widgets | rules: [{apiGroups: [acme.io, ''], resources: [widgets, secrets], verbs: [patch]}]",
		}, want: controllers.Working},
	} {
		t.Run(c.name, func(t *testing.T) {
			subject := cmp.Or(c.subject, "Widget shop/a "+heldBy("acme.io/cleanup", "acme", "OLD"))
			f := newFixture(t, slices.Concat(base, c.objects, []string{subject})...)
			// What was a sign of life when it was read must not age into none while a webhook keeps a dry run waiting.
			f.forbidden, f.dryRunTakes = c.forbidden, time.Hour
			m := cluster.MetaOf(parseObject(t, subject))

			h, err := WaitingOn(t.Context(), f.client(t), m.Ref, m.Finalizers[0], facts.Options{Driver: history.ConfigMaps}) // No verdict may go by that.

			if err != nil || len(h.Waiting) != 1 {
				t.Fatalf("got %+v, %v", h, err)
			}
			if v := h.Waiting[0].Verdict; v.Fitness != c.want || !strings.Contains(fmt.Sprint(v), c.says) {
				t.Errorf("got %v\nwant %s, saying %q", v, c.want, c.says)
			}
			if (len(h.BlindSpots) > 0) != (c.forbidden != nil || c.name == "the record is unreadable") {
				t.Errorf("got the blind spots %v", h.BlindSpots)
			}
		})
	}
}

func TestSameDomain(t *testing.T) {
	for pair, want := range map[string]bool{
		"finalizer.keda.sh keda.sh":                     true,
		"finalizers.fluxcd.io helm.toolkit.fluxcd.io":   true,
		"kueue.x-k8s.io/resource-in-use kueue.x-k8s.io": true,
		"kueue.x-k8s.io/managed cluster.x-k8s.io":       false,
		"ingress.k8s.aws/resources networking.k8s.io":   false,
		"cleanup acme.io":                               false,
		"apps apps":                                     false,
	} {
		if finalizer, group, _ := strings.Cut(pair, " "); controllers.SameDomain(finalizer, group) != want {
			t.Errorf("sameDomain(%s) is not %t", pair, want)
		}
	}
}
