package controllers

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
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
	// shared is whether the controller is part of a server, and a manager that runs as a workload has the same name.
	shared bool
	// own is whether the finalizer is that of the kind's own operator, and not a third party's.
	own bool
	// active is whether that controller has lately written to the object, after its deletion began.
	active bool
	// driver is the CSI driver whose sidecar serves the finalizer.
	driver string
}

func cluesOf(s *facts.Facts, d facts.Detail, finalizer string) clues {
	c := clues{kind: d.GroupKind(), namespace: d.Namespace, finalizer: finalizer, read: d.Read}
	writesStatus := func(name string) bool {
		return slices.ContainsFunc(d.Writes, func(w facts.Write) bool { return w.Manager == name && w.Status })
	}
	for _, w := range d.Writes {
		if slices.Contains(w.Finalizers, finalizer) && (c.setter == "" || c.byClient) {
			c.setter, c.byClient = w.Manager, isClient(w.Manager) || isGitOps(w.Manager) && !writesStatus(w.Manager)
		}
	}
	// Whoever writes such an owner may add its manager's finalizer.
	if by := owners.GitOpsOf(d.Ref); by != nil && SameDomain(finalizer, d.Group) {
		c.setter, c.byClient = by.Controller(), false
	}
	for _, by := range owners.Those[manager.Helm]() {
		c.shared = c.shared || by.Finalizer() == finalizer && by.Jobs() != nil && slices.ContainsFunc(owners.Managers(), func(other manager.Manager) bool {
			_, err := s.APIs.Kind(other.Kind())
			return err == nil && other.Kind() != by.Kind() && other.Controller() == c.setter
		})
	}
	c.own = d.IsCustom() && (SameDomain(finalizer, d.Group) || c.setter != "" && !c.byClient && writesStatus(c.setter))
	c.active = d.Terminating() && slices.ContainsFunc(d.Writes, func(w facts.Write) bool {
		its := w.Manager == c.controllerName() || c.own && w.Status && !isClient(w.Manager)
		return its && w.At.After(d.Deleted) && s.Now.Sub(w.At) < activeWithin
	})
	if strings.HasPrefix(finalizer, "external-attacher/") || strings.HasPrefix(finalizer, "external-provisioner.") {
		c.driver = d.Driver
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
	return c.driver == "" && !c.shared && facts.Telling(c.controllerName())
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

// SameDomain reports whether a finalizer and an API group are under one project's domain, as finalizer.keda.sh and
// keda.sh are.
func SameDomain(finalizer, group string) bool {
	prefix, _, _ := strings.Cut(finalizer, "/")
	return strings.Contains(group, ".") && object.ProjectDomain(prefix) == object.ProjectDomain(group)
}
