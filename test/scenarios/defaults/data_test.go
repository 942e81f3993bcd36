package defaults_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

const snapshots = "snapshot.storage.k8s.io"

// snapshot returns a VolumeSnapshot's manifest, and makes its content, whose TYPE/NAME it also returns.
func snapshot(e *cluster.Env, policy string) (manifest, content string) {
	define(e, snapshots, "VolumeSnapshot", "Namespaced", "", "")
	define(e, snapshots, "VolumeSnapshotContent", "Cluster", "", "")
	e.Apply(object(snapshots+"/v1 VolumeSnapshotContent", "name: "+e.Namespace,
		"spec: {deletionPolicy: "+policy+", volumeSnapshotRef: {name: nightly, namespace: "+e.Namespace+"}}"))
	return object(snapshots+"/v1 VolumeSnapshot", "name: nightly", "status: {boundVolumeSnapshotContentName: "+e.Namespace+"}"),
		"volumesnapshotcontents." + snapshots + "/" + e.Namespace
}

func TestSnapshot(t *testing.T) {
	t.Parallel()
	const nightly = "volumesnapshots." + snapshots + "/nightly"

	scenario(t, "in a release", func(e *cluster.Env) {
		manifest, content := snapshot(e, "Delete")
		install(e, manifest, cluster.ConfigMap("a"))

		remove(e, "release/web").Exits(3).Says("--delete-data or --keep-data", "deletionPolicy").WroteNothing()
		remove(e, "release/web", "--keep-data").OK()

		e.Present(nightly)
		e.Absent("configmap/a")
		wantField(e, content, "Delete", "spec", "deletionPolicy")
	})

	scenario(t, "in a namespace", func(e *cluster.Env) {
		manifest, content := snapshot(e, "Delete")
		e.Apply(manifest)

		remove(e, "namespace/"+e.Namespace).Exits(3).WroteNothing()
		remove(e, "namespace/"+e.Namespace, "--keep-data").OK().Says("not volume contents or the snapshots")

		wantField(e, content, "Retain", "spec", "deletionPolicy")
	})
}

func TestOutsideData(t *testing.T) {
	t.Parallel()
	const crossplane = "sql.m.crossplane.io"

	scenario(t, "opted out before a namespace is deleted", func(e *cluster.Env) {
		define(e, crossplane, "Database", "Namespaced", "categories: [crossplane, managed]", "")
		define(e, "s3.services.k8s.aws", "Bucket", "Namespaced", "", "")
		e.Apply(object(crossplane+"/v1 Database", "name: orders", "spec: {managementPolicies: ['*']}") + object("s3.services.k8s.aws/v1 Bucket", "name: logs", ""))

		remove(e, "namespace/"+e.Namespace).Exits(3).Says("Database", "Bucket").WroteNothing()
		writes := remove(e, "namespace/"+e.Namespace, "--keep-data").OK().Writes()

		for resource, optOut := range map[string]string{"databases." + crossplane: "LateInitialize", "buckets.s3.services.k8s.aws": "retain"} {
			own := writes.Where(func(r *audit.Request) bool { return r.Type() == resource })
			if len(own) < 2 || !strings.Contains(string(own[0].Body), optOut) || own[len(own)-1].Verb != "delete" {
				e.T.Errorf("want the opt-out, and then the delete:\n%s", own)
			}
		}
	})

	scenario(t, "an opt-out that is not stored", func(e *cluster.Env) {
		define(e, crossplane, "Database", "Namespaced", "categories: [crossplane, managed]", "")
		e.Apply(object(crossplane+"/v1 Database", "name: orders", "spec: {managementPolicies: ['*']}"))
		forgetful := e.WithProxy(func(apiServer http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPatch {
					r.URL.RawQuery += "&dryRun=All"
				}
				apiServer.ServeHTTP(w, r)
			})
		})

		remove(forgetful, "namespace/"+e.Namespace, "--keep-data").Exits(2).Says("would lose its data")

		e.Present("databases." + crossplane + "/orders")
	})

	scenario(t, "a kind that its user labels", func(e *cluster.Env) {
		define(e, "labelled.example.com", "Topic", "Namespaced", "", "labels: {unmoor.dev/data: 'true'}")
		install(e, object("labelled.example.com/v1 Topic", "name: orders", ""))

		remove(e, "release/web").Exits(3).Says("unmoor.dev/data")
		remove(e, "namespace/"+e.Namespace, "--keep-data").Exits(3).Says("data-cannot-stay")
		remove(e, "release/web", "--delete-data").OK()
	})
}

