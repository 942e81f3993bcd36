package bench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

const profileRows = 4

// profile says which sorts of request the server spent longest on. Requests overlap, so the sums can pass the wall time.
func profile(requests audit.Requests) string {
	took, count := map[string]time.Duration{}, map[string]int{}
	for _, r := range requests {
		sort := strings.TrimSpace(r.Verb + " " + r.Type())
		if r.Verb == "list" && r.Namespace != "" {
			sort += " in a namespace"
		}
		if strings.Contains(r.URI, "labelSelector=") {
			sort += " by label"
		}
		took[sort] += r.Completed.Sub(r.Received)
		count[sort]++
	}
	sorts := slices.SortedFunc(maps.Keys(took), func(a, b string) int { return cmp.Compare(took[b], took[a]) })
	var rows []string
	for _, sort := range sorts[:min(len(sorts), profileRows)] {
		rows = append(rows, fmt.Sprintf("%d × %s, %.2f s", count[sort], sort, took[sort].Seconds()))
	}
	return strings.Join(rows, "; ")
}
