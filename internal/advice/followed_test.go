package advice

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func readAll(t *testing.T, pattern string) string {
	t.Helper()
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	var all strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		all.Write(text)
	}
	return all.String()
}

// Env.Follow, of the test harness, fails unless the command that it gets is of the kind that is named.
func TestAScenarioFollowsEveryCommand(t *testing.T) {
	scenarios := readAll(t, "../../test/scenarios/*/*_test.go")
	builders := regexp.MustCompile(`(?m)^func ([A-Z]\w*)\(.*\) Command \{`).FindAllStringSubmatch(readAll(t, "*.go"), -1)
	if len(builders) == 0 {
		t.Fatal("found no command")
	}
	for _, builder := range builders {
		if !strings.Contains(scenarios, `.Follow("`+builder[1]+`"`) {
			t.Errorf("no scenario runs what %s builds; write one that calls Follow(%[1]q)", builder[1])
		}
	}
}
