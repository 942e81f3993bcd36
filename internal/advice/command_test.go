package advice

import (
	"os/exec"
	"strings"
	"testing"
)

func TestShellSeesExactlyTheWords(t *testing.T) {
	words := []string{"plain", "", "two words", "it's", "$(echo no)", "`echo no`", "a;b", "*", "~", "#", `"\`, "=ls", "{a,b}"}

	out, err := exec.Command("sh", "-c", safe(append([]string{"printf", `%s\n`}, words...)...).String()).Output()

	if want := strings.Join(words, "\n") + "\n"; err != nil || string(out) != want {
		t.Errorf("the shell saw %q, want %q: %v", out, want, err)
	}
}
