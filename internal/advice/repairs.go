package advice

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// These commands delete nothing.

// Again is the user's own command once more.
func Again(words []string) Command { return safe(words...) }

// Recover repairs a release's records, or rescues claims of one namespace.
func Recover(targets ...object.Ref) Command {
	return safe(append([]string{"unmoor", "recover"}, several(targets)...)...)
}

// RecoverAfter is [Recover] that first waits for a Helm that may be alive, for as long as that can stay silent.
func RecoverAfter(target object.Ref, silence time.Duration) Command {
	const repair = 4 * time.Minute
	return unmoor("recover", target, "--wait", fmt.Sprintf("--timeout=%dm", (silence+repair)/time.Minute))
}

// Sweep removes every hold.
func Sweep() Command {
	return safe("unmoor", "sweep").losing("This removes all of unmoor's holds in the cluster, guards too. The manager of an owner that is being deleted then uninstalls its release.")
}

// Keep gives objects of one namespace Helm's keep policy.
func Keep(objects ...object.Ref) Command {
	return safe(slices.Concat([]string{"kubectl", "annotate", "--overwrite"}, several(objects), []string{lasting, object.ResourcePolicyAnnotation + "=keep"})...)
}

// KeepHistory makes Flux keep a HelmRelease's records when it uninstalls.
func KeepHistory(owner object.Ref) Command {
	return merge(owner, `{"spec":{"uninstall":{"keepHistory":true}}}`)
}

// RetainWhenScaled keeps a StatefulSet from deleting claims when it is scaled down.
func RetainWhenScaled(set object.Ref) Command {
	return merge(set, `{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenScaled":"Retain"}}}`).
		losing("If its chart says Delete, the next upgrade with Helm 4 fails with a conflict. Change the chart too, or upgrade with --force-conflicts once the claim is rescued.")
}

// StopPruning sets the annotation by which a manager leaves an object that is taken out of its source.
func StopPruning(target object.Ref, key, value string) Command {
	return kubectl("annotate --overwrite", target, lasting, key+"="+value).
		losing("An edit in the cluster can be undone. The same annotation in the source, in a commit of its own, cannot.")
}

const resumed = "Whoever suspended it may be working on it. Its manager applies the source again at once: it undoes changes that were made by hand, and prunes what the source no longer has."

// Resume removes spec.suspend, so that no field manager is left owning it.
func Resume(owner object.Ref) Command {
	return merge(owner, `{"spec":{"suspend":null}}`).losing(resumed)
}

// ResumeByAnnotation removes the annotation that suspends an owner.
func ResumeByAnnotation(owner object.Ref, annotation string) Command {
	return kubectl("annotate", owner, annotation+"-").losing(resumed)
}

// SetFailurePolicy sets the policy of a HelmChart or a HelmChartConfig.
func SetFailurePolicy(target object.Ref, policy string) Command {
	return merge(target, fmt.Sprintf(`{"spec":{"failurePolicy":%q}}`, policy))
}

// Start gives a workload that is scaled to zero one replica.
func Start(workload object.Ref) Command {
	return kubectl("scale", workload, "--current-replicas=0", "--replicas=1").
		losing("Someone may have stopped it on purpose. Once it runs, it acts on all its objects, and finishes every deletion that waits for it.")
}

// Restart replaces a workload's Pods.
func Restart(workload object.Ref) Command {
	return kubectl("rollout restart", workload).losing("Its Pods are replaced, with their logs and their emptyDir volumes.")
}

// Reapply applies a release's current revision again.
func Reapply(release object.Ref, revision int) Command {
	return safe("helm", "rollback", release.Name, strconv.Itoa(revision), "--no-hooks", "-n", release.Namespace).
		losing("This applies the whole manifest with your rights, and undoes changes that were made by hand, such as more replicas. helm get manifest shows it.")
}

// Grant lets an account finish with the objects of one resource, such as widgets.example.com, and creates nothing in a
// namespace. With no role, it also makes one that allows no more.
func Grant(account object.Ref, resource, clusterRole string) Command {
	name := "unmoor-cleanup:" + account.Namespace + ":" + account.Name + ":" + resource
	command := safe("kubectl", "create", "clusterrolebinding", name, "--clusterrole="+cmp.Or(clusterRole, name), "--serviceaccount="+account.Namespace+":"+account.Name)
	made := "ClusterRoleBinding"
	if clusterRole == "" {
		role := []string{"kubectl", "create", "clusterrole", name, "--verb=get,list,watch,update,patch", "--resource=" + resource + "," + resource + "/status"}
		command.steps, made = [][]string{role, command.steps[0]}, "ClusterRole and ClusterRoleBinding"
	}
	return command.losing(fmt.Sprintf("The account gets these rights in every namespace. When it has finished, delete the %s %s.", made, name))
}

// CreateNamespace makes a namespace again that was forced away.
func CreateNamespace(name string) Command {
	return safe("kubectl", "create", "namespace", name).
		losing("Its objects are in force again: workloads can start, bindings grant their rights, and deletions that had begun are finished.")
}

// StopConversion turns a CRD's conversion webhook off.
func StopConversion(crd object.Ref) Command {
	return merge(crd, `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`).
		losing("With conversion off, an instance that is written at another version can lose fields, in any namespace.")
}

// StopBlocking clears blockOwnerDeletion in one owner reference of a dependent, if that still names the owner.
func StopBlocking(dependent object.Ref, reference int, owner types.UID) Command {
	path := fmt.Sprintf("/metadata/ownerReferences/%d/", reference)
	return kubectl("patch", dependent, lasting, "--type=json", "-p",
		fmt.Sprintf(`[{"op":"test","path":%q,"value":%q},{"op":"replace","path":%q,"value":false}]`, path+"uid", owner, path+"blockOwnerDeletion"))
}

// MigrateStorage writes every instance of a CRD again, which stores it at the storage version, and then tells the CRD so.
func MigrateStorage(crd object.Ref, storage string) Command {
	command := kubectl("patch", crd, "--subresource=status", "--type=merge", "-p", fmt.Sprintf(`{"status":{"storedVersions":[%q]}}`, storage))
	rewrite := []string{"kubectl", "annotate", crd.Name, "--all", "--all-namespaces", "--overwrite", lasting, "unmoor.dev/stored-as=" + storage}
	command.steps = [][]string{rewrite, command.steps[0]}
	return command.losing("This annotates every instance in every namespace. A field that version " + storage + " lacks is dropped from them, so save them first.")
}

// Restore puts back what a backup holds. For a backup of another cluster, the user has to fill in its context.
func Restore(path string, elsewhere bool) Command {
	if elsewhere {
		return safe("unmoor", "restore", path, "--context", "REMOTE-CLUSTER")
	}
	return safe("unmoor", "restore", path)
}
