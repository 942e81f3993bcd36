package recovery_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

type document struct {
	APIVersion, Kind string
	Checked          int
	Backups          []string
	Releases         []struct {
		Outcome  string
		Release  struct{ Namespace, Name string }
		Steps    []struct{ Action string }
		Refusals []struct{ ID string }
	}
}

func (d document) outcomes() string {
	var outcomes []string
	for _, result := range d.Releases {
		outcomes = append(outcomes, result.Release.Name+" "+result.Outcome)
	}
	return strings.Join(outcomes, ", ")
}

func TestDryRunJSONAndBackup(t *testing.T) {
	e := cluster.Parallel(t)
	wedge(e, "web")
	original := e.Payload(cluster.RecordRef("web", 2))
	e.Unmoor("recover", "release/web", "--older-than=1h").Exits(3).Says("Flags needed: --wait or --assume-dead; --yes").WroteNothing()
	e.Unmoor("recover", "release/web", "--older-than=1h", "--dry-run").Exits(3).Says("[recently-written]").WroteNothing()
	dry := e.Unmoor("recover", "release", "web", "--assume-dead", "--dry-run").OK().WroteNothing()
	if entries, _ := os.ReadDir(e.StateHome()); len(entries) > 0 {
		t.Errorf("a run that wrote nothing made a backup: %v", entries)
	}

	var got document
	recoverNow(e, "-o", "json").OK().JSON(&got)

	if got.APIVersion != "unmoor.dev/v1" || got.outcomes() != "web recovered" || got.Releases[0].Steps[0].Action != "edit-record" || len(got.Backups) != 1 {
		t.Fatalf("got %+v", got)
	}
	if info, err := os.Stat(got.Backups[0]); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}
	e.Kubectl("apply", "-f", got.Backups[0]).OK()
	e.WantStatuses("web", "deployed pending-upgrade")
	if e.Payload(cluster.RecordRef("web", 2)) != original {
		t.Error("the backup did not restore the payload")
	}
	plan, _, _ := strings.Cut(dry.Stdout, "Dry run")
	recoverNow(e, "--no-backup").OK().Says(plan).Omits("Backup")
}

func TestAll(t *testing.T) {
	t.Parallel()
	e := cluster.Private(t)
	far := e.In(e.NewNamespace())
	wedge(e, "locked")
	wedge(far, "far")
	e.Helm("install", "sound", e.ChartOf(cluster.ConfigMap("sound"))).OK()
	e.Helm("install", "going", e.ChartOf(cluster.ConfigMap("going"))).OK()
	e.KillHelm("uninstalling", "uninstall", "going")
	e.KillHelmInHook("busy", "install", "busy", e.ChartOf(cluster.HookJob("busy", "pre-install", cluster.RunUntilTold)))
	all := []string{"recover", "--all", "--yes", "--assume-dead"}

	// One release is refused and another changed, so the status cannot be the one that promises no change.
	var got document
	e.Unmoor(append(all, "-o", "json")...).Exits(2).JSON(&got)

	if want := "busy refused, going left-alone, locked recovered"; got.outcomes() != want || got.Checked != 4 {
		t.Errorf("got %q of %d, want %q of 4", got.outcomes(), got.Checked, want)
	}
	far.WantStatuses("far", "deployed pending-upgrade")
	e.Unmoor(all...).Exits(3).WroteNothing()

	e.Unmoor(append(all, "-A", "--stop-hooks")...).OK().Says("[left-alone]", "5 releases in all namespaces: 2 sound, 2 recovered, 1 left alone.")

	far.WantStatuses("far", "deployed failed")
	e.WantStatuses("going", "uninstalling")

	t.Run("discovery down", func(t *testing.T) {
		e := e.For(t)
		e.DeadAPIService("down.example.com")
		forge(e, cluster.RecordRef("sound", 1), "apiVersion: v1", "apiVersion: down.example.com/v1")
		e.Unmoor("recover", "release/sound", "--yes").Exits(3).Says("[api-unknown]", "down.example.com").WroteNothing()
		e.Unmoor("recover", "release/going", "--yes", "--assume-dead").OK()
	})
}

func TestRightsInOneNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", e.ChartOf(cluster.ConfigMap("app"))).OK()
	e.KillHelmInHook("migrate", "upgrade", "web", e.ChartOf(cluster.LingeringHookJob("migrate", "pre-upgrade", cluster.RunUntilTold)))
	finishHook(e, "migrate")
	user := e.User(cluster.Allow("", []string{"secrets", "configmaps"}, "get", "list"))

	blind := e.User(cluster.Allow("", []string{"secrets", "configmaps"}, "*"))
	recoverNow(e.As(blind)).Exits(3).Says("[hook-unknown]").WroteNothing()

	// The first write would be allowed, and the second not.
	e.Grant(user, cluster.Allow("batch", []string{"jobs"}, "get", "delete"))
	wantOneLine(recoverNow(e.As(user)), t, "you may not patch Secret "+e.Namespace+"/sh.helm.release.v1.web.v2")

	e.Grant(user, cluster.Allow("", []string{"secrets"}, "patch"))
	wantWrites(recoverNow(e.As(user)).OK(), t, "delete jobs", "patch secrets")
}

func TestWriterFinishesBeforeTheEdit(t *testing.T) {
	e := cluster.Parallel(t)
	wedge(e, "web")
	reached, resume := make(chan struct{}), make(chan struct{})
	var once sync.Once
	run := e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPatch {
				once.Do(func() { close(reached); <-resume })
			}
			apiServer.ServeHTTP(w, r)
		})
	}).StartUnmoor("recover", "release/web", "--yes", "--assume-dead")
	select {
	case <-reached:
	case <-run.Done():
		t.Fatal(run.Wait())
	}
	for revision, change := range map[int][2]string{1: {"deployed", "superseded"}, 2: {"pending-upgrade", "deployed"}} {
		forge(e, cluster.RecordRef("web", revision), `"`+change[0]+`"`, `"`+change[1]+`"`)
		setLabel(e, cluster.RecordRef("web", revision), change[1])
	}
	close(resume)

	wantWrites(run.Wait().OK().Says("is not wedged"), t)
	e.WantStatuses("web", "superseded deployed")
}

func wantOneLine(run *cluster.Result, t *testing.T, text string) {
	t.Helper()
	if run.Exits(1).Says(text).WroteNothing(); strings.Count(run.Output(), "\n") != 1 {
		t.Errorf("want one line from %s", run)
	}
}

func TestBadInput(t *testing.T) {
	e := cluster.Parallel(t)
	wedge(e, "web")
	closed := httptest.NewServer(nil)
	closed.Close()
	for want, args := range map[string][]string{
		"cannot reach":               {"release/web", "--server", closed.URL},
		`"elsewhere" does not exist`: {"release/web", "--context", "elsewhere"},
		`did you mean "web"?`:        {"release/wbe"},
		"Namespace nowhere not":      {"--all", "-n", "nowhere"},
		"cannot be recovered":        {"configmap/web"},
		"name a target":              {},
		"not both":                   {"release/web", "--all"},
		"-A needs --all":             {"release/web", "-A"},
		"it takes unlock or":         {"release/web", "--strategy=undo"},
		"--older-than is -1s":        {"release/web", "--older-than=-1s"},
	} {
		wantOneLine(e.Unmoor(append([]string{"recover", "--yes", "--assume-dead"}, args...)...), t, want)
	}
	wantOneLine(recoverNow(e.As(e.User())), t, "forbidden")
	recoverNow(e, "--backup-dir", e.File("file", "")).Exits(2).Says("writing a backup").WroteNothing()
	e.Unmoor("recover", "release/absent", "--ignore-not-found").OK().Says("does not exist").WroteNothing()

	setStored(e, cluster.RecordRef("web", 2), cluster.Pack(strings.Repeat(" ", 64<<20)+e.Payload(cluster.RecordRef("web", 2))))
	wantOneLine(recoverNow(e), t, "more than 64 MiB")
}
