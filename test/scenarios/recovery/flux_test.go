package recovery_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	product "github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/writer"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

var recoverOwner = []string{"recover", "helmrelease/web", "--yes", "--older-than=0"}

// startFlux returns a namespace in which Flux has made the release web Ready.
func startFlux(t *testing.T, spec ...string) (*cluster.Env, *flux.Flux) {
	e := cluster.Shared(t)
	return e, fluxRelease(e, spec...)
}

func fluxRelease(e *cluster.Env, spec ...string) *flux.Flux {
	e.T.Helper()
	fx := flux.Start(e)
	fx.Release("web", gatedChart(e), spec...)
	fx.AwaitReady("web")
	return fx
}

// gatedChart fails to apply for as long as its namespace has a ConfigMap "gate".
func gatedChart(e *cluster.Env) string {
	return e.ChartOf(cluster.ConfigMap("app"),
		`{{ if lookup "v1" "ConfigMap" .Release.Namespace "gate" }}`+"\n"+cluster.ConfigMap("rejected")+"  not a key: x\n{{ end }}")
}

// wantNoUninstall checks that nobody has ever deleted the release's ConfigMap.
func wantNoUninstall(e *cluster.Env) {
	e.T.Helper()
	if deletes := e.History().Where(func(r *audit.Request) bool {
		return r.Verb == "delete" && r.Namespace == e.Namespace && r.Name == "app" && r.Succeeded()
	}); len(deletes) > 0 {
		e.T.Errorf("the release was uninstalled:\n%s", deletes)
	}
}

func wantUnheld(e *cluster.Env, release *helmv2.HelmRelease) {
	e.T.Helper()
	if release.Spec.Suspend || slices.Contains(release.Finalizers, hold.Fence) || release.Annotations[hold.TermAnnotation] != "" {
		e.T.Errorf("a hold is left: suspend %v, finalizers %v, annotations %v", release.Spec.Suspend, release.Finalizers, release.Annotations)
	}
}

func TestFluxUninstalling(t *testing.T) {
	t.Parallel()
	// Install remediation is no risk here: Flux's last action was an upgrade, and so is its next.
	e, fx := startFlux(t, "install: {remediation: {retries: 3}}")
	fx.Wedge("web")
	first := e.Get(cluster.RecordRef("web", 1)).GetUID()
	recoverNow(e, rollBack).Exits(3).Says("[no-rollback]").WroteNothing()

	run := recoverQuiet(e).OK().Says("of HelmRelease " + e.Namespace + "/web")

	wantWrites(run, t, "patch helmreleases", "patch secrets", "patch helmreleases")
	wantUnheld(e, fx.AwaitReady("web"))
	e.WantStatuses("web", "superseded deployed")
	if e.Get(cluster.RecordRef("web", 1)).GetUID() != first {
		t.Error("the history was not kept")
	}
	wantNoUninstall(e)
	e.Unmoor(recoverOwner...).OK().Says("is not wedged").WroteNothing()
}

func TestFluxIdentity(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	target, storage := e.In(e.NewNamespace()), e.In(e.NewNamespace())
	long := strings.Repeat("sixty", 12)
	full := target.Namespace + "-" + long
	hashed := full[:40] + "-" + fmt.Sprintf("%x", sha256.Sum256([]byte(full)))[:12]
	for owner, release := range map[string]string{"web": "site", long: hashed} {
		spec := []string{"targetNamespace: " + target.Namespace, "storageNamespace: " + storage.Namespace}
		if owner == "web" {
			spec = append(spec, "releaseName: site")
			wedge(e, "site")
			wedge(storage, "web")
		}
		fx.Release(owner, e.ChartOf(cluster.ConfigMap(release)), spec...)
		fx.Wedge(owner)

		run := e.Unmoor("recover", "hr", owner, "--yes", "--older-than=0").OK()

		wantWrites(run, t, "patch helmreleases", "patch secrets", "patch helmreleases")
		fx.AwaitReady(owner)
		storage.WantStatuses(release, "superseded deployed")
	}
	e.WantStatuses("site", "deployed pending-upgrade")
	storage.WantStatuses("web", "deployed pending-upgrade")
}

func TestFluxStalled(t *testing.T) {
	t.Parallel()
	for reason, spec := range map[string]string{"RetriesExceeded": "", "MissingRollbackTarget": "upgrade: {remediation: {retries: 1}}"} {
		t.Run(reason, func(t *testing.T) {
			e := cluster.Parallel(t)
			fx := flux.Start(e)
			e.Apply(cluster.ConfigMap("gate"))
			fx.Release("web", gatedChart(e), spec)
			if fx.AwaitStalled("web"); spec != "" {
				e.Patch(flux.Ref("web"), "spec: {values: {again: true}}")
			}
			if got := fx.AwaitStalled("web"); got != reason {
				t.Fatalf("stalled with %s", got)
			}
			e.Delete("configmap/gate")
			fx.Reconcile("web")
			fx.AwaitStalled("web")

			run := e.Unmoor(recoverOwner...).OK().Says("[flux-stalled]", reason)

			wantWrites(run, t, "patch helmreleases")
			run.Follow("Wait").OK()
			// Only once Flux is done: with --older-than=0, its own pending record would pass for a dead one.
			e.Eventually("the forced upgrade", func() bool { return strings.HasSuffix(e.Statuses("web"), "deployed") })
			fx.AwaitReady("web")
			e.Unmoor(recoverOwner...).OK().WroteNothing()
			wantNoUninstall(e)
		})
	}
}

