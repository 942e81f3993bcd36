package undo_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// retaining is a StatefulSet that leaves its claims when it is deleted.
var retaining = strings.Replace(database, "whenDeleted: Delete", "whenDeleted: Retain", 1)

// killAtGate kills a teardown once it has deleted the Deployment gate, which a finalizer holds until then.
func killAtGate(e *cluster.Env, args ...string) {
	e.T.Helper()
	e.Patch("deployment/gate", "metadata: {finalizers: ["+holder+"]}")
	run := e.StartUnmoor(append([]string{"delete", "--yes"}, args...)...)
	run.Await("the gate to be deleted", func() bool { return e.Get("deployment/gate").GetDeletionTimestamp() != nil })
	run.Kill()
	e.Patch("deployment/gate", "metadata: {finalizers: null}")
	e.AwaitAbsent("deployment/gate")
}

func TestOnlyBringsTheClaimsOfASet(t *testing.T) {
	t.Parallel()
	for _, only := range []string{"statefulset/db", "release/web"} {
		t.Run(only, func(t *testing.T) {
			e := cluster.Parallel(t)
			install(e, retaining)
			volume := e.VolumeOf(setClaim)
			file := backupOf(e, yes(e, "delete", "namespace/"+e.Namespace, "--keep-data").OK())

			yes(e, "restore", file, "--only", only).OK()

			wantBound(e, setClaim, volume)
		})
	}
}

func TestClaimWasMadeAgainEmpty(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.Claim("data"))
	volume := e.VolumeOf("pvc/data")
	file := backupOf(e, yes(e, "delete", "namespace/"+e.Namespace, "--keep-data").OK())
	e.Kubectl("create", "namespace", e.Namespace).OK()
	e.Apply(cluster.Claim("data"))
	e.VolumeOf("pvc/data")

	yes(e, "restore", file).OK().Says("They do not have their old volumes")
	e.Delete("pvc/data")
	e.AwaitAbsent("pvc/data")
	yes(e, "restore", file).OK()

	wantBound(e, "pvc/data", volume)
}

func TestRestoredSetOwnsNoClaimThatItRetains(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, strings.Replace(retaining, "spec:\n", "spec:\n  replicas: 0\n", 1))
	// With no Pod of that number, the set's controller does not correct the reference.
	e.Apply(object("v1", "PersistentVolumeClaim", fmt.Sprintf("name: data-db-0, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: %s}]",
		e.Get("statefulset/db").GetUID()), "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))
	e.VolumeOf(setClaim)
	deleted := yes(e, "delete", "release/web", "--keep-data").OK()

	deleted.Follow("Restore").OK()

	if owners := e.Get(setClaim).GetOwnerReferences(); len(owners) > 0 {
		t.Errorf("the claim would be deleted with %v", owners)
	}
	deleted.Follow("Restore").OK().Says("Nothing to put back")
}

func TestOverwriteLeavesTheHistoryOfAReleaseWithData(t *testing.T) {
	e := cluster.Parallel(t)
	app := cluster.Mounting(cluster.Deployment("web"), "data")
	install(e, app, cluster.Claim("data"))
	volume := e.VolumeOf("pvc/data")
	file := backupOf(e, yes(e, "delete", "release/web", "--keep-data").OK())
	install(e, app)

	yes(e, "restore", file, "--overwrite").OK().Says("[release-moved-on]")

	install(e, app)
	if e.Get("pvc/data").GetDeletionTimestamp() != nil || e.VolumeOf("pvc/data") != volume {
		t.Error("the upgrade has pruned the claim")
	}
}

func TestRestoreOfATeardownThatHelmFinished(t *testing.T) {
	t.Parallel()
	for _, flags := range [][2]string{{"--keep-history", "--keep-history=false"}, {"--keep-history=false", "--keep-history"}} {
		t.Run("helm "+flags[1], func(t *testing.T) {
			e := cluster.Parallel(t)
			install(e, cluster.Deployment("gate"), cluster.Claim("data"))
			volume := e.VolumeOf("pvc/data")
			killAtGate(e, "release/web", "--keep-data", flags[0])
			e.Helm("uninstall", "web", flags[1]).OK()
			e.AwaitAbsent("pvc/data")

			yes(e, "restore", "--last").OK()

			e.WantStatuses("web", "deployed")
			e.Present("deployment/gate", "pvc/data")
			wantBound(e, "pvc/data", volume)
			yes(e, "restore", "--last").OK().WroteNothing()
		})
	}
}

func TestRestoreOfANamespaceTeardownThatAReleaseFinished(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.Deployment("gate"), cluster.Claim("files"), retaining)
	files, volume := e.VolumeOf("pvc/files"), e.VolumeOf(setClaim)
	killAtGate(e, "namespace/"+e.Namespace, "--keep-data")
	yes(e, "delete", "release/web", "--keep-data").OK()

	yes(e, "restore", "--last").OK()

	wantBound(e, "pvc/files", files)
	wantBound(e, setClaim, volume)
}

