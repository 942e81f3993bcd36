package diagnosis_test

import (
	"slices"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

// These break, or look at, the whole cluster. They take turns on one, and each leaves it healthy.
func TestWholeCluster(t *testing.T) {
	t.Parallel()
	c := cluster.Private(t).Cluster
	for _, scenario := range []struct {
		name string
		run  func(*cluster.Env)
	}{
		{"healthy", healthy},
		{"namespace-under-release", namespaceUnderRelease},
		{"k3s remains", k3sRemains},
		{"apiservice-down with two more blockers", threeBlockers},
		{"conversion-dead", conversionDead},
	} {
		if !t.Run(scenario.name, func(t *testing.T) { scenario.run(c.Env(t)) }) {
			return
		}
	}
}

func nothingFound(e *cluster.Env) {
	e.T.Helper()
	e.Unmoor("scan", "-A", "--older-than=0").OK().Says("Nothing stuck").WroteNothing()
}

func healthy(e *cluster.Env) {
	op, _ := installOperator(e, operator.Options{Webhook: true, Lease: true}, "a")
	chart := e.Chart(map[string]string{
		"templates/app.yaml":  cluster.Deployment("web") + cluster.Service("web") + cluster.Claim("data") + cluster.HookJob("setup", "post-install"),
		"templates/kept.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}",
	})
	e.Helm("install", "web", chart, "--wait").OK()
	other := e.In(e.NewNamespace())
	other.Helm("install", "web", chart, "--wait").OK()
	other.Helm("uninstall", "web", "--keep-history").OK()
	e.Eventually("the Pods of the uninstalled release to go", func() bool { return len(other.Pods("app=web")) == 0 })
	e.Eventually("the volume of the uninstalled release to go", func() bool { return len(e.List("pv", "")) == 1 })

	nothingFound(e)
	for _, target := range []string{"release/op", "release/web", op.CRD, "namespace/" + e.Namespace} {
		e.Unmoor("why", target).OK().Says("Nothing stuck")
	}
}

func namespaceUnderRelease(e *cluster.Env) {
	doomed := e.In(e.NewNamespace())
	doomed.Helm("install", "app", e.Chart(map[string]string{
		"templates/role.yaml": "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: app-reader}}",
	})).OK()
	e.Delete("namespace/" + doomed.Namespace)
	e.AwaitAbsent("namespace/" + doomed.Namespace)

	leak := scan(e, "-A").has("objects-leaked", doomed.Namespace+"/app", "app-reader")

	why(doomed, "release/app").has("objects-leaked", "app-reader")
	e.Follow("Delete", leak.Command).OK()
	e.Absent("clusterrole/app-reader")
}

func k3sRemains(e *cluster.Env) {
	e.Apply(`
apiVersion: batch/v1
kind: Job
metadata: {name: helm-delete-traefik, labels: {helmcharts.helm.cattle.io/chart: traefik}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: helm, image: example.test/helm}]}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: helm-apps-traefik
  annotations:
    objectset.rio.cattle.io/owner-gvk: helm.cattle.io/v1, Kind=HelmChart
    objectset.rio.cattle.io/owner-namespace: apps
    objectset.rio.cattle.io/owner-name: traefik
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, namespace: apps, name: helm-traefik}]
`)
	e.Helm("install", "traefik", e.ChartOf(cluster.ConfigMap("a"))).OK()
	e.AwaitCondition("job/helm-delete-traefik", "Complete", "True")

	d := scan(e, "-A")

	e.Follow("PreviewDelete", d.has("release-orphaned", "traefik").Command).OK().WroteNothing()
	e.Unmoor("delete", "release/traefik", "--yes").OK()
	e.Follow("DeleteLeftover", d.has("stale-delete-job").Command).OK()
	e.Follow("DeleteLeftover", d.has("stale-binding", "apps/helm-traefik").Command).OK()
	e.Eventually("the Job's Pod to go", func() bool { return len(e.Pods("")) == 0 })
	nothingFound(e)
}

func threeBlockers(e *cluster.Env) {
	op, team := installOperator(e, operator.Options{Files: keptCRD}, "a")
	uninstallOperator(e)
	team.Apply("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: do-not-print-this}}")
	team.DeadWebhook("guard", "secrets", "DELETE")
	e.Helm("install", "metrics", simpleChart(e)).OK()
	e.EditRecord(e.Records("metrics")[0], func(payload map[string]any) {
		payload["manifest"] = "{apiVersion: metrics.example.org/v1, kind: Metric, metadata: {name: a}}"
	})
	api := e.DeadAPIService("metrics.example.org")
	e.Unmoor("recover", "release/metrics", "--dry-run").Says("is not answering").Follow("List").OK().Says("v1.metrics.example.org")
	e.Delete(cluster.RecordRef("metrics", 1), "configmap/settings")
	namespace := "namespace/" + team.Namespace
	e.Delete(namespace)
	team.AwaitTerminating(op.Ref("a"))

	d := why(e, namespace)

	if len(d.BlindSpots) != 1 || !slices.Contains(d.BlindSpots[0].Unseen, "metrics.example.org") {
		e.T.Errorf("want the dead API as the one blind spot of %s", d.run)
	}
	all := scan(e, "-A")
	if len(all.Findings) != 1 || len(all.all("apiservice-down")) != 1 {
		e.T.Errorf("want each blocker once, under the namespace, from %s", all.run)
	}
	e.Follow("Unblock", d.has("apiservice-down", "v1.metrics.example.org", "selects no Pod").Command).OK()
	e.Absent(api)
	e.Eventually("discovery to recover", func() bool {
		_, _, err := e.Client.Discovery().ServerGroupsAndResources()
		return err == nil
	})
	e.Follow("Unblock", d.has("webhook-dead", "guard.example.com").Command).OK()
	e.Follow("Unblock", d.has("controller-gone", op.Finalizer).Command).OK()
	e.AwaitAbsent(namespace)
}

func conversionDead(e *cluster.Env) {
	crd := "gadgets." + e.Group()
	e.Apply(cluster.CRD("Gadget", e.Group()) + "---\n{apiVersion: " + e.Group() + "/v1, kind: Gadget, metadata: {name: a}}\n")
	e.BreakConverter(crd)
	namespace := "namespace/" + e.Namespace
	why(e, "crd/"+crd).has("converter-dead", "Service "+e.Namespace+"/converter")
	e.Delete(namespace)

	d := why(e, namespace)

	converter := d.has("converter-dead", crd, "unknown, not absent")
	if len(d.BlindSpots) == 0 {
		e.T.Errorf("want the instances as a blind spot of %s", d.run)
	}
	e.Follow("StopConversion", converter.Command).OK()
	e.AwaitAbsent(namespace)
}