func TestFluxRemediationTraps(t *testing.T) {
	t.Parallel()
	for field, setUp := range map[string]func(*cluster.Env) *flux.Flux{
		"spec.upgrade.remediation.retries": func(e *cluster.Env) *flux.Flux {
			fx := fluxRelease(e)
			fx.Wedge("web")
			// With the wedge in place and no history, Flux has nothing yet to remediate.
			e.Patch(flux.Ref("web"), "spec: {suspend: true, upgrade: {remediation: {retries: 1, strategy: uninstall}}}")
			return fx
		},
		"spec.upgrade.remediation.remediateLastFailure": func(e *cluster.Env) *flux.Flux {
			// Two repairs would take a suspension, and resuming starts remediation afresh.
			fx := fluxRelease(e, "upgrade: {remediation: {remediateLastFailure: true, strategy: uninstall}}")
			fx.Force("web")
			setLabel(e, cluster.RecordRef("web", 1), "failed")
			setLabel(e, cluster.RecordRef("web", 2), "failed")
			return fx
		},
		"spec.install.remediation.retries is 1": func(e *cluster.Env) *flux.Flux {
			fx := flux.Start(e)
			e.Apply(cluster.ConfigMap("gate"))
			fx.Release("web", gatedChart(e), "install: {remediation: {retries: 1}}")
			fx.AwaitStalled("web")
			return fx
		},
		"spec.install.remediation.retries is 2": func(e *cluster.Env) *flux.Flux {
			// With no record left, the next action is an install, whatever the last one was.
			fx := fluxRelease(e, "install: {remediation: {retries: 2}}")
			fx.Force("web")
			setStored(e, cluster.RecordRef("web", 1), "junk")
			setStored(e, cluster.RecordRef("web", 2), "junk")
			return fx
		},
	} {
		t.Run(field, func(t *testing.T) {
			e := cluster.Parallel(t)
			setUp(e)
			e.Unmoor(recoverOwner...).Exits(3).Says("[manager-could-uninstall]", field).WroteNothing()
		})
	}
}

func TestFluxSuspendedAndShared(t *testing.T) {
	t.Parallel()
	e, fx := startFlux(t)
	fx.Wedge("web")
	e.Patch(flux.Ref("web"), "spec: {suspend: true}")
	e.Unmoor("recover", "--all", "--yes", "--assume-dead").OK().Says("[left-alone]").WroteNothing()

	e.Apply(flux.Manifest("twin", "releaseName: web", "suspend: true"))
	e.Unmoor(recoverOwner...).Exits(3).Says("[several-owners]", ": twin, web").WroteNothing()
	recoverNow(e).Exits(3).Says("[several-owners]").WroteNothing()
	e.Delete(flux.Ref("twin"))
	e.AwaitAbsent(flux.Ref("twin"))

	blind := e.User(cluster.Allow("", []string{"secrets", "configmaps"}, "*"))
	recoverNow(e.As(blind)).Exits(3).Says("[owner-unknown]").WroteNothing()

	e.As(e.User(cluster.Everything)).Unmoor(recoverOwner...).OK().Says("[owner-suspended]")
	e.WantStatuses("web", "failed")
	if release := fx.Get("web"); !release.Spec.Suspend || slices.Contains(release.Finalizers, hold.Fence) {
		t.Errorf("want the suspension and no fence, got %v and %v", release.Spec.Suspend, release.Finalizers)
	}
}

func TestFluxSuspensionThatWasSharedIsLifted(t *testing.T) {
	t.Parallel()
	e, fx := startFlux(t)
	e.Kubectl("patch", flux.Ref("web"), "--type=merge", "-p", `{"spec": {"suspend": true}}`, "--field-manager=unmoor").OK()

	e.Unmoor(recoverOwner...).OK().Says("[hold-left]")

	wantUnheld(e, fx.AwaitReady("web"))
}

func TestAllSaysThatOwnersWereNotListed(t *testing.T) {
	t.Parallel()
	e, _ := startFlux(t)
	e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/helmreleases") {
				http.Error(w, "not today", http.StatusInternalServerError)
				return
			}
			apiServer.ServeHTTP(w, r)
		})
	}).Unmoor("recover", "--all", "--yes").Exits(2).Says("[owner-unknown]", "not today").WroteNothing()
}

