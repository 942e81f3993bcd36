package teardown_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/test/cluster"
)

// editRecord rewrites a release's newest record, as anyone who can write its Secrets could.
func editRecord(e *cluster.Env, release string, edit func(record map[string]any)) {
	records := e.Records(release)
	e.EditRecord(records[len(records)-1], edit)
}

func TestForgedRecordGainsNothing(t *testing.T) {
	t.Parallel()
	asHook := func(event, text string) []map[string]any {
		return []map[string]any{{"name": "h", "manifest": text, "events": []string{event}}}
	}
	for name, test := range map[string]struct {
		forge func(record map[string]any, victim string)
		exit  int
	}{
		"names another's objects": {func(r map[string]any, victim string) {
			r["manifest"] = manifest("v1", "ConfigMap", "precious", "namespace: "+victim, "") + namespace(victim, "")
		}, 0},
		"claims another namespace": {func(r map[string]any, victim string) { r["namespace"] = victim }, 3},
		"calls another's object its hook": {func(r map[string]any, victim string) {
			r["hooks"] = asHook("pre-install", manifest("v1", "ConfigMap", "precious", "namespace: "+victim, ""))
		}, 0},
		"describes a set that matches another's claim": {func(r map[string]any, victim string) {
			r["manifest"] = strings.Replace(statefulSet("db", "Retain"), `name: "db"`, `name: "db", namespace: `+victim, 1)
		}, 0},
		"grants itself rights in a hook": {func(r map[string]any, _ string) {
			r["hooks"] = asHook("pre-delete", manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "mine", "",
				"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}"))
		}, 3},
		"writes to the terminal": {func(r map[string]any, _ string) {
			r["chart"] = map[string]any{"metadata": map[string]any{"name": "\x1b]0;title\x07\x1b[2J"}}
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			e := cluster.Parallel(t)
			victim := e.In(e.NewNamespace())
			install(victim, "app", cluster.ConfigMap("precious"))
			victim.Apply(claim("data-db-0", "labels: {app: db}"))
			install(e, "app", cluster.ConfigMap("own"))
			editRecord(e, "app", func(record map[string]any) { test.forge(record, victim.Namespace) })

			run := remove(e, "release/app", "--delete-data").Exits(test.exit)

			for _, write := range run.Writes() {
				if write.Namespace != e.Namespace || write.Verb == "create" {
					t.Errorf("the record led to %s", write)
				}
			}
			victim.Present("configmap/precious", "pvc/data-db-0")
		})
	}
}

func TestUserWithRightsInOneNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	all := []string{"*"}
	tenant := e.As(e.User(cluster.Allow("", all, "*"), cluster.Allow("apps", all, "*"), cluster.Allow("batch", all, "*")))
	install(tenant, "app", cluster.Deployment("web")+cluster.Service("web")+cluster.HookJob("tidy", "pre-delete"), "--wait")

	remove(tenant, "release/app").OK()

	e.Absent("deployment/web", "service/web", "job/tidy")
	e.WantStatuses("app", "")

	install(e, "wide", cluster.ConfigMap("a")+clusterRole(e.Namespace, ""))
	refused(tenant, "release/wide").Says("ClusterRole "+e.Namespace, "cannot be read")
}

