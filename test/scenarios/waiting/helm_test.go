package waiting

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/statusreaders"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/loader"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/wait"
	"github.com/unmoor-dev/unmoor/wait/helmwait"
)

func helmConfiguration(e *cluster.Env) *action.Configuration {
	flags := genericclioptions.NewConfigFlags(true)
	flags.KubeConfig, flags.Namespace, flags.CacheDir = new(e.Credentials().Kubeconfig), &e.Namespace, &e.Home
	cfg := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	e.Check(cfg.Init(flags, e.Namespace, "secret"))
	return cfg
}

func outcome(err error) string {
	switch {
	case err == nil:
		return "success"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case strings.Contains(err.Error(), context.Canceled.Error()): // Helm does not always wrap it.
		return "cancelled"
	}
	return "failure"
}

func TestHelmActionsRunOnHelmwait(t *testing.T) {
	e := cluster.Parallel(t)
	cfg := helmConfiguration(e)
	met := map[string]bool{}
	e.Check(helmwait.Use(cfg, wait.WithProgress(func(event wait.Event) {
		met[event.Status.Object.Name+" "+event.Status.Presence.String()] = event.Status.Met
		if event.Status.Object.Name == "held" && len(event.Status.Finalizers) > 0 && strings.HasPrefix(event.Status.Reason, "terminating") {
			e.Patch("cm/held", noFinalizer)
		}
	})))
	files := map[string]string{
		"templates/app.yaml":   cluster.Deployment("web") + held("held"),
		"templates/hooks.yaml": withTTL(cluster.HookJob("migrate", "pre-install,pre-upgrade")) + cluster.HookJob("backup", "pre-delete"),
	}
	chart, err := loader.Load(e.Chart(files))
	e.Check(err)

	install := action.NewInstall(cfg)
	install.Namespace, install.ReleaseName = e.Namespace, "web"
	install.WaitStrategy, install.Timeout = kube.StatusWatcherStrategy, cluster.Patience
	_, err = install.RunWithContext(e.Ctx, chart, nil)
	e.Check(err)
	if got := cluster.Condition(e.Get("deploy/web"), "Available").Status; got != "True" || !met["web present"] {
		t.Errorf("after the install, Available is %q and helmwait saw %v", got, met)
	}

	upgrade := func() error {
		chart, err := loader.Load(e.Chart(files))
		e.Check(err)
		upgrade := action.NewUpgrade(cfg)
		upgrade.Namespace, upgrade.WaitForJobs = e.Namespace, true
		upgrade.WaitStrategy, upgrade.Timeout = kube.StatusWatcherStrategy, cluster.Patience
		_, err = upgrade.RunWithContext(e.Ctx, "web", chart, nil)
		return err
	}
	files["templates/job.yaml"] = job("seed", false)
	e.Check(upgrade())
	if got := cluster.Condition(e.Get("job/seed"), "Complete").Status; got != "True" {
		t.Errorf("after the upgrade, Complete is %q", got)
	}
	files["templates/bad.yaml"] = withTTL(cluster.HookJob("bad", "pre-upgrade", cluster.Fails))
	if err := upgrade(); err == nil || !strings.Contains(err.Error(), "BackoffLimitExceeded") {
		t.Errorf("with a hook that fails and vanishes, got %v", err)
	}
	if got := e.Statuses("web"); got != "superseded deployed failed" {
		t.Errorf("got the records %q", got)
	}

	uninstall := action.NewUninstall(cfg)
	uninstall.WaitStrategy, uninstall.Timeout = kube.StatusWatcherStrategy, cluster.Patience
	_, err = uninstall.Run("web")
	e.Check(err)
	e.Absent("deploy/web", "cm/held", "job/seed")
	if !met["backup present"] || !met["held absent"] {
		t.Errorf("helmwait saw %v", met)
	}
}

