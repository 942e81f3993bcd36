package manifestfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v2"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

var (
	anchor = regexp.MustCompile(`&[-\w]`)
	alias  = regexp.MustCompile(`\*[-\w]`)
)

// screen refuses the two inputs that the decoder takes and must not: aliases of long strings, which it writes out
// until memory ends, and an array with more after it, of which it drops the rest. Other faults are the decoder's to find.
func (r *reader) screen(file, text string) error {
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for at := (Place{File: file, Document: 1}); ; at.Document++ {
		source, err := documents.Read()
		if err != nil {
			return nil //nolint:nilerr // The end, or a fault that the decoder reports.
		}
		isArray := bytes.HasPrefix(bytes.TrimSpace(source), []byte("["))
		hasAliases := anchor.Match(source) && alias.Match(source)
		var value any
		values := yaml.NewDecoder(bytes.NewReader(source))
		if !isArray && !hasAliases || values.Decode(&value) != nil {
			continue
		}
		if hasAliases {
			r.expanded += size(value)
		}
		if r.expanded > MaxBytes {
			return &Error{at, fmt.Sprintf("its aliases take the input past the limit of %d MiB", MaxBytes>>20)}
		}
		if isArray && !errors.Is(values.Decode(&value), io.EOF) {
			return &Error{at, "more follows the array; put a line with --- after it"}
		}
	}
}

// size estimates a value's bytes as text. Aliases share their strings until then, so it copies nothing.
func size(value any) int {
	total := len(`"", `)
	switch value := value.(type) {
	case string:
		total += len(value)
	case []any:
		for _, item := range value {
			total += size(item)
		}
	case map[any]any:
		for key, item := range value {
			total += size(key) + size(item)
		}
	}
	return total
}
