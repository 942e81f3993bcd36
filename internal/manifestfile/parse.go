package manifestfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// The decoder finds --- only after an LF, and would stop at the first document of a file that has none.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Text decodes a file as any editor may have saved it.
func Text(file string, data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", file, err)
	}
	return lineEnds.Replace(string(data)), nil
}

// parse adds the objects of one input, decoded as kubectl decodes it.
func (r *reader) parse(file, text string) error {
	if err := r.screen(file, text); err != nil {
		return err
	}
	decoder := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(text), sniffBytes)
	for at := (Place{File: file, Document: 1}); ; at.Document++ {
		var document document
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return &Error{at, syntaxProblem(err)}
		}
		if err := r.collect(at, document.value, typeMeta{}, 0); err != nil {
			return &Error{at, err.Error()}
		}
	}
}

// sniffBytes is how far the decoder looks for the brace that starts JSON. It is kubectl's figure.
const sniffBytes = 4096

// document decodes whole numbers as int64, as unstructured objects have them.
type document struct{ value any }

func (d *document) UnmarshalJSON(data []byte) error { return utiljson.Unmarshal(data, &d.value) }

// The YAML parser's errors with a line are fixed phrases. The libraries' others can quote the input.
var problemAtLine = regexp.MustCompile(`^(?:error converting YAML to JSON: )?yaml: line (\d+): (.*)$`)

func syntaxProblem(err error) string {
	if parts := problemAtLine.FindStringSubmatch(err.Error()); parts != nil {
		return fmt.Sprintf("not valid YAML near its line %s: %s", parts[1], parts[2])
	}
	if syntax, ok := errors.AsType[utilyaml.JSONSyntaxError](err); ok {
		return fmt.Sprintf("not valid JSON near byte %d of the file, and not valid YAML", syntax.Offset)
	}
	if strings.HasSuffix(err.Error(), "yaml: document contains excessive aliasing") {
		return "its aliases repeat too often"
	}
	return "not valid YAML or JSON; look for an unrendered template, a Markdown fence, a cut-off end or an unquoted *"
}
