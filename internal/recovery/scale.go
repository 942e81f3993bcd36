package recovery

import (
	"context"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/upgrade"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// RollbackDestroys means that a rollback would make a StatefulSet delete claims.
const RollbackDestroys finding.ID = "rollback-destroys-data"

func (s Snapshot) readScaledAway(ctx context.Context, c cluster.Reader, r rollback) (lost []object.Ref) {
	before := s.sets(r.from)
	for ref, wanted := range s.sets(r.to.Payload.Manifest) {
		live, err := c.GetJSON(ctx, ref, "v1")
		var claims []object.Ref
		if err == nil {
			claims = upgrade.ScaledAway(before[ref], wanted, live, false)
		} else if cluster.Absent(err) {
			err = nil
			claims = upgrade.AdoptedAway(ref, wanted, func() (pods []*object.Meta) {
				var listed []object.Meta
				listed, err = c.ListMeta(ctx, cluster.Query{Kind: object.Pod, Namespace: ref.Namespace})
				for i := range listed {
					pods = append(pods, &listed[i])
				}
				return pods
			})
		}
		if err != nil {
			lost = append(lost, ref)
		}
		for claim, read := range writer.Read(ctx, c, claims) {
			if read.Exists() || read.Err != nil {
				lost = append(lost, claim)
			}
		}
	}
	return slices.SortedFunc(slices.Values(lost), object.Compare)
}

// sets returns the StatefulSets of a manifest, in JSON.
func (s Snapshot) sets(manifest string) map[object.Ref][]byte {
	entries, _ := history.ParseManifest(manifest) // Helm applies nothing that the plan does not name.
	sets := map[object.Ref][]byte{}
	for _, entry := range entries {
		if ref, err := entry.In(s.APIs, s.History.Marks().Namespace); err == nil && ref.Is(object.StatefulSet) {
			sets[ref] = entry.JSON
		}
	}
	return sets
}

func (p *Plan) checkScale(s Snapshot) {
	if len(s.ScaledAway) > 0 {
		p.refuse(finding.Finding{
			ID: RollbackDestroys, Object: s.Release, Objects: s.ScaledAway,
			Summary: "The rollback would take replicas from a StatefulSet with whenScaled: Delete, which then deletes their claims",
			Fix:     "Upgrade to a chart that keeps those replicas. Or, if their data is not needed, scale the StatefulSet down yourself, and run this again.",
		})
	}
}
