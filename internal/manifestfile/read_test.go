package manifestfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	twoObjects = `# two objects
apiVersion: v1
kind: ConfigMap
metadata:
  name: a
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: b, namespace: shop}
`
	jsonA = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"x": "\/\ud83d\ude00"}}`
	jsonB = `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "b", "namespace": "shop"}}`
	yamlA = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
	head  = "apiVersion: v1\nkind: Secret\n"
)

func fromText(text string) ([]Object, error) {
	return Read([]string{"-"}, false, strings.NewReader(text))
}

func summary(objects []Object) string {
	var parts []string
	for _, o := range objects {
		parts = append(parts, o.Group+"/"+o.Kind+"/"+o.Namespace+"/"+o.Name)
	}
	return strings.Join(parts, " ")
}

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

var sameObjects = map[string]string{
	"plain":            twoObjects,
	"CRLF":             strings.ReplaceAll(twoObjects, "\n", "\r\n"),
	"CR":               strings.ReplaceAll(twoObjects, "\n", "\r"),
	"no last newline":  strings.TrimSpace(twoObjects),
	"byte-order mark":  "\ufeff" + twoObjects,
	"joined files":     "\ufeff" + strings.Replace(twoObjects, "---", "\ufeff---", 1),
	"UTF-16LE":         utf16(unicode.LittleEndian, twoObjects),
	"UTF-16BE":         utf16(unicode.BigEndian, twoObjects),
	"Latin-1 comment":  "# caf\xe9\n" + twoObjects,
	"Ctrl-Z":           twoObjects + "\x1a",
	"empty documents":  "---\n---\n# Source: x\n--- # note\n" + twoObjects + "...\n---\nnull\n---\n",
	"JSON values":      jsonA + "\n" + jsonB,
	"JSON array":       "\ufeff[\n\t" + jsonA + ",\r\n\t" + jsonB + "]",
	"JSON list":        `{"items": [` + jsonA + "," + jsonB + `], "kind": "List"}`,
	"JSON, then YAML":  strings.Replace(jsonA, `\/\ud83d\ude00`, "", 1) + "\n---\n# b\n" + jsonB,
	"YAML list":        "kind: List\napiVersion: v1\nitems:\n- " + yamlA + "\n- " + jsonB,
	"typed list":       "{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}]}\n---\n" + jsonB,
	"nested list":      "kind: List\nitems:\n- {kind: List, items: [" + yamlA + "]}\n- {kind: List, items: null}\n- " + jsonB,
	"anchors, merges":  "kind: List\nitems:\n- &a " + yamlA + "\n- {<<: *a, apiVersion: apps/v1, kind: Deployment, metadata: {<<: [{name: b}], namespace: shop}}",
	"--- inside a key": strings.Replace(twoObjects, "---", "data:\n  x: |\n    ---\n    kind: Pod\n---", 1),
}

func TestFormsThatPeopleSave(t *testing.T) {
	for name, text := range sameObjects {
		objects, err := fromText(text)
		if got := summary(objects); err != nil || got != "/ConfigMap//a apps/Deployment/shop/b" {
			t.Errorf("%s: got %q and the error %v", name, got, err)
		}
	}
}

func TestAKindThatEndsInListIsAnObject(t *testing.T) {
	objects, err := fromText("{apiVersion: example.com/v1, kind: AllowList, metadata: {name: 123}, items: [x]}")
	if got := summary(objects); err != nil || got != "example.com/AllowList//123" {
		t.Errorf("got %q and the error %v", got, err)
	}
}

var malformed = map[string]struct {
	text    string
	line    int
	problem string
}{
	"indentation":       {twoObjects + "spec:\n  a: 1\n  b:\n    c: 1\n   d: 2\n", 14, "not valid YAML"},
	"tab":               {head + "metadata:\r\n\tname: a\r\n", 4, "line 4 is indented with a tab"},
	"Markdown":          {"```yaml\n" + twoObjects, 1, "Markdown fence"},
	"pasted space":      {"apiVersion:\u00a0v1\nkind: Pod\n", 2, "line 1 has a no-break space"},
	"open quote":        {head + "metadata:\n  name: \"a\ndata: {}\n", 4, "not valid YAML"},
	"control character": {twoObjects + "x: \x1b[31m\n", 10, "control characters"},
	"unquoted asterisk": {head + "metadata: {name: a}\nstringData:\n  p: *hunter2\n", 5, "quote it"},
	"missing ---":       {strings.Replace(twoObjects, "---\n", "", 1), 6, "is a --- missing"},
	"no kind":           {twoObjects + "---\nreplicas: hunter2\n", 11, "no kind"},
	"no apiVersion":     {"kind: Pod\nmetadata: {name: a}", 1, "no apiVersion"},
	"bad apiVersion":    {"kind: Pod\napiVersion: a/b/c", 2, "not a valid apiVersion"},
	"no name":           {head + "metadata: {name: }", 1, "no metadata.name"},
	"generateName":      {head + "metadata: {generateName: a-}", 1, "generateName"},
	"template":          {head + "metadata:\n  name: {{ .Release.Name }}", 4, "render it"},
	"placeholder":       {head + "metadata:\n  name: ${APP}", 4, "not a valid name"},
	"no-break space":    {head + "metadata:\n  name: a\u00a0", 4, "not a valid name"},
	"bad namespace":     {head + "metadata:\n  name: a\n  namespace: Shop", 5, "not a valid namespace"},
	"prose":             {"\nhunter2", 2, "must be a mapping"},
	"list of nothing":   {"kind: List\nitems: 3", 1, "sequence"},
	"JSON syntax":       {jsonA + "\n{\n\"kind\": \"Pod\"\n\"x\": 1}", 4, "not valid JSON"},
	"JSON cut short":    {"{\"kind\": \"List\",\n\"items\": [\n" + jsonA, 3, "not valid JSON"},
	"JSON item":         {"[\n" + jsonA + ",\n{\"kind\": \"Pod\"}]", 3, "no apiVersion"},
	"binary":            {"a\n\x00", 2, "NUL"},
	"alias loop":        {"&a [*a]", 1, "nest too deeply"},
	"merge loop":        {"&a {<<: *a}", 1, "nest too deeply"},
}

