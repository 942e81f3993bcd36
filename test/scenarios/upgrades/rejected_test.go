package upgrades

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestSelectorChanges(t *testing.T) {
	onBothHelms(t, func(r release) {
		r.install(cluster.Deployment("web"), cluster.Claim("data"))
		claim := r.Get("pvc/data").GetUID()
		next := r.ChartOf(strings.ReplaceAll(cluster.Deployment("web"), "app: web", "app: web, tier: front"), cluster.Claim("data"))

		r.Follow("Replace", r.rejected(next, "field-immutable", "Deployment", "spec.selector", "Pods stop").Command).OK()

		r.accepted(next)
		if r.Get("pvc/data").GetUID() != claim {
			r.T.Errorf("the claim was replaced")
		}
	})
}

func TestStatefulSetChanges(t *testing.T) {
	onBothHelms(t, func(r release) {
		r.install(set())
		pod := r.AwaitRunning("app=db")[0]
		r.Eventually("the set to own its claim", func() bool { return len(r.Get("pvc/data-db-0").GetOwnerReferences()) > 0 })
		claim := r.Get("pvc/data-db-0").GetUID()

		larger := r.ChartOf(set("1Gi", "2Gi"))
		r.Follow("ReplaceSetAlone", r.rejected(larger, "field-immutable", "spec.volumeClaimTemplates", "keep their size").Command).OK()
		r.accepted(larger)
		if r.Get("pod/db-0").GetUID() != pod.UID {
			r.T.Errorf("the Pod was replaced")
		}

		// Pods that were left would keep the names that the next set needs.
		relabelled := r.ChartOf(set("1Gi", "2Gi", "app: db", "app: store"))
		r.Follow("Replace", r.rejected(relabelled, "field-immutable", "changes spec.selector of").Command).OK()
		r.accepted(relabelled)
		r.AwaitRunning("app=store")
		if live := r.Get("pvc/data-db-0"); live.GetUID() != claim || live.GetDeletionTimestamp() != nil {
			r.T.Errorf("the claim was lost")
		}
	})
}

func TestClaimIsNeverReplaced(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.install(cluster.Claim("data"))

	f := r.rejected(r.ChartOf(strings.Replace(cluster.Claim("data"), "ReadWriteOnce", "ReadWriteMany", 1)), "field-immutable", "Do not delete it")

	if f.Command != "" {
		t.Errorf("a claim gets the command %q", f.Command)
	}
}

func TestStoredVersionIsDropped(t *testing.T) {
	onBothHelms(t, func(r release) {
		crd := func(versions ...string) string {
			text, _, _ := strings.Cut(cluster.CRD("Gear", r.Group()), "  - name: v1")
			for i, version := range versions {
				text += fmt.Sprintf("  - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}\n", version, i == 0)
			}
			return r.ChartOf(text)
		}
		r.upgrade(crd("v1alpha1")).OK()
		r.AwaitCondition("crd/gears."+r.Group(), "Established", "True")
		r.Apply(object(r.Group()+"/v1alpha1", "Gear", "name: first", "spec: {teeth: many}"))
		r.check(2, crd("v1")).has("crd-version-stored", "has both versions")
		r.accepted(crd("v1", "v1alpha1"))

		r.Follow("MigrateStorage", r.rejected(crd("v1"), "crd-version-stored", "v1alpha1", "status.storedVersions").Command).OK()

		r.accepted(crd("v1"))
		r.Eventually("the instance to be read as v1", func() bool {
			return r.Kubectl("get", "--raw", "/apis/"+r.Group()+"/v1/namespaces/"+r.Namespace+"/gears/first").Code == 0
		})
	})
}

// policy denies what does not meet an expression, and returns once it is in force for the probe.
func (r release) policy(resource, expression, message, probe string) {
	const v1 = "admissionregistration.k8s.io/v1"
	r.Apply(object(v1, "ValidatingAdmissionPolicy", "name: "+r.Namespace, fmt.Sprintf(`spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%s]}]
  validations: [{expression: %q, messageExpression: %q}]`, r.Namespace, resource, expression, message)) +
		object(v1, "ValidatingAdmissionPolicyBinding", "name: "+r.Namespace, "spec: {policyName: "+r.Namespace+", validationActions: [Deny]}"))
	r.Eventually("the policy to be in force", func() bool {
		return strings.Contains(r.WithStdin(probe).Kubectl("create", "--dry-run=server", "--validate=false", "-f", "-").Stderr, "denied request")
	})
}

