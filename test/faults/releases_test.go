package faults

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// release is the name of each flow's main release, and of its owner.
const release = "web"

func (s *stage) chart(manifests ...string) string {
	s.T.Helper()
	return s.Chart(map[string]string{"templates/all.yaml": strings.Join(manifests, "")})
}

// helm runs the real Helm, without the download of the OpenAPI schema that would be most of its cost.
func (s *stage) helm(args ...string) {
	s.T.Helper()
	s.Helm(append(args, "--disable-openapi-validation")...).OK()
}

func (s *stage) wantStatuses(want string) {
	s.T.Helper()
	if got := s.Statuses(release); got != want {
		s.T.Errorf("the records are %q, want %q", got, want)
	}
}

// unharmed returns a check that an object is still the one that it is now.
func (s *stage) unharmed(ref string) func() {
	s.T.Helper()
	uid := s.Get(ref).GetUID()
	return func() {
		s.T.Helper()
		if s.Present(ref); s.Get(ref).GetUID() != uid {
			s.T.Errorf("%s was deleted and made again", ref)
		}
	}
}

func (s *stage) field(ref string, path ...string) string {
	s.T.Helper()
	value, _, _ := unstructured.NestedString(s.Get(ref).Object, path...)
	return value
}

// created counts how often anyone has made an object in the stage's namespace.
func (s *stage) created(resource, name string) int {
	return len(s.History().Where(func(r *audit.Request) bool {
		return r.Namespace == s.Namespace && r.Verb == "create" && r.Resource == resource && r.Name == name && r.Succeeded()
	}))
}

func recordRef(revision int) string {
	return fmt.Sprintf("secret/sh.helm.release.v1.%s.v%d", release, revision)
}

// object is a manifest. Its metadata and its body are fields in YAML's flow style.
func object(apiVersion, kind, metadata, body string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {%s}\n%s\n", apiVersion, kind, metadata, body)
}

// passingHook is a hook Job that Helm deletes only once it has seen it succeed.
func passingHook(job string) string {
	return strings.Replace(job, "    helm.sh/hook:", "    helm.sh/hook-delete-policy: hook-succeeded\n    helm.sh/hook:", 1)
}
