package undo_test

import (
	"strings"
	"testing"

	product "github.com/unmoor-dev/unmoor/internal/cluster"
	objects "github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/writer"
	"github.com/unmoor-dev/unmoor/test/cluster"
)

// stopping is a StatefulSet whose Pods stay in their grace period until they are forced.
var stopping = strings.NewReplacer(
	"{labels: {app: db}}, spec: {", "{labels: {app: db}, annotations: {"+cluster.NeverTerminates+"}}, spec: {terminationGracePeriodSeconds: 1800, ",
	"{whenDeleted: Delete}", "{whenScaled: Delete}",
).Replace(database)

// endanger leaves the claim of db-0 with only its stopping Pod between it and its deletion.
func endanger(e *cluster.Env, set, how string) (volume string) {
	e.T.Helper()
	install(e, set)
	volume = e.VolumeOf(setClaim)
	e.AwaitReady("app=db", 1)
	switch how {
	case "scaled down":
		e.Patch("statefulset/db", "spec: {replicas: 0}")
		e.Eventually("the Pod to own its claim", func() bool { return len(e.Get(setClaim).GetOwnerReferences()) > 0 })
	case "deleted":
		e.Delete(setClaim)
		e.Delete("statefulset/db")
	case "in a deleted namespace":
		e.Delete("namespace/" + e.Namespace)
	}
	e.AwaitTerminating("pod/db-0")
	return volume
}

var dangers = []string{"scaled down", "deleted", "in a deleted namespace"}

func endPod(e *cluster.Env) {
	e.Kubectl("delete", "pod/db-0", "--force", "--wait=false", "--ignore-not-found").OK()
}

// frugalLook reads the release as the controller does before a repair.
func frugalLook(e *cluster.Env) recovery.Snapshot {
	e.T.Helper()
	c, err := product.New(e.Credentials().Config)
	e.Check(err)
	target := recovery.Target{Release: objects.NewRef(objects.Release, e.Namespace, "web")}
	s, err := recovery.Observe(e.Ctx, c, c, target, recovery.Options{Limits: writer.Limits{MaxReads: recovery.FrugalReads}})
	e.Check(err)
	return s
}

func TestClaimThatOnlyItsPodKeeps(t *testing.T) {
	t.Parallel()
	for _, how := range dangers {
		t.Run(how, func(t *testing.T) {
			e := cluster.Parallel(t)
			volume := endanger(e, stopping, how)
			for _, args := range []string{"scan", "why " + setClaim, "why pod/db-0", "why release/web", "why statefulset/db"} {
				if how != "scaled down" && !strings.HasSuffix(args, "db-0") && args != "scan" {
					continue // The target may be gone.
				}
				e.Unmoor(strings.Fields(args)...).Says("[data-at-risk]", "$ unmoor recover persistentvolumeclaim/data-db-0").Omits("leave it")
			}

			run := e.StartUnmoor("recover", setClaim, "--yes")
			run.AwaitOutput("is retained")
			endPod(e)
			run.Wait()

			if how == "in a deleted namespace" {
				e.AwaitAbsent("namespace/" + e.Namespace)
				e.Kubectl("create", "namespace", e.Namespace).OK()
				yes(e, "recover", volume).OK()
			}
			wantBound(e, setClaim, volume)
		})
	}
}

func TestUnblockOfAPodThatKeepsAClaim(t *testing.T) {
	t.Parallel()
	for _, how := range dangers {
		t.Run(how, func(t *testing.T) {
			e := cluster.Parallel(t)
			held := strings.Replace(stopping, "annotations: {", "finalizers: ["+holder+"], annotations: {", 1)
			volume := endanger(e, held, how)
			unblock := []string{"unblock", "pod/db-0", "--finalizer", holder, "--assume-dead"}

			yes(e, unblock...).Exits(3).WroteNothing().Says("[unblock-deletes-data]", "$ unmoor recover persistentvolumeclaim/data-db-0")

			e.Patch(volume, "spec: {persistentVolumeReclaimPolicy: Retain}")
			e.Unmoor(append(unblock, "--dry-run")...).OK()
		})
	}
}

func TestKeepDataDuringAScaleDown(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"release", "namespace"} {
		t.Run(target, func(t *testing.T) {
			e := cluster.Parallel(t)
			volume := endanger(e, stopping, "scaled down")
			ref := map[string]string{"release": "release/web", "namespace": "namespace/" + e.Namespace}[target]
			e.Unmoor("delete", ref, "--dry-run").Exits(3).Says("[data-undecided]")

			run := e.StartUnmoor("delete", ref, "--keep-data", "--yes")
			run.Await("the StatefulSet to be deleted", func() bool { return !e.Exists("statefulset/db") })
			endPod(e)
			run.Wait().OK().Follow("Restore").OK()

			wantBound(e, setClaim, volume)
		})
	}
}
