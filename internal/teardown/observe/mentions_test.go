package observe

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestMentions(t *testing.T) {
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(`
metadata: {name: db}
status: {primary: db}
spec:
  issuerRef: {name: ca, kind: Issuer, namespace: certs}
  sources: [other/db, unknown]`), &u.Object); err != nil {
		t.Fatal(err)
	}

	got := mentionsIn(u, map[string]bool{"db": true, "ca": true})

	want := []Mention{{Name: "ca", Kind: "Issuer", Namespace: "certs", Field: "issuerref.name"}, {Name: "db", Namespace: "other", Field: "spec.sources"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
