package rules

import (
	"slices"
	"testing"
)

func TestFieldConflicts(t *testing.T) {
	live := parseObject(t, `Deployment shop/web managedFields: [
		{manager: helm, fieldsV1: {"f:spec": {"f:paused": {}}}},
		{manager: tuner, fieldsV1: {"f:spec": {"f:replicas": {}, "f:containers": {'k:{"name":"b"}': {".": {}, "f:cpu": {}, "f:image": {}}}}}}]
		| spec: {paused: true, replicas: 2, containers: [{name: a, image: x}, {name: b, image: y, cpu: "1"}]}`)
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
