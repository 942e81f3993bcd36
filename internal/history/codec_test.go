package history

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const sample = `{"name":"web","namespace":"shop","version":3,"future":{"big":12345678901234567890123},
"info":{"status":"pending-upgrade","description":"Preparing upgrade","notes":"hello"},
"chart":{"metadata":{"name":"app","version":"1.2.3"},
 "files":[{"name":"crds/a.yaml","data":"a2luZDogQQ=="},{"name":"crds/README.md","data":"eA=="},{"name":"b.yaml","data":"eA=="}]},
"config":{"password":"hunter2"},"manifest":"kind: A","apply_method":"ssa",
"hooks":[{"name":"one","kind":"Job","events":["pre-upgrade"],"path":"p1"},{"name":"two","kind":"Pod","manifest":"old","path":"p2"}]}`

func TestDecode(t *testing.T) {
	want := &Payload{
		Name: "web", Namespace: "shop", Revision: 3, Status: PendingUpgrade, Description: "Preparing upgrade", Chart: "app-1.2.3",
		ApplyMethod: "ssa", Manifest: "kind: A", CRDFiles: []string{"kind: A"},
		Hooks: []Hook{{Name: "one", Kind: "Job", Events: []string{"pre-upgrade"}}, {Name: "two", Kind: "Pod", Manifest: "old"}},
	}
	for name, encoded := range map[string]string{"packed": Pack([]byte(sample)), "plain": base64.StdEncoding.EncodeToString([]byte(sample))} {
		got, err := decode(encoded, Limits{Record: MaxPayload})
		if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Payload{})); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestDecodeNamesTheFaultAndQuotesNothing(t *testing.T) {
	packed := Pack([]byte(sample))
	for encoded, want := range map[string]string{
		"":                                 "empty",
		"hunter2!":                         "not base64",
		packed[:len(packed)/8*4]:           "does not unpack",
		Pack([]byte("hunter2")):            "not a Helm release",
		Pack([]byte(`{"info":"hunter2"}`)): "not a Helm release",
		Pack([]byte(`{"name":"hunter2"}`)): "no status",
		Pack([]byte("null")):               "no status",
	} {
		if _, err := decode(encoded, Limits{Record: MaxPayload}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("decode(%q) = %v, want %q", encoded, err, want)
		}
	}
}

func TestDecodeStopsAtTheLimit(t *testing.T) {
	if _, err := decode(Pack(make([]byte, MaxPayload+1)), Limits{Record: MaxPayload}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v, want %v", err, ErrTooLarge)
	}
}

func TestRewriteKeepsWhatItDoesNotKnow(t *testing.T) {
	change := Change{Status: Failed, Description: "why", Manifest: new("kind: B"), HookManifests: map[int]string{0: "", 1: "new"}}
	encoded, err := Rewrite(Pack([]byte(sample)), change, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	want := strings.NewReplacer(`"pending-upgrade"`, `"failed"`, "Preparing upgrade", "why", "kind: A", "kind: B", `"old"`, `"new"`,
		`{"name":"one","kind":"Job","events":["pre-upgrade"],"path":"p1"},`, "").Replace(sample)
	got, _ := unpack(encoded, Limits{Record: MaxPayload})
	parse := func(text string) (value any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&value); err != nil {
			t.Fatal(err)
		}
		return value
	}
	if diff := cmp.Diff(parse(want), parse(string(got))); diff != "" {
		t.Error(diff)
	}
}

// Whatever decodes can be unlocked, and is otherwise the same afterwards.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		sample, `{"info":{}}`, `{"info":{"status":"x"},"hooks":[null]}`, "null", "\x1f\x8b\x08",
		`{"Info":{"Status":"deployed"}}`, `{"info":{"status":"a","ſtatus":"b"}}`, `{"info":{"status":"a"},"info":{"description":"b"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		_, _ = decode(string(raw), Limits{Record: MaxPayload})
		encoded := base64.StdEncoding.EncodeToString(raw)
		want, err := decode(encoded, Limits{Record: MaxPayload})
		if err != nil {
			return
		}
		if encoded, err = Rewrite(encoded, Change{Status: Failed}, time.Time{}); err != nil {
			if !errors.Is(err, errAmbiguous) {
				t.Fatalf("it decodes, but cannot be edited: %v", err)
			}
			return
		}
		want.Status = Failed
		got, err := decode(encoded, Limits{Record: MaxPayload})
		if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Payload{})); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	})
}
