package defaults_test

import (
	"fmt"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// mounting is a Deployment whose Pod mounts the claim data.
func mounting(name string) string {
	return object("apps/v1 Deployment", "name: "+name, fmt.Sprintf(`spec: {selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}},
  spec: {containers: [{name: main, image: example.test/app}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}}`, name))
}

func TestClaimThatIsDeletedAlready(t *testing.T) {
	t.Parallel()
	// deleteClaim returns the claim's volume.
	deleteClaim := func(e *cluster.Env, claim, pods string) string {
		volume := volumeOf(e, claim)
		e.AwaitRunning(pods)
		e.Delete(claim)
		return volume
	}
	wantRetained := func(e *cluster.Env, run *cluster.Result, claim, volume string) {
		run.OK().Says("data-already-deleted").Omits("kept by --keep-data", "Kubernetes leaves behind")
		e.AwaitAbsent(claim)
		wantField(e, volume, "Retain", "spec", "persistentVolumeReclaimPolicy")
	}

	scenario(t, "in the manifest", func(e *cluster.Env) {
		install(e, cluster.Claim("data"), mounting("web"))
		volume := deleteClaim(e, "pvc/data", "app=web")
		wantRetained(e, remove(e, "release/web", "--keep-data"), "pvc/data", volume)
	})
	scenario(t, "of a StatefulSet", func(e *cluster.Env) {
		install(e, database)
		volume := deleteClaim(e, setClaim, "app=db")
		wantRetained(e, remove(e, "release/web"), setClaim, volume)
	})
	scenario(t, "of no release", func(e *cluster.Env) {
		e.Apply(cluster.Claim("data"))
		install(e, mounting("web"))
		volume := deleteClaim(e, "pvc/data", "app=web")
		wantRetained(e, remove(e, "release/web"), "pvc/data", volume)
	})
	scenario(t, "is saved by the advice", func(e *cluster.Env) {
		install(e, cluster.Claim("data"), mounting("web"))
		volume := deleteClaim(e, "pvc/data", "app=web")

		e.Unmoor("why", "release/web").Exits(2).Says("destroyed", "Deployment "+e.Namespace+"/web")
		rescue := e.StartUnmoor("recover", "pvc/data", "--yes")
		rescue.AwaitOutput("Now stop the Pods")

		e.Scale("web", 0)
		rescue.Wait().OK()
		wantField(e, volume, "Bound", "status", "phase")
	})
}

func TestClaimThatANeighbourMounts(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.Claim("data"), mounting("web"))
	e.Apply(mounting("neighbour"))
	e.AwaitRunning("app=neighbour")

	remove(e, "release/web", "--delete-data").Exits(3).Says("claim-used-by-other", "neighbour").WroteNothing()

	e.Delete("deployment/neighbour")
	e.Eventually("its Pod to be gone", func() bool { return len(e.Pods("app=neighbour")) == 0 })
	remove(e, "release/web", "--delete-data").OK()
}

func TestUnblockOfAnObjectThatOwnsAClaim(t *testing.T) {
	e := cluster.Parallel(t)
	const finalizer = "held.example.org/cleanup"
	e.Apply(object("v1 ConfigMap", "name: database, finalizers: ["+finalizer+"]", "") + cluster.Claim("data"))
	e.Patch("pvc/data", fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: database, uid: %s}]}", e.Get("configmap/database").GetUID()))
	e.Delete("configmap/database")
	unblock := []string{"unblock", "configmap/database", "--finalizer", finalizer, "--assume-dead", "--yes", "--timeout=1m"}

	e.Unmoor(append(unblock, "--delete-data", "--dry-run")...).OK().Says("Kubernetes deletes this data")
	var report struct{ Refusals []finding }
	e.Unmoor(append(unblock, "-o", "json")...).Exits(3).Says("unblock-deletes-data").WroteNothing().JSON(&report)
	e.Follow("DetachData", report.Refusals[0].Command+" --timeout=8s").Exits(2)

	e.Unmoor(unblock...).OK()
	if e.Absent("configmap/database"); len(e.Get("pvc/data").GetOwnerReferences()) > 0 {
		t.Error("the claim still has its owner")
	}
}
