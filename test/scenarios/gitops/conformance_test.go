package gitops_test

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/argo"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
	"github.com/unmoor-dev/unmoor/test/invariants"
)

// conformance is one manager, as the scenarios that every such manager has to pass see it.
type conformance struct {
	deploy func(e *cluster.Env, name, manifests string) owner
	// nested commits some manifests, and returns the manifest of an owner of them, and its TYPE/NAME.
	nested func(e *cluster.Env, name, manifests string) (manifest, ref string)
	// optOuts are annotations that spare an object, and suspend and orphan are merge patches of an owner.
	optOuts         []string
	suspend, orphan string
	resume          func(e *cluster.Env, command string) *cluster.Result
	// crdFlags make a teardown delete CRDs.
	crdFlags []string
}

// managers are by the kind of their owners.
var managers = map[string]conformance{
	"Kustomization": {
		deploy: func(e *cluster.Env, name, manifests string) owner { return kustomization(e, name, manifests) },
		nested: func(e *cluster.Env, name, manifests string) (string, string) {
			fx := flux.StartKustomize(e)
			fx.Commit(name, e.Placed(manifests))
			return fx.Kustomization(name), flux.KustomizationRef(name)
		},
		optOuts: []string{"kustomize.toolkit.fluxcd.io/prune: disabled", "kustomize.toolkit.fluxcd.io/reconcile: disabled", "kustomize.toolkit.fluxcd.io/ssa: Ignore"},
		suspend: "spec: {suspend: true}", orphan: "spec: {prune: false}",
		resume: func(e *cluster.Env, command string) *cluster.Result { return e.Follow("Resume", command) },
	},
	"Application": {
		deploy: func(e *cluster.Env, name, manifests string) owner { return application(e, name, manifests) },
		nested: func(e *cluster.Env, name, manifests string) (string, string) {
			cd := argo.Start(e)
			cd.Commit(name, manifests)
			return cd.Manifest(name), cd.Ref(name)
		},
		optOuts: []string{"argocd.argoproj.io/sync-options: Delete=false"},
		suspend: `metadata: {annotations: {argocd.argoproj.io/skip-reconcile: "true"}}`, orphan: "metadata: {finalizers: null}",
		resume:   func(e *cluster.Env, command string) *cluster.Result { return e.Follow("ResumeByAnnotation", command) },
		crdFlags: []string{"--delete-crds"},
	},
}

func TestEveryManagerHasTheConformanceScenarios(t *testing.T) {
	for _, m := range owners.Those[manager.GitOps]() {
		if managers[m.Kind().Kind].deploy == nil {
			t.Errorf("add %s to the table of managers", m.Kind().Kind)
		}
	}
}

