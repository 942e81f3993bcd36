package invariants

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// appliedLeft finds what Flux or Argo CD applied for an owner that a teardown has removed, that is still there, and that
// the run's JSON does not list as staying. It goes by who wrote the marks, so a copy does not count.
func (e *evidence) appliedLeft() (details []string) {
	if !e.tearsDown() || e.document().Outcome != "gone" {
		return nil
	}
	var staying []string
	for _, group := range e.document().Staying {
		for _, object := range group.Objects {
			staying = append(staying, object.Name)
		}
	}
	now := cmp.Or(e.Ended, time.Now())
	for _, owner := range e.removedOwners() {
		name := owner.Metadata.Name
		marked := func(m metav1.ObjectMeta) bool {
			if owner.Kind == "Application" {
				return strings.HasPrefix(m.Annotations["argocd.argoproj.io/tracking-id"], name+":")
			}
			return owner.Kind == "Kustomization" && m.Labels["kustomize.toolkit.fluxcd.io/name"] == name &&
				m.Labels["kustomize.toolkit.fluxcd.io/namespace"] == owner.Metadata.Namespace
		}
		byManager := func(r *audit.Request) bool {
			return r.Verb != "delete" && (strings.HasSuffix(r.User, ":kustomize-controller") || strings.HasSuffix(r.User, ":argocd-application-controller")) && mentions(r, name)
		}
		for _, l := range e.lives(byManager) {
			if slices.ContainsFunc(l.writes, byManager) && marked(l.at(now)) && !slices.Contains(staying, l.name) && e.existed(l, now) {
				details = append(details, fmt.Sprintf("%s %s is called gone, and %s is still there", owner.Kind, name, l))
			}
		}
	}
	slices.Sort(details)
	return slices.Compact(details)
}
