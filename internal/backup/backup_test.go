package backup

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// metas returns an object for each word, with a UID that is its name.
func metas(kind schema.GroupKind, namespace, names string) []object.Meta {
	var all []object.Meta
	for name := range strings.FieldsSeq(names) {
		all = append(all, object.Meta{Ref: object.NewRef(kind, namespace, name), UID: types.UID(name)})
	}
	return all
}

func TestWhatOthersNeedComesFirst(t *testing.T) {
	var got []string
	for _, item := range inOrder(Items(Deleted, nil, slices.Concat(
		metas(object.Pod, "a", "2 1 2"), metas(object.ServiceAccount, "a", "account"), metas(object.Namespace, "", "a"), metas(object.CRD, "", "crd"),
	)...)) {
		got = append(got, item.Name)
	}
	if want := "crd a account 1 2"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// secretServer lists the Secrets s1 to s9, and serves one of any name but "gone" and "forbidden".
func secretServer(t *testing.T) *cluster.Client {
	t.Helper()
	secret := func(name string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": %q, "uid": %[1]q}}`, name)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch name := path.Base(r.URL.Path); name {
		case "api":
			fmt.Fprint(w, `{"versions": ["v1"]}`)
		case "apis":
			fmt.Fprint(w, `{}`)
		case "v1":
			fmt.Fprint(w, `{"groupVersion": "v1", "resources": [{"name": "secrets", "kind": "Secret", "namespaced": true}]}`)
		case "secrets":
			var items []string
			for i := range 9 {
				items = append(items, secret(fmt.Sprint("s", i+1)))
			}
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "SecretList", "items": [%s]}`, strings.Join(items, ","))
		case "gone":
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 404, "reason": "NotFound",
				"details": {"kind": "secrets", "name": "gone"}}`)
		case "forbidden":
			w.WriteHeader(http.StatusForbidden)
		default:
			fmt.Fprint(w, secret(name))
		}
	}))
	t.Cleanup(server.Close)
	c, err := cluster.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestSaveWritesOnePrivateFile(t *testing.T) {
	for names, want := range map[string]string{
		"s2 s1":                        "s1 s2",
		"s1 gone":                      "s1",
		"s1 s2 s3 s4 s5 s6 s7 s9 gone": "s1 s2 s3 s4 s5 s6 s7 s9",
	} {
		var saved string
		store := &Store{Dir: filepath.Join(t.TempDir(), "state", "unmoor"), Saved: func(f File) { saved = f.Path }}
		if err := store.Save(t.Context(), secretServer(t), secrets("release/Web", names)); err != nil {
			t.Fatalf("%s: %v", names, err)
		}
		if files, _ := filepath.Glob(filepath.Join(store.Dir, "*")); !slices.Equal(files, []string{saved}) ||
			!regexp.MustCompile(`^\d{8}-\d{6}-release-web-\d+\.yaml$`).MatchString(filepath.Base(saved)) {
			t.Errorf("%s: the folder has %q, and the caller was told of %q", names, files, saved)
		}
		for file, mode := range map[string]os.FileMode{store.Dir: 0o700, saved: 0o600} {
			if info, err := os.Stat(file); err != nil || info.Mode().Perm() != mode {
				t.Errorf("%s: got %v and the error %v, want mode %v", file, info, err, mode)
			}
		}
		content, err := os.ReadFile(saved)
		documents := strings.Split(string(content), "---\n")
		var got []string
		for _, document := range documents[1:] {
			got = append(got, (&unstructured.Unstructured{Object: decode(t, document)}).GetName())
		}
		if err != nil || !strings.HasPrefix(documents[0], fmt.Sprintf(greeting, "volume contents")) || strings.Join(got, " ") != want {
			t.Errorf("%s: want %s, got the error %v and:\n%s", names, want, err, content)
		}
	}
}

func TestSaveLeavesNoFile(t *testing.T) {
	for name, c := range map[string]struct {
		folder, names string
		fails         bool
	}{
		"no objects":                {"backups", "", false},
		"one cannot be read":        {"backups", "s1 forbidden", true},
		"the folder cannot be made": {"file/backups", "s1", true},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		store := &Store{Dir: filepath.Join(dir, c.folder), Saved: func(f File) { t.Errorf("%s: was told of %s", name, f.Path) }}
		err := store.Save(t.Context(), secretServer(t), secrets("web", c.names))
		if files, _ := os.ReadDir(store.Dir); (err != nil) != c.fails || len(files) > 0 {
			t.Errorf("%s: got the error %v and the files %v", name, err, files)
		}
	}
}

func TestANilStoreReadsNothing(t *testing.T) {
	if err := (*Store)(nil).Save(t.Context(), secretServer(t), secrets("web", "forbidden")); err != nil {
		t.Error(err)
	}
}

func TestALabelIsSafeInAFileName(t *testing.T) {
	for label, want := range map[string]string{
		"../../etc":              "------etc",
		"caf\u00e9 *":            "caf---",
		strings.Repeat("a", 300): strings.Repeat("a", 80),
	} {
		if got := fileName(label); got != want {
			t.Errorf("%q: got %q, want %q", label, got, want)
		}
	}
}

func TestDefaultDir(t *testing.T) {
	t.Setenv("HOME", "/home/user")
	for state, want := range map[string]string{
		"/state":   "/state/unmoor",
		"":         "/home/user/.local/state/unmoor",
		"relative": "/home/user/.local/state/unmoor",
	} {
		if got, err := DefaultDir(func(name string) string { return map[string]string{"XDG_STATE_HOME": state}[name] }); err != nil || got != want {
			t.Errorf("%q: got %q and the error %v, want %q", state, got, err, want)
		}
	}
}

func secrets(label, names string) Contents {
	return Contents{Label: label, Items: Items(Deleted, nil, metas(object.Secret, "shop", names)...)}
}

func TestAnAttemptFollowsTheOneBefore(t *testing.T) {
	dir, server := t.TempDir(), secretServer(t)
	for _, attempt := range []struct{ label, saves, restores string }{
		{"delete-web", "s1 s2", "s1 s2"},
		{"delete-web", "s2", "s1 s2"},
		{"delete-other", "s2", "s2"},
		{"delete-web", "s2 s3", "s1 s2 s3"},
		{RestoreLabel, "s2", "s2"},
		{"delete-web", "s2", "s2"},
		{"delete-web", "s4", "s4"},
	} {
		var path string
		if err := (&Store{Dir: dir, Saved: func(f File) { path = f.Path }}).Save(t.Context(), server, secrets(attempt.label, attempt.saves)); err != nil {
			t.Fatal(err)
		}
		b, err := Open(t.Context(), path)
		var got []string
		for _, o := range b.Objects {
			got = append(got, o.Name)
		}
		if slices.Sort(got); err != nil || strings.Join(got, " ") != attempt.restores {
			t.Errorf("%+v: got %q and the error %v", attempt, got, err)
		}
	}
}