func TestKilledTeardownHasDeletedClaims(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, strings.NewReplacer(
		"spec:\n", "spec:\n  replicas: 2\n", "{labels: {app: db}}, spec: {", "{labels: {app: db}, annotations: {"+cluster.NeverTerminates+"}}, spec: {terminationGracePeriodSeconds: 1800, ",
	).Replace(database))
	claims := []string{setClaim, "pvc/data-db-1"}
	volumes := []string{e.VolumeOf(claims[0]), e.VolumeOf(claims[1])}
	e.AwaitReady("app=db", 2)
	e.Eventually("the set to own its claims", func() bool {
		return len(e.Get(claims[0]).GetOwnerReferences()) > 0 && len(e.Get(claims[1]).GetOwnerReferences()) > 0
	})
	run := e.StartUnmoor("delete", "release/web", "--delete-data", "--yes")
	for _, ref := range append(claims, "pod/db-0", "pod/db-1") {
		e.AwaitTerminating(ref)
	}
	run.Kill()

	if atRisk := frugalLook(e).AtRisk; len(atRisk) != len(claims) {
		t.Errorf("with the controller's bound on reads, the claims at risk are %v, want %v", atRisk, claims)
	}
	for _, args := range []string{"scan", "why release/web", "why " + setClaim, "why pod/db-0", "recover --all --dry-run", "recover release/web --assume-dead --yes", "recover " + setClaim + " --dry-run"} {
		e.Unmoor(strings.Fields(args)...).Says("[data-at-risk]", "$ unmoor recover persistentvolumeclaim/data-db-0 persistentvolumeclaim/data-db-1")
	}
	alone := e.StartUnmoor("recover", claims[0], "--yes")
	alone.AwaitOutput("Do NOT stop the Pods yet")
	alone.Kill()

	both := e.StartUnmoor("recover", claims[0], claims[1], "--yes")
	both.AwaitOutput("Now stop the Pods")
	e.Kubectl("delete", "pod", "db-0", "db-1", "--force").OK()

	both.Wait().OK().Omits("Do NOT")
	for i, claim := range claims {
		wantBound(e, claim, volumes[i])
	}
}

func TestRescueWithNoNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.Claim("data"))
	volume := e.VolumeOf("pvc/data")
	yes(e, "delete", "namespace/"+e.Namespace, "--keep-data").OK()

	yes(e, "recover", volume).Exits(3).WroteNothing().Says("unmoor restore")

	// A run that is stopped after its first write leaves the volume like this.
	e.Kubectl("patch", volume, "--field-manager=unmoor", "--type=json", "--patch", `[{"op":"remove","path":"/spec/claimRef/uid"}]`).OK()
	e.Eventually("the volume to be Available", func() bool { return e.Field(volume, "status", "phase") == "Available" })
	e.Unmoor("scan", "-A", "--older-than=0").Says("$ unmoor recover persistentvolume/" + strings.TrimPrefix(volume, "pv/"))
	yes(e, "restore", "--last").OK()
	wantBound(e, "pvc/data", volume)
}

func TestClaimThatASetUsesByNameAlone(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.Claim("data-db-0"))
	install(e, retaining)
	e.AwaitReady("app=db", 1)

	yes(e, "delete", "release/web", "--delete-data").OK().Says("[lookalike]", "data-db-0")

	e.Present(setClaim)
}

