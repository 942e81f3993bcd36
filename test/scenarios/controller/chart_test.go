package controller_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/internal/drain"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
)

func seconds(d time.Duration) int { return int(d.Seconds()) }

func TestChartAndDocsKeepTheTimings(t *testing.T) {
	e := cluster.Parallel(t)
	e.Helm("template", "unmoor", chart.Dir()).OK().Says(
		fmt.Sprintf("terminationGracePeriodSeconds: %d\n", seconds(drain.DefaultGrace)), fmt.Sprintf("--drain-timeout=%ds\n", seconds(drain.DefaultTimeout)),
		fmt.Sprintf("activeDeadlineSeconds: %d\n", seconds(drain.JobDeadline)), "backoffLimit: 0\n", "ttlSecondsAfterFinished: 600\n")
	for _, grace := range []time.Duration{drain.MinGrace, drain.MaxGrace} {
		e.Helm("template", "unmoor", chart.Dir(), "--set", fmt.Sprint("terminationGracePeriodSeconds=", seconds(grace))).OK().
			Says(fmt.Sprintf("--drain-timeout=%ds\n", seconds(grace-drain.StopBound-drain.Margin)))
	}
	const helmTimeout = 300 * time.Second
	if drain.Window+drain.Share >= drain.JobDeadline || drain.JobDeadline >= helmTimeout {
		t.Error("the sweep and its last listing must end before its Job's deadline, and that before Helm's timeout")
	}

	docs, err := os.ReadFile(filepath.Join(chart.Dir(), "..", "..", "docs", "controller.md"))
	e.Check(err)
	for name, d := range map[string]time.Duration{
		"Grace period": drain.DefaultGrace, "Drain": drain.DefaultTimeout, "Window": drain.Window, "Job deadline": drain.JobDeadline,
	} {
		if row := fmt.Sprintf("| %s | %d s |", name, seconds(d)); !strings.Contains(string(docs), row) {
			t.Errorf("docs/controller.md lacks the row %q", row)
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	e := cluster.Parallel(t)
	const grace = "terminationGracePeriodSeconds"
	outOfRange := fmt.Sprintf("from %d to %d", seconds(drain.MinGrace), seconds(drain.MaxGrace))
	for _, c := range [][]string{
		{fmt.Sprint(grace, "=", seconds(drain.MinGrace)-1), grace, outOfRange},
		{fmt.Sprint(grace, "=", seconds(drain.MaxGrace)+1), grace, outOfRange},
		{grace + "=1e30", outOfRange},
		{grace + "=0.5", outOfRange},
		{grace + "=45.5", grace, "whole number"},
		{`fenceTimeout="0s"`, "fenceTimeout"},
		{`olderThan="soon"`, "olderThan"},
		{`uninstaler={}`, "uninstaler"},
		{`uninstaller.maxJobs=0`, "maxJobs"},
		{`unrestricted=true,defaultServiceAccount="flux"`, "contradict"},
		{`metrics.enabled=false,metrics.rules.enabled=true`, "metrics.rules.enabled"},
	} {
		e.Helm("install", "unmoor", chart.Dir(), "--set-json", c[0]).Exits(1).Says(c[1:]...).WroteNothing()
	}
}

func TestAlertsUseSeriesThatExist(t *testing.T) {
	s, unmoor := installed(t)
	rendered := s.Helm("template", "unmoor", chart.Dir(), "--set", "metrics.rules.enabled=true,metrics.serviceMonitor.enabled=true").OK()
	rendered.Says("kind: ServiceMonitor", "kind: PrometheusRule")
	for _, series := range []string{"unmoor_wedged_releases", "unmoor_let_go_total", `unmoor_fence_oldest_age_seconds{purpose="deletion"}`} {
		name, _, _ := strings.Cut(series, "{")
		rendered.Says("(" + name)
		unmoor.Metric(series)
	}
}

func TestBadFlagsAreRefusedBeforeAnyConnection(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t).WithProxy(func(http.Handler) http.Handler {
		return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a request was sent: %s", r.URL) })
	})
	for _, flag := range []string{
		"--drain-timeout=0s", "--drain-timeout=-1s", "--fence-timeout=0s", "--older-than=-1s", "--max-uninstall-jobs=0",
		"--default-service-account=a/b", "--metrics-bind-address=8080", "--health-probe-bind-address=127.0.0.1:99999",
		"--leader-elect-lease-duration=1s",
	} {
		name, _, _ := strings.Cut(flag, "=")
		e.Unmoor("controller", "--metrics-bind-address=0", "--health-probe-bind-address=0", flag).Exits(1).Says(name)
	}
	e.Unmoor("sweep", "--yes", "--deployment=unmoor").Exits(1).Says("--deployment", "NAMESPACE/NAME")
}
