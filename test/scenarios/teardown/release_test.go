package teardown_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestOperatorFirst(t *testing.T) {
	e := cluster.Parallel(t)
	before := e.Snapshot(e.Namespace)
	op := operator.New(e, operator.Options{Webhook: true, Widgets: map[string]operator.Spec{"a": {}, "b": {}}})
	op.Install("op")

	run := remove(e, "release/op").OK().Says("Gone, and confirmed")

	if leaked := op.Provisioned(); len(leaked) > 0 {
		t.Errorf("the operator never cleaned up %v", leaked)
	}
	inOrder(run, t, op.Type+"/a", "validatingwebhookconfigurations.admissionregistration.k8s.io/"+op.Group, "deployments.apps/"+operator.Name,
		"serviceaccounts/"+operator.Name, "customresourcedefinitions.apiextensions.k8s.io/"+op.Type, "secrets/sh.helm.release.v1.op.v2")
	e.Absent(op.CRD, "clusterrole/"+op.Group)
	if diff := before.Diff(e.Snapshot(e.Namespace)); len(diff) > 0 {
		t.Errorf("the namespace is not as it was: %v", diff)
	}
	remove(e, "release/op").Exits(1).Says("not found").WroteNothing()
	remove(e, "release/op", "--ignore-not-found").OK().WroteNothing()
}

func TestOperatorDead(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{Webhook: true, Widgets: map[string]operator.Spec{"a": {}}})
	op.Install("op")
	op.Scale(0)

	remove(e, "release/op", briefly).Exits(2).Says("Deployment "+e.Namespace+"/"+operator.Name, op.Finalizer)

	e.Absent("validatingwebhookconfiguration/" + op.Group)
	e.Present("deployment/"+operator.Name, op.CRD)
	op.Scale(1)
	remove(e, "release/op").OK()
	if leaked := op.Provisioned(); len(leaked) > 0 {
		t.Errorf("the operator never cleaned up %v", leaked)
	}
}

func TestPrerequisiteFirst(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{
		Widgets: map[string]operator.Spec{"a": {}, "m": {Widget: "a", Secret: "login"}, "z": {Widget: "m"}},
		Files:   map[string]string{"templates/secret.yaml": manifest("v1", "Secret", "login", "", "stringData: {password: correct-horse-battery}")},
	})
	op.Install("op")

	run := remove(e, "release/op", "-v").OK().Omits("correct-horse-battery")

	inOrder(run, t, op.Type+"/z", op.Type+"/m", op.Type+"/a", "secrets/login")
	if leaked := op.Provisioned(); len(leaked) > 0 {
		t.Errorf("the operator never cleaned up %v", leaked)
	}
}

func TestPurgedTooSoon(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("held")+cluster.Deployment("web"))
	hold(e, "configmap/held")

	d := decode(remove(e, "release/app", briefly, "-o", "json").Exits(2))

	wantListed(t, d.Findings, "not-gone", "ConfigMap/held")
	if d.Outcome != "stalled" || d.StalledAt != "custom-resources" || !strings.HasPrefix(d.Resume, "unmoor delete") || len(d.Left) == 0 {
		t.Errorf("the report is %+v", d)
	}
	e.WantStatuses("app", "uninstalling")
	e.Present("deployment/web")
	letGo(e, "configmap/held")
	e.Follow("Again", strings.Replace(d.Resume, briefly, "--timeout=1m", 1)).OK()
	e.WantStatuses("app", "")
	e.Absent("deployment/web")
}

// A Pod whose Deployment has gone names no release. A resumed run must still wait for it.
func TestPodOutlastsItsDeployment(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.Deployment("web", cluster.NeverTerminates), "--wait")
	pod := "pod/" + e.AwaitRunning("app=web")[0].Name
	first := e.StartUnmoor("delete", "release/app", "--yes")
	awaitTerminating(first, e, pod)
	first.Kill()
	e.Absent("deployment/web")

	remove(e, "release/app", briefly).Exits(2).Says(strings.TrimPrefix(pod, "pod/"))

	e.WantStatuses("app", "uninstalling")
	e.Kubectl("delete", pod, "--force").OK()
	remove(e, "release/app").OK()
}

