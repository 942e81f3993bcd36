package stress_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestDenseRecord(t *testing.T) {
	t.Parallel()
	for name, data := range map[string]string{
		"aliases":     "{a: &a " + strings.Repeat("x", 200_000) + ", b: [" + strings.Repeat("*a,", 8000) + "]}",
		"empty lists": "[" + strings.Repeat("[],", 5_000_000) + "]",
	} {
		scenario(t, name, func(e *cluster.Env) {
			install(e, "dense", cluster.ConfigMap("dense"))
			install(e, "web", cluster.ConfigMap("settings"))
			e.SetStatus("web", "pending-upgrade")
			e.EditRecord(e.Records("dense")[0], func(payload map[string]any) {
				payload["manifest"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: dense}, data: " + data + "}"
			})

			for _, run := range []*cluster.Result{
				e.Unmoor("scan", "--older-than=0").Exits(2).Says("release-locked"),
				e.Unmoor("delete", "release/dense", "--yes").Exits(1),
			} {
				run.Says("dense", "past unmoor's limit").WroteNothing()
				if kibibytes := run.State().SysUsage().(*syscall.Rusage).Maxrss; kibibytes > 600<<10 {
					e.T.Errorf("%s took %d MiB", run.Command, kibibytes>>10)
				}
			}
		})
	}
}
