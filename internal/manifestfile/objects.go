package manifestfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Aliases let a small file stand for an endless one.
const (
	maxDepth = 16
	maxSteps = 50 * MaxObjects
)

var (
	validAPIVersion = regexp.MustCompile(`^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$`)
	validKind       = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
)

// typeMeta is what a typed list, such as a PodList, implies for its items.
type typeMeta struct{ apiVersion, kind string }

// collect adds the objects of one document or list item.
func (p *parser) collect(node *yaml.Node, implied typeMeta, depth int) error {
	node, err := p.enter(node, depth)
	switch {
	case err != nil || isNull(node):
		return err
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			if err := p.collect(item, implied, depth+1); err != nil {
				return err
			}
		}
		return nil
	}

	top, metadata := fields{}, fields{}
	if err := p.gather(top, node, "a document or list item", 0); err != nil {
		return err
	}
	if err := p.gather(metadata, top["metadata"], "metadata", 0); err != nil {
		return err
	}
	for _, value := range []*yaml.Node{top["apiVersion"], top["kind"], metadata["name"], metadata["namespace"]} {
		if value != nil && value.Kind != yaml.ScalarNode {
			return p.fault(value.Line, "this value must be a string; if the file is a template, render it first")
		}
	}
	own := typeMeta{cmp.Or(top.text("apiVersion"), implied.apiVersion), cmp.Or(top.text("kind"), implied.kind)}
	itemKind, isList := strings.CutSuffix(own.kind, "List")
	// A custom kind may end in List too, but its objects have names.
	if !isList || itemKind != "" && metadata.text("name") != "" {
		return p.add(node.Line, own, top, metadata)
	}
	items, found := top["items"]
	if !found || !isNull(items) && items.Kind != yaml.SequenceNode {
		return p.fault(node.Line, "a list needs a sequence under items")
	}
	if itemKind == "" {
		own.apiVersion = ""
	}
	return p.collect(items, typeMeta{own.apiVersion, itemKind}, depth+1)
}

func (p *parser) add(line int, own typeMeta, top, metadata fields) error {
	name, namespace := metadata.text("name"), metadata.text("namespace")
	version, err := schema.ParseGroupVersion(own.apiVersion)
	switch {
	case own.kind == "":
		return p.fault(line, "not a Kubernetes object: it has no kind")
	case !validKind.MatchString(own.kind):
		return p.fault(top.line("kind", line), "%q is not a valid kind", own.kind)
	case own.apiVersion == "":
		return p.fault(line, "this %s has no apiVersion", own.kind)
	case err != nil || !validAPIVersion.MatchString(own.apiVersion):
		return p.fault(top.line("apiVersion", line), "%q is not a valid apiVersion", own.apiVersion)
	case name == "" && metadata["generateName"] != nil:
		return p.fault(line, "this %s has only a generateName, so its name is not known; use the output of kubectl create -o yaml", own.kind)
	case name == "":
		return p.fault(line, "this %s has no metadata.name", own.kind)
	case !validName(name):
		return p.fault(metadata.line("name", line), "%q is not a valid name", name)
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return p.fault(metadata.line("namespace", line), "%q is not a valid namespace", namespace)
	case len(p.objects) == MaxObjects:
		return p.fault(line, "the input is past the limit of %d objects: wait for it in parts", MaxObjects)
	}
	p.objects = append(p.objects, Object{Group: version.Group, Kind: own.kind, Namespace: namespace, Name: name, File: p.name, Line: line})
	return nil
}

// validName is loose, as RBAC's names are. It catches what no object is
// called, and which would therefore pass for deleted: stray invisible
// characters, typographic quotes and unexpanded placeholders.
func validName(name string) bool {
	return name == strings.TrimSpace(name) && name != "." && name != ".." &&
		!strings.ContainsAny(name, "/%${}\ufffd\u2018\u2019\u201c\u201d") &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

// fields are the identity keys of one mapping, with aliases resolved.
type fields map[string]*yaml.Node

func (f fields) text(key string) string {
	if isNull(f[key]) {
		return ""
	}
	return f[key].Value
}

func (f fields) line(key string, otherwise int) int {
	if f[key] == nil {
		return otherwise
	}
	return f[key].Line
}

// gather adds the keys of a mapping that into lacks, then those that it merges.
func (p *parser) gather(into fields, node *yaml.Node, what string, depth int) error {
	if isNull(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		return p.fault(node.Line, "%s must be a mapping of keys to values", what)
	}
	var merged []*yaml.Node
	own := fields{}
	for pair := range slices.Chunk(node.Content, 2) {
		value, err := p.enter(pair[1], depth)
		if err != nil {
			return err
		}
		switch key := pair[0]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case !slices.Contains(identityKeys, key.Value):
		case own[key.Value] != nil:
			return p.fault(key.Line, "%s appears twice, first at line %d; is a --- missing between two objects?", key.Value, own[key.Value].Line)
		default:
			own[key.Value] = key
			into[key.Value] = cmp.Or(into[key.Value], value)
		}
	}
	for _, other := range merged {
		other, err := p.enter(other, depth+1)
		if err == nil {
			err = p.gather(into, other, "what << merges", depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// enter resolves an alias, and counts the visit against the limits.
func (p *parser) enter(node *yaml.Node, depth int) (*yaml.Node, error) {
	if p.steps++; p.steps > maxSteps || depth > maxDepth {
		return nil, p.fault(node.Line, "lists or aliases nest too deeply, or repeat too often")
	}
	return cmp.Or(node.Alias, node), nil
}

func isNull(node *yaml.Node) bool { return node == nil || node.Tag == "!!null" }
