package cli

import (
	"slices"
	"strings"
	"testing"
)

// FuzzParseTargets takes a command line with a newline between arguments. A name that is accepted goes into a URL's
// path or a label selector, and must not be able to stand for another object there.
func FuzzParseTargets(f *testing.F) {
	for _, seed := range []string{
		"release/web", "Deploy\nweb\ndb", "release/a\ncrd/things.example.com", "web", "/", "cm/", "cm/..", "cm/a/b", "cm/%2e%2e",
		"cm\na/b", "cm/a\nb", "RELEASES/a,owner!=helm", "cm/" + strings.Repeat("a", 254),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, "\n")
		targets, err := parseTargets(args)
		if err != nil {
			if len(targets) > 0 {
				t.Fatalf("got the targets %q beside the error %v", targets, err)
			}
			return
		}
		var written []string
		for _, target := range targets {
			if slices.Contains([]string{"", ".", ".."}, target.name) || strings.ContainsAny(target.name, "/%") || len(target.name) > 253 ||
				target.typ == "" || target.isRelease() && strings.ContainsAny(target.name, ",=!() ") {
				t.Fatalf("%q gives the target %q", args, target)
			}
			written = append(written, target.typ+"/"+target.name)
		}
		if len(targets) == 0 || len(targets) < len(args)-1 {
			t.Fatalf("%q gives only %q", args, targets)
		}
		if again, err := parseTargets(written); err != nil || !slices.Equal(again, targets) {
			t.Fatalf("%q gives %q, but as %q they give %q, %v", args, targets, written, again, err)
		}
	})
}
