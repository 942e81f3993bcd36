package flux_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// A scene has a chart with the ConfigMap "settings", and a value "gate": "hang" adds a hook
// that runs until told, and "fail" an object that the server rejects.
type scene struct {
	*cluster.Env
	fx    *flux.Flux
	chart string
}

const (
	failing = "values: {gate: fail}"
	holder  = "metadata: {finalizers: [example.com/hold]}"
)

var web = flux.Ref("web")

func (s scene) equal(what string, got, want any) {
	s.T.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.T.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (s scene) ready(spec ...string) {
	s.T.Helper()
	s.fx.Release("web", s.chart, spec...)
	s.fx.AwaitReady("web")
}

// hold keeps the HelmRelease visible after Flux has let it go.
func (s scene) hold() {
	s.Patch(web, "metadata: {finalizers: ["+helmv2.HelmReleaseFinalizer+", example.com/hold]}")
}

// deleteLeaving deletes the HelmRelease, and checks which records outlive it.
func (s scene) deleteLeaving(statuses string) {
	s.T.Helper()
	s.Delete(web)
	s.AwaitAbsent(web)
	s.equal("records left", s.Statuses("web"), statuses)
}

// uninstalls counts the times that the ConfigMap was deleted.
func (s scene) uninstalls() int {
	return len(s.History().Where(func(r *audit.Request) bool {
		return r.Verb == "delete" && r.Namespace == s.Namespace && r.Name == "settings" && r.Succeeded()
	}))
}

// TestConformance passes on the stand-in and, with FLUX_HELM_CONTROLLER, on the real controller.
func TestConformance(t *testing.T) {
	for name, check := range map[string]func(scene){
		"lifecycle with a HelmChart and origin labels": lifecycle,
		"release naming":                 naming,
		"suspension skips the uninstall": suspension,
		"suspension lets an action end":  suspensionInFlight,
		"wedge skips the uninstall":      wedgedDelete,
		"wedge ends once marked failed":  wedgeCure,
		"pending is unlocked":            unlocking,
		"stall ends with force":          stalling,
		"rollback needs a target":        rollback,
		"resuming rearms the uninstall":  uninstallRemediation,
		"timeout purges the history":     purgedTooSoon,
		"history is kept or purged":      keptHistory,
		"impersonation":                  impersonation,
		"kubeconfig":                     kubeconfig,
		"dependsOn":                      dependsOn,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := cluster.Shared(t)
			const events = "post-install,post-upgrade"
			check(scene{e, flux.Start(e), e.Chart(map[string]string{
				"templates/settings.yaml": cluster.ConfigMap("settings"),
				"templates/gate.yaml": "{{ if eq (.Values.gate | default \"\") \"hang\" }}\n" + cluster.HookJob("gate", events, cluster.RunUntilTold) +
					"{{ else if .Values.gate }}\n" + cluster.ConfigMap("gate") + "  not a key: rejected\n{{ end }}",
			})})
		})
	}
}

func lifecycle(s scene) {
	s.fx.ReleaseFromRepository("web", s.chart)
	status, chart := s.fx.AwaitReady("web").Status, flux.ChartType+"/"+s.Namespace+"-web"
	s.equal("status.helmChart", status.HelmChart, s.Namespace+"/"+s.Namespace+"-web")
	for _, ref := range []string{"cm/settings", chart} {
		object := s.Get(ref)
		s.equal("origin of "+ref, object.GetLabels()["helm.toolkit.fluxcd.io/namespace"]+"/"+object.GetLabels()["helm.toolkit.fluxcd.io/name"], s.Namespace+"/web")
	}
	s.equal("field manager", s.Get("cm/settings").GetManagedFields()[0].Manager, flux.Controller)
	s.fx.Reconcile("web")
	s.equal("records after a request", s.Statuses("web"), "deployed")
	s.fx.Force("web")
	s.equal("records after force", s.Statuses("web"), "superseded deployed")
	s.deleteLeaving("")
	s.Absent("cm/settings", chart)
}