// Only the journal ties this object to the release once both of its ancestors are gone.
func TestGrandchildOutlastsItsOwners(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("top"))
	e.Apply(manifest("v1", "ConfigMap", "middle", ownedBy(e, "configmap/top"), ""))
	e.Apply(manifest("v1", "ConfigMap", "leaf", ownedBy(e, "configmap/middle"), ""))
	hold(e, "configmap/leaf")
	first := e.StartUnmoor("delete", "release/app", "--yes")
	awaitTerminating(first, e, "configmap/leaf")
	first.Kill()

	remove(e, "release/app", briefly).Exits(2).Says("leaf", holder)

	e.WantStatuses("app", "uninstalling")
}

func TestOldRevision(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("old"))
	renamed := e.Chart(map[string]string{"templates/all.yaml": cluster.ConfigMap("new") + manifest("v1", "Service", "bad", "", "spec: {ports: [{port: -1}]}")})
	e.Helm("upgrade", "app", renamed).Exits(1)
	e.Present("configmap/old", "configmap/new")

	remove(e, "release/app").OK()

	e.Absent("configmap/old", "configmap/new")
	e.WantStatuses("app", "")
}

func TestLeftovers(t *testing.T) {
	e := cluster.Parallel(t)
	kind := newThings(e)
	chart := e.Chart(map[string]string{
		"crds/thing.yaml":    kind.definition(),
		"templates/all.yaml": statefulSet("db", "Retain") + cluster.HookJob("migrate", "pre-install"),
	})
	e.Helm("install", "app", chart, "--wait").OK()

	d := decode(remove(e, "release/app", "-o", "json").OK())

	wantListed(t, d.Staying, "crd-left", "CustomResourceDefinition/"+kind.crdName())
	wantListed(t, d.Staying, "claim-left", "PersistentVolumeClaim/data-db-0")
	e.Absent("job/migrate", "statefulset/db")
	if pods := e.Pods(""); len(pods) > 0 {
		t.Errorf("%d Pods are left", len(pods))
	}
	e.Present(kind.crd(), "pvc/data-db-0")

	e.Helm("install", "app", chart, "--wait").OK()
	e.Apply(claim("data-db-backup", "labels: {app: db}") + claim("data-db-1", ""))
	remove(e, "release/app", "--delete-crds", "--delete-data").OK()
	e.Absent(kind.crd(), "pvc/data-db-0")
	e.Present("pvc/data-db-backup", "pvc/data-db-1")
}

func TestInstancesThatLoseTheirOperatorAreNamed(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{CRDsDir: true})
	op.Install("op")
	op.Create(e, "theirs", operator.Spec{})

	plan := remove(e, "release/op", "--dry-run").Exits(3).Says("[in-use]", "[operator-goes]", "theirs", "other teams' too")

	plan.Follow("DeleteInstances").OK()
	if leaked := op.Provisioned(); len(leaked) > 0 || !e.Exists(op.CRD) {
		t.Errorf("want the CRD to stay, and the operator to have cleaned up %v", leaked)
	}
}

func TestSubchartCRDsAreOnlyListed(t *testing.T) {
	e := cluster.Parallel(t)
	kind := newThings(e)
	chart := e.Chart(map[string]string{
		"Chart.yaml":                 "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: [{name: sub, version: 1.0.0}]\n",
		"charts/sub/Chart.yaml":      "apiVersion: v2\nname: sub\nversion: 1.0.0\n",
		"charts/sub/crds/thing.yaml": kind.definition(),
		"templates/all.yaml":         kind.instance("a", ""),
	})
	e.Helm("install", "app", chart).OK()

	d := decode(remove(e, "release/app", "--delete-crds", "-o", "json").OK())

	wantListed(t, d.Staying, "crd-maybe-from-subchart", "CustomResourceDefinition/"+kind.crdName())
	e.Present(kind.crd())
	e.Absent(kind.ref("a"))
}

