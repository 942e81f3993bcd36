package invariants

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// deletesAfterRecord finds what was deleted after a record of its release. One run may take
// down several releases in turn, so an object counts if its marks name the release; and, where
// that release is the only target, whatever it is.
func deletesAfterRecord(e *evidence) []string {
	if !e.tearsDown() {
		return nil
	}
	purged := map[release]*audit.Request{}
	var target *audit.Request
	var details []string
	for _, r := range e.deletes() {
		if name := releaseOfRecord(r); name != "" {
			purged[release{r.Namespace, name}] = r
			if name == e.soleRelease() {
				target = r
			}
			continue
		}
		if len(purged) == 0 {
			continue
		}
		marks := e.before(r).Metadata.Annotations
		record := purged[release{marks["meta.helm.sh/release-namespace"], marks["meta.helm.sh/release-name"]}]
		if record == nil && !isManagers(r, marks) {
			record = target
		}
		if record != nil && (r.Type() != "namespaces" || r.Name != record.Namespace) {
			details = append(details, fmt.Sprintf("%s comes after %s", r, record))
		}
	}
	return details
}

// soleRelease returns NAME if the command line's one target is release/NAME.
func (e *evidence) soleRelease() string {
	targets := slices.DeleteFunc(slices.Clone(e.Args), func(arg string) bool { return strings.IndexAny(arg, "/-") == 0 || !strings.Contains(arg, "/") })
	if len(targets) == 1 && strings.HasPrefix(targets[0], "release/") {
		return strings.TrimPrefix(targets[0], "release/")
	}
	return ""
}

// isManagers reports whether the object is an owner, or something that a manager made for one.
func isManagers(r *audit.Request, annotations map[string]string) bool {
	return strings.HasSuffix(r.Group, ".toolkit.fluxcd.io") || r.Group == "helm.cattle.io" || annotations["objectset.rio.cattle.io/owner-name"] != ""
}

var (
	stateless = []string{"deployments.apps", "daemonsets.apps", "replicasets.apps", "replicationcontrollers", "cronjobs.batch", "jobs.batch", "pods"}
	workloads = slices.Concat(stateless, []string{"statefulsets.apps", "persistentvolumeclaims", "persistentvolumes", "namespaces"})
)

func destructiveRepairs(e *evidence) []string {
	if !slices.Contains([]string{"recover", "controller", "sweep", "restore", "forget"}, e.command) {
		return nil
	}
	return describe(e.deletes().Where(func(r *audit.Request) bool {
		if releaseOfRecord(r) != "" {
			return e.command != "restore" && e.command != "forget" && unpack(r.Type(), e.before(r)).Info != nil
		}
		pruned := e.flag("--strategy") == "rollback" && slices.Contains(stateless, r.Type())
		return slices.Contains(workloads, r.Type()) && !e.isMachinery(r) && !pruned
	}))
}

// isMachinery reports whether a deleted object was a hook, k3s's Job or unmoor's own, or a Pod of one.
func (e *evidence) isMachinery(r *audit.Request) bool {
	object := e.before(r).Metadata
	if object.Annotations["helm.sh/hook"] != "" {
		return true
	}
	if r.Type() == "pods" && len(object.OwnerReferences) == 1 && object.OwnerReferences[0].Kind == "Job" {
		job := e.byObject[objectKey{"jobs.batch", r.Namespace, object.OwnerReferences[0].Name}]
		return len(job) > 0 && e.isMachinery(&audit.Request{Group: "batch", Resource: "jobs", Namespace: r.Namespace, Name: job[0].Name, Received: r.Received})
	}
	if r.Type() != "jobs.batch" {
		return false
	}
	for label := range object.Labels {
		if strings.HasPrefix(label, "unmoor.dev/") {
			return true
		}
	}
	return strings.HasPrefix(r.Name, "helm-install-") || strings.HasPrefix(r.Name, "helm-delete-")
}

// retainedForNamespace reports whether a claim that was deleted could not stay under --keep-data, since the run names its
// namespace, and whether its volume was retained before.
func (e *evidence) retainedForNamespace(claim *audit.Request) bool {
	if !e.has("--keep-data") || !slices.Contains(e.Args, "namespace/"+claim.Namespace) {
		return false
	}
	policy := ""
	for _, r := range e.History.Writes() {
		var v volume
		_ = json.Unmarshal(r.Response, &v) // Any other answer has no claimRef.
		if ref := v.Spec.ClaimRef; ref.Namespace == claim.Namespace && ref.Name == claim.Name && r.Received.Before(claim.Received) {
			policy = v.Spec.PersistentVolumeReclaimPolicy
		}
	}
	return policy == "Retain"
}

// unnamedDeletes finds data that was deleted without its flag, and what a release's keep policy should have spared.
func unnamedDeletes(e *evidence) []string {
	if e.command != "delete" || e.has("--delete-data") {
		return nil
	}
	return describe(e.deletes().Where(func(r *audit.Request) bool {
		data := r.Type() == "persistentvolumeclaims" || r.Type() == "persistentvolumes"
		if !data && (e.soleRelease() == "" || e.has("--delete-foreign") || e.has("--delete-crds")) {
			return false
		}
		object := e.before(r).Metadata
		if data {
			ephemeral := len(object.OwnerReferences) == 1 && object.OwnerReferences[0].Kind == "Pod" && !strings.HasSuffix(r.Name, "-"+object.OwnerReferences[0].Name)
			return !ephemeral && !e.retainedForNamespace(r)
		}
		return object.Annotations["helm.sh/resource-policy"] == "keep" && len(object.OwnerReferences) == 0
	}))
}
