package backup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// pieces are pieces of strings that YAML treats in a way of its own.
var pieces = []string{
	"a", " ", "\n", "\r", "\t", "---", "# ", ": ", "<<", "&a", "*a", "~", "no", "1e3", "0x1f", "2020-01-01", "\u0085", "\u2028", "\x7f", "\x00", "\ufeff", "\U0001F600", "é", `"`, "'", "\\", "|",
}

func written(t *testing.T, r *rand.Rand) (path string, objects [][]byte) {
	t.Helper()
	word := func() (text string) {
		for range r.IntN(4) {
			text += pieces[r.IntN(len(pieces))]
		}
		return text
	}
	var all []saved
	for i := range 3 {
		u := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": fmt.Sprint("w", i)},
			"spec": map[string]any{word(): word(), word(): []any{word(), r.Int64(), r.Float64(), nil, true}}, "zlast": word(),
		}}
		u.SetOwnerReferences([]metav1.OwnerReference{{Name: word()}})
		s, err := encode(Item{Change: Deleted}, u)
		text, _ := json.Marshal(u.Object)
		if all, objects = append(all, s), append(objects, text); err != nil {
			t.Fatal(err)
		}
	}
	path, err := (&Store{Dir: t.TempDir()}).write(File{Header: Header{Format: Format, Command: word(), Objects: len(all)}}, all)
	if err != nil {
		t.Fatal(err)
	}
	return path, objects
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	for seed := range uint64(500) {
		path, want := written(t, rand.New(rand.NewPCG(seed, 0)))
		b, err := Open(t.Context(), path)
		if err != nil || !slices.EqualFunc(b.Objects, want, func(o *Object, text []byte) bool { return bytes.Equal(o.JSON, text) }) {
			content, _ := os.ReadFile(path)
			t.Fatalf("seed %d: the error is %v for:\n%s\nwant %s", seed, err, content, want)
		}
	}
}

func TestNoPartPassesForTheWhole(t *testing.T) {
	path, _ := written(t, rand.New(rand.NewPCG(1, 0)))
	content, _ := os.ReadFile(path)
	for end := range len(content) - 1 {
		if err := os.WriteFile(path, content[:end], 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(t.Context(), path); err == nil || end > len(firstFormat) && !strings.Contains(err.Error(), cutShort) {
			t.Fatalf("the first %d bytes: got the error %v", end, err)
		}
	}
}