func TestLiveKeep(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("goes")+cluster.Deployment("live")+
		manifest("v1", "ConfigMap", "charted", "annotations: {helm.sh/resource-policy: keep}", ""), "--wait")
	e.Kubectl("annotate", "deployment/live", "helm.sh/resource-policy=keep").OK()
	e.Kubectl("annotate", "configmap/charted", "helm.sh/resource-policy-").OK()
	pod := "pod/" + e.AwaitRunning("app=live")[0].Name

	d := decode(remove(e, "release/app", "-o", "json").OK())

	wantListed(t, d.Staying, "kept-by-policy", "ConfigMap/charted", "Deployment/live")
	e.Present("configmap/charted", "deployment/live", pod)
	e.Absent("configmap/goes")
}

func TestTakenOver(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "old", cluster.ConfigMap("shared")+cluster.ConfigMap("own"))
	install(e, "new", cluster.ConfigMap("shared"), "--take-ownership")

	d := decode(remove(e, "release/old", "-o", "json").OK())

	wantListed(t, d.Staying, "not-owned", "ConfigMap/shared")
	e.Present("configmap/shared")
	e.Absent("configmap/own")
	e.WantStatuses("new", "deployed")
}

// The plan is not a licence: what changes hands, or is marked to be kept, before its turn is spared.
func TestChangedWhileTheTeardownRuns(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("gate")+cluster.ConfigMap("taken")+cluster.ConfigMap("kept")+cluster.ConfigMap("remade")+cluster.ConfigMap("busy"))
	hold(e, "configmap/gate")
	run := e.StartUnmoor("delete", "release/app", "--yes", "-o", "json")
	awaitTerminating(run, e, "configmap/gate")

	e.Patch("configmap/taken", `{"metadata":{"annotations":{"meta.helm.sh/release-name":"other"}}}`)
	e.Patch("configmap/kept", `{"metadata":{"annotations":{"helm.sh/resource-policy":"keep"}}}`)
	e.Patch("configmap/busy", `{"data":{"edited":"yes"}}`)
	e.Delete("configmap/remade")
	e.Apply(cluster.ConfigMap("remade"))
	e.WrittenBy("helm").Apply(manifest("v1", "ConfigMap", "late", marks("app", e.Namespace), ""))
	letGo(e, "configmap/gate")

	wantListed(t, decode(run.Wait().OK()).Staying, "spared", "ConfigMap/kept", "ConfigMap/taken")
	e.Present("configmap/taken", "configmap/kept", "configmap/remade")
	e.Absent("configmap/busy", "configmap/late")
	e.WantStatuses("app", "")
}

func marks(release, namespace string) string {
	return fmt.Sprintf("labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: %s, meta.helm.sh/release-namespace: %s}", release, namespace)
}

// Kubernetes makes an aggregating role again if one of its parts goes at the same moment.
func TestAggregatingRoleGoesBeforeItsParts(t *testing.T) {
	e := cluster.Parallel(t)
	whole, part := e.Namespace+"-z", e.Namespace+"-a"
	install(e, "app", clusterRole(part, "labels: {part-of: "+whole+"}")+
		manifest("rbac.authorization.k8s.io/v1", "ClusterRole", whole, "", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: "+whole+"}}]}"))

	run := remove(e, "release/app").OK()

	inOrder(run, t, "clusterroles.rbac.authorization.k8s.io/"+whole, "clusterroles.rbac.authorization.k8s.io/"+part)
	e.Absent("clusterrole/"+whole, "clusterrole/"+part)
}