// helmwait's package comment lists the rows in which the two differ.
func TestBothWaiters(t *testing.T) {
	t.Parallel()
	type method func(kube.Waiter, kube.ResourceList, time.Duration) error
	ready, jobs, hooks, deleted := kube.Waiter.Wait, kube.Waiter.WaitWithJobs, kube.Waiter.WatchUntilReady, kube.Waiter.WaitForDelete
	after := func(step func(*cluster.Env)) func(*cluster.Env) *cluster.Env {
		return func(e *cluster.Env) *cluster.Env { step(e); return e }
	}
	remove := after(func(e *cluster.Env) { e.Delete("cm/a") })
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	neverReady := statusreaders.NewGenericStatusReader(nil, func(*unstructured.Unstructured) (*status.Result, error) {
		return &status.Result{Status: status.FailedStatus}, nil
	})
	cluster.Shared(t).Apply(widgetCRD(widgetGroup))

	for _, c := range []struct {
		name, manifest string
		// prepare runs after the objects are created, and returns whom to wait as.
		prepare    func(*cluster.Env) *cluster.Env
		method     method
		hooksOnly  bool
		option     kube.WaitOption
		ours, helm string
	}{
		{name: "rolls out", manifest: cluster.Deployment("a") + cluster.Service("a"), method: ready, ours: "success", helm: "success"},
		{name: "never ready", manifest: cluster.Deployment("a", cluster.NeverReady), method: ready, ours: "timeout", helm: "timeout"},
		{name: "paused", manifest: cluster.Deployment("a") + "  paused: true\n", method: ready, ours: "success", helm: "success"},
		{name: "Job runs", manifest: job("a", false, cluster.RunUntilTold), method: ready, ours: "success", helm: "success"},
		{name: "Job must end", manifest: job("a", false, cluster.RunUntilTold), method: jobs, ours: "timeout", helm: "timeout"},
		{name: "hook succeeds", manifest: job("a", false) + cluster.Deployment("b", cluster.NeverReady), method: hooks, ours: "success", helm: "success"},
		{name: "hook fails", manifest: job("a", false, cluster.Fails), method: hooks, hooksOnly: true, ours: "failure", helm: "failure"},
		{name: "hooks only", manifest: cluster.ConfigMap("a"), method: deleted, hooksOnly: true, ours: "success", helm: "success"},
		{name: "reader", manifest: cluster.ConfigMap("a"), method: ready, option: kube.WithKStatusReaders(neverReady), ours: "failure", helm: "failure"},
		{name: "context", manifest: held("a"), method: deleted, option: kube.WithWaitContext(cancelled), ours: "cancelled", helm: "cancelled"},
		{name: "held", manifest: held("a"), prepare: remove, method: deleted, ours: "timeout", helm: "timeout"},
		{name: "already-gone", manifest: cluster.ConfigMap("a"), prepare: remove, method: deleted, ours: "success", helm: "success"},
		{
			name: "not-gone-yet", manifest: held("a") + cluster.Service("b"), method: deleted, ours: "timeout", helm: "timeout",
			prepare: func(e *cluster.Env) *cluster.Env {
				e.Delete("cm/a", "svc/b")
				return intercept(e, "/configmaps", func(_ http.ResponseWriter, r *http.Request) bool {
					<-r.Context().Done()
					return true
				})
			},
		},
		{
			name: "hook-vanishes", manifest: job("a", true), method: hooks, ours: "success", helm: "timeout",
			prepare: after(func(e *cluster.Env) { e.AwaitAbsent("job/a") }),
		},
		{name: "odd-status", manifest: widget(widgetGroup, "a", `observedGeneration: "1"`), method: ready, ours: "success", helm: "timeout"},
		{
			name: "stale condition", method: ready, ours: "timeout", helm: "success",
			manifest: widget(widgetGroup, "a", `conditions: [{type: Ready, status: "True", observedGeneration: 1}]`),
			prepare:  after(func(e *cluster.Env) { e.Patch(widgets+"/a", `spec: {size: 2}`) }),
		},
		{
			name: "failed Pod", method: ready, ours: "failure", helm: "success",
			manifest: "---\n{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {" + cluster.Fails + "}}, spec: {restartPolicy: Never, containers: [{name: a, image: example.test/a}]}}",
			prepare: after(func(e *cluster.Env) {
				e.Eventually("the Pod to fail", func() bool { return e.Field("pod/a", "status", "phase") == "Failed" })
			}),
		},
		{
			name: "get only", manifest: cluster.ConfigMap("a"), method: ready, ours: "success", helm: "failure",
			prepare: func(e *cluster.Env) *cluster.Env {
				return e.As(e.User(cluster.Allow("", []string{"configmaps"}, "get")))
			},
		},
		{
			name: "crash loop", method: ready, ours: "timeout", helm: "failure",
			manifest: strings.Replace(cluster.Deployment("a", cluster.CrashLoop), "Deployment", "StatefulSet", 1),
			prepare:  after(func(e *cluster.Env) { e.AwaitRunning("app=a") }),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := cluster.Parallel(t)
			client := helmConfiguration(e).KubeClient
			resources, err := client.Build(strings.NewReader(c.manifest), false)
			e.Check(err)
			_, err = client.Create(resources)
			e.Check(err)
			if c.prepare != nil {
				e = c.prepare(e)
			}
			strategy, options := kube.StatusWatcherStrategy, []kube.WaitOption{}
			if c.hooksOnly {
				strategy = kube.HookOnlyStrategy
			}
			if c.option != nil {
				options = append(options, c.option)
			}
			ours := helmConfiguration(e)
			e.Check(helmwait.Use(ours))

			done := make(chan struct{}, 2)
			run := func(who string, cfg *action.Configuration, want string) {
				defer func() { done <- struct{}{} }()
				timeout := cluster.Patience
				if want == "timeout" {
					timeout = time.Second
				}
				waiter, err := cfg.KubeClient.(kube.InterfaceWaitOptions).GetWaiterWithOptions(strategy, options...)
				if err == nil {
					err = c.method(waiter, resources, timeout)
				}
				if got := outcome(err); got != want {
					t.Errorf("%s: want %s, got %s: %v", who, want, got, err)
				}
			}
			go run("Helm", helmConfiguration(e), c.helm)
			run("helmwait", ours, c.ours)
			<-done
			<-done
		})
	}
}
