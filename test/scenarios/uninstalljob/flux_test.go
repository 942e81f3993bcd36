package uninstalljob_test

import (
	"strings"
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

const claims = `---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: named}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: example.test/db}]}
  volumeClaimTemplates:
  - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
`

func TestGuardedWedgedReleaseIsUninstalledAsTheTenant(t *testing.T) {
	s := shared(t)
	uid := s.guardedWedge("web", s.chartWith(claims+cluster.HookJob("farewell", "pre-delete")), s.asTenant())
	s.Kubectl("delete", helmRelease).OK()
	expectUninstalled(s.Env)
	s.Absent("pvc/named", "statefulset/db")
	s.Present("pvc/data-db-0")
	s.awaitCollected(uid)

	writes := s.History().Writes().Where(func(r *audit.Request) bool {
		return strings.HasSuffix(r.User, ":unmoor-uninstaller") && r.Namespace == s.Namespace
	})
	if writes.Index("create", "jobs.batch", "farewell") < 0 {
		t.Errorf("the hook did not run:\n%s", writes)
	}
	if own := writes.Where(func(r *audit.Request) bool { return !strings.HasSuffix(r.Impersonated, ":tenant") }); len(own) > 0 {
		t.Errorf("the Job used its own rights:\n%s", own)
	}
}

func TestJobHonoursSpecUninstall(t *testing.T) {
	s := shared(t)
	s.guardedWedge("web", s.chartWith(cluster.HookJob("farewell", "pre-delete", cluster.Fails)), s.asTenant(), "uninstall: {keepHistory: true, disableHooks: true}")
	s.Kubectl("delete", helmRelease).OK()
	s.Absent("cm/settings", "job/farewell")
	if statuses := s.Statuses("web"); statuses != "uninstalled" {
		t.Errorf("the records are %q, want the history kept", statuses)
	}
}

func TestSuspendThenDeleteStaysAnOrphaning(t *testing.T) {
	s := shared(t)
	s.fx.Release("web", s.chart, s.asTenant())
	s.fx.AwaitReady("web")
	chart.Guard(s.Env, helmRelease)
	s.Patch(helmRelease, "spec: {suspend: true}")
	s.Kubectl("delete", helmRelease).OK()
	chart.AwaitEvent(s.Env, "LetGoWithoutUninstall", "suspended")
	s.Present("cm/settings")
}

func TestNoAccountMeansNoJob(t *testing.T) {
	s := shared(t)
	s.guardedWedge("web", s.chart)
	s.Kubectl("delete", helmRelease).OK()
	chart.AwaitEvent(s.Env, "LetGoWithoutUninstall", "--unrestricted")
	s.Present("cm/settings")
}

func TestGuardGivesATenantNothing(t *testing.T) {
	s := shared(t)
	victim := s.In(s.NewNamespace())
	victim.Helm("install", "web", s.chart).OK()
	s.Apply(flux.Manifest("web", s.asTenant(), "releaseName: web", "storageNamespace: "+victim.Namespace, "targetNamespace: "+victim.Namespace))
	chart.Guard(s.Env, helmRelease)
	uid := s.Get(helmRelease).GetUID()
	s.Delete(helmRelease)
	chart.AwaitEvent(s.Env, "ReleaseUnreadable", "forbidden")
	if !chart.Fenced(s.Env, helmRelease) || len(s.made("job", uid)) > 0 {
		t.Error("want the fence to stay, and no Job")
	}
	s.unmoor.Unmoor("uninstall-job", helmRelease, "-n", s.Namespace, "--uid", string(uid)).Exits(1).Says("forbidden").WroteNothing()
	s.unmoor.Unmoor("uninstall-job", helmRelease, "-n", s.Namespace, "--uid", "an-earlier-one").Exits(3).Says("is gone").WroteNothing()
	victim.Present("cm/settings")
}

func TestJobLeavesAReleaseThatANewerOwnerHas(t *testing.T) {
	s := shared(t)
	tenant := s.asTenant()
	uid := s.guardedWedge("web", s.chartWith(cluster.HookJob("farewell", "pre-delete", cluster.RunUntilTold)), tenant)
	s.Delete(helmRelease)
	s.AwaitRunning("app=farewell")
	s.Apply(flux.Manifest("successor", tenant, "releaseName: web"))
	s.AwaitAbsent(helmRelease)
	s.awaitCollected(uid)
	// Flux has installed nothing for the successor, so its claim is a word and no more, and draws the Warning.
	chart.AwaitEvent(s.Env, "LetGoWithoutUninstall", "successor")
	s.Present("cm/settings")
}

// An earlier HelmRelease of this name may have orphaned the release on purpose.
func TestJobLeavesAReleaseThatIsOlderThanItsOwner(t *testing.T) {
	s := shared(t)
	tenant := s.asTenant()
	s.fx.Release("web", s.chart, tenant)
	s.fx.Wedge("web")
	s.Kubectl("delete", helmRelease).OK()
	installed := s.Get(cluster.RecordRef("web", 1)).GetCreationTimestamp()
	s.Eventually("the next second", func() bool { return time.Since(installed.Time) > time.Second })
	s.Apply(flux.Manifest("web", tenant))
	chart.Guard(s.Env, helmRelease)

	s.Delete(helmRelease)

	chart.AwaitEvent(s.Env, "UninstallJobFailed", "Flux would have left it too")
	s.Present("cm/settings")
}
