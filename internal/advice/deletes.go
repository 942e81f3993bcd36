package advice

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// These commands delete something. None may rest on weak evidence, and none has --delete-data.

const planned = " The plan is shown first, and data needs a flag."

// Delete tears down a release or an owner, or deletes some objects of one namespace.
func Delete(targets ...object.Ref) Command {
	command := safe(append([]string{"unmoor", "delete"}, several(targets)...)...)
	if targets[0].Is(object.Release, object.HelmRelease, object.HelmChart) {
		return command.losing(Finish(targets[0], nil).loses)
	}
	if targets[0].Is(object.Kustomization, object.Application) {
		return command.losing("This deletes all that it has applied." + planned)
	}
	return command.losing("This deletes them, and all that they own." + planned)
}

// Finish is [Delete] for a release whose teardown may have been begun with --no-hooks or --keep-history.
func Finish(target object.Ref, flags []string) Command {
	loses := "This deletes the release's objects"
	if !slices.Contains(flags, "--keep-history") {
		loses += " and its history"
	}
	if !slices.Contains(flags, "--no-hooks") {
		loses += ", and runs its delete hooks"
	}
	return unmoor("delete", target, flags...).losing(loses + "." + planned)
}

// DetachData is for an object that is being deleted already. It detaches the data that the object owns.
func DetachData(owner object.Ref) Command {
	return unmoor("delete", owner, "--keep-data").losing("This deletes all else that it owns. It exits with 2 while the finalizer is there.")
}

// DeleteOwnerAlone deletes an owner, and leaves what it has made. The manager of a Kustomization must be set not to prune.
func DeleteOwnerAlone(owner object.Ref) Command {
	return kubectl("delete", owner, "--cascade=orphan").losing("All that it has made stays, other teams' too, and it no longer updates any of that.")
}

// Forget removes a unit's owner and records. For a release in another cluster, the user has to fill in its context.
func Forget(target object.Ref, elsewhere bool) Command {
	command := unmoor("forget", target).losing("This deletes its owner and its Helm history. Its objects stay, and nothing updates them.")
	if elsewhere {
		command.steps[0] = append(command.steps[0], "--context", "REMOTE-CLUSTER")
	}
	return command
}

// DeleteRemote is [Delete] for a release in another cluster, whose context the user has to fill in.
func DeleteRemote(release object.Ref) Command {
	command := Delete(release)
	command.steps[0] = append(command.steps[0], "--context", "REMOTE-CLUSTER")
	return command
}

// DeleteInstances empties some CRDs.
func DeleteInstances(crds []object.Ref) Command {
	return safe(append([]string{"unmoor", "delete", "--instances-only"}, several(crds)...)...).
		losing("This deletes every instance in every namespace, other teams' too, and their operator destroys what it made for them." + planned)
}

// Unblock removes a finalizer, or with none a webhook configuration or an APIService. Kind is that of what it is removed from.
func Unblock(target object.Ref, finalizer string, kind schema.GroupKind) Command {
	if finalizer == "" {
		return unmoor("unblock", target).losing(LossByUnblock(kind, finalizer))
	}
	return unmoor("unblock", target, "--finalizer", finalizer).losing(LossByUnblock(kind, finalizer))
}

// LossByUnblock says what is lost when a blocker is removed before its controller has cleaned up.
func LossByUnblock(kind schema.GroupKind, finalizer string) string {
	const lead = "Without the finalizer, "
	switch {
	case finalizer == "" && kind == object.APIService:
		return "Whatever that API stored is no longer cleaned up with its namespace."
	case finalizer == "":
		return "Requests that it checked or changed then pass as they are."
	case kind == object.HelmRelease, kind == object.HelmChart:
		return lead + "the release stays installed, with no owner."
	case kind == object.Kustomization, kind == object.Application:
		return lead + "all that it has applied stays, with no owner, and no delete hook runs."
	case finalizer == "service.kubernetes.io/load-balancer-cleanup":
		return lead + "the load balancer stays in the cloud, and keeps costing money."
	case kind.Kind == "VolumeAttachment":
		return lead + "the disk may stay attached to its node."
	case kind == object.Volume:
		return lead + "the disk stays in the storage system, and may stay attached."
	}
	return lead + "all that it guards, in the cluster or outside, is left behind."
}

// DeleteLeftover deletes a Job or a binding that a manager made for an owner which is gone.
func DeleteLeftover(leftover object.Ref) Command {
	if leftover.Is(object.Job) {
		return kubectl("delete", leftover).losing("Its log is deleted with it.")
	}
	return kubectl("delete", leftover)
}

// DeleteClaimUser deletes the Pod that keeps a deleted claim.
func DeleteClaimUser(pod object.Ref) Command {
	return kubectl("delete", pod).losing("The claim is being deleted, and only its Pods keep it. Without them, its volume and its data are destroyed, " +
		"unless the volume's reclaim policy is Retain. The Pod's log and emptyDir volumes are lost too.")
}

// ForcePods deletes Pods of one namespace whose kubelet cannot confirm that they have stopped.
func ForcePods(pods []object.Ref) Command {
	return safe(slices.Concat([]string{"kubectl", "delete"}, several(pods), []string{"--force", "--grace-period=0", "--wait=false"})...).
		losing("If the machine still runs, a replacement Pod can write to the same data as the old one. A deleted claim that they keep loses its volume.")
}

// Replace deletes an object that cannot be changed in place, for the next upgrade to make again. It is not for data.
func Replace(target object.Ref) Command {
	loses := "It is missing until the upgrade has made it again."
	switch {
	case target.Is(object.StatefulSet):
		loses = "Its Pods stop until the upgrade has made it again. Its claims stay."
	case target.Is(object.Job):
		loses = "Its Pods and their logs are deleted, and the upgrade runs it again."
	case target.IsWorkload():
		loses = "Its Pods stop until the upgrade has made it again, and their emptyDir volumes are lost."
	case target.Is(object.Service):
		loses = "It takes no traffic until the upgrade has made it again. Its cluster IP, node ports and load balancer address can change."
	case target.Is(object.RoleBinding, object.ClusterRoleBinding):
		loses = "Its subjects lack its rights until the upgrade has made it again."
	case target.Is(object.Secret, object.ConfigMap):
		loses = "Its content is replaced with the chart's. Data may depend on a password in it, so keep the backup."
	}
	return unmoor("delete", target, "--keep-data").losing(loses)
}

// ReplaceSetAlone deletes a StatefulSet, and leaves its Pods and claims for the next one to adopt.
func ReplaceSetAlone(set object.Ref) Command {
	return kubectl("delete", set, "--cascade=orphan").
		losing("Its Pods keep running and its claims stay. A Pod that fails is not replaced until the upgrade has made the StatefulSet again.")
}
