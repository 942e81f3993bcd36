package manifestfile

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

// maxFuzzBytes keeps each run short; TestLimits covers large input.
const maxFuzzBytes = 64 << 10

// FuzzRead holds that any input gives complete objects or an error with a
// line, and that line ends and a byte-order mark change neither.
func FuzzRead(f *testing.F) {
	for _, text := range sameObjects {
		f.Add(text)
	}
	for _, c := range malformed {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), maxFuzzBytes)]
		objects, err := fromText(text)
		if fault, placed := errors.AsType[*Error](err); placed {
			if fault.Line < 1 || fault.Line > len(text)+2 || fault.Problem == "" {
				t.Fatalf("misplaced error: %v", err)
			}
		} else if err != nil && !strings.Contains(err.Error(), "holds no objects") {
			t.Fatalf("error with no line: %v", err)
		}
		if (err == nil) != (len(objects) > 0) || len(objects) > MaxObjects {
			t.Fatalf("%d objects with the error %v", len(objects), err)
		}
		for _, o := range objects {
			if o.Kind == "" || o.Name == "" || o.Line < 1 {
				t.Fatalf("incomplete object: %+v", o)
			}
		}
		if plainText([]byte(text)) == text {
			windows, _ := fromText("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))
			if !slices.Equal(objects, windows) {
				t.Fatalf("got %v, but %v with CRLF and a byte-order mark", objects, windows)
			}
		}
	})
}
