package manifestfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Finding a syntax error's exact line parses the text many times over.
const maxSearchBytes = 1 << 20

var (
	startsLikeJSON = regexp.MustCompile(`^\s*(\[\s*)?(\{\s*["}]|\])`)
	yamlProblem    = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
)

// parser reads one input.
type parser struct {
	*reader
	name string
}

func (p *parser) fault(line int, format string, args ...any) error {
	return &Error{File: p.name, Line: line, Problem: fmt.Sprintf(format, args...)}
}

func (p *parser) parse(text string) error {
	if at := strings.IndexByte(text, 0); at >= 0 {
		return p.fault(lineAt(text, at), "a NUL byte: this is not a text file, or it is UTF-16 with no byte-order mark; save it as UTF-8")
	}
	if !startsLikeJSON.MatchString(text) {
		return p.parseYAML(text)
	}
	documents, err := p.decodeJSON(text)
	if err != nil {
		// JSON with comments, or with --- between documents, is YAML.
		if _, yamlErr := eachYAML(text, nil); yamlErr != nil {
			return err
		}
		return p.parseYAML(text)
	}
	for _, document := range documents {
		if err := p.collect(document, typeMeta{}, 0); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) parseYAML(text string) error {
	lastGood, err := eachYAML(text, func(document *yaml.Node) error { return p.collect(document, typeMeta{}, 0) })
	if _, placed := errors.AsType[*Error](err); placed || err == nil {
		return err
	}
	line, problem := splitProblem(err)
	line = exactLine(text, lastGood, line, problem)
	if strings.HasPrefix(problem, "unknown anchor") {
		// The name may be a password that begins with an asterisk.
		problem = "a value starts with * and names no anchor; quote it"
	}
	return p.fault(line, "not valid YAML: %s%s", problem, likelyCause(text, line))
}

// likelyCause names what is hard to see in a line, or in the one before, where pasted text often goes wrong.
func likelyCause(text string, line int) string {
	number, cause := 0, ""
	for content := range strings.Lines(text) {
		if number++; number < line-1 {
			continue
		}
		if number > line {
			break
		}
		switch content = strings.TrimLeft(content, " "); {
		case strings.HasPrefix(content, "\t"):
			cause = "is indented with a tab; use spaces"
		case strings.HasPrefix(content, "```"):
			cause = "is a Markdown fence; remove it"
		case strings.HasPrefix(content, "//"):
			cause = "is a // comment, which neither YAML nor JSON has"
		case strings.Contains(content, "\u00a0"):
			cause = "has a no-break space; use a plain one"
		default:
			continue
		}
		cause = fmt.Sprintf(" (line %d %s)", number, cause)
	}
	return cause
}

// eachYAML visits each document, and returns the first line of the last one
// that it could decode.
func eachYAML(text string, visit func(*yaml.Node) error) (int, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for line := 1; ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return line, nil
		} else if err != nil {
			return line, err
		}
		line = document.Line
		if visit != nil && len(document.Content) > 0 {
			if err := visit(document.Content[0]); err != nil {
				return line, err
			}
		}
	}
}

func splitProblem(err error) (line int, problem string) {
	parts := yamlProblem.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(parts[1]) // No line is zero.
	return line, parts[2]
}

// exactLine finds the first line by which the text has the problem. The YAML
// library reports the start of the enclosing block, or no line at all.
func exactLine(text string, from, reported int, problem string) int {
	start, ends := 0, []int(nil)
	offset, number := 0, 0
	for line := range strings.Lines(text) {
		if number++; number == from {
			start = offset
		}
		offset += len(line)
		if number >= from && offset-start <= maxSearchBytes {
			ends = append(ends, offset)
		}
	}
	found := sort.Search(len(ends), func(i int) bool {
		_, err := eachYAML(text[start:ends[i]], nil)
		if err == nil {
			return false
		}
		_, same := splitProblem(err)
		return same == problem
	})
	if found == len(ends) {
		return max(reported, from)
	}
	return from + found
}

func lineAt(text string, offset int) int {
	return 1 + strings.Count(text[:min(offset, len(text))], "\n")
}
