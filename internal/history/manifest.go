package history

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Entry is one object that a manifest names.
type Entry struct {
	// Ref has the namespace that the manifest gives, which is often none. See [Entry.In].
	object.Ref
	Version string
	// Keep is whether Helm's uninstall leaves it, which it does for any value of the resource policy, even an empty one.
	Keep bool
	// JSON is the whole object. It can hold Secret data: never print it.
	JSON []byte
}

// In returns the object that the entry names in a release of the given namespace. If the kind is not served, its
// scope is not known: the error is [cluster.APIs.Kind]'s, and the ref is as for a namespaced kind.
func (e Entry) In(apis *cluster.APIs, namespace string) (object.Ref, error) {
	ref := e.Ref
	kind, err := apis.Kind(ref.GroupKind())
	switch {
	case err == nil && !kind.Namespaced:
		ref.Namespace = ""
	case ref.Namespace == "":
		ref.Namespace = namespace
	}
	return ref, err
}

// SplitManifest cuts a manifest into its documents. Each keeps its leading separator, so that joined together they
// are the manifest again.
func SplitManifest(manifest string) []string {
	var documents []string
	start, offset := 0, 0
	for line := range strings.Lines(manifest) {
		if strings.HasPrefix(line, "---") && offset > start {
			documents, start = append(documents, manifest[start:offset]), offset
		}
		offset += len(line)
	}
	if start < len(manifest) {
		documents = append(documents, manifest[start:])
	}
	return documents
}

// ParseManifest returns the objects that a manifest names, with Lists opened. If a document cannot be read, it
// returns the others and an error, which never quotes the manifest.
func ParseManifest(manifest string) ([]Entry, error) {
	return new(ManifestParser).Parse(manifest)
}

// ManifestParser parses the manifests of many revisions, and reads each distinct document once.
type ManifestParser struct {
	seen map[string][]Entry
}

// Parse is [ParseManifest].
func (p *ManifestParser) Parse(manifest string) ([]Entry, error) {
	if p.seen == nil {
		p.seen = map[string][]Entry{}
	}
	var all []Entry
	var firstErr error
	for i, document := range SplitManifest(manifest) {
		entries, ok := p.seen[document]
		if !ok {
			if entries, ok = parseDocument(document); ok {
				p.seen[document] = entries
			} else if firstErr == nil {
				firstErr = fmt.Errorf("document %d of the manifest is not a Kubernetes object in YAML", i+1)
			}
		}
		all = append(all, entries...)
	}
	return all, firstErr
}

func parseDocument(document string) ([]Entry, bool) {
	raw, err := yaml.YAMLToJSON([]byte(strings.TrimPrefix(document, "---")))
	if err != nil {
		return nil, false
	}
	return parseObject(raw, 0)
}

// maxListDepth bounds Lists within Lists, each level of which is decoded again.
const maxListDepth = 4

func parseObject(raw []byte, depth int) ([]Entry, bool) {
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name        string `json:"name"`
			Namespace   string `json:"namespace"`
			Annotations struct {
				Policy json.RawMessage `json:"helm.sh/resource-policy"`
			} `json:"annotations"`
		} `json:"metadata"`
		Items json.RawMessage `json:"items"`
	}
	if json.Unmarshal(raw, &head) != nil || depth > maxListDepth {
		return nil, false
	}
	keep := head.Metadata.Annotations.Policy != nil
	var items []json.RawMessage
	if strings.HasSuffix(head.Kind, "List") && json.Unmarshal(head.Items, &items) == nil {
		var all []Entry
		for _, item := range items {
			entries, ok := parseObject(item, depth+1)
			if !ok {
				return nil, false
			}
			for _, entry := range entries {
				entry.Keep = entry.Keep || keep
				all = append(all, entry)
			}
		}
		return all, true
	}
	if head.Kind == "" {
		return nil, string(raw) == "null" || string(raw) == "{}"
	}
	gvk := schema.FromAPIVersionAndKind(head.APIVersion, head.Kind)
	return []Entry{{
		Ref:     object.NewRef(gvk.GroupKind(), head.Metadata.Namespace, head.Metadata.Name),
		Version: gvk.Version,
		Keep:    keep,
		JSON:    raw,
	}}, true
}
