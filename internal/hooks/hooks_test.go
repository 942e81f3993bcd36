package hooks

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

var apis = cluster.NewAPIs([]cluster.Kind{
	{GroupKind: object.Job, Version: "v1", Versions: []string{"v1", "v2"}, Namespaced: true},
	{GroupKind: object.Pod, Version: "v1", Versions: []string{"v1"}, Namespaced: true},
	{GroupKind: object.ServiceAccount, Version: "v1", Versions: []string{"v1"}, Namespaced: true},
	{GroupKind: object.Namespace, Version: "v1", Versions: []string{"v1"}},
}, "down.example.com")

// stored is a pre-delete hook. The name may be followed by more metadata.
func stored(apiVersion, kind, name string, weight int, spec string) history.Hook {
	return history.Hook{
		Name: name, Kind: kind, Weight: weight, Events: []string{PreDelete},
		Manifest: fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", apiVersion, kind, name, spec),
	}
}

func preDelete(hooks ...history.Hook) ([]Hook, []object.Ref, error) {
	return For(apis, &history.Payload{Hooks: hooks}, "shop", PreDelete)
}

func TestOrder(t *testing.T) {
	job := func(name string, weight int) history.Hook { return stored("batch/v1", "Job", name, weight, "") }
	after, both := job("after", 0), job("both", 0)
	after.Events, both.Events = []string{PostDelete}, []string{"pre-install", PreDelete}
	for name, c := range map[string]struct {
		record []history.Hook
		want   []int
	}{
		"by weight, as a number":  {[]history.Hook{job("a", 10), job("b", 9), job("c", -5)}, []int{2, 1, 0}},
		"then by name":            {[]history.Hook{job("b", 0), job("a", 0)}, []int{1, 0}},
		"then as stored":          {[]history.Hook{stored("v1", "ServiceAccount", "a", 0, ""), job("a", 0)}, []int{0, 1}},
		"only those of the event": {[]history.Hook{after, both}, []int{1}},
	} {
		hooks, _, err := preDelete(c.record...)
		var got []int
		for _, hook := range hooks {
			got = append(got, hook.Index)
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v and the error %v, want %v", name, got, err, c.want)
		}
	}
}

func TestWhatAHookIs(t *testing.T) {
	job := object.NewRef(object.Job, "shop", "a")
	ran := stored("batch/v1", "Job", "a", 0, "")
	ran.LastRun.Phase, ran.DeletePolicies = history.HookFailed, []string{onFailure}
	for name, c := range map[string]struct {
		record history.Hook
		want   Hook
	}{
		"its own namespace": {stored("v1", "ServiceAccount", "a, namespace: other", 0, ""), Hook{Ref: object.NewRef(object.ServiceAccount, "other", "a"), version: "v1"}},
		"cluster-scoped":    {stored("v1", "Namespace", "a, namespace: other", 0, ""), Hook{Ref: object.NewRef(object.Namespace, "", "a"), version: "v1", lasting: true}},
		"a served version":  {stored("batch/v2", "Job", "a", 0, ""), Hook{Ref: job, ServiceAccount: "default", version: "v2"}},
		"a removed version": {stored("batch/v1beta1", "Job", "a", 0, ""), Hook{Ref: job, ServiceAccount: "default", version: "v1"}},
		"an earlier run":    {ran, Hook{Ref: job, ServiceAccount: "default", version: "v1", Phase: history.HookFailed, policies: []string{onFailure}}},
		"a Job's images": {
			stored("batch/v1", "Job", "a", 0, "template: {spec: {serviceAccountName: admin, containers: [{image: b}, {image: a}], initContainers: [{image: a}]}}"),
			Hook{Ref: job, Images: []string{"a", "b"}, ServiceAccount: "admin", version: "v1"},
		},
		"a Pod with the old account field": {
			stored("v1", "Pod", "a", 0, "serviceAccount: admin, containers: [{image: a}]"),
			Hook{Ref: object.NewRef(object.Pod, "shop", "a"), Images: []string{"a"}, ServiceAccount: "admin", version: "v1"},
		},
	} {
		hooks, _, err := preDelete(c.record)
		if err != nil || len(hooks) != 1 {
			t.Fatalf("%s: got %v and the error %v", name, hooks, err)
		}
		if hooks[0].content = nil; !reflect.DeepEqual(hooks[0], c.want) {
			t.Errorf("%s: got %#v, want %#v", name, hooks[0], c.want)
		}
	}
}

func TestARemovedKindIsSetApart(t *testing.T) {
	hooks, unserved, err := preDelete(stored("example.com/v1", "Widget", "w", 0, ""), stored("v1", "Pod", "p", 0, ""))
	want := object.NewRef(schema.GroupKind{Group: "example.com", Kind: "Widget"}, "shop", "w")
	if err != nil || len(hooks) != 1 || hooks[0].Name != "p" || !slices.Equal(unserved, []object.Ref{want}) {
		t.Errorf("got %v, the unserved %v and the error %v", hooks, unserved, err)
	}
}

func TestAKindWhoseAPIIsDownIsNotTakenForRemoved(t *testing.T) {
	if _, unserved, err := preDelete(stored("down.example.com/v1", "Widget", "w", 0, "")); !errors.Is(err, cluster.ErrDiscovery) || unserved != nil {
		t.Errorf("got the unserved %v and the error %v", unserved, err)
	}
}

func TestAnUnreadableHookIsNamedAndNotQuoted(t *testing.T) {
	_, _, err := preDelete(stored("v1", "Pod", "cleanup", 0, "password: *hunter2"))
	if err == nil || !strings.Contains(err.Error(), "cleanup") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
