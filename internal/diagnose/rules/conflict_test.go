package rules

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestFieldConflicts(t *testing.T) {
	live := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(`
kind: Deployment
metadata:
  managedFields:
    - {manager: helm, fieldsV1: {"f:spec": {"f:paused": {}}}}
    - {manager: tuner, fieldsV1: {"f:spec": {"f:replicas": {}, "f:containers": {'k:{"name":"b"}': {".": {}, "f:cpu": {}, "f:image": {}}}}}}
spec: {paused: true, replicas: 2, containers: [{name: a, image: x}, {name: b, image: y, cpu: "1"}]}`), live); err != nil {
		t.Fatal(err)
	}
	for manifest, want := range map[string][]string{
		`{"spec": {"replicas": 1, "paused": false}}`:                              {".spec.replicas"},
		`{"spec": {"replicas": 2}}`:                                               nil,
		`{"spec": {"containers": [{"name": "b", "cpu": "1000m", "image": "z"}]}}`: {`.spec.containers[{"name":"b"}].image`},
		`{"spec": {"containers": [{"name": "a", "image": "z"}]}}`:                 nil,
	} {
		if got := findConflicts([]byte(manifest), live); !slices.Equal(got["tuner"], want) || got["helm"] != nil {
			t.Errorf("%s: got %v, want %v", manifest, got, want)
		}
	}
}
