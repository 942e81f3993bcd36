package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// Header begins every JSON document. Embed it in a command's result.
type Header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// NewHeader returns the header for a kind of document.
func NewHeader(kind string) Header {
	return Header{APIVersion: "unmoor.dev/v1", Kind: kind}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// JSON writes one document. Its strings are cleaned too, since scripts print them to terminals.
func JSON[T any](out io.Writer, document T) error {
	text, err := marshal(document)
	if err != nil {
		return fmt.Errorf("encoding the result: %w", err)
	}
	text = jsonString.ReplaceAllFunc(text, func(literal []byte) []byte {
		var s string
		if json.Unmarshal(literal, &s) != nil || object.Clean(s) == s {
			return literal
		}
		cleaned, _ := marshal(object.Clean(s)) // A string always encodes.
		return bytes.TrimSpace(cleaned)
	})
	_, err = out.Write(text)
	return err
}

func marshal[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return text.Bytes(), err
}
