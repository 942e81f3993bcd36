package undo_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// deleteMounted deletes a claim that a Pod holds.
func deleteMounted(e *cluster.Env, claim, pods string) (volume string) {
	volume = e.VolumeOf(claim)
	e.AwaitReady(pods, 1)
	e.Delete(claim)
	e.AwaitTerminating(claim)
	return volume
}

func TestRescueClaim(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.Claim("data"), cluster.Mounting(cluster.Deployment("web"), "data"))
	e.VolumeOf("pvc/data")
	before := picture(e, "pvc/data")
	volume := deleteMounted(e, "pvc/data", "app=web")
	for _, args := range [][]string{{"why", "pvc/data"}, {"scan"}} {
		said := e.Unmoor(args...).Exits(2).Says("the reclaim policy of", "$ unmoor recover persistentvolumeclaim/data").Omits("kubectl delete").Stdout
		if strings.Index(said, "[data-at-risk]") > strings.Index(said, "[claim-in-use]") {
			t.Errorf("the danger is not first:\n%s", said)
		}
	}
	e.Unmoor("recover", "pvc/data", "--dry-run").OK().WroteNothing()

	stopped := e.Unmoor("recover", "pvc/data", "--yes", "--timeout=8s").Exits(2).Says("its data is safe")
	wantField(e, volume, "Retain", "spec", "persistentVolumeReclaimPolicy")
	e.AwaitReady("app=web", 1)
	e.Scale("web", 0)
	e.AwaitAbsent("pvc/data")
	stopped.Says("To resume")
	yes(e, "recover", "pvc/data").OK().Says("Rescued")

	wantBound(e, "pvc/data", volume)
	wantPicture(e, before)
	yes(e, "recover", "pvc/data").OK().WroteNothing().Says("needs no rescue")
}

func TestRescueWhileItWaits(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, database+object("v1", "ConfigMap", "name: other", ""))
	volume := deleteMounted(e, setClaim, "app=db")

	run := e.StartUnmoor("recover", volume, "--yes")
	run.AwaitOutput("Now stop the Pods")
	e.Patch("statefulset/db", "spec: {replicas: 0}")
	run.Wait().OK()

	e.Patch("statefulset/db", "spec: {replicas: 1}")
	e.AwaitReady("app=db", 1)
	wantBound(e, setClaim, volume)
}

func TestRescueVolume(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.Claim("data"))
	volume := e.VolumeOf("pvc/data")
	e.Patch(volume, "spec: {persistentVolumeReclaimPolicy: Retain}")
	e.Delete("pvc/data")
	e.AwaitAbsent("pvc/data")
	e.Apply(cluster.Claim("data"))
	other := e.VolumeOf("pvc/data")

	yes(e, "recover", volume).Exits(3).WroteNothing().Says("has been made again")
	e.Delete("pvc/data")
	e.AwaitAbsent("pvc/data", other)
	yes(e, "recover", volume).OK()

	if got := e.VolumeOf("pvc/data"); got != volume {
		t.Errorf("the claim is bound to %s, want %s", got, volume)
	}
	wantField(e, volume, "Retain", "spec", "persistentVolumeReclaimPolicy")
	yes(e, "recover", "pvc/missing").Exits(1).Says("not found")
}

func TestRescueSparesTheOtherClaimsOfASet(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, strings.Replace(database, "{whenDeleted: Delete}", "{whenScaled: Delete}\n  replicas: 2", 1))
	sibling, volume := e.VolumeOf("pvc/data-db-1"), e.VolumeOf(setClaim)
	e.AwaitReady("app=db", 2)
	e.Delete(setClaim)

	e.Unmoor("why", setClaim).Exits(2).Says("destroys the data of all its claims").Omits("Stop StatefulSet")
	e.Unmoor("recover", setClaim, "--dry-run").OK().Says("[scale-down-destroys-data]").Follow("RetainWhenScaled").OK()
	run := e.StartUnmoor("recover", setClaim, "--yes")
	run.AwaitOutput("Now stop the Pods")
	e.Patch("statefulset/db", "spec: {replicas: 0}")

	run.Wait().OK()
	wantBound(e, setClaim, volume)
	wantBound(e, "pvc/data-db-1", sibling)
}

func TestRescueOfAVolumeWhoseClaimWasAppliedAgain(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.Claim("data"))
	volume := e.VolumeOf("pvc/data")
	e.Patch(volume, "spec: {persistentVolumeReclaimPolicy: Retain}")
	e.Kubectl("apply", "-f", backupOf(e, yes(e, "delete", "release/web", "--delete-data").OK())).OK()

	yes(e, "recover", volume).OK().Says("Rescued")

	if got := e.VolumeOf("pvc/data"); got != volume {
		t.Errorf("the claim is bound to %s, want %s", got, volume)
	}
}