func TestPolicyRejects(t *testing.T) {
	onBothHelms(t, func(r release) {
		r.install(cluster.Deployment("web"))
		r.policy("deployments", "object.spec.replicas < 3", "'too many'", cluster.Deployment("probe")+"  replicas: 3\n")

		r.rejected(r.ChartOf(cluster.Deployment("web")+"  replicas: 3\n"), "policy-rejects", "Deployment", "spec.replicas", "too many")

		r.accepted(r.ChartOf(cluster.Deployment("web") + "  replicas: 2\n"))
	})
}

func TestWebhooksReject(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.install(settings)
	r.DeadWebhook("gone", "serviceaccounts", "CREATE")
	r.Webhook("guard", "services", "CREATE", func(*admissionv1.AdmissionRequest) error { return errors.New("needs a cost centre") })

	r.rejected(r.ChartOf(settings, cluster.Service("api")), "webhook-rejects", "Service", "needs a cost centre")
	r.rejected(r.ChartOf(settings, object("v1", "ServiceAccount", "name: api", "")), "webhook-dead", "ServiceAccount")
}

func TestQuotaIsExceeded(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.install(cluster.Claim("data"))
	r.Apply(object("v1", "ResourceQuota", "name: small", "spec: {hard: {requests.storage: 1Gi}}"))
	r.Patch("resourcequota/small", "status: {hard: {requests.storage: 1Gi}, used: {requests.storage: 1Gi}}", "status") // No quota controller runs here.
	next := r.ChartOf(cluster.Claim("data"), cluster.Claim("more"))

	r.Follow("Describe", r.rejected(next, "quota-exceeded", "small", "more", "requests.storage").Command).OK()

	r.Delete("resourcequota/small")
	r.accepted(next)
}

func TestRightsAreMissing(t *testing.T) {
	e := cluster.Parallel(t)
	deployer := e.User(cluster.Allow("", []string{"secrets", "configmaps"}, "*"), cluster.Allow("", []string{"services"}, "get"))
	r := helm4(e.As(deployer))
	r.install(settings)
	next := r.ChartOf(settings, cluster.Service("api"))

	r.rejected(next, "rights-missing", "Service")

	run(e, 2, "why", "release/web").has("release-failed", "--as")
	reader := e.User(cluster.Allow("*", []string{"*"}, "get", "list"))
	helm4(e.As(reader)).check(4, next).Says("needs the right to write")
	e.Grant(deployer, cluster.Allow("", []string{"services"}, "*"))
	r.accepted(next)
}

func TestInvalidFields(t *testing.T) {
	onBothHelms(t, func(r release) {
		r.install(cluster.Deployment("web"))
		r.rejected(r.ChartOf(cluster.Deployment("web")+"  replicas: -1\n"), "field-invalid", "spec.replicas", "greater than")
		r.rejected(r.ChartOf(cluster.Deployment("web")+"  replicas: two\n"), "field-invalid", "spec.replicas")
		r.rejected(r.ChartOf(cluster.Deployment("web"), cluster.HookJob("Bad_Name", "pre-upgrade")), "field-invalid", "Job", "metadata.name")
		r.rejected(r.ChartOf(cluster.Deployment("web"), object("v1", "Secret", "name: key", "data: {word: not base64}")), "request-rejected", "Secret")
	})
}

func TestFailureWithNoRecord(t *testing.T) {
	onBothHelms(t, func(r release) {
		r.install(settings)
		r.Plant(cluster.ConfigMap("theirs"))
		next := r.ChartOf(settings, cluster.ConfigMap("theirs"), object("absent.example.com/v1", "Monitor", "name: web", ""))
		r.upgrade(next).Exits(1)

		hint := run(r.Env, 0, "why", "release/web").Hint

		r.Follow("Check", strings.Replace(hint.Command, "next.yaml", r.File("next.yaml", r.template(next)), 1)).Exits(2).WroteNothing().
			Says("[object-not-adoptable]", "ConfigMap "+r.Namespace+"/theirs", "[kind-missing]", "Monitor of absent.example.com/v1")
		r.upgrade(r.ChartOf(settings, cluster.ConfigMap("theirs"))).Exits(1)
	})
}

