package recovery

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// leftExtensions are the kinds that moved out of the extensions group, with their objects. No other kind has changed
// its group, and a kind of the same name in another group is another kind.
var leftExtensions = map[string]string{
	"DaemonSet": "apps", "Deployment": "apps", "ReplicaSet": "apps",
	"Ingress": "networking.k8s.io", "NetworkPolicy": "networking.k8s.io", "PodSecurityPolicy": "policy",
}

// migrate adds to an edit whatever makes the record name served APIs only.
func (c *Classification) migrate(release history.Release, apis *cluster.APIs, e *edit) {
	m := migration{apis: apis}
	payload := e.record.Payload
	if manifest := m.manifest(payload.Manifest); manifest != payload.Manifest {
		e.change.Manifest = &manifest
	}
	for i, hook := range payload.Hooks {
		manifest := m.manifest(hook.Manifest)
		if manifest == hook.Manifest {
			continue
		}
		if e.change.HookManifests == nil {
			e.change.HookManifests = map[int]string{}
		}
		e.change.HookManifests[i] = manifest
	}
	for _, group := range m.down {
		if !slices.Contains(c.downGroups, group) {
			c.downGroups = append(c.downGroups, group)
			c.Unknown = append(c.Unknown, finding.Finding{
				ID: APIUnknown, Object: release.Ref(), Summary: fmt.Sprintf("%s names the API %s, which is not answering", release.Ref(), group),
				Evidence: []string{"an API that is down cannot be told from one that was removed"},
				Fix:      "Bring the API back or, if it is gone for good, delete its APIService.",
				Command:  advice.List(object.APIService),
			})
		}
	}
	if m.changes == nil {
		return
	}
	c.fault(release, APIRemoved, fmt.Sprintf("names an API that is no longer served, in revision %d", e.record.Revision), m.changes...)
	e.does = append(e.does, "rewrite the APIs that are no longer served")
	if description := cmp.Or(e.change.Description, payload.Description); !strings.Contains(description, rewrittenMark) {
		e.change.Description = strings.TrimPrefix(description+"; "+rewrittenMark, "; ")
	}
}

// migration rewrites manifests, and remembers what it did.
type migration struct {
	apis          *cluster.APIs
	changes, down []string
}

// manifest leaves each document that needs no change exactly as it is.
func (m *migration) manifest(manifest string) string {
	var out strings.Builder
	for _, document := range history.SplitManifest(manifest) {
		entries, _ := history.ParseManifest(document) // What is no object has no API to rewrite.
		versions := make([]string, len(entries))
		changed := false
		for i, entry := range entries {
			versions[i] = m.apiVersion(entry)
			changed = changed || versions[i] != apiVersionOf(entry)
		}
		if changed {
			document = rewriteDocument(document, entries, versions)
		}
		out.WriteString(document)
	}
	return out.String()
}

// apiVersion returns the apiVersion that the entry should have, or nothing if its kind is gone.
func (m *migration) apiVersion(entry history.Entry) string {
	old, name := apiVersionOf(entry), entry.GroupKind()
	if group, ok := leftExtensions[name.Kind]; ok && name.Group == "extensions" {
		if _, err := m.apis.Kind(name); errors.Is(err, cluster.ErrNotServed) {
			name.Group = group
		}
	}
	kind, err := m.apis.Kind(name)
	switch {
	case err == nil && name.Group == entry.Group && slices.Contains(kind.Versions, entry.Version):
		return old
	case slices.Contains(m.apis.Down(), name.Group):
		addOnce(&m.down, name.Group)
		return old
	case err != nil:
		addOnce(&m.changes, fmt.Sprintf("%s %s is gone, so the record can drop it", old, entry.Kind))
		return ""
	}
	served := schema.GroupVersion{Group: kind.Group, Version: kind.Version}.String()
	addOnce(&m.changes, fmt.Sprintf("%s %s is now %s", old, entry.Kind, served))
	return served
}

func apiVersionOf(entry history.Entry) string {
	return schema.GroupVersion{Group: entry.Group, Version: entry.Version}.String()
}

func addOnce(list *[]string, item string) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

var apiVersionLine = regexp.MustCompile(`(?m)^apiVersion:[^\r\n]*`)

// rewriteDocument changes one line where that is enough. A List, or a document in flow style, is written afresh.
func rewriteDocument(document string, entries []history.Entry, versions []string) string {
	if len(entries) == 1 && versions[0] != "" {
		edited := apiVersionLine.ReplaceAllLiteralString(document, "apiVersion: "+versions[0])
		if now, _ := history.ParseManifest(edited); len(now) == 1 && apiVersionOf(now[0]) == versions[0] {
			return edited
		}
	}
	var out strings.Builder
	for i, entry := range entries {
		var fields map[string]json.RawMessage
		if versions[i] == "" || json.Unmarshal(entry.JSON, &fields) != nil {
			continue
		}
		// Neither a string nor fields that were just decoded can fail to encode, and JSON is YAML.
		fields["apiVersion"], _ = json.Marshal(versions[i])
		encoded, _ := json.Marshal(fields)
		fmt.Fprintf(&out, "---\n# Rewritten by unmoor\n%s\n", encoded)
	}
	return out.String()
}
