package invariants

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// shortestSecret keeps everyday words that a Secret happens to hold from counting as leaks.
const shortestSecret = 12

var (
	// A record is gzip in base64, and in a Secret's YAML in base64 once more.
	recordPayload = regexp.MustCompile(`(H4sI|SDRzSU)[A-Za-z0-9+/]{40}`)
	// C0 and C1 controls, but tab and newline.
	control = regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f\x{80}-\x{9f}]`)
)

func leakedSecrets(e *evidence) []string {
	var told strings.Builder
	told.WriteString(e.Output)
	for _, r := range e.writes {
		if r.Resource == "events" {
			told.Write(r.Body)
		}
	}
	var details []string
	if recordPayload.MatchString(told.String()) {
		details = append(details, "the payload of a record")
	}
	for key, writes := range e.byObject {
		if key.resourceType != "secrets" || releaseOfRecord(writes[0]) != "" {
			continue
		}
		for _, r := range writes {
			for field, encoded := range decode(r.Response).Data {
				value, _ := base64.StdEncoding.DecodeString(encoded)
				if len(value) >= shortestSecret && (strings.Contains(told.String(), encoded) || strings.Contains(told.String(), string(value)) && !e.isName(string(value))) {
					details = append(details, fmt.Sprintf("%s of Secret %s/%s", field, key.namespace, key.name))
				}
			}
		}
	}
	slices.Sort(details)
	return slices.Compact(details)
}

// isName reports whether text is public anyway, as the namespace in a token's Secret is.
func (e *evidence) isName(text string) bool {
	for key := range e.byObject {
		if strings.Contains(key.name, text) {
			return true
		}
	}
	return false
}

func terminalEscapes(e *evidence) []string {
	at := control.FindStringIndex(e.Output)
	if at == nil {
		return nil
	}
	return []string{fmt.Sprintf("%q", e.Output[max(0, at[0]-20):min(len(e.Output), at[1]+20)])}
}