func naming(s scene) {
	target, storage, name := s.NewNamespace(), s.NewNamespace(), strings.Repeat("long", 10)
	s.fx.Release(name, s.chart, "targetNamespace: "+target, "storageNamespace: "+storage)
	status, full := s.fx.AwaitReady(name).Status, target+"-"+name
	want := full[:40] + "-" + fmt.Sprintf("%x", sha256.Sum256([]byte(full)))[:12]
	s.equal("identity", []string{status.StorageNamespace, status.History.Latest().Namespace, status.History.Latest().Name}, []string{storage, target, want})
	s.equal("records", s.In(storage).Statuses(want), "deployed")
	s.In(target).Present("cm/settings")

	s.Patch(flux.Ref(name), "spec: {releaseName: renamed}")
	s.fx.AwaitReady(name)
	s.equal("records after renaming", s.In(storage).Statuses(want)+"|"+s.In(storage).Statuses("renamed"), "|deployed")
}

func suspension(s scene) {
	s.ready()
	s.Patch(web, "spec: {suspend: true, values: {changed: true}}")
	hr := s.fx.Force("web")
	s.equal("observed generation", hr.Status.ObservedGeneration, hr.Generation)
	s.deleteLeaving("deployed")
	s.Present("cm/settings")
}

func suspensionInFlight(s scene) {
	s.fx.Release("web", s.chart, "values: {gate: hang}")
	s.AwaitRunning("app=gate")
	s.Patch(web, "{metadata: {annotations: {reconcile.fluxcd.io/requestedAt: token}}, spec: {suspend: true}}")
	s.equal("token handled during the action", s.fx.Get("web").Status.LastHandledReconcileAt, "")
	s.equal("records during the action", s.Statuses("web"), "pending-install")
	s.FinishPods("app=gate", 0)
	s.fx.Await("web", "done with the token", func(hr *helmv2.HelmRelease) bool { return hr.Status.LastHandledReconcileAt == "token" })
	s.equal("records after it", s.Statuses("web"), "deployed")
}

func wedgedDelete(s scene) {
	s.ready()
	s.fx.Wedge("web")
	if ready := s.AwaitCondition(web, "Ready", "False"); !strings.Contains(ready.Message, "has no deployed releases") {
		s.T.Errorf("Ready says %q", ready.Message)
	}
	s.equal("history", len(s.fx.Get("web").Status.History), 0)
	s.hold()
	s.Delete(web)
	s.fx.Await("web", "let go, with its generation observed", func(hr *helmv2.HelmRelease) bool {
		return !slices.Contains(hr.Finalizers, helmv2.HelmReleaseFinalizer) && hr.Status.ObservedGeneration == hr.Generation
	})
	s.equal("records left", s.Statuses("web"), "uninstalling")
	s.Present("cm/settings")
}

func wedgeCure(s scene) {
	s.ready()
	s.fx.Wedge("web")
	s.SetStatus("web", "failed")
	s.fx.Reconcile("web")
	s.fx.AwaitReady("web")
	s.equal("records", s.Statuses("web"), "superseded deployed")
}

func unlocking(s scene) {
	s.ready()
	s.KillHelm("pending-upgrade", "upgrade", "web", s.chart, "--force-conflicts")
	s.fx.Reconcile("web")
	s.fx.AwaitReady("web")
	s.equal("records", s.Statuses("web"), "superseded failed deployed")
}

func stalling(s scene) {
	s.fx.Release("web", s.chart, "values: {gate: hang}")
	s.FinishPods("app=gate", 1)
	s.equal("reason", s.fx.AwaitStalled("web"), "RetriesExceeded")
	s.fx.Reconcile("web")
	s.equal("records after a request", s.Statuses("web"), "failed")
	s.Patch(web, "metadata: {annotations: {reconcile.fluxcd.io/requestedAt: same, reconcile.fluxcd.io/forceAt: same}}")
	s.FinishPods("app=gate", 0)
	s.fx.AwaitReady("web")
	s.equal("records after force", s.Statuses("web"), "superseded deployed")
}

