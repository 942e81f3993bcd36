package uninstalljob_test

import (
	"flag"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
)

var (
	rounds = flag.Int("rounds", 2, "how often TestCrashRounds creates and deletes its HelmChart")
	seed   = flag.Uint64("seed", 1, "seed of TestCrashRounds; 0 takes the time")
)

// TestCrashRounds creates and deletes a HelmChart of one name over and over, and kills the controller in each round
// after a random number of its requests. Every other round k3s is fooled by a stale Job, so that unmoor's Job runs.
func TestCrashRounds(t *testing.T) {
	s := own(t, "leaseSeconds=4")
	if *seed == 0 {
		*seed = uint64(time.Now().UnixNano())
	}
	t.Logf("-seed=%d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	var owners []types.UID
	for round := range *rounds {
		// The last round's leftovers may still be on their way out, which is the point.
		uid := s.guardedChart(s.chart)
		owners = append(owners, uid)
		s.Present("cm/settings")
		fooled := round%2 == 0
		if fooled {
			s.staleJob("") // k3s goes by the name alone, and the controller removes only a Job that k3s labelled.
			s.AwaitCondition("job/helm-delete-web", "Complete", "True")
			s.k3s.AwaitJobsSeen()
		}

		leader := s.unmoor.Leader()
		requests := func() int {
			return len(s.RequestsBy(string(leader.UID)).Where(func(r *audit.Request) bool {
				return r.Resource != "leases" && r.Resource != "" && !strings.Contains(r.URI, "managed-by")
			}))
		}
		killAt := requests() + random.IntN(20)
		s.Delete(helmChart)
		s.Eventually("the moment to kill", func() bool { return requests() >= killAt || !s.Exists(helmChart) })
		s.KillPod(leader)

		s.AwaitAbsent(helmChart)
		expectUninstalled(s.Env)
		s.Absent(s.binding())
		if fooled {
			s.Delete("job/helm-delete-web")
		}
		if events := chart.Events(s.Env, "LetGoWithoutUninstall"); len(events) > 0 {
			t.Fatalf("round %d: %s", round, events[0].Message)
		}
	}
	for _, uid := range owners {
		s.awaitChartGone(uid)
	}
	if started := len(s.History().Where(func(r *audit.Request) bool {
		return r.Verb == "create" && r.Resource == "jobs" && r.Namespace == s.unmoor.Namespace && r.Succeeded()
	})); started < (*rounds+1)/2 {
		t.Errorf("only %d uninstall Jobs ran in %d rounds", started, *rounds)
	}
}
