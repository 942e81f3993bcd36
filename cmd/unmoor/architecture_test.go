package main

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestArchitecturePageMatchesTheImports(t *testing.T) {
	const module = "github.com/unmoor-dev/unmoor/"
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]int{}
	for _, row := range regexp.MustCompile(`(?m)^\| (\d+) \|(.*)`).FindAllStringSubmatch(string(page), -1) {
		for _, name := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(row[2], -1) {
			if name[1] != "wait" && name[1] != "wait/helmwait" {
				name[1] = "internal/" + name[1]
			}
			rows[module+name[1]], _ = strconv.Atoi(row[1])
		}
	}
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{len .Doc}} {{join .Imports " "}}`, module+"internal/...", module+"wait/...").Output()
	if err != nil {
		t.Fatal(err)
	}

	packages := strings.Split(strings.TrimSpace(string(listing)), "\n")
	if len(packages) != len(rows) {
		t.Errorf("the page has %d packages, and the module %d", len(rows), len(packages))
	}
	for _, line := range packages {
		fields := strings.Fields(line)
		if rows[fields[0]] == 0 || fields[1] == "0" {
			t.Errorf("%s needs a row on the page, and a doc comment", fields[0])
		}
		for _, imported := range fields[2:] {
			if strings.HasPrefix(imported, module) && rows[imported] <= rows[fields[0]] {
				t.Errorf("%s imports %s, which is not in a lower row", fields[0], imported)
			}
		}
	}
}
