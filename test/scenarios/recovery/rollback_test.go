package recovery_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

const rollBack = "--strategy=rollback"

func changed(name string) string {
	return strings.Replace(cluster.ConfigMap(name), "key: value", "key: changed\n  extra: added", 1)
}

func wantRolledBack(e *cluster.Env) {
	e.T.Helper()
	if key, extra := e.Field("configmap/app", "data", "key"), e.Field("configmap/app", "data", "extra"); key != "value" || extra != "" {
		e.T.Errorf("the data is %q and %q, and not as at revision 1", key, extra)
	}
	e.Absent("configmap/stray")
}

func TestRollback(t *testing.T) {
	t.Parallel()
	for _, variant := range []string{"helm4 secret", "helm3 configmap"} {
		t.Run(variant, func(t *testing.T) {
			t.Parallel()
			version, driver, _ := strings.Cut(variant, " ")
			e := cluster.Shared(t).WithEnv("HELM_DRIVER=" + driver)
			helm := e.Helm
			if version == "helm3" {
				e, helm = e.WithHelm3(), e.Helm3
			}
			helm("install", "web", e.ChartOf(cluster.ConfigMap("app"), cluster.ConfigMap("dropped"), cluster.HookJob("undo", "pre-rollback"))).OK()
			e.KillHelm("pending-upgrade", "upgrade", "web", e.ChartOf(changed("app"), cluster.ConfigMap("stray"), cluster.ConfigMap("taken"), cluster.Claim("data")))
			e.Patch("configmap/taken", "metadata: {annotations: {meta.helm.sh/release-name: other}}")
			tenant := e.As(e.User(cluster.Everything))

			recoverNow(tenant, rollBack).OK().Says("Roll back to revision 1", "runs as hooks:", "deletes:", "PersistentVolumeClaim", "rolled it back")

			wantRolledBack(e)
			e.WantStatuses("web", "superseded failed deployed")
			e.Present("configmap/dropped", "configmap/taken", "pvc/data", "job/undo")
			recoverNow(tenant, rollBack).OK().WroteNothing()
			helm("upgrade", "web", e.ChartOf(changed("app"))).OK() // Helm still owns its fields.
		})
	}
}

func TestRollbackOfAnUninstall(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("install", "web", e.ChartOf(changed("app"))).OK()
	e.Helm("upgrade", "web", e.ChartOf(cluster.ConfigMap("app"))).OK()
	e.KillHelm("uninstalling", "uninstall", "web")
	e.Delete("configmap/app")

	recoverNow(e, rollBack).OK().Says("Roll back to revision 2")

	wantRolledBack(e)
}

func TestRollbackThatFailsLeavesNoLock(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(cluster.ConfigMap("app"), cluster.HookJob("undo", "pre-rollback", cluster.Fails))
	e.Helm("install", "web", chart).OK()
	e.KillHelm("pending-upgrade", "upgrade", "web", chart)

	recoverNow(e, rollBack).Exits(2).Says("[recovery-failed]", "undo")

	e.WantStatuses("web", "deployed failed failed")
}

func TestRollbackReplacesNoClaim(t *testing.T) {
	e := cluster.Parallel(t)
	chart := e.ChartOf(cluster.ConfigMap("app"), strings.Replace(cluster.Claim("data"), "name: data", "name: data\n  annotations: {helm.sh/hook: 'pre-install,pre-rollback'}", 1))
	e.Helm("install", "web", chart).OK()
	e.KillHelm("pending-upgrade", "upgrade", "web", chart)

	recoverNow(e, rollBack).Exits(3).Says("[rollback-foreign]", "it may hold data").WroteNothing()
}

func TestRollbackOfAForgedRecord(t *testing.T) {
	e := cluster.Parallel(t)
	victim := e.In(e.NewNamespace())
	wedge(e, "web")
	record := cluster.RecordRef("web", 1)
	honest := e.Payload(record)
	plant := func(manifest string) {
		setStored(e, record, cluster.Pack(honest))
		forge(e, record, `"manifest":"---`, `"manifest":"`+inJSON(manifest)+"---")
	}
	far := strings.Replace(cluster.ConfigMap("planted"), "metadata:\n", "metadata:\n  namespace: "+victim.Namespace+"\n", 1)

	e.Apply(cluster.ConfigMap("theirs"))
	plant(changed("theirs"))
	recoverNow(e, rollBack, "--outside-namespace").Exits(3).Says("[rollback-foreign]", "/theirs").WroteNothing()

	setStored(e, record, cluster.Pack(honest))
	forge(e, record, `"namespace":"`+e.Namespace, `"namespace":"`+victim.Namespace)
	recoverNow(e, rollBack).Exits(3).Says("[no-rollback]").WroteNothing()

	plant(far)
	recoverNow(e, rollBack).Exits(3).Says("[rollback-outside-namespace]", victim.Namespace+"/planted", "--outside-namespace").WroteNothing()

	// Helm opens anything that has items, whatever its kind is called.
	plant(cluster.ConfigMap("cover") + "items:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: planted, namespace: " + victim.Namespace + "}}\n")
	recoverNow(e, rollBack).Exits(2).Says("which the plan did not show")
	victim.Absent("configmap/planted")

	plant(far)
	recoverNow(e, rollBack, "--outside-namespace").OK()
	victim.Present("configmap/planted")
}
