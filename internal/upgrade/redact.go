package upgrade

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// shortestValue keeps "1" and "TCP" from being cut out of every message.
const shortestValue = 4

// Redactor takes values out of what the server says about one object.
type Redactor struct {
	// Silent is for an object that is all content. A rule can quote a part of it, in any form, so nothing is passed on.
	Silent   bool
	replacer *strings.Replacer
}

// Redactor knows the values of an object, as it is wanted and as it is, and those of the release's Secrets.
func (u *Upgrade) Redactor(entry history.Entry, live []byte) Redactor {
	values := map[string]bool{}
	collect(values, entry.JSON)
	collect(values, live)
	for _, name := range []string{entry.Name, entry.Namespace} {
		delete(values, name)
	}
	for _, other := range slices.Concat(u.From, u.To, u.Hooks) {
		if other.Is(object.Secret) {
			collect(values, other.JSON)
		}
	}
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, value, "(value)")
	}
	return Redactor{entry.Is(object.Secret, object.ConfigMap), strings.NewReplacer(pairs...)}
}

func collect(values map[string]bool, raw []byte) {
	var walk func(key string, value any)
	walk = func(key string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				walk(key, inner)
			}
		case []any:
			for _, inner := range value {
				walk(key, inner)
			}
		case string:
			if !slices.Contains([]string{"name", "namespace", "kind", "apiVersion", "description", "type"}, key) {
				addForms(values, value)
			}
		}
	}
	var whole map[string]any
	_ = json.Unmarshal(raw, &whole) // With no live object, there is nothing to collect.
	for _, key := range []string{"data", "stringData"} {
		content, _ := whole[key].(map[string]any)
		for _, value := range content {
			walk("", value) // Here a key called name is content too.
		}
	}
	delete(whole, "metadata")
	delete(whole, "status")
	walk("", whole)
}

// addForms adds a value, what it encodes, and each line of those, also as they are written in quotes.
func addForms(values map[string]bool, value string) {
	decoded, _ := base64.StdEncoding.DecodeString(value) // What is not base64 has a short or empty result.
	for _, text := range []string{value, string(decoded)} {
		for _, part := range append(strings.Split(text, "\n"), text) {
			if part = strings.TrimSpace(part); len(part) >= shortestValue {
				quoted := strconv.Quote(part)
				values[part], values[quoted[1:len(quoted)-1]] = true, true
			}
		}
	}
}

// Message returns the first line of a message without the values. It is empty if none of it may be shown.
func (r Redactor) Message(text string) string {
	if r.Silent {
		return ""
	}
	line, _, _ := strings.Cut(r.replacer.Replace(text), "\n")
	return strings.TrimSpace(line)
}

// Cause says what is wrong with a field. The server writes "TYPE: VALUE: DETAIL", of which it leaves the value out.
func (r Redactor) Cause(cause metav1.StatusCause) string {
	kind, rest, _ := strings.Cut(cause.Message, ": ")
	if kind != "Required value" && kind != "Forbidden" && kind != "Too long" {
		rest = afterValue(rest)
	}
	if detail := r.Message(rest); detail != "" {
		return cause.Field + ": " + detail
	}
	return cause.Field + ": " + strings.TrimPrefix(string(cause.Type), "FieldValue")
}

func afterValue(text string) string {
	var value json.RawMessage
	if quoted, err := strconv.QuotedPrefix(text); err == nil {
		value = []byte(quoted)
	} else if json.NewDecoder(strings.NewReader(text)).Decode(&value) != nil {
		return "" // Older servers print values as Go does, whose end cannot be found.
	}
	return strings.TrimPrefix(text[len(value):], ": ")
}
