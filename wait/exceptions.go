package wait

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ownSigns are for the kinds whose printer columns lack their sign of readiness, or show one that is never set.
var ownSigns = map[string]signs{
	"Application.argoproj.io":                      {statuses: [][2]string{{"sync", "Synced"}, {"health", "Healthy"}}},
	"Cluster.postgresql.cnpg.io":                   {conditions: []string{"Ready"}},
	"Backup.postgresql.cnpg.io":                    {phase: "completed"},
	"SealedSecret.bitnami.com":                     {conditions: []string{"Synced"}},
	"CloudEventSource.eventing.keda.sh":            {conditions: []string{"Active"}},
	"ClusterCloudEventSource.eventing.keda.sh":     {conditions: []string{"Active"}},
	"ObjectBucketClaim.objectbucket.io":            {phase: "Bound"},
	"DeletingPolicy.policies.kyverno.io":           {},
	"NamespacedDeletingPolicy.policies.kyverno.io": {},
}

// signsFor returns the signs that count for an object, given those of its CRD.
func signsFor(kind schema.GroupKind, body *unstructured.Unstructured, columns signs) signs {
	own, listed := ownSigns[kind.String()]
	switch {
	case paused(body):
		return signs{}
	case listed:
		return own
	case strings.HasSuffix(kind.Group, ".services.k8s.aws"):
		return signs{conditions: []string{"ACK.ResourceSynced"}}
	}
	// What runs on a schedule, like a CronJob, is not waited for until it has run.
	if _, scheduled, _ := unstructured.NestedFieldNoCopy(body.Object, "spec", "schedule"); scheduled {
		columns.conditions = slices.DeleteFunc(slices.Clone(columns.conditions), func(name string) bool { return name == "Complete" })
	}
	return columns
}

// paused reports whether an object tells its controller to leave it alone, so that no sign may ever come.
func paused(body *unstructured.Unstructured) bool {
	annotations := body.GetAnnotations()
	_, clusterAPI := annotations["cluster.x-k8s.io/paused"]
	return flag(body.Object, "spec", "paused") || flag(body.Object, "spec", "suspend") || clusterAPI || annotations["crossplane.io/paused"] == "true" ||
		annotations["strimzi.io/pause-reconciliation"] == "true" || annotations["strimzi.io/managed"] == "false"
}

// neverReady says why an object is as it should be, although it will never report that it is ready.
func neverReady(kind schema.GroupKind, body *unstructured.Unstructured) string {
	switch name := kind.String(); {
	case kind == deploymentKind && flag(body.Object, "spec", "paused"):
		return "paused, so not waited for"
	case name == "HelmRepository.source.toolkit.fluxcd.io" && text(body.Object, "spec", "type") == "oci":
		return "of type oci, which has no status"
	case name == "Cluster.postgresql.cnpg.io" && body.GetAnnotations()["cnpg.io/hibernation"] == "on":
		return "hibernated, so not waited for"
	case (kind.Group == "apiextensions.crossplane.io" || kind.Group == "pkg.crossplane.io") &&
		cmp.Or(text(body.Object, "spec", "state"), text(body.Object, "spec", "desiredState")) == "Inactive":
		return "inactive, so not waited for"
	}
	return ""
}
