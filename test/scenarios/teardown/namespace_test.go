package teardown_test

import (
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestNamespaceUnderRelease(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{Webhook: true})
	op.Install("op")
	install(e, "app", op.Widget("charted", operator.Spec{Secret: "login"})+clusterRole(e.Namespace, ""))
	e.Apply(manifest("v1", "Secret", "login", "", "") + cluster.Deployment("loose"))
	op.Create(e, "loose", operator.Spec{Secret: "login"})
	e.Eventually("both Widgets to be provisioned", func() bool { return len(op.Provisioned()) == 2 })

	run := remove(e, "ns", e.Namespace).OK()

	inOrder(run, t, op.Type+"/charted", "secrets/sh.helm.release.v1.app.v1", "deployments.apps/"+operator.Name, "namespaces/"+e.Namespace)
	e.Absent("namespace/"+e.Namespace, "clusterrole/"+e.Namespace, "clusterrole/"+op.Group, op.CRD)
	if leaked := op.Provisioned(); len(leaked) > 0 {
		t.Errorf("the operator never cleaned up %v", leaked)
	}
}

func TestNamespaceAlreadyTerminating(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("a")+clusterRole(e.Namespace, ""))
	hold(e, "configmap/a")
	record := e.Records("app")[0].Ref
	e.Delete("namespace/" + e.Namespace)
	e.AwaitAbsent(record)
	run := e.StartUnmoor("delete", "namespace/"+e.Namespace, "--yes")
	run.AwaitOutput("while their controllers run (1)")

	letGo(e, "configmap/a")

	run.Wait().OK()
	e.Absent("namespace/"+e.Namespace, "clusterrole/"+e.Namespace)
}

func TestNamespaceWithALoosePodOnAReleasesClaim(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", claim("data", ""))
	e.Apply(manifest("v1", "Pod", "backup", "", "spec: {containers: [{name: c, image: example.test/backup}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}"))
	e.AwaitRunning("")

	remove(e, "namespace/"+e.Namespace, "--delete-data").OK()

	e.Absent("namespace/" + e.Namespace)
}

func TestSeveralTargetsAreOnePlan(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{})
	op.Install("op")
	op.Create(e, "a", operator.Spec{Secret: "login"})
	e.Apply(manifest("v1", "Secret", "login", "", "") + cluster.Deployment("web") + cluster.ConfigMap("bystander"))
	e.AwaitRunning("app=web")

	run := remove(e, "secret/login", "release/op", "Deploy/web", op.Ref("a")).OK()

	inOrder(run, t, op.Type+"/a", "deployments.apps/"+operator.Name, "secrets/login")
	e.Absent("secret/login", "deployment/web", op.CRD)
	e.Present("configmap/bystander")
	if pods := e.Pods(""); len(pods) > 0 {
		t.Errorf("%d Pods are left", len(pods))
	}
}

func TestAPIsThatAreDown(t *testing.T) {
	t.Parallel()
	e := cluster.Private(t)
	service := e.DeadAPIService("metrics.example.com")
	install(e, "plain", cluster.Deployment("web"), "--wait")
	doomed := e.NewNamespace()

	// It cannot hide anything of a plain release, but it can hide a namespace's contents.
	remove(e, "release/plain").OK().Says("metrics.example.com")
	refused(e, "namespace/"+doomed).Says("--ignore-api metrics.example.com")
	e.Unmoor("delete", "namespace/"+doomed, "--ignore-api", "metrics.example.com", "--dry-run").OK()

	// As part of the target it goes first, which frees the namespace.
	e.Kubectl("label", service, "app.kubernetes.io/managed-by=Helm").OK()
	e.Kubectl("annotate", service, "--field-manager=helm", "meta.helm.sh/release-name=metrics", "meta.helm.sh/release-namespace="+doomed).OK()
	inOrder(remove(e, "namespace/"+doomed).OK(), t, "apiservices.apiregistration.k8s.io/v1.metrics.example.com", "namespaces/"+doomed)
}