func TestFluxOwnerOfAnotherNamespace(t *testing.T) {
	e := cluster.Parallel(t)
	flux.Start(e)
	victim := e.In(e.NewNamespace())
	wedge(victim, "web")
	e.Apply(flux.Manifest("web", "storageNamespace: "+victim.Namespace))

	e.Unmoor(recoverOwner...).Exits(3).Says("[owner-unproven]").WroteNothing()
	e.Unmoor("recover", "--all", "--yes", "--assume-dead").Exits(3).Says("[owner-unproven]").WroteNothing()

	recoverNow(victim).OK()
	victim.WantStatuses("web", "deployed failed")
}

func TestFluxOwnerDeletedMeanwhile(t *testing.T) {
	t.Parallel()
	e, fx := startFlux(t)
	fx.Wedge("web")
	var once sync.Once
	releases := e.Resource(flux.Type)
	deleting := e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/secrets/") {
				once.Do(func() {
					if err := releases.Delete(e.Ctx, "web", metav1.DeleteOptions{}); err != nil {
						t.Error(err)
					}
				})
			}
			apiServer.ServeHTTP(w, r)
		})
	})

	deleting.Unmoor(recoverOwner...).Exits(2).Says("unmoor delete helmrelease")

	if !slices.Contains(fx.Get("web").Finalizers, hold.Fence) {
		t.Error("the fence is gone, so the owner can vanish with its release in place")
	}
	e.Unmoor(recoverOwner...).Exits(3).Says("[owner-terminating]").WroteNothing()
}

func TestFluxRemote(t *testing.T) {
	e := cluster.Parallel(t)
	remote := cluster.Private(t).CreateNamespace(e.Namespace)
	kubeconfig, err := os.ReadFile(remote.Credentials().Kubeconfig)
	e.Check(err)
	setKubeconfig := func(text string) {
		e.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: remote}, stringData: {value: %q}}", text))
	}
	setKubeconfig(string(kubeconfig))
	fx := fluxRelease(e, "kubeConfig: {secretRef: {name: remote}}")
	remote.KillHelm("uninstalling", "uninstall", "web")
	fx.Reconcile("web")
	wedge(e, "web")

	e.Unmoor(recoverOwner...).OK().Says("[release-uninstalling]")

	wantUnheld(e, fx.AwaitReady("web"))
	remote.WantStatuses("web", "superseded deployed")

	setKubeconfig(strings.Replace(string(kubeconfig), "  user:\n", "  user:\n    exec: {command: 'false'}\n", 1))
	wantOneLine(e.Unmoor(recoverOwner...), t, "only inline credentials")
	e.Delete("secret/remote")
	wantOneLine(e.Unmoor(append(recoverOwner, "--ignore-not-found")...), t, "its remote cluster is unknown")
	e.WantStatuses("web", "deployed pending-upgrade")
}

// The controller repairs many releases through the same three calls, and may spend 15 requests on each, three of them its own.
func TestFluxRepairIsFrugal(t *testing.T) {
	e := cluster.Parallel(t)
	fx := flux.Start(e)
	const bare = "---\n{apiVersion: v1, kind: %s, metadata: {name: app}}\n"
	fx.Release("web", e.ChartOf(cluster.ConfigMap("app"), fmt.Sprintf(bare, "Secret"), fmt.Sprintf(bare, "ServiceAccount"),
		cluster.Deployment("a"), cluster.Deployment("b"), cluster.Service("a"), cluster.Claim("data"), cluster.LingeringHookJob("drain", "pre-delete", cluster.RunUntilTold)))
	fx.AwaitReady("web")
	e.KillHelmInHook("drain", "uninstall", "web")
	finishHook(e, "drain")
	e.Patch(flux.Ref("web"), "spec: {suspend: true}") // Flux's own writes would add conflicts.
	fx.Reconcile("web")
	credentials := e.Credentials()
	c, err := product.New(credentials.Config)
	e.Check(err)
	owner, err := owners.Get(e.Ctx, c, object.NewRef(object.HelmRelease, e.Namespace, "web"))
	e.Check(err)
	target, before := recovery.OwnedBy(owner), len(e.RequestsBy(credentials.Actor))
	target.Named = owner.Ref

	options := recovery.Options{Limits: writer.Limits{MaxReads: recovery.FrugalReads}}
	snapshot, err := recovery.Observe(e.Ctx, c, c, target, options)
	e.Check(err)
	_, err = recovery.Apply(e.Ctx, recovery.Actor{Client: c, Keeper: owners.Keeper(c, hold.Controller)}, recovery.Decide(snapshot, options))
	e.Check(err)

	if requests := e.RequestsBy(credentials.Actor)[before:]; len(requests) > 12 {
		t.Errorf("the repair took %d requests:\n%s", len(requests), requests)
	}
	e.WantStatuses("web", "failed")
	e.Absent("job/drain")
}
