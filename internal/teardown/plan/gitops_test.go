package plan

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/test/paper"
)

const trackingID = "argocd.argoproj.io/tracking-id"

// application adds an Application of this cluster that lists some ConfigMaps of the namespace shop.
func (s *scene) application(namespace, name, destination string, listed ...string) *paper.Object {
	var resources []string
	for _, name := range listed {
		resources = append(resources, "{kind: ConfigMap, namespace: shop, status: Synced, name: "+name+"}")
	}
	return s.Add(object.Application, namespace, name).With(fmt.Sprintf("{spec: {destination: {%s}}, status: {controllerNamespace: argocd, resources: [%s]}}",
		cmp.Or(destination, "name: in-cluster"), strings.Join(resources, ", ")))
}

func (s *scene) tracked(name, instance string) *paper.Object {
	return s.Add(object.ConfigMap, "shop", name).By("argocd-controller").Annotated(trackingID, instance+":/ConfigMap:shop/"+name)
}

func (s *scene) argoSettings(data string) {
	s.Add(object.ConfigMap, "argocd", "argocd-cm").With("{data: {" + data + "}}")
}

func (s *scene) cluster(name, server string) {
	encode := base64.StdEncoding.EncodeToString
	s.Add(object.Secret, "argocd", "cluster").Labelled("argocd.argoproj.io/secret-type", "cluster").
		With(fmt.Sprintf("{data: {name: %s, server: %s}}", encode([]byte(name)), encode([]byte(server))))
}

func TestWhatAnApplicationHas(t *testing.T) {
	const none, local = "", "https://kubernetes.default.svc"
	labelled := func(s *scene, name, by string) {
		s.Add(object.ConfigMap, "shop", name).By(by).Labelled(object.InstanceLabel, "web")
	}
	for name, c := range map[string]struct {
		// setUp returns the target.
		setUp         func(*scene) *paper.Object
		want, refusal string
	}{
		"by tracking id, listed or not": {want: "a unlisted", setUp: func(s *scene) *paper.Object {
			s.tracked("a", "web")
			s.tracked("unlisted", "web")
			s.tracked("neighbours", "web-2")
			s.tracked("copy", "web").Annotated(trackingID, "web:/ConfigMap:shop/a")
			labelled(s, "helms", "helm")
			return s.application("argocd", "web", none, "a")
		}},
		"in another namespace than Argo CD's": {want: "a", setUp: func(s *scene) *paper.Object {
			s.tracked("a", "team_web")
			s.tracked("namesakes", "web")
			return s.application("team", "web", none)
		}},
		"of its own installation only": {want: "a", setUp: func(s *scene) *paper.Object {
			s.argoSettings("installationID: ours")
			s.tracked("a", "web").Annotated("argocd.argoproj.io/installation-id", "ours")
			s.tracked("theirs", "web")
			return s.application("argocd", "web", none)
		}},
		"by label": {want: "a", setUp: func(s *scene) *paper.Object {
			s.argoSettings("application.resourceTrackingMethod: label")
			labelled(s, "a", "argocd-controller")
			labelled(s, "helms", "helm")
			return s.application("argocd", "web", none, "a")
		}},
		"by label, as Argo CD 2 does with no setting": {want: "a", setUp: func(s *scene) *paper.Object {
			labelled(s, "a", "argocd-application-controller")
			return s.application("argocd", "web", none, "a")
		}},
		"by a label that it never wrote": {want: "a", refusal: "foreign-objects", setUp: func(s *scene) *paper.Object {
			s.argoSettings("application.resourceTrackingMethod: label")
			labelled(s, "a", "helm")
			return s.application("argocd", "web", none, "a")
		}},
		"not what a tenant claims with a forged status": {setUp: func(s *scene) *paper.Object {
			s.tracked("a", "web")
			s.application("argocd", "web", none, "a")
			return s.Add(object.Application, "team", "web").With("{spec: {destination: {name: in-cluster}}, status: {controllerNamespace: team}}")
		}},
		"not what Helm has installed since": {setUp: func(s *scene) *paper.Object {
			s.tracked("a", "web").MarkedFor(object.Marks{Name: "web", Namespace: "shop"})
			return s.application("argocd", "web", none)
		}},
		"under another name for this cluster": {want: "a", setUp: func(s *scene) *paper.Object {
			s.cluster("production", local)
			s.tracked("a", "web")
			return s.application("argocd", "web", "name: production", "a")
		}},
		"nothing here, if in-cluster names another cluster": {setUp: func(s *scene) *paper.Object {
			s.cluster("in-cluster", "https://other.example.test")
			s.tracked("a", "web")
			return s.application("argocd", "web", none, "a")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := &scene{}
			s.targets = []object.Ref{c.setUp(s).Ref}
			p := s.decide(t, cascade.Options{})
			var deleted, refusals []string
			for _, item := range p.OfKind(object.ConfigMap) {
				deleted = append(deleted, item.Name)
			}
			for _, f := range p.Refusals {
				refusals = append(refusals, string(f.ID))
			}
			if got, refusal := strings.Join(deleted, " "), strings.Join(refusals, " "); got != c.want || refusal != c.refusal {
				t.Errorf("deletes %q with the refusals %q; want %q and %q", got, refusal, c.want, c.refusal)
			}
		})
	}
}

func TestReleaseBesideOwnersThatCannotBeListed(t *testing.T) {
	for name, c := range map[string]struct {
		err     error
		refused bool
	}{"forbidden": {paper.ErrForbidden, false}, "failing": {paper.ErrUnavailable, true}} {
		s := &scene{}
		web := s.AddRelease("shop", "web")
		taken := s.tracked("taken", "web").In(web)
		s.Fail(object.Application, c.err)
		if p := s.decide(t, cascade.Options{}); p.At(taken.Ref) != nil || len(p.Refusals) > 0 != c.refused {
			t.Errorf("%s: the plan is %q, with the refusals %v", name, outline(p), p.Refusals)
		}
	}
}
