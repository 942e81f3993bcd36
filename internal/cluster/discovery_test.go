package cluster

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
)

func TestResourcesThatShareAKind(t *testing.T) {
	stores := func(name string) metav1.APIResource {
		return metav1.APIResource{Name: name, Kind: "Template", Verbs: []string{"list", "delete"}}
	}
	processed := metav1.APIResource{Name: "processedtemplates", Kind: "Template", Verbs: []string{"create"}}
	version := metav1.GroupVersionForDiscovery{GroupVersion: "example.com/v1", Version: "v1"}
	groups := []*metav1.APIGroup{{Name: "example.com", PreferredVersion: version, Versions: []metav1.GroupVersionForDiscovery{version}}}
	for _, c := range []struct {
		resources []metav1.APIResource
		unseen    bool
	}{
		{[]metav1.APIResource{processed, stores("templates")}, false},
		{[]metav1.APIResource{stores("templates"), processed}, false},
		{[]metav1.APIResource{stores("templates"), stores("others")}, true},
	} {
		apis := indexAPIs(groups, []*metav1.APIResourceList{{GroupVersion: version.GroupVersion, APIResources: c.resources}}, nil)
		if stored := apis.Stored(); len(stored) != 1 || stored[0].Resource != "templates" || (len(apis.Down()) > 0) != c.unseen {
			t.Errorf("%v: got %v, and %v as unseen", c.resources, stored, apis.Down())
		}
	}
}

func TestAnAPIWithNoResources(t *testing.T) {
	for _, c := range []struct {
		aggregated bool
		available  string
		down       []string
	}{{true, "True", nil}, {true, "False", []string{"example.com"}}, {false, "False", []string{"example.com"}}} {
		client := answering(t, func(w http.ResponseWriter, r *http.Request) {
			switch path := r.URL.Path; {
			case path == "/api" && c.aggregated:
				w.Header().Set("Content-Type", discovery.AcceptV2)
				fmt.Fprint(w, `{"items": []}`)
			case path == "/api":
				fmt.Fprint(w, `{"kind": "APIVersions"}`)
			case path == "/apis" && c.aggregated:
				w.Header().Set("Content-Type", discovery.AcceptV2)
				fmt.Fprint(w, `{"items": [{"metadata": {"name": "example.com"}, "versions": [{"version": "v1"}]}]}`)
			case path == "/apis":
				fmt.Fprint(w, `{"kind": "APIGroupList", "groups": [{"name": "example.com", "versions": [{"groupVersion": "example.com/v1", "version": "v1"}]}]}`)
			case path == "/apis/example.com/v1":
				fmt.Fprint(w, `{"kind": "APIResourceList", "groupVersion": "example.com/v1", "resources": []}`)
			default:
				fmt.Fprintf(w, `{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "status": {"conditions": [{"type": "Available", "status": %q}]}}`, c.available)
			}
		})
		if apis, err := client.Rediscover(t.Context()); err != nil || !slices.Equal(apis.Down(), c.down) {
			t.Errorf("%+v: got %+v and the error %v", c, apis, err)
		}
	}
}
