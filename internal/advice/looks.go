package advice

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// These commands change nothing.

// Why traces a target to its root causes.
func Why(target object.Ref) Command { return unmoor("why", target) }

// Wait follows a target until it is ready.
func Wait(target object.Ref) Command { return unmoor("wait", target) }

// PreviewDelete shows what deleting a target would delete. It is for evidence that is too weak for [Delete].
func PreviewDelete(target object.Ref) Command {
	if target.Is(object.Claim) {
		return unmoor("delete", target, "--delete-data", "--dry-run")
	}
	return unmoor("delete", target, "--dry-run")
}

// PreviewUnblock shows what removing a blocker whose controller is unknown would do. The finalizer is empty for a
// webhook configuration or an APIService.
func PreviewUnblock(target object.Ref, finalizer string) Command {
	if finalizer == "" {
		return unmoor("unblock", target, "--assume-dead", "--dry-run")
	}
	return unmoor("unblock", target, "--finalizer", finalizer, "--assume-dead", "--dry-run")
}

// Describe shows an object with its Events.
func Describe(target object.Ref) Command { return kubectl("describe", target) }

// List lists a cluster-scoped kind.
func List(kind schema.GroupKind) Command {
	return safe("kubectl", "get", strings.ToLower(kind.String()))
}

// Logs shows the end of the log of a workload, or of one container if that is named.
func Logs(workload object.Ref, container string) Command {
	if container == "" {
		return kubectl("logs", workload, "--all-containers", "--tail=50")
	}
	return kubectl("logs", workload, "-c", container, "--tail=50")
}

// ShowRevision prints all that one revision of a release would apply.
func ShowRevision(release object.Ref, revision int) Command {
	return safe("helm", "get", "all", release.Name, "-n", release.Namespace, "--revision", strconv.Itoa(revision))
}

// ShowHooks prints a release's hooks.
func ShowHooks(release object.Ref) Command {
	return safe("helm", "get", "hooks", release.Name, "-n", release.Namespace)
}
