package diagnose

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
)

// declaredIDs returns the value of every constant of type finding.ID in the product, with the file that has it.
func declaredIDs(t *testing.T) map[string]string {
	t.Helper()
	ids := map[string]string{}
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || spec.Type == nil || types.ExprString(spec.Type) != "finding.ID" {
				continue
			}
			for _, value := range spec.Values {
				ids[strings.Trim(types.ExprString(value), `"`)] = path
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return ids
}

func TestEveryFindingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/findings.md")
	if err != nil {
		t.Fatal(err)
	}
	declared, documented := declaredIDs(t), map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\|(.*)\\|(.*)\\|$").FindAllStringSubmatch(string(page), -1) {
		switch id := row[1]; {
		case declared[id] == "":
			t.Errorf("docs/findings.md has %s, which no package declares", id)
		case documented[id]:
			t.Errorf("docs/findings.md has %s twice", id)
		case strings.TrimSpace(row[2]) == "" || strings.TrimSpace(row[3]) == "":
			t.Errorf("docs/findings.md gives %s no meaning, or no fix", id)
		}
		documented[row[1]] = true
	}
	for id, path := range declared {
		if !documented[id] {
			t.Errorf("%s declares %s; add a row for it to docs/findings.md", path, id)
		}
	}
	if !documented[string(controllers.ControllerGone)] {
		t.Error("no row was recognised")
	}
}
