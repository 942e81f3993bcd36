package recovery_test

import (
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/k3s"
)

var recoverChart = []string{"recover", k3s.Ref("web"), "--yes", "--older-than=0"}

// wedgeChart leaves a HelmChart's release pending after a rollback, a state that k3s's Job applies its policy to.
func wedgeChart(e *cluster.Env, spec ...string) *k3s.K3s {
	e.T.Helper()
	k := k3s.Start(e)
	k.Chart("web", e.ChartOf(cluster.ConfigMap("app")), spec...)
	k.AwaitInstalled("web")
	e.KillHelm("pending-rollback", "rollback", "web", "1")
	return k
}

func TestK3sReinstall(t *testing.T) {
	t.Parallel()
	for _, overridden := range []bool{false, true} {
		t.Run(map[bool]string{false: "by default", true: "by an empty HelmChartConfig"}[overridden], func(t *testing.T) {
			e := cluster.Parallel(t)
			spec := ""
			if k3s.Start(e); overridden {
				spec = "failurePolicy: retry"
				e.Apply("{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: web}, spec: {}}")
			}
			k := wedgeChart(e, spec)

			recoverNow(e).Exits(3).Says("[manager-could-uninstall]").WroteNothing()
			run := e.Unmoor(recoverChart...).Exits(3).Says("failurePolicy", "reinstall").WroteNothing()

			// The advice has to be safe too.
			run.Follow("SetFailurePolicy").OK()
			k.AwaitInstalled("web")
			wantNoUninstall(e)
		})
	}
}

func TestK3sRetry(t *testing.T) {
	e := cluster.Parallel(t)
	k := wedgeChart(e, "failurePolicy: retry")

	wantWrites(e.Unmoor(recoverChart...).OK().Says("k3s now runs Helm again"), t, "patch secrets", "delete jobs")

	k.AwaitInstalled("web")
	e.WantStatuses("web", "superseded failed deployed")
	wantNoUninstall(e)
	e.Unmoor(recoverChart...).OK().WroteNothing()
}
