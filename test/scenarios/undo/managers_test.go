package undo_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/argo"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/k3s"
)

// deployed is a Deployment, a claim and, where the manager runs Helm, a hook for every later event, under one manager.
type deployed struct {
	// target are the arguments that name it, and owner is in home.
	target []string
	owner  string
	home   *cluster.Env
	// settle waits until the manager has looked at the owner again.
	settle func()
}

var (
	workload = cluster.Deployment("web") + cluster.Claim("data")
	chart    = workload + cluster.HookJob("hook", "pre-upgrade,pre-delete")
)

var managers = map[string]func(*cluster.Env) deployed{
	"helm": func(e *cluster.Env) deployed {
		install(e, chart)
		return deployed{target: []string{"release/web"}, settle: func() {}}
	},
	"flux": func(e *cluster.Env) deployed {
		fx := flux.Start(e)
		fx.ReleaseFromRepository("web", e.ChartOf(chart))
		fx.AwaitReady("web")
		return deployed{[]string{flux.Ref("web")}, flux.Ref("web"), e, func() { fx.Reconcile("web"); fx.AwaitReady("web") }}
	},
	"k3s": func(e *cluster.Env) deployed {
		k := k3s.Start(e)
		k.Chart("web", e.ChartOf(chart))
		k.AwaitInstalled("web")
		return deployed{[]string{k3s.Ref("web")}, k3s.Ref("web"), e, func() { k.AwaitInstalled("web") }}
	},
	"kustomization": func(e *cluster.Env) deployed {
		fx := flux.StartKustomize(e)
		fx.Kustomize("web", workload)
		return deployed{[]string{flux.KustomizationRef("web")}, flux.KustomizationRef("web"), e, func() { fx.AwaitApplied("web") }}
	},
	"application": func(e *cluster.Env) deployed {
		cd := argo.Start(e)
		cd.Deploy("web", workload)
		return deployed{[]string{cd.Ref("web"), "-n", argo.Namespace}, cd.Ref("web"), cd.Home, func() { cd.Refresh("web"); cd.AwaitSynced("web") }}
	},
}

func underEachManager(t *testing.T, steps func(name string, e *cluster.Env, d deployed)) {
	t.Parallel()
	for name, deploy := range managers {
		t.Run(name, func(t *testing.T) {
			e := cluster.Parallel(t)
			d := deploy(e)
			e.VolumeOf("pvc/data")
			e.AwaitCondition("deployment/web", "Available", "True")
			steps(name, e, d)
		})
	}
}

// wantOwnerBack checks that an owner has its old spec and finalizers, and that its manager works on it.
func (d deployed) wantOwnerBack(e *cluster.Env, before *unstructured.Unstructured) {
	e.T.Helper()
	if d.settle(); before == nil {
		return
	}
	now := d.home.Get(d.owner)
	if before.GetKind() == "HelmChart" {
		e.Check(unstructured.SetNestedField(before.Object, "retry", "spec", "failurePolicy"))
	}
	if fmt.Sprint(now.Object["spec"], now.GetFinalizers()) != fmt.Sprint(before.Object["spec"], before.GetFinalizers()) {
		e.T.Errorf("the owner was %v, and is %v", before, now)
	}
}

func (d deployed) liveOwner() *unstructured.Unstructured {
	if d.owner == "" {
		return nil
	}
	return d.home.Get(d.owner)
}

func TestRestoreUnderEachManager(t *testing.T) {
	underEachManager(t, func(name string, e *cluster.Env, d deployed) {
		owner, volume, claim := d.liveOwner(), e.VolumeOf("pvc/data"), picture(e, "pvc/data")
		deleted := yes(e, append([]string{"delete", "--keep-data", "--no-hooks"}, d.target...)...).OK()
		since := time.Now()

		restored := deleted.Follow("Restore").OK()

		d.wantOwnerBack(e, owner)
		e.AwaitCondition("deployment/web", "Available", "True")
		wantBound(e, "pvc/data", volume)
		if name == "k3s" {
			restored.Says("[manager-upgrades]")
			return
		}
		wantPicture(e, claim)
		wantNoPodSince(e, since, "hook")
		deleted.Follow("Restore").OK().WroteNothing()
	})
}

