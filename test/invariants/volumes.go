package invariants

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

type volume struct {
	Spec struct {
		PersistentVolumeReclaimPolicy string
		ClaimRef                      struct{ Namespace, Name string }
	}
	Status struct{ Phase string }
}

// exposedVolumes goes through everyone's writes to the volumes that a run has written. One is to be kept from when unmoor
// sets it to Retain until it is Bound with another policy.
func exposedVolumes(e *evidence) (details []string) {
	for _, l := range e.lives(func(r *audit.Request) bool {
		return r.Type() == "persistentvolumes" && (r.Actor == e.Actor || e.command == "restore")
	}) {
		order := make([]int, len(l.writes))
		for i := range order {
			order[i] = i
		}
		slices.SortStableFunc(order, func(a, b int) int {
			first, _ := version(l.answers[a])
			second, _ := version(l.answers[b])
			return cmp.Compare(first, second)
		})
		kept := false
		for _, i := range order {
			var v volume
			_ = json.Unmarshal(l.writes[i].Response, &v) // An answer with only metadata has no policy.
			switch policy := v.Spec.PersistentVolumeReclaimPolicy; {
			case policy == "Retain":
				kept = kept || strings.Contains(l.writes[i].URI, "fieldManager=unmoor")
			case policy != "" && v.Status.Phase == "Bound":
				kept = false
			case policy != "" && kept:
				details, kept = append(details, fmt.Sprintf("%s leaves it %s with the policy %s", l.writes[i], v.Status.Phase, policy)), false
			}
		}
	}
	return details
}