func TestBadInputGetsOneLine(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "shop", cluster.ConfigMap("a"))
	install(e, "huge", cluster.ConfigMap("b"))
	editRecord(e, "huge", func(record map[string]any) { record["manifest"] = strings.Repeat("#", history.MaxPayload) })
	down := e.WithProxy(func(http.Handler) http.Handler {
		return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	})
	for _, test := range []struct {
		e     *cluster.Env
		args  []string
		cause string
	}{
		{down, []string{"release/shop"}, "cannot reach"},
		{e, []string{"release/shop", "--context", "prod"}, `context "prod" does not exist`},
		{e, []string{"release/shpo"}, `did you mean "shop"`},
		{e, []string{"release/shop", "release/shpo"}, `did you mean "shop"`},
		{e, []string{"confgimap/a"}, `did you mean "configmap"`},
		{e, []string{"shop"}, "such as release/shop"},
		{e.As(e.User(cluster.Allow("", []string{"pods"}, "get"))), []string{"release/shop"}, `cannot list resource "secrets"`},
		{e, []string{"release/huge"}, "64 MiB"},
		{e.WithEnv("HELM_DRIVER=sql"), []string{"release/shop"}, "HELM_DRIVER"},
		{e, []string{"release/shop", "--keep-data", "--delete-data"}, "contradict"},
		{e, []string{"release/shop", "--instances-only"}, "is for CRDs"},
		{e, []string{"release/shop", "--backup-dir", e.File("plain", "") + "/below"}, "--backup-dir"},
	} {
		run := remove(test.e, test.args...).Exits(1).Says(test.cause).WroteNothing()
		if _, cause, _ := strings.Cut(run.Stderr, "error: "); strings.Count(cause, "\n") != 1 || !strings.Contains(cause, test.cause) {
			t.Errorf("want the cause on one line, got:\n%s", run)
		}
	}

	reader := e.As(e.User(cluster.Allow("", []string{"*"}, "get", "list"), cluster.Allow("", []string{"secrets"}, "*")))
	refused(reader, "release/shop").Says("You may not delete ConfigMap " + e.Namespace + "/a")
}

func TestNothingIsWrittenWithoutConsent(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.ConfigMap("a")+claim("data", ""))

	e.WithStdin("y\n").Unmoor("delete", "release/app").Exits(3).WroteNothing().Says("Flags needed: --delete-data or --keep-data; --yes")
	e.Unmoor("delete", "release", "app", "--delete-data", "--dry-run").OK().WroteNothing().Says("ConfigMap " + e.Namespace + "/a")

	if _, err := os.Stat(e.StateHome() + "/unmoor"); err == nil {
		t.Error("a run that wrote nothing made a backup")
	}
}

func TestBackupRestoresTheRelease(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "app", cluster.Deployment("web")+cluster.Service("web")+job("once", "", "example.test/once", "")+
		manifest("v1", "ConfigMap", "odd", "", `data: {"yes": "on", "n": "010", text: "a\n  b\n"}`)+
		manifest("v1", "Secret", "login", "", "stringData: {password: correct-horse-battery}"), "--wait")
	data := e.Get("configmap/odd").Object["data"]

	d := decode(remove(e, "release/app", "-o", "json").OK())

	if len(d.Backups) != 1 || d.APIVersion != "unmoor.dev/v1" {
		t.Fatalf("the report is %+v", d)
	}
	if info, err := os.Stat(d.Backups[0]); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}
	e.Kubectl("apply", "-f", d.Backups[0]).OK()
	e.Present("deployment/web", "service/web", "job/once", "secret/login")
	if restored := e.Get("configmap/odd").Object["data"]; fmt.Sprint(restored) != fmt.Sprint(data) {
		t.Errorf("restored %v, want %v", restored, data)
	}
	e.Helm("status", "app").OK().Says("deployed")
}

func TestBackupRestoresWhatNeedsItsAccount(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(manifest("v1", "ServiceAccount", "robot", "", "") +
		manifest("v1", "Secret", "token", "annotations: {kubernetes.io/service-account.name: robot}", "type: kubernetes.io/service-account-token") +
		manifest("v1", "Pod", "debugged", "", "spec: {serviceAccountName: robot, containers: [{name: main, image: example.test/app}]}"))
	e.Patch("pod/debugged", "spec: {ephemeralContainers: [{name: shell, image: example.test/shell}]}", "ephemeralcontainers")
	token := func() string {
		e.Eventually("a token", func() bool { return e.Field("secret/token", "data", "token") != "" })
		return e.Field("secret/token", "data", "token")
	}
	old := token()
	backups := decode(remove(e, "serviceaccount/robot", "secret/token", "pod/debugged", "-o", "json").OK()).Backups

	e.Kubectl("apply", "--server-side", "--force-conflicts", "--field-manager=helm", "-f", backups[0]).OK()

	if e.Present("pod/debugged"); token() == old {
		t.Error("the Secret has the token of the account that is gone")
	}
}
