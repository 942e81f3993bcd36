package manifestfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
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
		parts = append(parts, o.GroupVersionKind().Group+"/"+o.GetKind()+"/"+o.GetNamespace()+"/"+o.GetName())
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
	"UTF-16LE":         utf16(unicode.LittleEndian, twoObjects),
	"UTF-16BE":         utf16(unicode.BigEndian, twoObjects),
	"Latin-1 comment":  "# caf\xe9\n" + twoObjects,
	"---# comment":     strings.Replace(twoObjects, "---", "---# comment", 1),
	"repeated key":     strings.Replace(twoObjects, "name: a", "name: z\n  name: a", 1),
	"empty documents":  "---\n---\n# Source: x\n--- # note\n" + twoObjects + "...\n---\nnull\n---\n",
	"JSON values":      jsonA + "\n" + jsonB,
	"JSON array":       "\ufeff[\n\t" + strings.Replace(jsonA, `\/\ud83d\ude00`, "", 1) + ",\r\n\t" + jsonB + "]",
	"JSON list":        `{"items": [` + jsonA + "," + jsonB + `], "kind": "List"}`,
	"JSON, then YAML":  jsonA + "\n---\n# b\n" + jsonB,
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
	objects, err := fromText("{apiVersion: example.com/v1, kind: AllowList, metadata: {name: '123'}, items: [x]}")
	if got := summary(objects); err != nil || got != "example.com/AllowList//123" {
		t.Errorf("got %q and the error %v", got, err)
	}
}

func TestObjectsAreWhole(t *testing.T) {
	objects, err := fromText(yamlA + "\r\n---\r\nkind: PodList\r\napiVersion: v1\r\nitems:\r\n" +
		"- metadata: {name: b}\r\n  spec:\r\n    priority: 9007199254740993\r\n    script: |\r\n      one\r\n      two\r\n")
	if err != nil || len(objects) != 2 {
		t.Fatalf("got %q and the error %v", summary(objects), err)
	}
	want := map[string]any{
		"apiVersion": "v1", "kind": "Pod", "metadata": map[string]any{"name": "b"},
		"spec": map[string]any{"priority": int64(9007199254740993), "script": "one\ntwo\n"},
	}
	if got := objects[1]; !reflect.DeepEqual(got.Object, want) || got.Place != (Place{"standard input", 2}) {
		t.Errorf("got %#v at %v", got.Object, got.Place)
	}
}

