package manifestfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v2"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/unmoor-dev/unmoor/internal/yamlcost"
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
		if yamlcost.HasAliases(string(source)) {
			cost, _ := yamlcost.Expanded(string(source)) // The decoder reports what cannot be parsed.
			r.expanded += cost.Bytes
		}
		if r.expanded > MaxBytes {
			return &Error{at, fmt.Sprintf("its aliases take the input past the limit of %d MiB", MaxBytes>>20)}
		}
		var value any
		values := yaml.NewDecoder(bytes.NewReader(source))
		if bytes.HasPrefix(bytes.TrimSpace(source), []byte("[")) && values.Decode(&value) == nil && !errors.Is(values.Decode(&value), io.EOF) {
			return &Error{at, "more follows the array; put a line with --- after it"}
		}
	}
}
