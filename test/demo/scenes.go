package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func demo(e *cluster.Env) {
	if width, _, err := term.GetSize(int(os.Stdout.Fd())); err == nil && width > 0 {
		e = e.WithTerminal(uint16(width)).WithEnv("NO_COLOR=" + os.Getenv("NO_COLOR"))
	} else {
		// A terminal still keeps the two streams in order.
		e = e.WithTerminal(columns).WithEnv("TERM=dumb")
	}
	killedUpgrade(e.CreateNamespace("shop"))
	stuck, op := uninstallSideBySide(e)
	stuckNamespace(stuck, op)
	wedgedHelmRelease(e.CreateNamespace("apps"))
	checkedUpgrade(e.CreateNamespace("store"))
	deletedAndRestored(e.CreateNamespace("tenant"))
	fmt.Println("\nEvery result above was checked. To try things yourself: make playground")
}

func title(text string) { fmt.Printf("\n━━ %s\n", text) }

func say(format string, args ...any) { fmt.Printf("\n# "+format+"\n", args...) }

// show prints a command and its output. The test cluster's temporary paths are shortened.
func show(e *cluster.Env, result *cluster.Result) *cluster.Result {
	fmt.Printf("$ %s\n", strings.ReplaceAll(result.Command.String(), e.Home, "~"))
	fmt.Print(strings.NewReplacer(e.Home, "~", "\r\n", "\n").Replace(result.Stdout))
	return result
}

func webChart(e *cluster.Env) string {
	return e.Chart(map[string]string{"templates/web.yaml": cluster.Deployment("web") + cluster.Service("web")})
}

// lockRelease installs the release "web", and kills an upgrade of it.
func lockRelease(e *cluster.Env) (chart string) {
	chart = webChart(e)
	e.Helm("install", "web", chart, "--wait").OK()
	e.KillHelm("pending-upgrade", "upgrade", "web", chart)
	return chart
}

func killedUpgrade(e *cluster.Env) {
	title("1. A killed helm upgrade")
	web := lockRelease(e)
	say("An upgrade was just killed with SIGKILL. Helm is now locked out for good:")
	show(e, e.Helm("upgrade", "web", web)).Exits(1).Says("another operation")
	say("unmoor first asks whether that Helm could still be alive:")
	show(e, e.Unmoor("recover", "release/web", "--yes")).Exits(3)
	say("We killed it ourselves, so:")
	show(e, e.Unmoor("recover", "release/web", "--yes", "--assume-dead")).OK()
	show(e, e.Helm("upgrade", "web", web)).OK().Says("STATUS: deployed")
}

// installOperator installs the release "db": an operator, its CRD, and a Widget that it has to clean up after.
func installOperator(e *cluster.Env) *operator.Operator {
	op := operator.New(e, operator.Options{
		Widgets: map[string]operator.Spec{"orders": {Secret: "login"}},
		Files:   map[string]string{"templates/login.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n"},
	})
	op.Install("db")
	return op
}

func uninstallSideBySide(home *cluster.Env) (*cluster.Env, *operator.Operator) {
	title("2. An operator and its custom resource in one chart, installed twice")
	plain, ordered := home.CreateNamespace("by-helm"), home.CreateNamespace("by-unmoor")
	plainOp, orderedOp := installOperator(plain), installOperator(ordered)

	say("Helm deletes the operator first, so the Widget hangs. It purges the history anyway:")
	show(plain, plain.Helm("uninstall", "db", "--wait", "--timeout", "5s")).Exits(1)
	say("unmoor keeps the operator until it has cleaned up, and the history until all is gone:")
	show(ordered, ordered.Unmoor("delete", "release/db", "--yes")).OK()

	ordered.Absent(orderedOp.CRD, "deployment/"+operator.Name)
	if len(plainOp.Provisioned()) != 1 || len(orderedOp.Provisioned()) != 0 {
		home.T.Fatalf("Helm leaked %v, and unmoor %v", plainOp.Provisioned(), orderedOp.Provisioned())
	}
	state := func(e *cluster.Env, ref string) string {
		if live := e.Find(ref); live == nil {
			return "gone"
		} else if live.GetDeletionTimestamp() != nil {
			return "stuck terminating"
		}
		return "still there"
	}
	fmt.Println()
	for _, row := range [][3]string{
		{"", "helm uninstall", "unmoor delete"},
		{"The Widget", state(plain, plainOp.Ref("orders")), state(ordered, orderedOp.Ref("orders"))},
		{"Its CRD", state(plain, plainOp.CRD), state(ordered, orderedOp.CRD)},
		{"Leaked outside the cluster", fmt.Sprint(len(plainOp.Provisioned())), fmt.Sprint(len(orderedOp.Provisioned()))},
	} {
		fmt.Printf("  %-28s%-20s%s\n", row[0], row[1], row[2])
	}
	return plain, plainOp
}