var malformed = map[string]struct {
	text     string
	document int
	problem  string
}{
	"indentation":          {twoObjects + "spec:\n  a: 1\n  b:\n    c: 1\n   d: hunter2\n", 2, "not valid YAML near its line 7"},
	"tab":                  {head + "metadata:\r\n\tname: a\r\n", 1, "near its line 4"},
	"Markdown":             {"```yaml\n" + twoObjects, 1, "Markdown fence"},
	"pasted space":         {"apiVersion:\u00a0v1\nkind: Pod\n", 1, "not valid YAML"},
	"open quote":           {head + "metadata:\n  name: \"hunter2\ndata: {}\n", 1, "not valid YAML"},
	"control character":    {twoObjects + "x: \x1b[31m\n", 2, "not valid YAML"},
	"mark in the middle":   {strings.Replace(twoObjects, "---", "\ufeff---", 1), 1, "not valid YAML"},
	"unquoted asterisk":    {head + "metadata: {name: a}\nstringData:\n  p: *hunter2\n", 1, "not valid YAML"},
	"wrong tag":            {head + "stringData: {p: !!int hunter2}", 1, "not valid YAML"},
	"null key":             {head + "stringData: {~: hunter2}", 1, "not valid YAML"},
	"text after ---":       {head + "--- yaml: line 1: hunter2\n", 1, "not valid YAML"},
	"no kind":              {twoObjects + "---\nreplicas: hunter2\n", 3, "no kind"},
	"bad kind":             {"kind: hunter2!", 1, "kind is not valid"},
	"no apiVersion":        {"kind: Pod\nmetadata: {name: a}", 1, "no apiVersion"},
	"bad apiVersion":       {"kind: Pod\napiVersion: a/b/hunter2", 1, "apiVersion is not valid"},
	"no name":              {head + "metadata: {name: }", 1, "no metadata.name"},
	"generateName":         {head + "metadata: {generateName: a-}", 1, "generateName"},
	"template":             {head + "metadata:\n  name: {{ .Values.hunter2 }}", 1, "unrendered template"},
	"placeholder":          {head + "metadata:\n  name: ${hunter2}", 1, "name is not valid"},
	"no-break space":       {head + "metadata:\n  name: a\u00a0", 1, "name is not valid"},
	"bad namespace":        {head + "metadata:\n  name: a\n  namespace: Shop", 1, "namespace is not valid"},
	"number":               {head + "metadata: {name: a, namespace: 2024}", 1, "metadata.namespace must be a string"},
	"prose":                {"\nhunter2", 1, "must be a mapping"},
	"list of nothing":      {"kind: List\nitems: 3", 1, "sequence"},
	"JSON syntax":          {jsonA + "\n{\n\"kind\": \"Pod\"\n\"hunter2\": 1}", 2, "not valid JSON"},
	"JSON cut short":       {"{\"kind\": \"List\",\n\"items\": [\n" + jsonA, 1, "not valid YAML or JSON"},
	"last value cut short": {jsonA + jsonB + `{"kind": `, 3, "not valid YAML or JSON"},
	"JSON item":            {"[\n" + jsonB + ",\n{\"kind\": \"Pod\"}]", 1, "item 2: it has no apiVersion"},
	"two arrays":           {"[" + jsonB + "]\n[" + jsonB + "]", 1, "more follows the array"},
	"binary":               {"a\n\x00", 1, "not valid YAML"},
	"alias loop":           {"&a [*a]", 1, "not valid YAML"},
	"merge loop":           {"&a {<<: *a}", 1, "not valid YAML"},
}

func TestMalformedInputNamesItsDocumentAndNoContent(t *testing.T) {
	for name, c := range malformed {
		objects, err := fromText(c.text)
		fault, ok := errors.AsType[*Error](err)
		if !ok || objects != nil || fault.Place != (Place{"standard input", c.document}) ||
			!strings.Contains(fault.Problem, c.problem) || strings.Contains(fault.Problem, "hunter2") {
			t.Errorf("%s: got %v, want document %d and %q", name, err, c.document, c.problem)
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
	nested := "kind: List\nl0: &l0 " + yamlA + "\n"
	for i := range 10 {
		nested += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d,", i), 10))
	}
	longString := func(aliases int) string {
		return head + "metadata: {name: a}\ns: &s " + strings.Repeat("x", 1<<20) + "\nall: [" + strings.Repeat("*s,", aliases) + "]\n---\n"
	}
	pods := `{"apiVersion": "v1", "kind": "PodList", "items": [` + strings.Repeat(`{"metadata": {"name": "a"}},`, MaxObjects) + `null]}`
	stream := &endless{}
	for want, in := range map[string]io.Reader{
		"input past the limit of 32 MiB:":                           stream,
		"document 2: the input is past the limit of 100000 objects": strings.NewReader(pods + jsonA),
		"lists nest past the limit of 16":                           strings.NewReader(strings.Repeat("[", 17) + strings.Repeat("]", 17)),
		"document 1: its aliases repeat too often":                  strings.NewReader(strings.Split(nested, "l5:")[0] + "items: *l4"),
		"1: its aliases take the input past the limit of 32 MiB":    strings.NewReader(nested + "items: *l10"),
		"document 1: its aliases take the input past":               strings.NewReader(longString(10_000)),
		"document 2: its aliases take the input past":               strings.NewReader(longString(20) + longString(20)),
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
		{"m/README.md", false, "m/README.md: document 1: not a Kubernetes object: it must be a mapping of keys to values"},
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
