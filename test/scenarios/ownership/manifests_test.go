package ownership_test

import (
	"fmt"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// rejected is an object that the server turns away, so that a revision fails after it has made the rest.
var rejected = manifest("batch/v1", "CronJob", "rejected", "", "spec: {schedule: never}")

// installHook is the metadata of an object that an install hook makes.
const installHook = "annotations: {helm.sh/hook: pre-install}"

// manifest returns a document with a name, metadata to go beside it, and a body.
func manifest(apiVersion, kind, name, metadata, body string) string {
	if metadata != "" {
		metadata = ", " + metadata
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %q%s}\n%s\n", apiVersion, kind, name, metadata, body)
}

func configMap(name, metadata string) string { return manifest("v1", "ConfigMap", name, metadata, "") }

func clusterRole(name string) string {
	return manifest("rbac.authorization.k8s.io/v1", "ClusterRole", name, "", "rules: []")
}

const (
	claimSpec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	plainPod  = "{containers: [{name: db, image: example.test/db}]}"
	// setClaim is the claim of the StatefulSet that database returns.
	setClaim = "pvc/data-db-0"
)

func claim(name, metadata string) string {
	return manifest("v1", "PersistentVolumeClaim", name, metadata, claimSpec)
}

// workload returns a Deployment or StatefulSet called "db". Its spec ends the document, so more can follow.
func workload(kind, metadata, pod string) string {
	return manifest("apps/v1", kind, "db", metadata, "spec:\n  selector: {matchLabels: {app: db}}\n  template: {metadata: {labels: {app: db}}, spec: "+pod+"}")
}

// database returns a StatefulSet whose claim has the fate whenDeleted: Retain or Delete.
func database(metadata, pod, whenDeleted string) string {
	return workload("StatefulSet", metadata, pod) +
		fmt.Sprintf("  persistentVolumeClaimRetentionPolicy: {whenDeleted: %s}\n  volumeClaimTemplates: [{metadata: {name: data}, %s}]\n", whenDeleted, claimSpec)
}

// ownedBy returns metadata that makes an object the dependent of a live one.
func ownedBy(e *cluster.Env, ref string) string {
	e.T.Helper()
	owner := e.Get(ref)
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

// volumeOf waits until a claim is bound, and returns its volume's TYPE/NAME.
func volumeOf(e *cluster.Env, claim string) string {
	e.T.Helper()
	e.Eventually(claim+" to be bound", func() bool { return e.Exists(claim) && e.Field(claim, "status", "phase") == "Bound" })
	return "pv/" + e.Field(claim, "spec", "volumeName")
}

// awaitOwnedClaim waits until the claim of a database would go with it.
func awaitOwnedClaim(e *cluster.Env) {
	e.T.Helper()
	volumeOf(e, setClaim)
	e.Eventually("the StatefulSet to own its claim", func() bool { return len(e.Get(setClaim).GetOwnerReferences()) > 0 })
}