func TestAdviceToStopPodsWarnsOfScaling(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, strings.Replace(database, "{whenDeleted: Delete}", "{whenScaled: Delete}", 1))
	volume := e.VolumeOf(setClaim)
	file := backupOf(e, yes(e, "delete", "namespace/"+e.Namespace, "--keep-data").OK())
	yes(e, "restore", file, "--except", setClaim).OK()
	e.VolumeOf(setClaim)

	for _, args := range [][]string{{"restore", file}, {"recover", volume}} {
		yes(e, args...).Says("stop the Pods", "[scale-down-destroys-data]").Follow("RetainWhenScaled").OK()
		e.Patch("statefulset/db", "spec: {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}")
	}
}

func TestVolumeWasDeletedAfterTheBackup(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.Claim("data"))
	e.VolumeOf("pvc/data")
	file := backupOf(e, yes(e, "delete", "namespace/"+e.Namespace, "--keep-data").OK())
	yes(e, "restore", file).OK()
	yes(e, "delete", "release/web", "--delete-data").OK()

	e.Unmoor("restore", file, "--dry-run").OK().Says("[not-restorable]", "their disks are destroyed")
}

func TestOverwriteMakesNoSetDeleteItsClaims(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, database, cluster.ConfigMap("old"))
	e.VolumeOf(setClaim)
	file := backupOf(e, yes(e, "delete", "release/web", "--keep-data").OK())
	install(e, retaining)

	yes(e, "restore", file, "--overwrite").OK().WroteNothing().Says("--only")
	yes(e, "restore", file, "--overwrite", "--only", "statefulset/db").OK().Says("[made-again]")

	wantField(e, "statefulset/db", "Retain", "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
}

func TestKeptClaimOfASetWasDeleted(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, retaining)
	volume := e.VolumeOf(setClaim)
	deleted := yes(e, "delete", "release/web", "--keep-data").OK()
	e.Patch(volume, "spec: {persistentVolumeReclaimPolicy: Retain}")
	e.Delete(setClaim)
	e.AwaitAbsent(setClaim)

	deleted.Follow("Restore").OK()

	if got := e.VolumeOf(setClaim); got != volume {
		t.Errorf("the claim is bound to %s, want %s", got, volume)
	}
}

func TestUndoOfARollbackNamesTheSetThatItLeaves(t *testing.T) {
	e := cluster.Parallel(t)
	scaled := func(replicas string) string {
		return strings.Replace(database, "{whenDeleted: Delete}", "{whenScaled: Delete}\n  replicas: "+replicas, 1)
	}
	install(e, scaled("1"))
	install(e, scaled("0"))
	e.SetStatus("web", "failed")

	yes(e, "recover", "release/web", "--strategy=rollback").OK().Follow("Restore").OK().Says("[made-again]", "StatefulSet")

	e.AwaitReady("app=db", 1)
}

func TestKeptClaimHasAnotherUser(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, database)
	e.VolumeOf(setClaim)
	file := backupOf(e, yes(e, "delete", "release/web", "--keep-data").OK())
	e.Apply(cluster.Mounting(cluster.Deployment("successor"), "data-db-0"))
	e.AwaitReady("app=successor", 1)

	yes(e, "restore", file).Exits(3).WroteNothing().Says("[claim-used-since]", "successor")

	e.Scale("successor", 0)
	e.Eventually("its Pod to be gone", func() bool { return len(e.Pods("app=successor")) == 0 })
	yes(e, "restore", file).OK()
}

func TestOverwriteAddsAWorkload(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, retaining)
	file := backupOf(e, yes(e, "delete", "release/web").OK())
	install(e, cluster.Deployment("db"))

	e.Unmoor("restore", file, "--overwrite", "--only", "statefulset/db", "--dry-run").OK().Says("beside its own workloads")
}

func TestKeptClaimThatCannotBeRead(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, retaining)
	e.VolumeOf(setClaim)
	tenant := e.As(e.User(
		cluster.Allow("", []string{"persistentvolumeclaims"}, "list", "watch"), cluster.Allow("", []string{"secrets", "configmaps", "pods"}, "*"), cluster.Allow("apps", []string{"*"}, "*"),
	))

	yes(tenant, "delete", "release/web").OK()

	e.Present(setClaim)
}
