package inuse_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestOperatorOwnedByResource(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{})
	e.Apply(e.Helm("template", "op", op.Chart).OK().Stdout + cluster.CRD("Bundle", e.Group()))
	e.Apply(object(e.Group()+"/v1", "Bundle", "name: csv", ""))
	bundle := "bundles." + e.Group() + "/csv"
	e.Patch("deployment/"+operator.Name, "metadata: {"+ownedBy(e, bundle)+"}")
	op.Create(e, "a", operator.Spec{})
	e.Patch(op.Ref("a"), fmt.Sprintf("metadata: {finalizers: [%s, %s]}", op.Finalizer, holder))

	run := e.StartUnmoor("delete", "namespace/"+e.Namespace, "--yes")

	run.Await("the operator to clean up", func() bool { return len(op.Provisioned()) == 0 })
	whileHeld(e, run, op.Ref("a"), bundle, "deployment/"+operator.Name)
	inOrder(t, run.Wait().OK(), op.Ref("a"), bundle)
}

func TestPolicyOutlivesParameter(t *testing.T) {
	e := cluster.Parallel(t)
	const admission = "admissionregistration.k8s.io/v1"
	install(e, "app", object("v1", "ConfigMap", "name: limits, finalizers: ["+holder+"]", ""), cluster.ConfigMap("covered"),
		object(admission, "ValidatingAdmissionPolicy", "name: "+e.Namespace, `spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [configmaps, secrets]}]}
  validations: [{expression: "oldObject.metadata.name != 'probe'"}]`),
		object(admission, "ValidatingAdmissionPolicyBinding", "name: "+e.Namespace, fmt.Sprintf(`spec:
  policyName: %[1]s
  validationActions: [Deny]
  paramRef: {name: limits, namespace: %[1]s, parameterNotFoundAction: Deny}
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}`, e.Namespace)))
	e.Apply(cluster.ConfigMap("probe"))
	e.Eventually("the policy to be enforced", func() bool {
		return e.Client.CoreV1().ConfigMaps(e.Namespace).Delete(e.Ctx, "probe", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}) != nil
	})

	run := e.StartUnmoor("delete", "release/app", "--yes")

	whileHeld(e, run, "configmap/limits")
	inOrder(t, run.Wait().OK(), "validatingadmissionpolicybindings.admissionregistration.k8s.io/"+e.Namespace, "configmaps/limits", "configmaps/covered")
}

func TestFinalizerWaitsForPods(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{CRDsDir: true})
	op.Install("op")
	profile := "securityContext: {seccompProfile: {type: Localhost, localhostProfile: operator/" + e.Namespace + "/strict.json}}"
	install(e, "app", op.Widget("strict", operator.Spec{BlockedBecause: "Pods use it"}), cluster.WithPodSpec(cluster.Deployment("web"), profile))
	e.AwaitReady("app=web", 1)
	e.AwaitCondition(op.Ref("strict"), "Ready", "True")

	run := e.StartUnmoor("delete", "release/app", "--yes", "--timeout=40s")

	run.Await("the Pods to be gone", func() bool { return len(e.Pods("app=web")) == 0 })
	e.Patch(op.Ref("strict"), "spec: {blockedBecause: null}")
	inOrder(t, run.Wait().OK(), "deployments.apps/web", op.Ref("strict"))
}

func TestGeneratedCredentials(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{CRDsDir: true, Widgets: map[string]operator.Spec{"generator": {}, "user": {Secret: "login"}}})
	op.Install("app")
	e.Apply(object("v1", "Secret", "name: login, "+ownedBy(e, op.Ref("generator")), ""))
	e.Patch(op.Ref("user"), fmt.Sprintf("metadata: {finalizers: [%s, %s]}", op.Finalizer, holder))

	run := e.StartUnmoor("delete", "release/app", "--yes")

	run.Await("the cleanup", func() bool { return !slices.Contains(op.Provisioned(), e.Namespace+"/user") })
	whileHeld(e, run, op.Ref("user"), op.Ref("generator"), "secret/login")
	run.Wait().OK()
}

func TestVolumePluginLast(t *testing.T) {
	e := cluster.Parallel(t)
	disks := e.Provisioner()
	install(e, "app", disks.Manifest, disks.Claim("data"), cluster.Mounting(cluster.Deployment("db"), "data"))
	volume := e.VolumeOf("pvc/data")
	pod := "pod/" + e.AwaitReady("app=db", 1)[0].Name
	e.Patch(pod, "metadata: {finalizers: ["+holder+"]}")
	attachment := "volumeattachment/" + e.Namespace
	e.Apply(object("storage.k8s.io/v1", "VolumeAttachment", "name: "+e.Namespace+", finalizers: ["+holder+"]",
		fmt.Sprintf("spec: {attacher: %s, nodeName: elsewhere, source: {persistentVolumeName: %s}}", disks.Driver, strings.TrimPrefix(volume, "pv/"))))

	run := e.StartUnmoor("delete", "release/app", "--yes", "--delete-data")

	whileHeld(e, run, pod, "deployment/provisioner")
	run.AwaitOutput("Wait until the volumes of deleted claims are deleted (")
	e.AwaitAbsent(volume)
	e.Present("deployment/provisioner")
	e.Delete(attachment)
	letGo(e, attachment)
	for _, write := range run.Wait().OK().Writes() {
		if bytes.Contains(write.Body, []byte("gracePeriodSeconds")) {
			t.Errorf("%s forces a deletion", write)
		}
	}
}

func TestOperatorOutlivesPodsWithItsFinalizer(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.Deployment("operator"), cluster.Deployment("web"))
	pod := "pod/" + e.AwaitReady("app=web", 1)[0].Name
	e.Patch(pod, "metadata: {finalizers: ["+holder+"]}")

	run := e.StartUnmoor("delete", "release/app", "--yes")

	whileHeld(e, run, pod, "deployment/operator")
	run.Wait().OK()
}
