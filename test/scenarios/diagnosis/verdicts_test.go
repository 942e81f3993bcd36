package diagnosis_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

// forever outlasts the test, so a run that has it must end by itself.
const forever = "--timeout=1h"

func lease(name, holder string, renewed time.Time) string {
	return fmt.Sprintf("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %s}, spec: {holderIdentity: %s, leaseDurationSeconds: 60, renewTime: %q}}",
		name, holder, renewed.UTC().Format("2006-01-02T15:04:05.000000Z"))
}

func TestOperatorOutsideIsGoneOnlyWithItsLease(t *testing.T) {
	e := cluster.Shared(t)
	op, team := installOperator(e, operator.Options{Files: keptCRD}, "a")
	uninstallOperator(e)
	e.Apply(lease("5d8f1a2b."+op.Group, "laptop_1", time.Now()))

	team.Delete(op.Ref("a"))

	why(team, op.Ref("a")).lacks("controller-gone").has("controller-unknown", "laptop_1")
	e.Delete("lease/5d8f1a2b." + op.Group)
	stalled := shortfall(team, "delete", "namespace/"+team.Namespace, "--yes", forever)
	stalled.run.Says("wait-cannot-end")
	e.Follow("Unblock", stalled.has("controller-gone").Command).OK()
	team.Absent(op.Ref("a"))
}

func TestKubernetesOwnFinalizerIsNeverRemoved(t *testing.T) {
	e := cluster.Parallel(t)
	const finalizer = "kubernetes.io/pv-controller"
	volume := "pv/" + e.Namespace
	e.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s, finalizers: [%s]},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}}`, e.Namespace, finalizer))
	e.Delete(volume)

	e.Unmoor("unblock", volume, "--finalizer", finalizer, "--assume-dead", "--yes").Exits(3).Says("finalizer-built-in").WroteNothing()

	e.Unmoor("why", volume).Omits("unmoor unblock")
	e.Patch(volume, "metadata: {finalizers: null}")
}

func TestFailedHookIsReadBeforeItsPolicyDeletesIt(t *testing.T) {
	e := cluster.Parallel(t)
	image := e.Program(func(_ context.Context, c *node.Container) int {
		fmt.Fprintln(c.Log, "the last line of the log")
		c.TerminationMessage = "replicas are behind"
		return 7
	})
	e.Helm("install", "web", e.ChartOf(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job,
  metadata: {name: drain, annotations: {helm.sh/hook: pre-delete, helm.sh/hook-delete-policy: hook-failed}},
  spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}}}`, image))).OK()

	e.Unmoor("delete", "release/web", "--yes").Exits(2).Says("exited with code 7", "replicas are behind").Omits("kubectl logs", "the last line")

	e.AwaitAbsent("job/drain")
	e.WithTerminal(200).Unmoor("delete", "release/web", "--yes").Exits(2).Says("the last line of the log")
}

func TestScanNamesFailedReleasesAndRemovedAPIs(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", simpleChart(e)).OK()
	e.SetStatus("web", "failed")
	e.Unmoor("scan", "--older-than=0").OK().Says("[release-failed]", e.Namespace+"/web")

	e.SetStatus("web", "deployed")
	e.EditRecord(e.Records("web")[0], func(payload map[string]any) {
		payload["manifest"] = cluster.ConfigMap("settings") + "---\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata: {name: old}\n"
	})

	repair := scan(e).Findings[0]

	e.Follow("Recover", repair.Command).OK().Says("PodSecurityPolicy")
	diagnose(e, 0, "scan", "--older-than=0")
}

func TestBindingThatWasDeletedWithItsNamespace(t *testing.T) {
	e := cluster.Shared(t)
	op, team := installOperator(e, operator.Options{}, "a")
	e.Delete("clusterrolebinding/" + op.Group)
	e.Eventually("the operator to lose its rights", func() bool {
		return e.Kubectl("auth", "can-i", "update", op.Type, "--as", "system:serviceaccount:"+e.Namespace+":"+operator.Name).Code != 0
	})
	namespace := "namespace/" + team.Namespace
	e.Delete(namespace)
	team.AwaitTerminating(op.Ref("a"))

	e.Follow("Grant", why(e, namespace).has("rights-lost", "no RoleBinding can be made").Command).OK()

	e.AwaitAbsent(namespace)
	e.WantStatuses("op", "deployed")
	if leaked := op.Provisioned(); len(leaked) > 0 {
		t.Errorf("the operator never cleaned up %v", leaked)
	}
}

func TestOperatorThatHangsWithItsLease(t *testing.T) {
	e := cluster.Shared(t)
	op, team := installOperator(e, operator.Options{})
	op.Create(team, "a", operator.Spec{BlockedBecause: "it hangs"})
	hung := e.Pods(operator.Selector)[0].Name
	e.Apply(lease(operator.Name, hung+"_1", time.Now()))
	team.Delete(op.Ref("a"))
	later := team.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			now := time.Now().Add(time.Hour).UTC()
			if w.Header().Set("Date", now.Format(http.TimeFormat)); !strings.HasSuffix(r.URL.Path, "/selfsubjectaccessreviews") {
				apiServer.ServeHTTP(w, r)
				return
			}
			// unmoor takes the server's time from this stamp.
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "status": {"allowed": true},
				"metadata": {"managedFields": [{"time": %q}]}}`, now.Format(time.RFC3339))
		})
	})

	e.Follow("Restart", why(later, op.Ref("a")).has("lease-lapsed").Command).OK()

	e.AwaitAbsent("pod/" + hung)
}

func TestWebhookLocksTheRecord(t *testing.T) {
	e := cluster.Parallel(t)
	e.KillHelm("pending-install", "install", "web", simpleChart(e))
	e.DeadWebhook("guard", "secrets", "UPDATE")

	dead := why(e, "release/web").has("webhook-dead", "guard.example.com")

	e.Unmoor("recover", "release/web", "--assume-dead", "--dry-run").Exits(3).Says("guard.example.com").WroteNothing()
	e.Follow("Unblock", dead.Command).OK()
	e.Unmoor("recover", "release/web", "--assume-dead", "--yes").OK()
}

// It is not parallel, since it stops Flux.
func TestManagerStopped(t *testing.T) {
	e := cluster.Shared(t)
	fx := flux.Start(e)
	fx.Release("web", simpleChart(e))
	fx.AwaitReady("web")
	fx.Scale(0)
	defer fx.Scale(1)

	e.Unmoor("delete", flux.Ref("web"), "--yes", forever).Exits(2).Says("scaled-to-zero", "--assume-dead")
	e.Present("configmap/settings")
	e.Unmoor("delete", flux.Ref("web"), "--yes", "--assume-dead", forever).Exits(2)

	e.Absent("configmap/settings")
	why(e, flux.Ref("web")).has("scaled-to-zero", "helm-controller")
}
