package waiting

import (
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestFilesKubectlTakes(t *testing.T) {
	const (
		head  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n"
		a     = head + "  name: a\n"
		b     = head + "  name: b\n"
		jsonA = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`
	)
	// No objects means that kubectl refuses the file.
	for name, c := range map[string]struct{ text, objects string }{
		"comment on the separator": {a + "---# comment\n" + b, "a b"},
		"repeated label":           {a + "  labels: {tier: web, tier: db}\n---\n" + b, "a b"},
		"repeated metadata":        {a + "metadata:\n  name: b\n", "b"},
		"no separator":             {a + b, "b"},
		"JSON and then YAML":       {jsonA + "\n" + b, "a b"},
		"broken indentation":       {a + " data: hunter2\n", ""},
		"text on the separator":    {a + "--- hunter2\n" + b, ""},
		"unquoted asterisk":        {a + "data:\n  password: *hunter2\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := cluster.Parallel(t)
			file := e.File("objects.yaml", c.text)
			applied := e.Kubectl("apply", "-f", file, "-o", "name")
			if c.objects == "" {
				applied.Exits(1)
				e.Unmoor("wait", "-f", file).Exits(1).Says("objects.yaml: document 1: ").Omits("hunter2")
				return
			}
			made := strings.Fields(strings.ReplaceAll(applied.OK().Stdout, "configmap/", ""))

			var report struct{ Objects []struct{ Name string } }
			e.Unmoor("wait", "-f", file, "-o", "json").OK().JSON(&report)

			var awaited []string
			for _, o := range report.Objects {
				awaited = append(awaited, o.Name)
			}
			if slices.Sort(awaited); !slices.Equal(awaited, made) || strings.Join(made, " ") != c.objects {
				t.Errorf("unmoor waited for %q and kubectl made %q; want %q of both", awaited, made, c.objects)
			}
		})
	}
}