func rollback(s scene) {
	const spec = "upgrade: {remediation: {remediateLastFailure: true}}"
	s.ready(spec)
	s.Apply(flux.Manifest("web", spec, failing))
	s.equal("reason", s.fx.AwaitStalled("web"), "RetriesExceeded")
	s.equal("records", s.Statuses("web"), "superseded failed deployed")

	s.SetStatus("web", "failed") // Flux forgets a history that another has edited.
	s.fx.Reconcile("web")
	s.equal("reason without a history", s.fx.AwaitStalled("web"), "MissingRollbackTarget")
	s.equal("uninstalls", s.uninstalls(), 0)
}

func uninstallRemediation(s scene) {
	s.ready()
	s.Apply(flux.Manifest("web", failing, "upgrade: {remediation: {strategy: uninstall, retries: 1}}"))
	s.fx.AwaitStalled("web")
	s.equal("uninstalls after the failed upgrade", s.uninstalls(), 1)
	s.Patch(web, "spec: {suspend: true}")
	s.Patch(web, "spec: {suspend: null}")
	s.fx.AwaitStalled("web")
	s.equal("uninstalls after a bare suspend and resume", s.uninstalls(), 2)

	s.Apply(flux.Manifest("web", failing, "releaseName: other", "install: {remediation: {retries: 1}}"))
	s.fx.AwaitStalled("web")
	s.equal("failed installs", s.fx.Get("web").Status.InstallFailures, 2)
	s.equal("records after a retried install", s.Statuses("other"), "failed")
}

func purgedTooSoon(s scene) {
	s.ready("uninstall: {timeout: 1s}")
	s.Patch("cm/settings", holder)
	s.deleteLeaving("")
	s.equal("the held object exists", s.Exists("cm/settings"), true)
}

func keptHistory(s scene) {
	s.ready("uninstall: {keepHistory: true}")
	s.deleteLeaving("uninstalled")

	for keep, want := range map[bool]string{true: "uninstalled", false: ""} {
		s := scene{Env: s.In(s.NewNamespace()), chart: s.chart}
		s.fx = flux.Start(s.Env)
		s.ready(fmt.Sprintf("uninstall: {keepHistory: %t}", keep))
		s.Helm("uninstall", "web", "--keep-history").OK()
		s.deleteLeaving(want)
	}
}

func impersonation(s scene) {
	account := s.ServiceAccount("tenant", cluster.Everything)
	s.ready("serviceAccountName: tenant")
	creates := s.History().Where(func(r *audit.Request) bool { return r.IsWrite() && r.Namespace == s.Namespace && r.Name == "settings" })
	s.equal("acting as", creates[0].Impersonated, account.User)
	s.Delete("serviceaccount/tenant")
	s.deleteLeaving("deployed")
}

func kubeconfig(s scene) {
	credentials := s.Credentials()
	text, err := os.ReadFile(credentials.Kubeconfig)
	s.Check(err)
	s.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: remote}, stringData: {value: %q}}", text))
	s.ready("kubeConfig: {secretRef: {name: remote}}")
	s.equal("the record was made through it", s.RequestsBy(credentials.Actor).Index("create", "secrets", "sh.helm.release.v1.web.v1") >= 0, true)
	s.Delete("secret/remote")
	s.deleteLeaving("deployed")
}

func dependsOn(s scene) {
	s.fx.Release("web", s.chart, "dependsOn: [{name: db}]")
	s.equal("reason", s.AwaitCondition(web, "Ready", "False").Reason, "DependencyNotReady")
	s.fx.Release("db", s.Chart(map[string]string{"templates/db.yaml": cluster.ConfigMap("db")}))
	s.fx.AwaitReady("web")
	s.Delete(flux.Ref("db")) // Nothing orders deletions.
	s.AwaitAbsent(flux.Ref("db"), "cm/db")
	s.Present("cm/settings")
}
