package recovery

import (
	"fmt"
	"slices"
	"testing"
)

func TestMigration(t *testing.T) {
	document := func(apiVersion, kind string) string {
		return fmt.Sprintf("---\n# Source: a.yaml\napiVersion: %s\nkind: %s\nspec:\n  ref:\n    apiVersion: keep/v1\n", apiVersion, kind)
	}
	current := document("v1", "ConfigMap")
	for name, test := range map[string]struct {
		manifest, want string
		down           []string
	}{
		"served, not preferred": {manifest: document("example.com/v2", "Widget"), want: document("example.com/v2", "Widget")},
		"version moved":         {manifest: current + document("example.com/v1", "Widget"), want: current + document("example.com/v3", "Widget")},
		"group moved":           {manifest: document("extensions/v1beta1", "Deployment"), want: document("apps/v1", "Deployment")},
		"kind gone":             {manifest: document("policy/v1beta1", "PodSecurityPolicy") + current, want: current},
		"a namesake is no move": {manifest: document("other.example.com/v1", "Widget")},
		"group down":            {manifest: document("down.io/v1", "A"), want: document("down.io/v1", "A"), down: []string{"down.io"}},
		"one version down":      {manifest: document("example.com/v1", "Widget"), want: document("example.com/v1", "Widget"), down: []string{"example.com"}},
		"no object":             {manifest: "---\n[\n", want: "---\n[\n"},
		"list": {
			manifest: "apiVersion: v1\nkind: List\nitems: [{apiVersion: apps/v1beta2, kind: Deployment}, {apiVersion: gone/v1, kind: A}]\n",
			want:     "---\n# Rewritten by unmoor\n" + `{"apiVersion":"apps/v1","kind":"Deployment"}` + "\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := migration{apis: served(test.down...)}
			got := m.manifest(test.manifest)
			if got != test.want || !slices.Equal(m.down, test.down) || (m.changes == nil) != (got == test.manifest) {
				t.Errorf("got %q, with the changes %q and %q down; want %q", got, m.changes, m.down, test.want)
			}
			if again := m.manifest(got); again != got {
				t.Errorf("a second pass made %q", again)
			}
		})
	}
}

func TestOnlyTheRecordsThatHelmReadsAreRewritten(t *testing.T) {
	release := records("superseded deployed failed failed")
	for _, record := range release.Records {
		record.Payload.Manifest = "{apiVersion: apps/v1beta1, kind: Deployment}"
	}
	var got []int
	for _, e := range Classify(release, served()).edits {
		got = append(got, e.record.Revision)
	}
	if !slices.Equal(got, []int{2, 4}) {
		t.Errorf("got revisions %v, want 2 and 4", got)
	}
}