// strand deletes a namespace whose operator is gone, and waits until that is stuck.
func strand(e *cluster.Env) {
	e.Delete("namespace/" + e.Namespace)
	e.AwaitCondition("namespace/"+e.Namespace, "NamespaceFinalizersRemaining", "True")
}

func stuckNamespace(e *cluster.Env, op *operator.Operator) {
	title("3. A namespace stuck in Terminating")
	say("Someone now deletes the namespace that Helm left. It is never removed.")
	strand(e)
	show(e, e.Unmoor("why", "namespace/"+e.Namespace)).Exits(2).Says(op.Finalizer, "unblock")
}

// wedgeHelmRelease leaves the HelmRelease "web" over a record that a killed uninstall left.
func wedgeHelmRelease(e *cluster.Env) *flux.Flux {
	fx := flux.Start(e)
	fx.Release("web", webChart(e))
	fx.AwaitReady("web")
	fx.Wedge("web")
	return fx
}

func wedgedHelmRelease(e *cluster.Env) {
	title("4. The controller repairs a HelmRelease")
	fx := wedgeHelmRelease(e)
	say("An uninstall was killed under Flux, which now fails for ever:")
	show(e, e.Kubectl("get", "helmrelease", "web")).Says("has no deployed releases")
	say("We install unmoor's chart, and wait.")
	chart.Install(e, "olderThan=1s")
	e.Eventually("the repair", func() bool { return strings.HasSuffix(e.Statuses("web"), "deployed") })
	fx.AwaitReady("web")
	show(e, e.Kubectl("get", "helmrelease", "web")).Says("True")
	show(e, e.Kubectl("get", "events", "--field-selector", "source=unmoor")).Says("helmrelease/web")
}

func checkedUpgrade(e *cluster.Env) {
	title("5. An upgrade that would delete a claim")
	e.Helm("install", "db", e.ChartOf(cluster.Claim("data"))).OK()
	next := e.File("next.yaml", e.Helm("template", "db", e.ChartOf(cluster.Claim("db-data"))).OK().Stdout)
	say("The next chart renames the claim. Helm would accept that, and delete the old one:")
	show(e, e.Unmoor("check", "release/db", "-f", next)).Exits(2).Says("[destroys-data]")
}

func deletedAndRestored(e *cluster.Env) {
	title("6. A Flux Kustomization is deleted, and put back")
	fx := flux.StartKustomize(e)
	fx.Kustomize("blog", cluster.Claim("posts")+cluster.ConfigMap("settings"))
	volume := e.VolumeOf("pvc/posts")
	say("Flux would prune the claim with the rest. unmoor stops Flux, and keeps it:")
	show(e, e.Unmoor("delete", "kustomization/blog", "--keep-data", "--yes")).OK()
	e.Absent("configmap/settings")
	show(e, e.Unmoor("restore", "--last", "--yes")).OK()
	if e.Present("configmap/settings", flux.KustomizationRef("blog")); e.VolumeOf("pvc/posts") != volume {
		e.T.Fatalf("the claim has another volume")
	}
}
