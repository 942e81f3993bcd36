package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

func BenchmarkCheck(b *testing.B) {
	const n = 500
	e := Cluster(b)
	var manifest strings.Builder
	for i := range n {
		manifest.WriteString(cluster.ConfigMap(fmt.Sprintf("settings-%03d", i)))
	}
	e.Helm("install", "web", e.ChartOf(manifest.String())).OK()
	next := e.File("next.yaml", e.Helm("template", "web", e.ChartOf(strings.ReplaceAll(manifest.String(), "value", "next"))).OK().Stdout)
	kubectl := func(flags ...string) func() *cluster.Command {
		return func() *cluster.Command {
			return e.Start(binaries.Kubectl, append([]string{"apply", "--dry-run=server", "-f", next}, flags...)...)
		}
	}
	costs := Compare(e, "An upgrade that changes 500 objects",
		Contender{
			Name: "unmoor check", Start: func() *cluster.Command { return e.StartUnmoor("check", "release/web", "-f", next) },
			Check: func(r *cluster.Result) {
				if tried := len(r.Requests().Where(func(r *audit.Request) bool { return r.Verb == "patch" })); tried != n {
					e.T.Errorf("%d objects were tried, want %d", tried, n)
				}
			},
		},
		Contender{Name: "kubectl apply", Runs: 1, Start: kubectl()},
		Contender{Name: "with --server-side", Runs: 1, Start: kubectl("--server-side", "--force-conflicts")})
	AtLeast("kubectl's time over unmoor's", Ratio(costs[1].Wall, costs[0].Wall), 4)
}
