package faults

import (
	"fmt"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// release is the name of each flow's main release, and of its owner.
const release = "web"

// helm runs the real Helm, without the download of the OpenAPI schema that would be most of its cost.
func (s *stage) helm(args ...string) {
	s.T.Helper()
	s.Helm(append(args, "--disable-openapi-validation")...).OK()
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

// created counts how often anyone has made an object in the stage's namespace.
func (s *stage) created(resource, name string) int {
	return len(s.History().Where(func(r *audit.Request) bool {
		return r.Namespace == s.Namespace && r.Verb == "create" && r.Resource == resource && r.Name == name && r.Succeeded()
	}))
}

// object is a manifest. Its metadata and its body are fields in YAML's flow style.
func object(apiVersion, kind, metadata, body string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {%s}\n%s\n", apiVersion, kind, metadata, body)
}
