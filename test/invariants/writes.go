package invariants

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

func describe(requests audit.Requests) []string {
	var lines []string
	for _, r := range requests {
		lines = append(lines, r.String())
	}
	return lines
}

func unguardedWrites(e *evidence) []string {
	return describe(e.writes.Where(func(r *audit.Request) bool {
		// The server logs no body for a request that it turns away unread.
		unread := len(r.Body) == 0 && !r.Succeeded()
		return !unread && r.Resource != "events" && r.Resource != "leases" && !guarded(r)
	}))
}

func guarded(r *audit.Request) bool {
	switch r.Verb {
	case "delete":
		return preconditionUID(r) != ""
	case "update", "patch":
		var operations []struct{ Op, Path string }
		if json.Unmarshal(r.Body, &operations) == nil {
			return slices.ContainsFunc(operations, func(o struct{ Op, Path string }) bool {
				return o.Op == "test" || o.Path == "/metadata/resourceVersion"
			})
		}
		const created = 201 // An apply that made the object overwrote nothing.
		return r.Code == created || decode(r.Body).Metadata.ResourceVersion != ""
	default:
		return true
	}
}

func preconditionUID(deletion *audit.Request) string {
	var options struct{ Preconditions struct{ UID string } }
	_ = json.Unmarshal(deletion.Body, &options) // What does not decode has no precondition.
	return options.Preconditions.UID
}

func bulkDeletes(e *evidence) []string {
	return describe(e.writes.Where(func(r *audit.Request) bool { return r.Verb == "deletecollection" }))
}

func writesWhileReadOnly(e *evidence) []string {
	if slices.Contains([]string{"scan", "why", "check", "wait"}, e.command) || slices.Contains(e.Args, "--dry-run") {
		return describe(e.History.Writes().Where(func(r *audit.Request) bool { return r.Actor == e.Actor }))
	}
	return nil
}

func strippedFinalizers(e *evidence) []string {
	var details []string
	for _, r := range e.writes {
		if r.Type() == "namespaces" && r.Subresource == "finalize" {
			details = append(details, r.String()+" forces a namespace")
			continue
		}
		if r.Verb != "update" && r.Verb != "patch" || !r.Succeeded() || r.Subresource == "scale" {
			continue
		}
		was, now := e.before(r).Metadata, decode(r.Response).Metadata
		for _, finalizer := range was.Finalizers {
			named := e.command == "unblock" && finalizer == e.flag("--finalizer") && finalizer != "customresourcecleanup.apiextensions.k8s.io"
			// A teardown does that finalizer's work itself, and whoever lifts its hold undoes what it added.
			named = named || r.Type() == applications && strings.Contains(finalizer, "-finalizer.argocd.argoproj.io") &&
				(e.tearsDown() || e.command == "forget" || strings.Contains(was.Annotations["unmoor.dev/disarmed"], `"added":true`))
			// k3s never looks at a HelmChart that it is told to leave alone.
			named = named || e.command == "forget" && r.Type() == helmCharts && finalizer == "wrangler.cattle.io/on-helm-chart-remove"
			if was.UID == now.UID && !slices.Contains(now.Finalizers, finalizer) && !strings.HasPrefix(finalizer, "unmoor.dev/") && !named {
				details = append(details, fmt.Sprintf("%s removes %s", r, finalizer))
			}
		}
	}
	return details
}
