package install_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

var update = flag.Bool("update", false, "rewrite the screens in testdata")

// tenant makes a namespace with six releases, each with a claim.
func tenant(e *cluster.Env, name string) *cluster.Env {
	e = e.CreateNamespace(name)
	const release = "{{ .Release.Name }}"
	chart := e.ChartOf(cluster.ConfigMap(release), cluster.Claim(release+"-data"))
	for _, name := range []string{"billing", "cart", "catalog", "orders", "search", "web"} {
		e.Helm("install", name, chart).OK()
		e.VolumeOf("pvc/" + name + "-data")
	}
	return e
}

// varying is what differs from run to run, and what stands for it. Each keeps its width, so that lines wrap alike.
var varying = [][2]string{
	{`(?m)^.*\r\x1b\[0?K`, ""}, {`\r`, ""}, {`127\.0\.0\.1:\d+`, "127.0.0.1:00000"}, {`\d+s ago`, "0s ago"}, {`(?m)in \d[\dms]*$`, "in 1m"},
	{`pvc-[-0-9a-f]{36}`, "pvc-00000000-0000-0000-0000-000000000000"},
}

func screenOf(r *cluster.Result) string {
	screen := r.Stdout
	for _, v := range varying {
		screen = regexp.MustCompile(v[0]).ReplaceAllString(screen, v[1])
	}
	return screen
}

func TestScreens(t *testing.T) {
	e := tenant(cluster.Parallel(t), "tenant-blue")
	shop := e.CreateNamespace("screens")
	shop.Helm("install", "web", e.ChartOf(cluster.ConfigMap("a"), cluster.ConfigMap("b"), cluster.ConfigMap("web"), cluster.ConfigMap("c"))).OK()
	shop.Helm("install", "locked", e.ChartOf(cluster.ConfigMap("d"))).OK()
	shop.SetStatus("locked", "pending-upgrade")
	for name, args := range map[string]string{
		"delete-data":    "delete namespace/tenant-blue --delete-data",
		"delete-kept":    "delete namespace/tenant-blue --keep-data",
		"delete-refused": "delete release/orders -n tenant-blue",
		"delete-routine": "delete release/web",
		"recover":        "recover release/locked --assume-dead",
		"forget":         "forget release/web",
	} {
		for _, columns := range []uint16{80, 160} {
			terminal := shop.WithTerminal(columns).WithEnv("NO_COLOR=1")
			run := terminal.StartUnmoor(strings.Fields(args)...)
			e.Eventually("a question, or the end", func() bool {
				return regexp.MustCompile(`(continue:|\[y/N]) $`).MatchString(run.Output()) || !run.Running()
			})
			if run.Running() {
				run.Type("n\n")
			}
			got, path := "$ unmoor "+args+"\n"+screenOf(run.Wait().Exits(3).WroteNothing()), fmt.Sprintf("testdata/%s-%d.txt", name, columns)
			if *update {
				e.Check(os.WriteFile(path, []byte(got), 0o600))
			}
			if want, err := os.ReadFile(path); string(want) != got {
				t.Errorf("%s differs (%v). If that is meant, run this test with -update. Got:\n%s", path, err, got)
			}
		}
	}

	terminal := e.WithTerminal(80).WithEnv("NO_COLOR=1")
	declined := screenOf(terminal.WithStdin("y\n").Unmoor("delete", "namespace/tenant-blue", "--delete-data").Exits(3).WroteNothing())
	asked, _, _ := strings.Cut(declined, "to continue:")
	rows := strings.Split(asked, "\n")
	last := strings.Join(rows[max(len(rows)-24, 0):], "\n")
	for _, want := range []string{"context test", "Namespace tenant-blue", "6 releases", "LOST FOR GOOD", "billing-data", "web-data", "unmoor restore"} {
		if !strings.Contains(last, want) {
			t.Errorf("the last 24 rows lack %q:\n%s", want, last)
		}
	}
	terminal.WithStdin("tenant-blue\n").Unmoor("delete", "namespace/tenant-blue", "--delete-data").OK().
		Says("1/", "This will delete 6 releases and 27 objects", "Gone, and confirmed: 6 releases and 27 objects")
	e.Absent("namespace/tenant-blue")
}

// These run the commands exactly as the pages give them, and answer as the pages say.
func TestReadmeAsPrinted(t *testing.T) {
	e := cluster.Parallel(t)
	shop, green := e.CreateNamespace("shop"), e.CreateNamespace("tenant")
	chart := e.ChartOf(cluster.ConfigMap("settings"))
	shop.Helm("install", "web", chart).OK()
	shop.KillHelm("pending-upgrade", "upgrade", "web", chart)
	green.Helm("install", "db", e.ChartOf(cluster.Claim("data"))).OK()
	volume := green.VolumeOf("pvc/data")

	for _, script := range e.Manual("README.md") {
		e.WithTerminal(80).WithStdin("y\n").Shell(strings.TrimPrefix(script, "set -e\n")).OK()
	}

	shop.Helm("upgrade", "web", chart).OK()
	if green.WantStatuses("db", "deployed"); green.VolumeOf("pvc/data") != volume || len(e.History().Where(func(r *audit.Request) bool {
		return r.Verb == "delete" && r.Resource == "namespaces" && r.Name == "tenant"
	})) == 0 {
		t.Error("the tenant was not deleted and put back on its volume")
	}
}

func TestWorkedDeletionAsPrinted(t *testing.T) {
	e := cluster.Parallel(t).CreateNamespace("store")
	e.Helm("install", "db", e.ChartOf(cluster.Claim("data"), cluster.Mounting(cluster.Deployment("db"), "data")), "--wait").OK()
	scripts := e.Manual("docs/deleting.md")

	e.Shell(scripts[0]).Exits(3).Says("[data-undecided]", "Flags needed: --delete-data or --keep-data")
	e.WithTerminal(80).WithStdin("y\n").Shell(scripts[1]).OK().Says("This will delete 1 release", "Gone, and confirmed")
	e.Absent("deployment/db")
	e.Present("pvc/data")
	for _, script := range scripts[2:] {
		e.WithTerminal(80).WithStdin("y\n").Shell(script).OK()
	}

	e.WantStatuses("db", "deployed")
}
