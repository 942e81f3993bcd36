package release

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// withKeepPolicy returns a manifest in which Helm's uninstall leaves the entries that match. Every other document
// stays as it is, byte for byte.
func withKeepPolicy(manifest string, match func(history.Entry) bool) string {
	var out strings.Builder
	for _, document := range history.SplitManifest(manifest) {
		entries, _ := history.ParseManifest(document) // What is no object has no entry to protect.
		// Helm reads the policy of a document only, so a List has to be opened.
		unprotected := func(entry history.Entry) bool { return match(entry) && (!entry.Keep || len(entries) > 1) }
		if !slices.ContainsFunc(entries, unprotected) {
			out.WriteString(document)
			continue
		}
		for _, entry := range entries {
			var u unstructured.Unstructured
			_ = json.Unmarshal(entry.JSON, &u.Object) // It was parsed as an object.
			if match(entry) || entry.Keep {
				annotations, _, _ := unstructured.NestedMap(u.Object, "metadata", "annotations")
				if annotations == nil {
					annotations = map[string]any{}
				}
				if annotations[object.ResourcePolicyAnnotation] = "keep"; !entry.Keep {
					annotations[object.KeptAnnotation] = "true"
				}
				_ = unstructured.SetNestedMap(u.Object, annotations, "metadata", "annotations") // It has a name, so metadata is a map.
			}
			text, _ := yaml.Marshal(u.Object) // What came from JSON encodes.
			out.WriteString("---\n")
			out.Write(text)
		}
	}
	return out.String()
}