func TestObjectMadeAgainBySomeoneElseIsNamed(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("gate")+cluster.ConfigMap("remade"))
	hold(e, "configmap/gate")
	run := e.StartUnmoor("delete", "release/app", "--yes", "-o", "json")
	awaitTerminating(run, e, "configmap/gate")

	e.Delete("configmap/remade")
	e.Apply(cluster.ConfigMap("remade"))
	letGo(e, "configmap/gate")

	wantListed(t, decode(run.Wait().OK()).Staying, "made-again", "ConfigMap/remade")
	e.Present("configmap/remade")
}

func TestLoadBalancer(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.Deployment("controller")+manifest("v1", "Service", "lb", "finalizers: [service.kubernetes.io/load-balancer-cleanup]",
		"spec: {type: LoadBalancer, ports: [{port: 80}]}"))
	run := e.StartUnmoor("delete", "release/app", "--yes")

	awaitTerminating(run, e, "service/lb")

	e.Present("deployment/controller")
	letGo(e, "service/lb")
	inOrder(run.Wait().OK(), t, "services/lb", "deployments.apps/controller")
}

func TestInterruptSaysHowToResume(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("held")+cluster.ConfigMap("later"))
	hold(e, "configmap/held")
	run := e.StartUnmoor("delete", "release/app", "--yes", "-n", e.Namespace)
	awaitTerminating(run, e, "configmap/held")

	run.Signal(syscall.SIGINT)

	run.Wait().Exits(2).Says("Interrupted", "unmoor delete release/app --yes -n "+e.Namespace)
	e.Present("configmap/later")
}

func TestKeepHistory(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("a"))
	install(e, "app", cluster.ConfigMap("b"))

	remove(e, "release/app", "--keep-history").OK()

	e.Absent("configmap/b")
	e.WantStatuses("app", "superseded uninstalled")
	remove(e, "release/app", "--keep-history").OK().WroteNothing()
	e.Helm("rollback", "app", "2").OK()
	e.Present("configmap/b")
	remove(e, "release/app").OK()
	e.WantStatuses("app", "")
}

func TestRecordsOfEveryKind(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(e *cluster.Env, chart string){
		"helm 3": func(e *cluster.Env, chart string) { e.Helm3("install", "app", chart).OK() },
		"configmap driver": func(e *cluster.Env, chart string) {
			e.WithEnv("HELM_DRIVER=configmap").Helm("install", "app", chart).OK()
			remove(e.WithEnv("HELM_DRIVER=secret"), "release/app").Exits(1).Says("HELM_DRIVER").WroteNothing()
		},
		"none left": func(e *cluster.Env, chart string) {
			e.Helm("install", "app", chart).OK()
			e.Delete(e.Records("app")[0].Ref)
		},
		"corrupt": func(e *cluster.Env, chart string) {
			e.Helm("install", "app", chart).OK()
			e.Patch(e.Records("app")[0].Ref, `{"data":{"release":"anVuaw=="}}`)
		},
		"killed uninstall": func(e *cluster.Env, chart string) {
			e.Helm("install", "app", chart).OK()
			e.KillHelm("uninstalling", "uninstall", "app")
		},
		"api-removed": func(e *cluster.Env, chart string) {
			e.Helm("install", "app", chart).OK()
			editRecord(e, "app", func(record map[string]any) {
				record["manifest"] = strings.Replace(record["manifest"].(string), "apps/v1", "apps/v1beta2", 1) +
					manifest("policy/v1beta1", "PodSecurityPolicy", "old", "", "")
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := cluster.Parallel(t)
			prepare(e, e.ChartOf(cluster.Deployment("web")+clusterRole(e.Namespace, "")))

			remove(e, "release/app").OK()

			e.Absent("deployment/web", "clusterrole/"+e.Namespace)
			e.WantStatuses("app", "")
		})
	}
}

func TestPendingReleaseMayHaveALiveWriter(t *testing.T) {
	e := cluster.Parallel(t)
	e.KillHelm("pending-install", "install", "app", e.ChartOf(cluster.ConfigMap("a")))

	refused(e, "release/app").Says("--assume-dead")

	remove(e, "release/app", "--assume-dead").OK()
	e.Absent("configmap/a")
}
