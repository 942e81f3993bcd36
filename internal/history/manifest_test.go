package history

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

var manifests = map[string]struct {
	manifest string
	want     []string
	fails    bool
}{
	"empty":    {manifest: "\n---\n# Source: a.yaml\n---\n{}\n"},
	"two":      {manifest: "---\napiVersion: v1\nkind: Secret\nmetadata: {name: a}\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: b, namespace: other}\n", want: []string{"v1 Secret a", "v1 Deployment other/b"}},
	"crlf":     {manifest: "---\r\napiVersion: v1\r\nkind: Secret\r\nmetadata: {name: a}\r\n--- # next\r\napiVersion: v1\r\nkind: Secret\r\nmetadata: {name: b}\r\n", want: []string{"v1 Secret a", "v1 Secret b"}},
	"embedded": {manifest: "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  f: |\n    ---\n    kind: Pod\n", want: []string{"v1 ConfigMap a"}},
	"list":     {manifest: "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: x.io/v2, kind: A, metadata: {name: a}}\n", want: []string{"v2 A a"}},
	"not list": {manifest: "apiVersion: x.io/v1\nkind: AllowList\nmetadata: {name: a}\n", want: []string{"v1 AllowList a"}},
	"keep":     {manifest: "apiVersion: v1\nkind: Secret\nmetadata: {name: a, annotations: {helm.sh/resource-policy: ' Keep'}}\n", want: []string{"v1 Secret a keep"}},
	"junk":     {manifest: "hunter2: [\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: a}\n", want: []string{"v1 Secret a"}, fails: true},
	"no kind":  {manifest: "password: hunter2\n", fails: true},
}

func TestParseManifest(t *testing.T) {
	for name, test := range manifests {
		entries, err := ParseManifest(test.manifest)
		var got []string
		for _, entry := range entries {
			text := entry.Version + " " + entry.String()
			if entry.Keep {
				text += " keep"
			}
			got = append(got, text)
		}
		if !slices.Equal(got, test.want) || (err != nil) != test.fails || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, test.want)
		}
	}
}

func FuzzParseManifest(f *testing.F) {
	for _, test := range manifests {
		f.Add(test.manifest)
	}
	f.Fuzz(func(t *testing.T, manifest string) {
		documents := SplitManifest(manifest)
		if strings.Join(documents, "") != manifest {
			t.Fatalf("splitting lost text: %q", documents)
		}
		entries, _ := ParseManifest(manifest)
		n := 0
		for _, document := range documents {
			part, _ := ParseManifest(document)
			n += len(part)
		}
		if n != len(entries) {
			t.Errorf("the whole names %d objects, and its documents %d", len(entries), n)
		}
		for _, entry := range entries {
			if entry.Kind == "" || !json.Valid(entry.JSON) {
				t.Errorf("not an object: %+v", entry)
			}
		}
	})
}

func TestOutlineNamesWhatTheParserDoes(t *testing.T) {
	for _, manifest := range []string{
		"---\n# Source: a.yaml\napiVersion: apps/v1\nkind: Deployment\nmetadata:\n  labels:\n    name: other\n  name: web\nspec:\n  name: other\n",
		"apiVersion: \"v1\"\r\nkind: 'Secret'\r\nmetadata:\r\n  name: \"a\"\r\n",
		"roleRef:\n  name: view\nkind: RoleBinding\napiVersion: rbac.authorization.k8s.io/v1\nmetadata:\n    name: a\n",
		"{apiVersion: v1, kind: Service, metadata: {name: a}}\n---\n# nothing\n",
		"apiVersion: v1\nkind: List\nmetadata:\n  name: all\nitems:\n- {apiVersion: v1, kind: Service, metadata: {name: a}}\n",
		"apiVersion: v1\nkind: Service # a comment\nmetadata:\n  name: a\n",
	} {
		want, _ := ParseManifest(manifest)
		if got := outlineOf(manifest); len(got) != 1 || got[0].Ref != want[0].Ref || got[0].Version != want[0].Version {
			t.Errorf("got %v for:\n%s", got, manifest)
		}
	}
}
