package manifestfile

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// maxFuzzBytes keeps each run short; TestLimits covers large input.
const maxFuzzBytes = 64 << 10

// FuzzRead holds that any input gives complete objects or an error with a
// document, and that line ends and a byte-order mark change neither.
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
			if fault.Document < 1 || fault.Document > len(text) || fault.Problem == "" {
				t.Fatalf("misplaced error: %v", err)
			}
		} else if err != nil && !strings.Contains(err.Error(), "holds no objects") {
			t.Fatalf("error with no document: %v", err)
		}
		if (err == nil) != (len(objects) > 0) || len(objects) > MaxObjects {
			t.Fatalf("%d objects with the error %v", len(objects), err)
		}
		for _, o := range objects {
			if o.GetKind() == "" || o.GetName() == "" || o.Document < 1 {
				t.Fatalf("incomplete object: %+v", o)
			}
		}
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\ufeff") {
			windows, _ := fromText("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))
			if !reflect.DeepEqual(objects, windows) {
				t.Fatalf("got %v, but %v with CRLF and a byte-order mark", objects, windows)
			}
		}
	})
}
