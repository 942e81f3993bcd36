package release

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/history"
)

func TestWithKeepPolicy(t *testing.T) {
	const other = "---\n# Source: chart/a.yaml\nkind: Service\napiVersion: v1\nmetadata: {name: web} # as written\n"
	for name, document := range map[string]string{
		"no annotations":   "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {n: 9007199254740993}}\n",
		"null annotations": "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: null}, spec: {n: 9007199254740993}}\n",
		"in a List": `---
{apiVersion: v1, kind: List, items: [
  {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {n: 9007199254740993}},
  {apiVersion: v1, kind: Secret, metadata: {name: beside}}]}
`,
	} {
		t.Run(name, func(t *testing.T) {
			isData := func(entry history.Entry) bool { return entry.Name == "data" }
			before, _ := history.ParseManifest(other + document)

			manifest := withKeepPolicy(other+document, isData)

			after, err := history.ParseManifest(manifest)
			if err != nil || len(after) != len(before) || len(history.SplitManifest(manifest)) != len(after) {
				t.Fatalf("want a document for each of %d objects (%v):\n%s", len(before), err, manifest)
			}
			for _, entry := range after {
				if entry.Keep != isData(entry) {
					t.Errorf("%s is kept: %t", entry.Ref, entry.Keep)
				}
			}
			if !strings.HasPrefix(manifest, other) || !strings.Contains(manifest, "9007199254740993") {
				t.Errorf("something else changed:\n%s", manifest)
			}
			if again := withKeepPolicy(manifest, isData); again != manifest {
				t.Errorf("a second edit changed it:\n%s", again)
			}
		})
	}
}
