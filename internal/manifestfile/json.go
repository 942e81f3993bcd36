package manifestfile

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// identityKeys are the only keys whose values are looked at.
var identityKeys = []string{"apiVersion", "kind", "items", "metadata", "name", "namespace", "generateName"}

// jsonOutline turns JSON into YAML nodes with lines, so that one set of rules
// reads both. A YAML parser alone would reject one value after another, as jq
// prints them, and some of JSON's escapes.
type jsonOutline struct {
	*json.Decoder
	text         string
	offset, line int
}

func (p *parser) decodeJSON(text string) ([]*yaml.Node, error) {
	// Syntax is checked first, because only whole values get exact offsets.
	for check := json.NewDecoder(strings.NewReader(text)); ; {
		start := int(check.InputOffset())
		err := check.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			offset := len(strings.TrimSpace(text))
			if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text[start:]), new(json.RawMessage))); ok {
				offset = start + int(syntax.Offset) - 1
			}
			return nil, p.fault(lineAt(text, max(offset, 0)), "not valid JSON: %v", err)
		}
	}
	outline := &jsonOutline{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	outline.UseNumber()
	var documents []*yaml.Node
	for outline.More() {
		document, err := outline.value()
		if err != nil {
			return nil, p.fault(outline.line, "not valid JSON: %v", err)
		}
		documents = append(documents, document)
	}
	return documents, nil
}

func (o *jsonOutline) value() (*yaml.Node, error) {
	token, err := o.Token()
	if err != nil {
		return nil, err
	}
	end := int(o.InputOffset())
	o.line += strings.Count(o.text[o.offset:end], "\n")
	o.offset = end
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Line: o.line}
	switch token := token.(type) {
	case string:
		node.Value = token
	case json.Number:
		node.Value = token.String()
	case bool:
		node.Tag = "!!bool"
	case json.Delim:
		node.Kind, node.Tag = yaml.SequenceNode, ""
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		err = o.fill(node)
	default:
		node.Tag = "!!null"
	}
	return node, err
}

func (o *jsonOutline) fill(node *yaml.Node) error {
	for o.More() {
		child, err := o.value()
		if err != nil {
			return err
		}
		isKey := node.Kind == yaml.MappingNode && len(node.Content)%2 == 0
		if !isKey || slices.Contains(identityKeys, child.Value) {
			node.Content = append(node.Content, child)
		} else if err := o.Decode(new(json.RawMessage)); err != nil {
			return err
		}
	}
	_, err := o.Token()
	return err
}
