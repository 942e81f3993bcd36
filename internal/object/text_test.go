package object_test

import (
	"testing"

	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"plain, and größer":            "plain, and größer",
		"\x1b[2Jclear":                 "clear",
		"\x1b]52;c;cm0gLXJmIC8=\x07ok": "ok",
		"two\nlines\r":                 "two lines ",
		"back\bspace\x7f":              "backspace",
		"eight\u009bbit":               "eightbit",
		"turn\u202eround":              "turnround",
		"bad\xffbyte":                  "badbyte",
	} {
		if got := object.Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestNearest(t *testing.T) {
	candidates := []string{"shop", "shop-canary", "billing"}
	for name, want := range map[string]string{"shpo": "shop", "Billing": "billing", "shop-canery": "shop-canary", "metrics": ""} {
		if got, _ := object.Nearest(name, candidates); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestIsCustom(t *testing.T) {
	for group, want := range map[string]bool{
		"": false, "apps": false, "rbac.authorization.k8s.io": false,
		"gateway.networking.k8s.io": true, "snapshot.storage.k8s.io": true, "cert-manager.io": true,
	} {
		if got := (object.Ref{Group: group}).IsCustom(); got != want {
			t.Errorf("group %q is custom: %t", group, got)
		}
	}
}
