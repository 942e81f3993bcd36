package bench

import (
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

func BenchmarkRestore(b *testing.B) {
	e := Cluster(b)
	const n = 2000
	withHelm(e, n)
	var deleted struct{ Backups []string }
	e.Unmoor("delete", "release/big", "--yes", "-o", "json").OK().JSON(&deleted)
	contender := func(name string, runs int, start func() *cluster.Command) Contender {
		return Contender{
			Name: name, Runs: runs, Start: start,
			Setup: func() { e.Unmoor("delete", "release/big", "--yes", "--no-backup", "--ignore-not-found").OK() },
			Check: func(*cluster.Result) {
				if back := len(e.List("configmaps", "app.kubernetes.io/managed-by=Helm")); back != n {
					e.T.Fatalf("%s put back %d objects", name, back)
				}
			},
		}
	}
	costs := Compare(e, "A backup of 2,000 objects",
		contender("unmoor restore", 3, func() *cluster.Command { return e.StartUnmoor("restore", deleted.Backups[0], "--yes") }),
		contender("kubectl apply", 2, func() *cluster.Command { return e.Start(binaries.Kubectl, "apply", "-f", deleted.Backups[0]) }))
	AtLeast("the speed-up over kubectl", Ratio(costs[1].Wall, costs[0].Wall), 3)
}
