package install_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

func TestArchive(t *testing.T) {
	e := cluster.Parallel(t)
	binary := at(filepath.Join(unpack(e), "unmoor"))

	recoversAndDeletes(e, func(args ...string) *cluster.Result { return e.Start(binary, args...).Wait() })

	var version struct{ Version, Platform string }
	e.Start(binary, "version", "-o", "json").Wait().OK().JSON(&version)
	if version.Version == "" || dist != "" && version.Version != "v"+chartVersion(e) {
		t.Errorf("the version is %+v", version)
	}
}

func TestKubectlPlugin(t *testing.T) {
	e := cluster.Parallel(t)
	dir := unpack(e)
	for _, name := range []string{"kubectl-unmoor", "kubectl_complete-unmoor"} {
		e.Check(os.Symlink(filepath.Join(dir, "unmoor"), filepath.Join(dir, name)))
	}
	e = e.WithEnv("PATH=" + dir)
	plugin := func(args ...string) *cluster.Result { return e.Kubectl(append([]string{"unmoor"}, args...)...) }

	recoversAndDeletes(e, plugin)

	plugin("delete", "--help").OK().Says("kubectl unmoor delete TARGET", "kubectl unmoor delete release/")
	e.KillHelm("pending-install", "install", "stuck", e.ChartOf(cluster.ConfigMap("a")))
	plugin("why", "release/stuck").Exits(2).Says("$ kubectl unmoor recover release/stuck")
	e.Kubectl("__complete", "unmoor", "delete", "release/").OK().Says("release/stuck\n")
}

// twoContexts returns a kubeconfig whose current context leads nowhere, and whose other, "right", to the cluster.
func twoContexts(e *cluster.Env) string {
	config, err := clientcmd.LoadFromFile(e.Credentials().Kubeconfig)
	e.Check(err)
	right := *config.Contexts[config.CurrentContext]
	right.Namespace = "default"
	config.Clusters["nowhere"] = &clientcmdapi.Cluster{Server: "https://nowhere.invalid", ProxyURL: "no proxy"}
	config.Contexts = map[string]*clientcmdapi.Context{"right": &right, "wrong": {Cluster: "nowhere", AuthInfo: right.AuthInfo}}
	config.CurrentContext = "wrong"
	path := filepath.Join(e.Home, "two-contexts")
	e.Check(clientcmd.WriteToFile(*config, path))
	return path
}

// Helm swallows these flags, and hands them on as variables.
func TestHelmPlugin(t *testing.T) {
	t.Parallel()
	for _, helm := range []binaries.Binary{binaries.Helm, binaries.Helm3} {
		t.Run(helm.Name, func(t *testing.T) {
			e := cluster.Parallel(t)
			e.Start(helm, "plugin", "install", unpack(e)).Wait().OK()
			where := []string{"--kubeconfig", twoContexts(e), "--kube-context", "right", "-n", e.Namespace}
			plugin := func(args ...string) *cluster.Result {
				return e.Start(helm, append(append([]string{"unmoor"}, args...), where...)...).Wait()
			}

			recoversAndDeletes(e, plugin)

			e.KillHelm("pending-install", "install", "stuck", e.ChartOf(cluster.ConfigMap("a")))
			// Pasted, the suggestion has to reach the same cluster.
			_, suggested, _ := strings.Cut(plugin("why", "release/stuck").Says("--context=right").Stdout, "$ helm ")
			suggested, _, _ = strings.Cut(suggested, "\n")
			e.WithEnv("KUBECONFIG=").Start(helm, append(strings.Fields(suggested), "--assume-dead", "--yes")...).Wait().OK()
			if got := e.Statuses("stuck"); got != "failed" {
				t.Errorf("after %q the records are %q", suggested, got)
			}
			e.Start(helm, "__complete", "unmoor", "-n", e.Namespace, "delete", "release/").Wait().OK().Says("release/stuck\n")
		})
	}
}

func TestCompletion(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", e.ChartOf(cluster.ConfigMap("settings"))).OK()
	e.Apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: '$(date)'}}")

	for typed, want := range map[string]string{
		"delete rel":                             "release/\n:6\n",
		"recover release/":                       "release/web\n:4\n",
		"why cm/se":                              "cm/settings\n:4\n",
		"wait configmap se":                      "settings\n:4\n",
		"check release/w":                        "release/web\n:4\n",
		"forget release/":                        "release/web\n:4\n",
		"delete release --all --except release/": "release/web\n:4\n",
		"restore --only cm/se":                   "cm/settings\n:4\n",
		"recover --strategy r":                   "rollback\n:4\n",
		"wait --for d":                           "deleted\n:4\n",
		"delete role/":                           ":4\n",
		"scan -n kube-sy":                        "kube-system\n:4\n",
		"delete no-such-type/a":                  ":4\n",
	} {
		if got := e.Unmoor(append([]string{"__complete"}, strings.Fields(typed)...)...).OK().Stdout; got != want {
			t.Errorf("%s: offered %q, want %q", typed, got, want)
		}
	}
	e.Unmoor("delete", "release/web", "--yes").OK()
	e.Unmoor("__complete", "restore", "").OK().Says("-delete-release-")
}

func TestPromptOnATerminal(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", e.ChartOf(cluster.ConfigMap("a"))).OK()
	terminal := e.WithTerminal(80)

	terminal.WithStdin("\n").Unmoor("delete", "release/web").Exits(3).Says("[y/N]", "\x1b[1m").WroteNothing()
	terminal.WithStdin("no\n").WithEnv("NO_COLOR=1").Unmoor("delete", "release/web").Exits(3).Omits("\x1b[1m").WroteNothing()
	terminal.WithStdin("y\n").Unmoor("delete", "release/web").OK()

	e.Absent("configmap/a")
}

// k9s itself does not run here. Its variables are filled in as its source does that.
func TestK9sPlugins(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.ConfigMap("settings"))
	e.Helm("install", "web", e.ChartOf(cluster.ConfigMap("a"))).OK()
	e.Kubectl("create", "clusterrole", e.Namespace, "--verb=get", "--resource=configmaps").OK()
	dir := unpack(e)
	text, err := os.ReadFile(filepath.Join(dir, "k9s-plugins.yaml"))
	e.Check(err)
	var file struct {
		Plugins map[string]struct {
			Command string
			Args    []string
		}
	}
	e.Check(yaml.Unmarshal(text, &file))
	e.Check(os.WriteFile(filepath.Join(dir, "less"), []byte("#!/bin/sh\nexec cat\n"), 0o700))
	e = e.WithEnv("PATH="+dir+":/usr/bin:/bin", "KUBECONFIG="+e.File("other-kubeconfig", "not a kubeconfig"))
	for name, says := range map[string]string{"unmoor-why": "Nothing stuck", "unmoor-delete-dry-run": "Dry run"} {
		for _, selected := range [][]string{{"configmaps", "", e.Namespace, "settings"}, {"clusterroles", "rbac.authorization.k8s.io", "-", e.Namespace}, {"helm", "", e.Namespace, "web"}} {
			variables := strings.NewReplacer("$RESOURCE_NAME", selected[0], "$RESOURCE_GROUP", selected[1], "$NAMESPACE", selected[2], "$NAME", selected[3], "$CONTEXT", "test", "$KUBECONFIG", e.Kubeconfig)
			var args []string
			for _, arg := range file.Plugins[name].Args {
				args = append(args, variables.Replace(arg))
			}
			e.Start(at("/usr/bin/"+file.Plugins[name].Command), args...).Wait().OK().Says(says, selected[3]).WroteNothing()
		}
	}
}
