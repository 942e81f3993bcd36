package manifestfile

import (
	"strings"
	"testing"
)

const renderedChart = `---
# Source: app/charts/db/crds/two.yaml
{apiVersion: v1, kind: ConfigMap, metadata: {name: first-of-crds}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: second-of-crds}}
---
# Source: app/templates/crds/own.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: templated}
---
# Source: app/templates/hook.yaml
apiVersion: v1
kind: Pod
metadata: {generateName: hook-}
`

func TestReadRenderedTellsCRDFolders(t *testing.T) {
	for name, text := range map[string]string{
		"clean":   renderedChart,
		"Windows": "\ufeff" + strings.ReplaceAll(renderedChart, "\n", "\r\n"),
		"pulled":  "Pulled: registry.example/app:1\nDigest: sha256:00\n" + renderedChart + "---\n",
	} {
		got, err := ReadRendered("f", strings.NewReader(text))
		if err != nil || len(got.CRDs) != 2 || len(got.Templates) != 2 || got.Chart != "app" {
			t.Errorf("%s: got %+v and %v, want two of each from the chart app", name, got, err)
		}
	}
}

func TestReadRenderedRefuses(t *testing.T) {
	for text, cause := range map[string]string{
		"\n":                                     "holds no objects",
		renderedChart + "NOTES:\nhello\n":        "report for people",
		renderedChart + "---\n# Source: app/tem": "cut short",
		renderedChart + "---\n# HIDDEN: The Secret output has been suppressed\n": "--hide-secret",
		"WARNING: the file is readable\n" + renderedChart:                        "document 1: not a Kubernetes object",
		`{"apiVersion": "v1", "kind": "List", "items": []}`:                      "not that of a Helm release",
		`{"name": "web", "info": {"status": "deployed"}}`:                        "not the next one",
		`{"name": "web", "info": {"status": "pending-upgrade"}, "manifest": "`:   "not one whole JSON document",
	} {
		if _, err := ReadRendered("f", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want an error with %q", text, err, cause)
		}
	}
}

func FuzzReadRendered(f *testing.F) {
	f.Add(renderedChart)
	f.Add(`{"name": "web", "info": {"status": "pending-upgrade"}, "manifest": "---\n{}"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := ReadRendered("f", strings.NewReader(text)); err == nil && got.Release == nil && len(got.Templates) == 0 {
			t.Error("text with no object passes for a chart that has none")
		}
	})
}