var conformanceScenarios = map[string]func(e *cluster.Env, m conformance){
	"deletes all and only its own": func(e *cluster.Env, m conformance) {
		o := m.deploy(e, "web", cluster.ConfigMap("a")+cluster.Deployment("web"))
		e.AwaitReady("app=web", 1)
		copyOf(e, "configmap/a", "copy")
		e.Planted("configmap/copy")
		run(e, 0, "scan", "--older-than=0").Omits(`"id"`)
		run(o.Env, 0, "wait", o.ref)
		o.why(0)
		o.remove(0, "--dry-run").WroteNothing()

		o.remove(0).has("lookalike", "copy")

		o.Absent(o.ref)
		e.Absent("configmap/a", "deployment/web")
		if pods := e.Pods("app=web"); len(pods) > 0 {
			e.T.Errorf("%d Pods are left", len(pods))
		}
		o.remove(0).WroteNothing()
		run(e, 0, "scan", "--older-than=0").Omits(`"id"`)
	},
	"gitops-data": func(e *cluster.Env, m conformance) {
		o := m.deploy(e, "web", cluster.ConfigMap("a")+cluster.Claim("data"))
		volumeOf(e, "pvc/data")
		o.remove(3).has("data-undecided", "data")

		o.remove(0, "--keep-data").has("kept-data")

		e.Absent("configmap/a")
		e.Present("pvc/data")
		o.remove(0, "--keep-data").WroteNothing()
	},
	"deletes data with its volume": func(e *cluster.Env, m conformance) {
		o := m.deploy(e, "web", cluster.Claim("data"))
		volume := volumeOf(e, "pvc/data")
		o.remove(0, "--delete-data")
		e.Absent("pvc/data", volume)
	},
	"honours opt-outs": func(e *cluster.Env, m conformance) {
		manifests, kept := cluster.ConfigMap("a"), []string{}
		optOuts := append([]string{"helm.sh/resource-policy: keep"}, m.optOuts...)
		for i := range optOuts {
			manifests, kept = manifests+cluster.Claim(fmt.Sprint("kept-", i)), append(kept, fmt.Sprint("pvc/kept-", i))
		}
		o := m.deploy(e, "web", manifests)
		for i, optOut := range optOuts {
			e.Patch(kept[i], "metadata: {annotations: {"+optOut+"}}")
		}
		o.remove(0, "--delete-data").has("kept-by-policy", "kept-0", "kept-1")
		e.Present(kept...)
		e.Absent("configmap/a")
	},
	"a spared claim dies with its Namespace": func(e *cluster.Env, m conformance) {
		inner := e.In(e.Namespace + "-inner")
		o := m.deploy(e, "web", namespace(inner.Namespace)+inner.Placed(annotated(cluster.Claim("data"), m.optOuts[0])))
		volumeOf(inner, "pvc/data")

		e.Follow("Keep", o.remove(3, "--delete-data").has("foreign-objects", "data").Command).OK()

		o.remove(0, "--delete-data")
		inner.Present("pvc/data", "namespace/"+inner.Namespace)
	},
	"gitops-operator-first": func(e *cluster.Env, m conformance) {
		op, manifests := operatorOf(e)
		o := m.deploy(e, "web", manifests)
		e.AwaitCondition(op.CRD, "Established", "True")
		o.commit(manifests + op.Widget("own", operator.Spec{}))
		e.AwaitCondition(op.Ref("own"), "Ready", "True")
		team := e.In(e.NewNamespace())
		op.Create(team, "theirs", operator.Spec{})
		o.remove(3, m.crdFlags...).has("foreign-objects", "theirs")
		team.Delete(op.Ref("theirs"))
		team.AwaitAbsent(op.Ref("theirs"))

		o.remove(0, m.crdFlags...)

		e.Absent(op.CRD, "deployment/"+operator.Name)
		wantCleanedUp(e, op)
	},
	"through nested owners": func(e *cluster.Env, m conformance) {
		child, ref := m.nested(e, "child", cluster.ConfigMap("inner")+cluster.Claim("data"))
		o := m.deploy(e, "root", child+cluster.ConfigMap("outer"))
		volumeOf(e, "pvc/data")
		remove(o.Env, 3, ref, "--keep-data").has("owner-would-return", "root", "apps")
		o.remove(3).has("data-undecided", "data")

		o.remove(0, "--keep-data")

		o.Absent(o.ref, ref)
		e.Absent("configmap/inner", "configmap/outer")
		e.Present("pvc/data")
	},
	"leaves what a nested owner is set to leave": func(e *cluster.Env, m conformance) {
		child, ref := m.nested(e, "child", cluster.ConfigMap("inner"))
		child = strings.NewReplacer("prune: true", "prune: false", `"finalizers":["`+argo.Cascade+`"],`, "").Replace(child)
		o := m.deploy(e, "root", child)
		e.AwaitPresent("configmap/inner")
		o.remove(0, "--cascade", "--dry-run").Omits("left-by-manager").Says(`"inner"`)

		o.remove(0).has("left-by-manager", "inner")

		o.Absent(ref)
		e.Present("configmap/inner")
	},
	"resumes after a kill": func(e *cluster.Env, m conformance) {
		o := m.deploy(e, "web", cluster.ConfigMap("gate")+cluster.Claim("data"))
		hold(e, "configmap/gate")
		o.stall(e, "--keep-data")
		// A deleted Kustomization prunes when it is resumed, unless it is set to orphan.
		o.Patch(o.ref, "spec: {suspend: null}")
		o.Unmoor("why", o.ref).Says("gate")
		letGo(e, "configmap/gate")

		o.remove(0, "--keep-data")

		o.Absent(o.ref)
		e.Present("pvc/data")
	},
	"is refused while someone has it suspended": func(e *cluster.Env, m conformance) {
		o := m.deploy(e, "web", cluster.ConfigMap("a"))
		o.Patch(o.ref, m.suspend)
		m.resume(e, o.remove(3).has("owner-suspended-by-other").Command).OK()
		o.remove(0)
	},
	"self-heal": func(e *cluster.Env, m conformance) {
		inner := e.In(e.Namespace + "-inner")
		rest := cluster.ConfigMap("sibling") + namespace(inner.Namespace) + inner.Placed(cluster.ConfigMap("b"))
		o := m.deploy(e, "web", cluster.ConfigMap("a")+rest)
		remove(e, 3, "namespace/"+inner.Namespace).has("object-would-return", "web", "path", "apps")
		copyOf(e, "configmap/a", "copy")
		remove(e, 0, "configmap/copy")
		remove(e, 0, "configmap/a", "--ignore-manager", "--dry-run").has("may-come-back")

		e.Follow("StopPruning", remove(e, 3, "configmap/a").has("object-would-return").Command).OK()
		o.commit(rest)

		e.Present("configmap/a")
		remove(e, 0, "configmap/a")
		e.Present("configmap/sibling")
	},
	"two owners list one object": func(e *cluster.Env, m conformance) {
		m.deploy(e, "first", cluster.ConfigMap("shared"))
		last := m.deploy(e, "last", cluster.ConfigMap("shared")+cluster.ConfigMap("own"))

		last.remove(0).has("not-owned", "shared", "first")

		e.Present("configmap/shared")
		e.Absent("configmap/own")
	},
	"handed-to-argo": func(e *cluster.Env, m conformance) {
		e.Helm("install", "old", e.ChartOf(cluster.ConfigMap("taken"), cluster.ConfigMap("left")), "--disable-openapi-validation").OK()
		m.deploy(e, "web", cluster.ConfigMap("taken"))

		// Helm's rule for "gone" cannot know that an object with its marks has a new manager.
		remove(e.Tolerating(invariants.NothingLeft), 0, "release/old").has("not-owned", "taken")

		e.Present("configmap/taken")
		e.Absent("configmap/left")
		run(e, 0, "scan", "--older-than=0").Omits(`"id"`)
	},
	"vanishes and leaves its objects": func(e *cluster.Env, m conformance) {
		o := m.deploy(e, "web", cluster.ConfigMap("a")+cluster.Claim("data"))
		o.Patch(o.ref, m.orphan)
		o.Delete(o.ref)
		o.AwaitAbsent(o.ref)
		run(o.Env, 2, "wait", "--for", "deleted", o.ref, "--timeout=6s")
		o.why(2).has("owner-vanished", `"a"`)

		e.Follow("PreviewDelete", run(e, 2, "scan", "--older-than=0").has("owner-vanished", `"a"`).Command).Exits(3).Says("data-undecided")

		o.remove(0, "--delete-data").has("no-records")
		e.Absent("configmap/a", "pvc/data")
		run(o.Env, 0, "wait", "--for", "deleted", o.ref)
		o.Unmoor("delete", o.ref, "--yes").Exits(1).Says("not found")
	},
	"is waited for with all that it applied": func(e *cluster.Env, m conformance) {
		child, _ := m.nested(e, "child", cluster.ConfigMap("gate"))
		o := m.deploy(e, "root", child)
		e.AwaitPresent("configmap/gate")
		hold(e, "configmap/gate")
		waiting := o.StartUnmoor("wait", "--for", "deleted", o.ref)
		waiting.AwaitOutput("gate")
		o.Delete(o.ref)
		e.AwaitTerminating("configmap/gate")
		if !waiting.Running() {
			e.T.Fatalf("want it to wait for the gate: %s", waiting.Wait())
		}
		letGo(e, "configmap/gate")
		waiting.Wait().OK()
	},
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for kind, m := range managers {
		for name, steps := range conformanceScenarios {
			scenario(t, kind+" "+name, func(e *cluster.Env) { steps(e, m) })
		}
	}
}

