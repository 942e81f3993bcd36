// Package yamlcost says what decoding a YAML document would cost, before it is decoded. A short one can stand for gigabytes.
package yamlcost

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Cost is an estimate that is never far too low.
type Cost struct {
	// Values is how many scalars, lists and mappings there are, within a factor of two.
	Values int
	// Bytes is the length of the text with its aliases written out.
	Bytes int
}

// Plus returns the sum of two costs. It cannot overflow.
func (c Cost) Plus(other Cost) Cost {
	const most = 1 << 30
	return Cost{min(c.Values+other.Values, most-1), min(c.Bytes+other.Bytes, most-1)}
}

// Exceeds reports whether either part is past a limit.
func (c Cost) Exceeds(limit Cost) bool {
	return c.Values > limit.Values || c.Bytes > limit.Bytes
}

var (
	anchor = regexp.MustCompile(`&[-\w]`)
	alias  = regexp.MustCompile(`\*[-\w]`)
)

// HasAliases reports whether a document may have an alias.
func HasAliases(document string) bool {
	return anchor.MatchString(document) && alias.MatchString(document)
}

// OfText counts the signs that begin a value, without regard to quotes or aliases. It allocates nothing.
func OfText(document string) Cost {
	cost := Cost{Bytes: len(document)}
	for _, sign := range []string{":", ",", "[", "{", "?", "- ", "-\t", "-\n", "-\r", "-\u0085", "-\u2028", "-\u2029"} {
		cost.Values += strings.Count(document, sign)
	}
	return cost
}

// Expanded parses a document, and follows each alias once. The caller has to bound [OfText] first.
func Expanded(document string) (Cost, error) {
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(document), &root); err != nil {
		return Cost{}, err
	}
	anchored := map[*yaml.Node]Cost{}
	var measure func(*yaml.Node) Cost
	measure = func(node *yaml.Node) Cost {
		if node.Alias != nil {
			return anchored[node.Alias] // An anchor comes before its aliases. The decoder refuses one that is inside it.
		}
		cost := Cost{1, len(node.Value) + len(`"", `)}
		for _, inner := range node.Content {
			cost = cost.Plus(measure(inner))
		}
		if node.Anchor != "" {
			anchored[node] = cost
		}
		return cost
	}
	return measure(&root), nil
}
