package diagnosis_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

func TestWebhookDeadOnDelete(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.ConfigMap("settings"))
	webhook := e.DeadWebhook("guard", "configmaps", "DELETE")
	why(e, "configmap/settings").has("webhook-dead", "DELETE")
	e.Delete("namespace/" + e.Namespace)

	d := why(e, "namespace/"+e.Namespace)

	d.has("deletion-blocked", "ConfigMap", "settings")
	e.Follow("Unblock", d.has("webhook-dead", "guard.example.com").Command).OK()
	e.Absent(webhook)
	e.AwaitAbsent("namespace/" + e.Namespace)
}

func TestWebhookDeadOnUpdateAlone(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(heldConfigMap("a", held))
	e.DeadWebhook("first", "configmaps", "UPDATE")
	e.DeadWebhook("second", "configmaps", "UPDATE")
	e.DeadWebhook("unrelated", "secrets", "UPDATE")
	e.Delete("configmap/a")
	unblock := []string{"unblock", "configmap/a", "--finalizer", held, "--assume-dead", "--yes"}

	d := why(e, "configmap/a")

	d.run.Omits("unrelated")
	e.Unmoor(unblock...).Exits(3).Says("webhook-dead").WroteNothing()
	e.Follow("Unblock", d.has("webhook-dead", "first.example.com", "UPDATE").Command).OK()
	e.Follow("Unblock", d.has("webhook-dead", "second.example.com", "UPDATE").Command).OK()
	e.AwaitAdmission()
	e.Unmoor(unblock...).OK()
	e.Absent("configmap/a")
}

func TestWebhookRejects(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(heldConfigMap("a", held))
	webhook := e.Webhook("policy", "configmaps", "UPDATE", func(*admissionv1.AdmissionRequest) error {
		return errors.New("the label team is required")
	})
	e.Delete("configmap/a")

	why(e, "configmap/a").has("webhook-rejects", "policy.example.com", "the label team is required")

	tenant := e.As(e.User(cluster.Everything))
	why(tenant, "configmap/a").has("webhook-rejects", "the label team is required")
	e.Unmoor("unblock", webhook, "--assume-dead", "--yes").Exits(3).Says("controller-working").WroteNothing()

	e.Patch("deployment/policy", "spec: {replicas: 0}")
	e.AwaitBackend("policy", false)
	e.Unmoor("unblock", webhook, "--assume-dead", "--yes").Exits(3).Says("controller-unfit").WroteNothing()
	e.Follow("Start", why(e, "configmap/a").has("scaled-to-zero", "policy").Command).OK()
	e.AwaitBackend("policy", true)
	if e.Get("configmap/a").GetFinalizers()[0] != held {
		t.Error("a dry run changed the object")
	}
}

func TestClaimInUse(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.Claim("data") + `---
apiVersion: v1
kind: Pod
metadata: {name: backup, labels: {app: backup}}
spec:
  restartPolicy: Never
  containers: [{name: main, image: example.test/backup}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
`)
	e.Eventually("the Pod to finish", func() bool { return e.Pods("app=backup")[0].Status.Phase == corev1.PodSucceeded })
	volume := e.VolumeOf("pvc/data")
	e.Delete("pvc/data")
	why(e, "pvc/data").run.Says("data-at-risk").Omits("kubectl delete")
	e.Patch(volume, "spec: {persistentVolumeReclaimPolicy: Retain}")

	user := why(e, "pvc/data").has("claim-in-use", "Pod "+e.Namespace+"/backup", "finished")

	e.Unmoor("unblock", "pvc/data", "--finalizer", "kubernetes.io/pvc-protection", "--assume-dead", "--yes").Exits(3).WroteNothing()
	e.Follow("DeleteClaimUser", user.Command).OK()
	e.AwaitAbsent("pvc/data")
}

func TestVolumeAttached(t *testing.T) {
	e := cluster.Parallel(t)
	const finalizer = "external-attacher/disks-example-org"
	e.Apply(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s, finalizers: [%[2]s]}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  csi: {driver: disks.example.org, volumeHandle: vol-0123}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: %[1]s, finalizers: [%[2]s]}
