package ownership_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestKeptClaimAfterStall(t *testing.T) {
	t.Parallel()
	// stall ends a teardown that cannot get past the ConfigMap "held", with the HelmRelease deleted and on hold.
	stall := func(e *cluster.Env, signal syscall.Signal) {
		fluxRelease(e, cluster.ConfigMap("held")+claim("data", "")+database("", plainPod, "Delete"))
		awaitOwnedClaim(e)
		hold(e, "configmap/held")
		teardown := e.StartUnmoor("delete", helmRelease, "--keep-data", "--yes")
		teardown.Await("the teardown to stall", func() bool { return e.Get("configmap/held").GetDeletionTimestamp() != nil })
		teardown.Signal(signal)
		teardown.Wait()
		letGo(e, "configmap/held")
	}
	wantClaims := func(e *cluster.Env) {
		e.AwaitAbsent(helmRelease, "statefulset/db", "pod/db-0")
		e.Present("pvc/data", setClaim)
		if owners := e.Get(setClaim).GetOwnerReferences(); len(owners) > 0 {
			e.T.Errorf("%s still has an owner, so the garbage collector will take it: %v", setClaim, owners)
		}
	}

	scenario(t, "hold expires", func(e *cluster.Env) {
		controller(e)
		stall(e, syscall.SIGKILL)

		e.Patch(helmRelease, fmt.Sprintf("metadata: {annotations: {unmoor.dev/hold: %q}}", storedHold(time.Now().Add(-time.Hour))))

		wantClaims(e)
	})

	scenario(t, "hold is swept", func(e *cluster.Env) {
		stall(e, syscall.SIGINT)

		sweep(e)

		wantClaims(e)
	})
}

func TestVolumeBehindClaim(t *testing.T) {
	t.Parallel()
	// storage installs a storage system. Each volume is a custom resource named for the CSI handle of a tenant's claim.
	storage := func(e *cluster.Env) (volume string, tenant *cluster.Env) {
		install(e, "web", cluster.CRD("Volume", e.Group()))
		tenant = e.In(e.NewNamespace())
		tenant.Plant(claim("orders", ""))
		handle := e.Field(volumeOf(tenant, "pvc/orders"), "spec", "csi", "volumeHandle")
		e.Apply(manifest(e.Group()+"/v1", "Volume", handle, "", "") + manifest(e.Group()+"/v1", "Volume", "spare", "", ""))
		return "volumes." + e.Group() + "/" + handle, tenant
	}

	scenario(t, "refused on every way to it", func(e *cluster.Env) {
		volume, tenant := storage(e)
		remove(e, succeeds, "volumes."+e.Group()+"/spare")

		for _, target := range []string{"release/web", "crd/volumes." + e.Group(), "namespace/" + e.Namespace, volume} {
			r := remove(e, refuses, target, "--delete-foreign")

			if !r.wantRefusal("--delete-data").names(ref{"PersistentVolumeClaim", tenant.Namespace, "orders"}) {
				e.T.Errorf("want the refusal to name the claim: %s", r.Result)
			}
		}
		e.Present(volume)
	})

	scenario(t, "not lost under keep-data", func(e *cluster.Env) {
		volume, _ := storage(e)

		remove(e, []int{0, 3}, "release/web", "--delete-foreign", "--keep-data")

		e.Present(volume)
	})

	scenario(t, "deleted with the flag", func(e *cluster.Env) {
		volume, _ := storage(e)

		remove(e, succeeds, "release/web", "--delete-foreign", "--delete-data")

		e.Absent(volume, "crd/volumes."+e.Group())
	})
}
