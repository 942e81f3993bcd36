package observe

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Template is what a workload's Pods are made from.
type Template struct {
	Account string
	Labels  map[string]string
	// Programs are the images' names, without registry or tag.
	Programs []string
	// Claims are mounted by name. SetClaims begin the names of those that a StatefulSet makes.
	Claims, SetClaims []string
	// Config are the Secrets and ConfigMaps that it names.
	Config    []object.Ref
	HostPaths []string
	// Texts are its short strings. They can hold secrets: never print them.
	Texts []Text
}

// Text is a string in an object, and the key that it stands under, in lower case.
type Text struct {
	Key, Value string
}

// Mentions reports whether a string of the template contains a word.
func (t Template) Mentions(word string) bool {
	return word != "" && slices.ContainsFunc(t.Texts, func(text Text) bool { return strings.Contains(text.Value, word) })
}

// podOf returns the part of a workload that describes its Pods.
func podOf(u *unstructured.Unstructured) map[string]any {
	var at []string
	switch u.GetKind() {
	case object.Pod.Kind:
	case object.CronJob.Kind:
		at = []string{"spec", "jobTemplate", "spec", "template"}
	default:
		at = []string{"spec", "template"}
	}
	found, _, _ := unstructured.NestedFieldNoCopy(u.Object, at...)
	pod, _ := found.(map[string]any)
	return pod
}

func newTemplate(u *unstructured.Unstructured, namespace string) Template {
	const longest = 300
	pod := podOf(u)
	t := Template{Account: cmp.Or(text(pod, "spec", "serviceAccountName"), text(pod, "spec", "serviceAccount"), "default")}
	t.Labels, _, _ = unstructured.NestedStringMap(pod, "metadata", "labels")
	walkStrings(pod["spec"], nil, "", "spec", func(value string, _ map[string]any, outer, key string) {
		switch outer, key = strings.ToLower(outer), strings.ToLower(key); {
		case key == "image":
			t.Programs = append(t.Programs, strings.FieldsFunc(path.Base(value)+":-", func(r rune) bool { return r == ':' || r == '@' })[0])
		case key == "claimname":
			t.Claims = append(t.Claims, value)
		case outer == "hostpath" && key == "path":
			t.HostPaths = append(t.HostPaths, value)
		case key == "secretname" || key == "name" && strings.Contains(outer, "secret"):
			t.Config = append(t.Config, object.NewRef(object.Secret, namespace, value))
		case key == "name" && strings.Contains(outer, "configmap"):
			t.Config = append(t.Config, object.NewRef(object.ConfigMap, namespace, value))
		}
		if len(value) <= longest {
			t.Texts = append(t.Texts, Text{key, value})
		}
	})
	for _, name := range stringsAt(u.Object, "spec", "volumeClaimTemplates", "metadata", "name") {
		t.SetClaims = append(t.SetClaims, name+"-"+u.GetName())
	}
	return t
}

// RecordedTemplate returns the template that a record has of a live workload.
func RecordedTemplate(s *snapshot.Snapshot, m *object.Meta, recorded []byte) Template {
	return snapshot.Settle(s, string(m.UID)+" "+m.ResourceVersion, func() Template {
		var u unstructured.Unstructured
		_ = json.Unmarshal(recorded, &u.Object) // It was parsed as an object.
		return newTemplate(&u, m.Namespace)
	})
}

// MadeByWorkload reports whether an object is one that a workload makes from its own template.
func MadeByWorkload(m *object.Meta) bool {
	return slices.ContainsFunc(m.Owners, func(owner metav1.OwnerReference) bool { return m.OwnerRef(owner).IsWorkload() })
}

// Templates returns those of a scope's workloads that no other workload has made.
func Templates(s *snapshot.Snapshot, scope snapshot.Scope) (map[types.UID]Template, error) {
	return snapshot.Ask(s, scope, func(ctx context.Context, c cluster.Reader) (map[types.UID]Template, error) {
		found := map[types.UID]Template{}
		_, err := cluster.Collect(ctx, c, cluster.Query{Kind: scope.Kind, Namespace: scope.Namespace}, func(u *unstructured.Unstructured) (struct{}, bool, error) {
			if !MadeByWorkload(new(cluster.MetaOf(u))) {
				found[u.GetUID()] = newTemplate(u, u.GetNamespace())
			}
			return struct{}{}, false, nil
		})
		return found, err
	})
}
