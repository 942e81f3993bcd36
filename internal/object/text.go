package object

import (
	"slices"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Clean makes text from a cluster safe for one line of a terminal, a log or an Event: escape sequences, control
// characters and direction overrides go, and line breaks become spaces.
func Clean(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, ansi.Strip(strings.ToValidUTF8(text, "")))
}

// Nearest returns the candidate that a misspelt name most probably meant, if one is close enough.
func Nearest(name string, candidates []string) (string, bool) {
	best, bestDistance := "", max(2, len(name)/3)+1
	for _, candidate := range candidates {
		d := distance(strings.ToLower(name), strings.ToLower(candidate))
		if d < bestDistance || d == bestDistance && best != "" && candidate < best {
			best, bestDistance = candidate, d
		}
	}
	return best, best != ""
}

// distance is the number of single-byte edits that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// ProjectDomain returns the part of a DNS name that one project has to itself, such as keda.sh of finalizer.keda.sh.
func ProjectDomain(name string) string {
	labels, keep := strings.Split(name, "."), 2
	if n := len(labels); n > 2 && slices.Contains([]string{"k8s", "x-k8s", "kubernetes", "github"}, labels[n-2]) {
		keep = 3 // Many projects share these.
	}
	return strings.Join(labels[max(len(labels)-keep, 0):], ".")
}
