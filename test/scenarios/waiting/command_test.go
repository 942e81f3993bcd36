package waiting

import (
	"strings"
	"syscall"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestATimeoutSaysWhyEachObjectFellShort(t *testing.T) {
	e := cluster.Parallel(t)
	manifest := cluster.Deployment("fine") + cluster.Deployment("pull", cluster.ImagePullFailure) +
		cluster.Deployment("crash", cluster.CrashLoop) + cluster.Deployment("full", cluster.Unschedulable) + held("held") +
		widget(widgetGroup, "db", `conditions: [{type: Ready, status: "False", reason: NoDisk, message: "\e[31mthe disk is full"}]`)
	e.Apply(widgetCRD(widgetGroup) + manifest)
	e.Delete("cm/held")
	e.AwaitCondition("deploy/fine", "Available", "True")
	e.AwaitRunning("app=crash")

	run := e.WithStdin(manifest+cluster.ConfigMap("missing")).Unmoor("wait", "-f", "-", "--timeout", "6s").Exits(2).WroteNothing()
	for _, want := range [][2]string{
		{"Timed out after 6s", "6 of 7 objects not ready"},
		{"/pull ", "container main is waiting: ImagePullBackOff"},
		{"/crash ", "CrashLoopBackOff"},
		{"/full ", "PodScheduled=False (Unschedulable)"},
		{"/held ", finalizer},
		{"/db ", "Ready=False (NoDisk): the disk is full"},
		{"/missing ", "not found"},
	} {
		_, rest, _ := strings.Cut(run.Stdout, want[0])
		if line, _, _ := strings.Cut(rest, "\n"); !strings.Contains(line, want[1]) {
			t.Errorf("want %q on the line of %q in %s", want[1], want[0], run)
		}
	}
	run.Omits("/fine", "\x1b")
}

func TestNamedObjects(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.Deployment("web") + held("held"))
	e.Unmoor("wait", "deploy", "web").OK().Says("Deployment " + e.Namespace + "/web is ready")
	e.Unmoor("wait", "deploy/wbe").Exits(1).Says("not found", `did you mean "web"?`)
	e.Unmoor("wait", "--for", "deleted", "deploy/wbe").OK().Says("already gone")
	e.As(e.User()).Unmoor("wait", "--for", "deleted", "deploy/wbe").Exits(2).Says("unknown:", "forbidden").Omits("is gone")

	waiting := e.StartUnmoor("wait", "--for=delete", "cm/held")
	interrupted := e.StartUnmoor("wait", "--for=deleted", "cm/held", "-o", "json")
	waiting.AwaitOutput("has not been requested")
	e.Patch("cm/held", `data: {not: a change of status}`)
	e.Delete("cm/held")
	waiting.AwaitOutput(finalizer)
	interrupted.AwaitOutput(finalizer)
	interrupted.Signal(syscall.SIGINT)
	var document struct {
		APIVersion, Kind, Condition, Outcome string
		Objects                              []struct {
			Name, Presence string
			Finalizers     []string
		}
	}
	interrupted.Wait().Exits(2).JSON(&document)
	if d := document; d.APIVersion != "unmoor.dev/v1" || d.Kind != "Wait" || d.Condition != "deleted" || d.Outcome != "interrupted" ||
		len(d.Objects) != 1 || d.Objects[0].Presence != "present" || len(d.Objects[0].Finalizers) != 1 {
		t.Errorf("got %+v", d)
	}

	e.Patch("cm/held", noFinalizer)
	if run := waiting.Wait().OK(); strings.Count(run.Stderr, "/held") != 3 {
		t.Errorf("want a line for each of three states from %s", run)
	}
}

func TestSelections(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.Deployment("web", cluster.NeverReady) + cluster.Deployment("other") + cluster.Service("other"))
	e.AwaitRunning("app=web")
	e.AwaitRunning("app=other")
	e.Unmoor("wait", "pods", "-l", "app=other").OK().Says("is ready")
	e.Unmoor("wait", "svc,cm", "--all").OK().Says("All 2 objects are ready")
	e.Unmoor("wait", "pods", "-l", "app=typo").Exits(1).Says("found no pods", "app=typo")
	e.Unmoor("wait", "pods", "-l", "app=typo", "--for", "deleted").OK().Says("found no pods")

	// A rollout replaces the Pod that was selected.
	waiting := e.StartUnmoor("wait", "pods", "-l", "app=web")
	waiting.AwaitOutput("not Ready")
	e.Patch("deploy/web", `spec: {template: {metadata: {annotations: null}}}`)
	waiting.Wait().OK()
}

func TestFiles(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(cluster.ConfigMap("a"))
	e.File("saved/a.yaml", "\ufeff"+strings.ReplaceAll(cluster.ConfigMap("a")+"---\r\n", "\n", "\r\n"))
	e.File("saved/more/b.json", `{"kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}}]}`)
	waiting := e.StartUnmoor("wait", "-R", "-f", "saved")
	waiting.AwaitOutput("b: not found")
	e.Apply(cluster.ConfigMap("b"))
	waiting.Wait().OK().Says("All 2 objects are ready")

	// An export's UID is not believed: it may be of an earlier object, or of another cluster.
	e.File("export.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: stale}}\n"+widget("removed.example.com", "w", ""))
	waiting = e.StartUnmoor("wait", "--for", "deleted", "-f", "export.yaml")
	waiting.AwaitOutput("has not been requested")
	e.Delete("cm/a")
	waiting.Wait().OK().Says("the cluster has no kind Widget.removed.example.com")
}

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	e := cluster.Parallel(t)
	e.File("bad.yaml", cluster.ConfigMap("a")+" other: 1\n")
	e.File("huge.yaml", strings.Repeat("#\n", 17<<20))
	for args, want := range map[string]string{
		"":                   "name what to wait for",
		"cm/a --for healthy": "it takes ready, jobs, hooks or deleted",
		"cm --selector=":     "-l is empty",
		"cm -l a=(":          "not a label selector",
		"cm/a --all":         "take types and no names",
		"cm/a -f bad.yaml":   "takes no target",
		"-f bad.yaml":        "bad.yaml: document 1: not valid YAML",
		"-f -":               "standard input holds no objects",
		"-f huge.yaml":       "limit of 32 MiB",
	} {
		run := e.Unmoor(strings.Fields("wait " + args)...).Exits(1).Says(want)
		if requests := run.Requests(); len(requests) > 0 {
			t.Errorf("%s sent:\n%s", run.Command, requests)
		}
	}
}
