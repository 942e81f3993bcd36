package advice

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// These commands change nothing.

// Why traces a target to its root causes.
func Why(target object.Ref) Command { return unmoor("why", target).looking() }

// Wait follows a target until it is ready.
func Wait(target object.Ref) Command { return unmoor("wait", target).looking() }

// PreviewDelete shows what deleting a target would delete. It is for evidence that is too weak for [Delete].
func PreviewDelete(target object.Ref) Command {
	if target.Is(object.Claim) {
		return unmoor("delete", target, "--delete-data", "--dry-run").looking()
	}
	return unmoor("delete", target, "--dry-run").looking()
}

// PreviewUnblock shows what removing a blocker whose controller is unknown would do. The finalizer is empty for a
// webhook configuration or an APIService.
func PreviewUnblock(target object.Ref, finalizer string) Command {
	if finalizer == "" {
		return unmoor("unblock", target, "--assume-dead", "--dry-run").looking()
	}
	return unmoor("unblock", target, "--finalizer", finalizer, "--assume-dead", "--dry-run").looking()
}

// Describe shows an object with its Events.
func Describe(target object.Ref) Command { return kubectl("describe", target).looking() }

// List lists a cluster-scoped kind.
func List(kind schema.GroupKind) Command {
	return safe("kubectl", "get", strings.ToLower(kind.String())).looking()
}

// Logs shows the end of the log of a workload, or of one container if that is named.
func Logs(workload object.Ref, container string) Command {
	if container == "" {
		return kubectl("logs", workload, "--all-containers", "--tail=50").looking()
	}
	return kubectl("logs", workload, "-c", container, "--tail=50").looking()
}

// ShowRevision prints all that one revision of a release would apply.
func ShowRevision(release object.Ref, revision int) Command {
	return safe("helm", "get", "all", release.Name, "-n", release.Namespace, "--revision", strconv.Itoa(revision)).looking()
}

// ShowHooks prints a release's hooks.
func ShowHooks(release object.Ref) Command {
	return safe("helm", "get", "hooks", release.Name, "-n", release.Namespace).looking()
}

// Check tries the upgrade of a release, or of an owner's, to a chart that the user has rendered to next.yaml.
func Check(target object.Ref) Command { return unmoor("check", target, "-f", "next.yaml").looking() }