// A sweep lifts the holds of the whole cluster, so this runs alone.
func TestSweepRearms(t *testing.T) {
	for _, m := range managers {
		e := cluster.Shared(t)
		o := m.deploy(e, "web", cluster.ConfigMap("a"))
		before := o.Get(o.ref)
		noDelete := o.WithProxy(func(apiServer http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodDelete {
					<-r.Context().Done()
					return
				}
				apiServer.ServeHTTP(w, r)
			})
		})
		running := noDelete.StartUnmoor("delete", o.ref, "--yes")
		running.Await("the hold", func() bool { return chart.Fenced(o.Env, o.ref) })
		running.Kill()

		e.Unmoor("sweep", "--yes").OK()

		after := o.Get(o.ref)
		if !reflect.DeepEqual(before.Object["spec"], after.Object["spec"]) || !slices.Equal(before.GetFinalizers(), after.GetFinalizers()) ||
			strings.Contains(fmt.Sprint(after.GetAnnotations()), "unmoor.dev") {
			t.Errorf("want it as it was:\n%v\ngot:\n%v", before, after)
		}
	}
}

func TestControllerLiftsAnExpiredHold(t *testing.T) {
	held := map[*cluster.Env]owner{}
	for _, m := range managers {
		e := cluster.Shared(t)
		o := m.deploy(e, "web", cluster.ConfigMap("gate")+cluster.Claim("data"))
		hold(e, "configmap/gate")
		o.stall(e, "--keep-data")
		o.Patch(o.ref, `metadata: {annotations: {unmoor.dev/hold: '{"holder": "unmoor delete at noon", "expires": "2020-01-01T00:00:00Z"}'}}`)
		held[e] = o
	}

	unmoor := chart.Install(cluster.Shared(t), "fenceTimeout=1s", "olderThan=1h")

	for e, o := range held {
		o.AwaitAbsent(o.ref)
		e.Present("pvc/data")
		letGo(e, "configmap/gate")
	}
	unmoor.Stop()
}
