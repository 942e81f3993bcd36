package diagnose

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// activeWithin is how long a write is taken for a sign of life.
const activeWithin = 2 * time.Minute

// clues are what an object itself tells of one of its finalizers. Objects with the same clues share a verdict.
type clues struct {
	kind                 schema.GroupKind
	namespace, finalizer string
	// read is whether the object's managedFields were seen.
	read bool
	// setter is the field manager that added the finalizer, if one is on record.
	setter string
	// byClient is whether that is a tool which applies manifests, and so not what serves the finalizer.
	byClient bool
	// own is whether the finalizer is that of the kind's own operator, and not a third party's.
	own bool
	// active is whether that controller has lately written to the object, after its deletion began.
	active bool
	// driver is the CSI driver whose sidecar serves the finalizer.
	driver string
}

func (s *Facts) clues(d detail, finalizer string) clues {
	c := clues{kind: d.GroupKind(), namespace: d.Namespace, finalizer: finalizer, read: d.read}
	writesStatus := func(manager string) bool {
		return slices.ContainsFunc(d.writes, func(w write) bool { return w.manager == manager && w.status })
	}
	for _, w := range d.writes {
		if slices.Contains(w.finalizers, finalizer) && (c.setter == "" || c.byClient) {
			c.setter, c.byClient = w.manager, isClient(w.manager) || isGitOps(w.manager) && !writesStatus(w.manager)
		}
	}
	c.own = d.IsCustom() && (sameDomain(finalizer, d.Group) || c.setter != "" && !c.byClient && writesStatus(c.setter))
	c.active = d.Terminating() && slices.ContainsFunc(d.writes, func(w write) bool {
		its := w.manager == c.controllerName() || c.own && w.status && !isClient(w.manager)
		return its && w.at.After(d.Deleted) && s.Now.Sub(w.at) < activeWithin
	})
	if strings.HasPrefix(finalizer, "external-attacher/") || strings.HasPrefix(finalizer, "external-provisioner.") {
		c.driver = d.driver
	}
	return c
}

// controllerName is the field manager under which the controller writes, or empty.
func (c clues) controllerName() string {
	if c.byClient {
		return ""
	}
	return c.setter
}

// telling reports whether the controller's field manager sets it apart from other controllers.
func (c clues) telling() bool {
	return c.driver == "" && telling(c.controllerName())
}

func (c clues) evidence() []string {
	switch {
	case c.setter == "":
		return nil
	case c.byClient:
		return []string{"it was added from a manifest or by hand, through " + c.setter}
	case c.active:
		return []string{"field manager " + c.setter + " added it, and has written since the deletion began"}
	}
	return []string{"field manager " + c.setter + " added it"}
}

func isClient(manager string) bool {
	return strings.HasPrefix(manager, "kubectl") || slices.Contains([]string{"helm", "oc", "k9s", "Terraform", "before-first-apply"}, manager)
}

func isGitOps(manager string) bool {
	return slices.Contains([]string{"helm-controller", "kustomize-controller", "argocd-controller", "argocd-application-controller"}, manager)
}

// isEngine reports whether a name is that of a well-known tool which has rights to everything, and serves no
// finalizers but its own.
func isEngine(name string) bool {
	return isGitOps(name) || slices.Contains([]string{"source-controller", "argocd-server", "argocd", "velero", "unmoor"}, name)
}

// telling reports whether a name is not one that scaffolds and client libraries give to every program.
func telling(name string) bool {
	return !slices.Contains([]string{
		"", "manager", "controller", "controller-manager", "operator", "main", "app", "server", "agent", "unknown",
		"go-http-client", "openapi-generator", "fabric8-kubernetes-client", "kopf", "node-fetch", "okhttp", "python-requests",
	}, strings.ToLower(name))
}

// sameDomain reports whether a finalizer and an API group are under one project's domain, as finalizer.keda.sh and
// keda.sh are.
func sameDomain(finalizer, group string) bool {
	prefix, _, _ := strings.Cut(finalizer, "/")
	return strings.Contains(group, ".") && projectDomain(prefix) == projectDomain(group)
}

func projectDomain(name string) string {
	labels, keep := strings.Split(name, "."), 2
	if n := len(labels); n > 2 && slices.Contains([]string{"k8s", "x-k8s", "kubernetes", "github"}, labels[n-2]) {
		keep = 3 // Many projects share these.
	}
	return strings.Join(labels[max(len(labels)-keep, 0):], ".")
}