func TestForget(t *testing.T) {
	underEachManager(t, func(_ string, e *cluster.Env, d deployed) {
		owner, before, since := d.liveOwner(), e.Get("deployment/web"), time.Now()
		forget := append([]string{"forget"}, d.target...)
		e.Unmoor(append(forget, "--dry-run")...).OK().WroteNothing()

		forgotten := yes(e, forget...).OK().Says("Forgotten")

		if owner != nil {
			d.home.Absent(d.owner)
		}
		if now := e.Get("deployment/web"); now.GetUID() != before.GetUID() || now.GetGeneration() != before.GetGeneration() || e.Get("pvc/data").GetDeletionTimestamp() != nil {
			e.T.Errorf("the Deployment was %v, and is %v", before, now)
		}
		wantNoPodSince(e, since, "hook")
		e.Helm("list").OK().Omits("web")
		e.Scale("web", 0) // What runs is never called leaked in any case.
		e.Eventually("the Pods to be gone", func() bool { return len(e.Pods("app=web")) == 0 })
		e.Unmoor("scan", "--older-than=0s").OK().Omits("leaked", "vanished", "stale-binding")
		yes(e, append(forget, "--ignore-not-found")...).OK().WroteNothing()
		yes(e, append([]string{"delete", "--ignore-not-found", "--delete-data"}, d.target...)...).OK().WroteNothing()

		forgotten.Follow("Restore").OK()

		d.wantOwnerBack(e, owner)
		if e.Get("deployment/web").GetLabels()["unmoor.dev/forgotten"] != "" {
			e.T.Errorf("the label is still there")
		}
	})
}

func TestForgetIsRefusedUnderAParent(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	fx.Publish("web", e.ChartOf(workload))
	flux.StartKustomize(e).Kustomize("apps", flux.Manifest("web"))
	fx.AwaitReady("web")

	yes(e, "forget", "release/web").Exits(3).WroteNothing().Says("[owner-would-return]")

	e.Patch(flux.KustomizationRef("apps"), "spec: {suspend: true}")
	yes(e, "forget", "release/web").OK()
	e.Present("deployment/web")
}

func TestUndoOfAStalledTeardownUnderFlux(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	fx.ReleaseFromRepository("web", e.ChartOf(workload, object("v1", "ConfigMap", "name: gate, finalizers: ["+holder+"]", "")))
	fx.AwaitReady("web")
	volume := e.VolumeOf("pvc/data")
	file := backupOf(e, e.Unmoor("delete", flux.Ref("web"), "--keep-data", "--yes", "--timeout=15s").Exits(2))

	refused := yes(e, "restore", "--last").Exits(3).WroteNothing().Says("[still-terminating]", "restore "+file)
	refused.Follow("Forget").OK()
	e.Patch("configmap/gate", `{"metadata":{"finalizers":null}}`)
	refused.Follow("Restore").OK()

	fx.Reconcile("web")
	fx.AwaitReady("web")
	e.Present("deployment/web", "configmap/gate")
	wantBound(e, "pvc/data", volume)
}

// This runs the commands exactly as the manual gives them.
func TestMovingAsInTheManual(t *testing.T) {
	e := cluster.Parallel(t).CreateNamespace("shop")
	dir := e.ChartOf(chart)
	fx := flux.Start(e)
	fx.ReleaseFromRepository("web", dir)
	fx.AwaitReady("web")
	before := e.Get("deployment/web").GetUID()

	for _, script := range e.Manual("docs/undo.md") {
		e.WithEnv("CHART=" + dir).Shell(script).OK()
	}

	e.WantStatuses("web", "")
	e.WantStatuses("store", "deployed")
	if e.Get("deployment/web").GetUID() == before {
		t.Error("the manual has deleted and restored nothing")
	}
	e.Unmoor("scan", "--older-than=0s").OK()
}

func TestForgottenAndAdoptedStays(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, workload)
	forgotten := yes(e, "forget", "release/web").OK()
	e.Helm("install", "store", e.ChartOf(workload), "--take-ownership").OK()

	forgotten.Follow("Restore").OK().WroteNothing().Says("has taken")
}

func TestAdoptedUnderTheSameNameInAnotherNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	fx, shop, chart := flux.Start(e), e.In(e.NewNamespace()), e.ChartOf(workload)
	fx.Release("web", chart, "releaseName: web", "targetNamespace: "+shop.Namespace)
	fx.AwaitReady("web")
	shop.Helm("install", "web", chart, "--take-ownership", "--force-conflicts").OK()

	yes(e, "delete", flux.Ref("web"), "--delete-data").Exits(3).WroteNothing().Says("has the same objects as").Follow("Forget").OK()
	shop.Present("deployment/web", "pvc/data")
	shop.WantStatuses("web", "deployed")
}

func TestRestoreLeavesWhatANamesakeHasAdopted(t *testing.T) {
	e := cluster.Parallel(t)
	fx, shop, chart := flux.Start(e), e.In(e.NewNamespace()), e.ChartOf(workload)
	fx.Release("web", chart, "releaseName: web", "targetNamespace: "+shop.Namespace)
	fx.AwaitReady("web")
	forgotten := yes(e, "forget", flux.Ref("web")).OK()
	shop.Helm("install", "web", chart, "--take-ownership", "--force-conflicts").OK()

	forgotten.Follow("Restore").OK().WroteNothing().Says("[release-moved-on]")
}