func TestTakingOwnership(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.Apply(settings)
	next := r.ChartOf(settings)
	r.Follow("Describe", r.check(2, next).has("object-not-adoptable", "--take-ownership").Command).OK()

	r.upgrade(next, "--take-ownership").OK()

	r.accepted(next)
}

func TestHelm3DoesNotConflict(t *testing.T) {
	e := cluster.Parallel(t)
	r, chart := release{e, e.Helm3}, e.ChartOf(cluster.Deployment("web")+"  replicas: 1\n")
	r.upgrade(chart).OK()
	e.Kubectl("scale", "deployment/web", "--replicas=2").OK()

	r.accepted(chart)
}

func TestFailedUpgradeUnderFlux(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	fx.Release("web", e.ChartOf(cluster.Deployment("web")), "upgrade: {remediation: {remediateLastFailure: true}}")
	fx.AwaitReady("web")
	fx.Publish("web", e.Chart(map[string]string{
		"Chart.yaml":         "apiVersion: v2\nname: app\nversion: 2.0.0\n",
		"templates/all.yaml": strings.ReplaceAll(cluster.Deployment("web"), "app: web", "app: front"),
	}))
	fx.AwaitStalled("web")

	e.Follow("Replace", run(e, 2, "why", flux.Ref("web")).has("field-immutable", "spec.selector").Command).OK()

	fx.Force("web")
	fx.AwaitReady("web")
	e.AwaitRunning("app=front")
}

func TestRollBackToObjectsThatTheFailedRevisionLacks(t *testing.T) {
	onBothHelms(t, func(r release) {
		r.install(settings, cluster.Claim("data"))
		volume := r.VolumeOf("pvc/data")
		r.upgrade(r.ChartOf(cluster.ConfigMap("Bad_Name"))).Exits(1)

		r.Unmoor("recover", "release/web", "--strategy=rollback", "--yes").OK()

		if r.Present("configmap/settings"); r.VolumeOf("pvc/data") != volume {
			r.T.Errorf("the claim was lost")
		}
	})
}

func TestRollBackFailed(t *testing.T) {
	onBothHelms(t, func(r release) {
		r.install(settings, cluster.Deployment("web"))
		r.upgrade(r.ChartOf(strings.Replace(settings, "value", "next", 1), cluster.ConfigMap("stray"), cluster.Claim("data"),
			strings.ReplaceAll(cluster.Deployment("web"), "app: web", "app: front"))).Exits(1)
		r.Unmoor("recover", "--all", "--strategy=rollback", "--yes").OK().WroteNothing()

		r.Unmoor("recover", "release/web", "--strategy=rollback", "--yes").OK()

		if statuses := r.Statuses("web"); !strings.HasSuffix(statuses, " deployed") || r.Field("configmap/settings", "data", "key") != "value" {
			r.T.Errorf("the release is not back at revision 1: %s", statuses)
		}
		r.Absent("configmap/stray")
		r.Present("pvc/data")
		r.Unmoor("recover", "release/web", "--strategy=rollback", "--yes").OK().WroteNothing()
		run(r.Env, 0, "why", "release/web").has("upgrade-rolled-back", "spec.selector")
	})
}

func TestSecretsAreNotQuoted(t *testing.T) {
	const password = "hunter2-correct-horse"
	r := helm4(cluster.Parallel(t))
	r.install(settings)
	secret := func(name, key string) string {
		return object("v1", "Secret", "name: "+name, "stringData: {"+key+": "+password+"}")
	}
	r.policy("secrets", "!has(object.data) || !('word' in object.data)", "'weak: ' + object.data['word'].substring(0, 12)", secret("probe", "word"))
	r.Webhook("echo", "deployments.apps", "CREATE", func(*admissionv1.AdmissionRequest) error {
		return fmt.Errorf("bad password %s", password)
	})
	next := r.ChartOf(settings, secret("login", "word"), cluster.Deployment("web"),
		object("v1", "Secret", "name: typed", "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: "+password+"}"),
		object("v1", "Service", "name: api", "spec: {type: "+password+", ports: [{port: 1}]}"))

	checked := r.check(2, next)
	r.upgrade(next).Exits(1)

	for _, result := range []report{checked, run(r.Env, 2, "why", "release/web")} {
		result.has("policy-rejects", "login")
		result.has("webhook-rejects", "bad password (value)")
		result.has("field-invalid", "spec.type")
		result.Omits("hunter2", "aHVudGVyMi1j")
	}
}