func TestClaimSaidToStay(t *testing.T) {
	t.Parallel()
	policy := []string{"spec", "persistentVolumeReclaimPolicy"}

	scenario(t, "beside an operator", func(e *cluster.Env) {
		define(e, "cleanup.example.com", "Store", "Namespaced", "", "")
		install(e, database, object("cleanup.example.com/v1 Store", "name: db, finalizers: [example.com/cleanup]", ""))
		volume := volumeOf(e, setClaim)
		remove(e.As(e.ServiceAccount("tenant", cluster.Everything)), "release/web").Exits(3).Says("could delete it").WroteNothing()

		teardown := e.StartUnmoor("delete", "release/web", "--yes")
		e.AwaitTerminating("stores.cleanup.example.com/db")
		e.Delete(setClaim)
		e.Patch("stores.cleanup.example.com/db", "metadata: {finalizers: null}")

		teardown.Wait().Exits(2).Says("kept-data-deleted").Omits("Stalled", "To resume")
		wantField(e, volume, "Retain", policy...)
	})

	scenario(t, "with no operator", func(e *cluster.Env) {
		define(e, "monitoring.example.com", "Monitor", "Namespaced", "", "")
		install(e, database, object("monitoring.example.com/v1 Monitor", "name: db", ""))
		volume := volumeOf(e, setClaim)

		remove(e, "release/web").OK()

		wantField(e, volume, "Delete", policy...)
		if left := scan(e, 0)["claim-unused"]; !strings.HasPrefix(left.Fix, "Deleting it destroys") {
			e.T.Errorf("want the claim listed, with the loss said first: %+v", left)
		} else {
			e.Follow("PreviewDelete", left.Command).OK()
		}
		e.Present(setClaim)
	})
}

func TestVolumeLeft(t *testing.T) {
	t.Parallel()
	// stopProvisioner keeps the test node from deleting a volume.
	stopProvisioner := func(e *cluster.Env, claim string) string {
		volume := volumeOf(e, claim)
		e.Patch(volume, "metadata: {annotations: {pv.kubernetes.io/provisioned-by: down.example.com}}")
		return volume
	}
	for target, setUp := range map[string]func(e *cluster.Env){
		"release/web":    func(e *cluster.Env) { install(e, database) },
		"statefulset/db": func(e *cluster.Env) { e.Apply(database) },
		setClaim:         func(e *cluster.Env) { e.Apply(cluster.Claim("data-db-0")) },
	} {
		scenario(t, strings.Replace(target, "/", " ", 1), func(e *cluster.Env) {
			setUp(e)
			volume := stopProvisioner(e, setClaim)
			first := e.StartUnmoor("delete", target, "--delete-data", "--yes")
			first.AwaitOutput("Wait until the volumes of deleted claims are deleted (1)")
			e.AwaitAbsent(setClaim)
			first.Kill()

			remove(e, target, "--delete-data", "--timeout=5s").Exits(2).Says(strings.TrimPrefix(volume, "pv/"), "volume-not-deleted")

			last := e.StartUnmoor("delete", target, "--delete-data", "--yes")
			last.AwaitOutput("0 of 1 gone")
			e.Delete(volume)
			last.Wait().OK()
		})
	}

	scenario(t, "retained", func(e *cluster.Env) {
		install(e, database)
		volume := volumeOf(e, setClaim)
		e.Patch(volume, "spec: {persistentVolumeReclaimPolicy: Retain}")

		remove(e, "release/web", "--delete-data").OK()

		e.Present(volume)
	})

	scenario(t, "its provisioner is in the release", func(e *cluster.Env) {
		install(e, strings.Replace(database, "accessModes", "storageClassName: "+e.Namespace+", accessModes", 1), cluster.Deployment("provisioner"),
			object("storage.k8s.io/v1 StorageClass", "name: "+e.Namespace, "provisioner: volumes.test.unmoor.dev"))
		volume := stopProvisioner(e, setClaim)

		teardown := e.StartUnmoor("delete", "release/web", "--delete-data", "--yes")
		e.AwaitAbsent(setClaim)

		e.Present("deployment/provisioner")
		e.Delete(volume)
		teardown.Wait().OK()
	})
}
