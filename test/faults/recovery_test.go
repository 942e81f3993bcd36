package faults

import (
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/k3s"
)

var recoveries = []flow{
	{"recover-pending", recoverPending},
	{"recover-hook", recoverHook},
	{"recover-install", recoverInstall},
	{"recover-records", recoverRecords},
	{"recover-rollback", recoverRollback},
	{"recover-rollback-3", recoverRollbackOfHelm3},
	{"recover-failed", recoverFailed},
	{"recover-fenced", recoverFenced},
	{"recover-held", recoverHeld},
	{"recover-stalled", recoverStalled},
	{"recover-k3s", recoverK3s},
}

var settings = cluster.ConfigMap("settings")

// recover leaves out --assume-dead, so that a repair's own writes must not pass for those of a live Helm.
func (s *stage) recover(target string, flags ...string) {
	s.args = append([]string{"recover", target, "--yes", "--older-than=0"}, flags...)
}

// recoverPending unlocks an upgrade that was killed in a hook, and stops the hook.
func recoverPending(s *stage) {
	s.helm("install", release, s.ChartOf(settings))
	s.KillHelmInHook("migrate", "upgrade", release, "--disable-openapi-validation",
		s.ChartOf(settings, cluster.LingeringHookJob("migrate", "pre-upgrade", cluster.RunUntilTold)))
	s.recover("release/"+release, "--stop-hooks", "--assume-dead")
	s.check = func() {
		s.WantStatuses(release, "deployed failed")
		s.Absent("job/migrate")
	}
}

// recoverHook unlocks an upgrade whose hook has finished since, and removes that.
func recoverHook(s *stage) {
	recoverPending(s)
	s.FinishPods("app=migrate", 0)
	s.AwaitCondition("job/migrate", "Complete", "True")
	s.recover("release/" + release)
}

// recoverInstall marks a first install whose hook never ran, so that the next run is an install.
func recoverInstall(s *stage) {
	s.KillHelmInHook("seed", "install", release, "--disable-openapi-validation",
		s.ChartOf(settings, cluster.LingeringHookJob("seed", "post-install", cluster.RunUntilTold)))
	s.recover("release/"+release, "--stop-hooks", "--assume-dead")
	s.check = func() { s.WantStatuses(release, "uninstalled") }
}

// recoverFailed rolls back an upgrade that the server has rejected.
func recoverFailed(s *stage) {
	s.helm("install", release, s.ChartOf(settings))
	s.Helm("upgrade", release, "--disable-openapi-validation", s.ChartOf(settings, cluster.ConfigMap("stray"), cluster.Service("Not_Valid"))).Exits(1)
	s.recover("release/"+release, "--strategy=rollback")
	s.anyRevisions, s.helmWrites = true, true
	s.check = func() { s.Absent("configmap/stray") }
}

// recoverRecords mends two deployed records, a wrong label, a removed API and an unreadable record at once.
func recoverRecords(s *stage) {
	chart := s.ChartOf(settings, object("policy/v1", "PodDisruptionBudget", "name: budget", "spec: {minAvailable: 0}"))
	s.helm("install", release, chart)
	s.helm("upgrade", release, chart)
	records := s.Records(release)
	s.EditRecord(records[0], func(payload map[string]any) { payload["info"].(map[string]any)["status"] = "deployed" })
	s.EditRecord(records[1], func(payload map[string]any) {
		payload["manifest"] = strings.Replace(payload["manifest"].(string), "policy/v1", "policy/v1beta1", 1)
	})
	s.Patch(records[1].Ref, "metadata: {labels: {status: failed}}")
	s.Apply(object("v1", "Secret", "name: sh.helm.release.v1.web.v3, labels: {owner: helm, name: web, version: '3', status: failed}", "data: {release: anVuaw==}"))
	s.recover("release/" + release)
	s.check = func() {
		s.WantStatuses(release, "superseded deployed")
		if copies := s.List("secret", "unmoor.dev/set-aside-from="+release); len(copies) != 1 {
			s.T.Errorf("the unreadable record has %d copies, want 1", len(copies))
		}
		s.helm("upgrade", release, chart, "--dry-run=server")
	}
}

