package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func recordOf(manifest string) string {
	quoted, _ := json.Marshal(manifest)
	return `{"info":{"status":"deployed"},"manifest":` + string(quoted) + `}`
}

func nestedAliases(levels int) string {
	text := "l0: &l0 [a]\n"
	for i := range levels {
		text += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d,", i), 10))
	}
	return text
}

func TestRecordsAreBoundedByWhatTheyExpandTo(t *testing.T) {
	many := func(text string) string { return strings.Repeat(text, 3_000_000) }
	plain := "---\n# Source: app/a.yaml\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: " + strings.Repeat("x", 10_000) + "\n"
	for name, c := range map[string]struct {
		record  string
		refused bool
	}{
		"one long value, by alias": {recordOf("s: &s " + strings.Repeat("x", 100_000) + "\nall: [" + strings.Repeat("*s,", 5000) + "]"), true},
		"aliases of aliases":       {recordOf(nestedAliases(30)), true},
		"empty lists in YAML":      {recordOf("a: [" + many("[],") + "]"), true},
		"empty documents":          {recordOf(many("\n---")), true},
		"empty hooks":              {`{"info":{},"hooks":[` + many("{},") + `{}]}`, true},
		"empty lists in values":    {`{"info":{},"config":{"a":[` + many("[],") + `[]]}}`, true},
		"commas in a string":       {`{"info":{"notes":"\"` + many(",") + `"}}`, false},
		"a few aliases":            {recordOf(nestedAliases(2)), false},
		"a plain 10 MB":            {recordOf(strings.Repeat(plain, 1000)), false},
	} {
		if _, err := decode(Pack([]byte(c.record)), Limits{Record: MaxPayload}); errors.Is(err, ErrTooLarge) != c.refused || !c.refused && err != nil {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// Whatever is within the limits can be parsed in a multiple of them. The limit is small, so that the fuzzer can pass it.
func FuzzMemory(f *testing.F) {
	const limit, most = 1 << 20, 48 << 20
	for _, seed := range []string{"[],", "*l2,", "{a: *l1},", "? ", "&a b,*a,", "{<<: {a: *l3}},", "]\n---\n[", "!!binary eA==,"} {
		f.Add(seed, uint16(100))
		f.Add(seed, uint16(60_000))
	}
	f.Fuzz(func(t *testing.T, part string, times uint16) {
		encoded := Pack([]byte(recordOf(nestedAliases(3) + "a: [" + strings.Repeat(part[:min(len(part), 64)], int(times)) + "]")))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if payload, err := decode(encoded, Limits{Record: limit}); err == nil {
			for _, document := range SplitManifest(payload.Manifest) {
				_, _ = yaml.YAMLToJSON([]byte(document))
			}
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > most {
			t.Errorf("it took %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	})
}