spec: {attacher: disks.example.org, nodeName: %[3]s, source: {persistentVolumeName: %[1]s}}
`, e.Namespace, finalizer, node.Name))
	volume, attachment := "pv/"+e.Namespace, "volumeattachment/"+e.Namespace
	e.Delete(attachment, volume)

	d := why(e, volume).lacks("controller-gone")

	d.has("volume-attached", "disks.example.org", "vol-0123", "registered on no node")
	previewAndUnblock(e, d.has("controller-unknown", "unblock volumeattachment"))
	previewAndUnblock(e, d.has("controller-unknown", "unblock persistentvolume"))
	e.AwaitAbsent(attachment, volume)
}

func own(e *cluster.Env, owner, dependent string) {
	e.T.Helper()
	e.Patch("configmap/"+dependent, fmt.Sprintf(
		"metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %s, uid: %s, blockOwnerDeletion: true}]}",
		owner, e.Get("configmap/"+owner).GetUID()))
}

func TestForeground(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.ConfigMap("top") + cluster.ConfigMap("middle") + heldConfigMap("leaf", held) + heldConfigMap("bystander", held))
	own(e, "top", "middle")
	own(e, "middle", "leaf")
	e.Kubectl("delete", "configmap/top", "--cascade=foreground", "--wait=false").OK()
	e.AwaitTerminating("configmap/leaf")

	d := scan(e)

	d.run.Omits("bystander")
	if len(d.Findings) != 1 || d.Findings[0].Object.Name != "top" || d.Findings[0].Causes[0].Object.Name != "middle" {
		t.Fatalf("want one tree from top down, got %s", d.run)
	}
	previewAndUnblock(e, d.has("controller-unknown", "configmap/leaf"))
	e.AwaitAbsent("configmap/top", "configmap/middle", "configmap/leaf")
}

func TestForegroundCycle(t *testing.T) {
	e := cluster.Parallel(t)
	// The collector breaks a cycle that it meets on its way down, so this one is closed after both deletions began.
	e.Apply(cluster.ConfigMap("a") + cluster.ConfigMap("b") + heldConfigMap("pin-a", held) + heldConfigMap("pin-b", held))
	for _, name := range []string{"a", "b"} {
		own(e, name, "pin-"+name)
		e.Kubectl("delete", "configmap/"+name, "--cascade=foreground", "--wait=false").OK()
		e.AwaitTerminating("configmap/pin-" + name)
	}
	own(e, "a", "b")
	own(e, "b", "a")
	e.Unmoor("unblock", "namespace/"+e.Namespace, "--finalizer", held, "--assume-dead", "--yes").OK()
	e.Absent("configmap/pin-a", "configmap/pin-b")

	cycle := why(e, "configmap/a").has("owner-cycle", "/a", "/b")

	e.Follow("StopBlocking", cycle.Command).OK()
	e.AwaitAbsent("configmap/a", "configmap/b")
}

func TestNodeDown(t *testing.T) {
	e := cluster.Parallel(t)
	dead := e.Namespace
	_, err := e.Client.CoreV1().Nodes().Create(e.Ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: dead},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Reason: "NodeStatusUnknown", LastTransitionTime: metav1.Now()},
		}},
	}, metav1.CreateOptions{})
	e.Check(err)
	e.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: db, annotations: {%s}}
spec: {nodeName: %s, terminationGracePeriodSeconds: 1, containers: [{name: main, image: example.test/db}]}
`, cluster.NeverTerminates, dead))
	namespace := "namespace/" + e.Namespace
	e.Delete(namespace)
	e.AwaitTerminating("pod/db")

	d := why(e, namespace)

	d.has("object-held", "Pod "+e.Namespace+"/db")
	e.Follow("ForcePods", d.has("node-down", "Node "+dead, "NodeStatusUnknown").Command).OK()
	e.AwaitAbsent(namespace)
}

func TestGhosts(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(heldConfigMap("a", held))
	namespace := "namespace/" + e.Namespace
	e.Delete(namespace)
	e.AwaitTerminating("configmap/a")
	e.Eventually("the namespace to be forced", func() bool {
		live, err := e.Client.CoreV1().Namespaces().Get(e.Ctx, e.Namespace, metav1.GetOptions{})
		if err == nil {
			live.Spec.Finalizers = nil
			_, _ = e.Client.CoreV1().Namespaces().Finalize(e.Ctx, live, metav1.UpdateOptions{}) // A conflict means another try.
		}
		return !e.Exists(namespace)
	})
	unblock := []string{"unblock", "configmap/a", "--finalizer", held, "--assume-dead", "--yes"}

	ghosts := why(e, namespace).has("ghost-objects", "ConfigMap "+e.Namespace+" a")

	scan(e).has("ghost-objects")
	e.Unmoor(unblock...).Exits(3).Says("ghost-objects").WroteNothing()
	e.Follow("CreateNamespace", ghosts.Command).OK()
	e.Unmoor(unblock...).OK()
	e.Absent("configmap/a")
}

func TestSlowIsNotStuck(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: db, labels: {app: db}, annotations: {%s}}
spec: {terminationGracePeriodSeconds: 3600, containers: [{name: main, image: example.test/db}]}
`, cluster.NeverTerminates))
	e.AwaitRunning("app=db")
	e.Delete("pod/db")

	e.Unmoor("why", "pod/db").OK().Says("grace period", "Slow, not stuck")
	diagnose(e, 0, "scan", "--older-than=0")
	e.Unmoor("why", "serviceaccount/default").OK().Says("Nothing stuck")
	e.Unmoor("why", "pod/dbb").Exits(1).Says(`did you mean "db"`)
	e.Unmoor("why", "release/none").Exits(1).Says("not found")
	e.Unmoor("scan", "-n", e.Namespace+"x").Exits(1).Says("not found")
}

func TestManyLikeObjectsAreOneLine(t *testing.T) {
	e := cluster.Parallel(t)
	const n = 300
	for i := range n {
		name := fmt.Sprintf("item-%03d", i)
		_, err := e.Client.CoreV1().ConfigMaps(e.Namespace).Create(e.Ctx,
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: []string{held}, Labels: map[string]string{"item": "true"}}}, metav1.CreateOptions{})
		e.Check(err)
	}
	e.Check(e.Resource("configmap").DeleteCollection(e.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "item"}))

	run := e.Unmoor("scan", "--older-than=0").Exits(2).Says("300 ConfigMap objects").Omits("item-150")

	if lines := strings.Count(run.Stdout, "\n"); lines > 20 {
		t.Errorf("want one screen, got %d lines from %s", lines, run)
	}
	reads := slices.DeleteFunc(run.Requests(), func(r *audit.Request) bool { return r.Resource != "configmaps" })
	if len(reads) > 10 {
		t.Errorf("want a few requests for ConfigMaps, got:\n%s", reads)
	}
}