// Helm 3's records are rolled back by a patch, which a resumed rollback could easily get wrong. Under --all, only the
// note on the record says that a rollback is due.
func recoverRollbackOfHelm3(s *stage) {
	s.Env = s.WithHelm3()
	recoverRollback(s)
	s.recover("--all", "--strategy=rollback")
}

func recoverRollback(s *stage) {
	s.helm("install", release, s.ChartOf(settings))
	s.KillHelm("pending-upgrade", "upgrade", release, "--disable-openapi-validation",
		s.ChartOf(strings.Replace(settings, "value", "changed", 1), cluster.ConfigMap("stray")))
	s.recover("release/"+release, "--strategy=rollback")
	s.anyRevisions, s.helmWrites = true, true
	s.check = func() {
		s.Absent("configmap/stray")
		if got := s.Field("configmap/settings", "data", "key"); got != "value" {
			s.T.Errorf("the ConfigMap has %q, which is not what was rolled back to", got)
		}
	}
}

// underFlux installs a HelmRelease. The job is done once Flux has it Ready again, and has never uninstalled it.
func (s *stage) underFlux() *flux.Flux {
	fx := flux.Start(s.Env)
	fx.Release(release, s.ChartOf(settings))
	fx.AwaitReady(release)
	s.owner, s.anyRevisions = flux.Ref(release), true
	s.idle = func() {
		fx.Await(release, "idle", func(r *helmv2.HelmRelease) bool {
			return r.Status.LastHandledReconcileAt == r.Annotations["reconcile.fluxcd.io/requestedAt"] && !strings.Contains(s.Statuses(release), "pending")
		})
	}
	s.settle = func() {
		s.idle()
		fx.AwaitReady(release)
	}
	s.check = s.unharmed("configmap/settings")
	return fx
}

// recoverFenced is a repair of one write, which needs only the fence.
func recoverFenced(s *stage) {
	fx := s.underFlux()
	s.SetStatus(release, "uninstalling")
	fx.Reconcile(release)
	s.recover(s.owner)
}

// recoverHeld is a repair of two writes, for which Flux is suspended.
func recoverHeld(s *stage) {
	s.wedgeTwice(s.underFlux())
	s.recover(s.owner)
}

func (s *stage) wedgeTwice(fx *flux.Flux) {
	fx.Force(release)
	fx.AwaitReady(release)
	s.SetStatus(release, "uninstalling")
	s.Patch(cluster.RecordRef(release, 1), "metadata: {labels: {status: failed}}")
	fx.Reconcile(release)
}

// recoverStalled forces a reconcile of an upgrade that ran out of retries, for a reason that has gone since.
func recoverStalled(s *stage) {
	fx := s.underFlux()
	s.Apply(cluster.HookJob("migrate", "none"))
	fx.Publish(release, s.ChartOf(settings, cluster.LingeringHookJob("migrate", "pre-upgrade")))
	fx.AwaitStalled(release)
	s.Delete("job/migrate")
	s.recover(s.owner)
}

func recoverK3s(s *stage) {
	k := k3s.Start(s.Env)
	k.Chart(release, s.ChartOf(settings), "failurePolicy: retry")
	k.AwaitInstalled(release)
	s.SetStatus(release, "pending-rollback")
	job := s.Get("job/helm-install-" + release).GetUID()
	s.recover(k3s.Ref(release))
	s.anyRevisions, s.check = true, s.unharmed("configmap/settings")
	s.settle = func() { k.AwaitInstalled(release) }
	s.idle = func() {
		if live := s.Find("job/helm-install-" + release); live == nil || live.GetUID() != job {
			s.settle()
		}
	}
}
