package history

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestGroup(t *testing.T) {
	record := func(kind schema.GroupKind, namespace, name, release, version string) object.Meta {
		return object.Meta{Ref: object.NewRef(kind, namespace, name), Labels: map[string]string{"owner": "helm", "name": release, "version": version}}
	}
	var got []string
	for _, release := range Group([]object.Meta{
		record(object.Secret, "b", "sh.helm.release.v1.web.v10", "web", "10"),
		record(object.Secret, "b", "sh.helm.release.v1.web.v9", "web", "99"),
		record(object.Secret, "b", "renamed", "web", "3"),
		record(object.ConfigMap, "b", "sh.helm.release.v1.web.v1", "web", "1"),
		record(object.Secret, "a", "sh.helm.release.v1.web.v1.v2", "web.v1", "2"),
		record(object.Pod, "a", "pod", "web", "1"),
		record(object.Secret, "a", "nameless", "", "1"),
	}) {
		text := release.Ref().Path()
		for _, r := range release.Records {
			text += fmt.Sprint(" ", r.Revision)
		}
		got = append(got, text)
	}
	if want := []string{"a/web.v1 2", "b/web 3 9 10", "b/web 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestParseDriver(t *testing.T) {
	for name, want := range map[string]Driver{"": AnyDriver, "secrets": Secrets, "configmap": ConfigMaps} {
		if got, err := ParseDriver(name); got != want || err != nil {
			t.Errorf("ParseDriver(%q) = %q, %v", name, got, err)
		}
	}
	if _, err := ParseDriver("sql"); err == nil {
		t.Error("the sql driver was accepted")
	}
}