func TestMalformedInputNamesItsLine(t *testing.T) {
	for name, c := range malformed {
		objects, err := fromText(c.text)
		fault, ok := errors.AsType[*Error](err)
		if !ok || objects != nil || fault.File != "standard input" || fault.Line != c.line ||
			!strings.Contains(fault.Problem, c.problem) || strings.Contains(fault.Problem, "hunter2") {
			t.Errorf("%s: got %v, want line %d and %q", name, err, c.line, c.problem)
		}
	}
}

func TestEmptyInputIsAnError(t *testing.T) {
	for _, text := range []string{"", "\ufeff\r\n", "# nothing\n---\n", "[]", `{"kind": "List", "items": []}`} {
		if _, err := fromText(text); err == nil || !strings.Contains(err.Error(), "holds no objects") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestLimits(t *testing.T) {
	aliases := func(leaf string) io.Reader {
		text := "kind: List\nl0: &l0 " + leaf + "\n"
		for i := range 10 {
			text += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d,", i), 10))
		}
		return strings.NewReader(text + "items: *l10")
	}
	stream := &endless{}
	for want, in := range map[string]io.Reader{
		"limit of 32 MiB":         stream,
		"limit of 100000 objects": aliases(yamlA),
		"repeat too often":        aliases("[]"),
	} {
		if _, err := Read([]string{"-"}, false, in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if stream.read != MaxBytes+1 {
		t.Errorf("read %d bytes of an endless input", stream.read)
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"m/1.YAML": yamlA, "m/2.yml": "", "m/._1.yaml": "\x00", "m/README.md": "prose",
		"m/.git/x.json": "{", "m/sub/3.json": jsonB, "outer/inner/4.json": jsonB,
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("m", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for _, c := range []struct {
		paths     string
		recursive bool
		want      string
	}{
		{"m", false, "/ConfigMap//a"},
		{"link", true, "/ConfigMap//a apps/Deployment/shop/b"},
		{"m/sub/3.json - -", false, "apps/Deployment/shop/b /ConfigMap//a"},
		{"m m/2.yml", false, "m/2.yml holds no objects"},
		{"m/README.md", false, "m/README.md:1: a document or list item must be a mapping of keys to values"},
		{"outer", false, "outer holds no objects in .yaml, .yml or .json files; -R also reads its subfolders"},
		{"gone", false, "stat gone: no such file or directory"},
	} {
		objects, err := Read(strings.Fields(c.paths), c.recursive, strings.NewReader(yamlA))
		got := summary(objects)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.paths, got, c.want)
		}
	}
}
