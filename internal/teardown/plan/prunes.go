package plan

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// Prunes refuses to delete a Flux Kustomization that would prune objects which are not in the plan.
const Prunes finding.ID = "kustomization-prunes"

type kustomization struct {
	Spec struct {
		Prune          bool   `json:"prune"`
		Suspend        bool   `json:"suspend"`
		DeletionPolicy string `json:"deletionPolicy"`
	} `json:"spec"`
	Status struct {
		Inventory struct {
			Entries []struct {
				ID string `json:"id"`
			} `json:"entries"`
		} `json:"inventory"`
	} `json:"status"`
}

// pruned returns the objects that Flux deletes when the Kustomization is deleted.
func (k kustomization) pruned() (refs []object.Ref) {
	if policy := k.Spec.DeletionPolicy; k.Spec.Suspend || policy == "Orphan" || (policy == "" || policy == "MirrorPrune") && !k.Spec.Prune {
		return nil
	}
	for _, entry := range k.Status.Inventory.Entries {
		// An id is NAMESPACE_NAME_GROUP_KIND, and has __ for each colon of a name.
		if parts := strings.Split(entry.ID, "_"); len(parts) >= 4 {
			name := strings.ReplaceAll(strings.Join(parts[1:len(parts)-2], "_"), "__", ":")
			refs = append(refs, object.NewRef(schema.GroupKind{Group: parts[len(parts)-2], Kind: parts[len(parts)-1]}, parts[0], name))
		}
	}
	return refs
}

func unshownPrunes(s *snapshot.Snapshot, c *cascade.Cascade) (refusals []finding.Finding) {
	for _, item := range c.OfKind(manager.Kustomization) {
		read, err := snapshot.Get[kustomization](s, item.Ref)
		if err != nil && !cluster.Absent(err) {
			refusals = append(refusals, finding.Finding{
				ID: CascadeUnknown, Object: item.Ref, Summary: fmt.Sprintf("What %s would prune is not known", item.Ref), Evidence: []string{err.Error()},
			})
		}
		refusal := finding.Finding{
			ID: Prunes, Object: item.Ref, Summary: fmt.Sprintf("When %s is deleted, Flux deletes objects that are not in this plan", item.Ref),
			Fix:     "To delete them, name them as targets too. To keep them, suspend it first:",
			Command: advice.Suspend(item.Ref),
		}
		for _, ref := range read.pruned() {
			live, err := s.Find(ref)
			spared := err == nil && live.Annotations[manager.Kustomization.Group+"/prune"] == "disabled"
			if c.At(ref) == nil && !cluster.Absent(err) && !spared {
				refusal.Objects = append(refusal.Objects, ref)
			}
		}
		if len(refusal.Objects) > 0 {
			refusals = append(refusals, refusal)
		}
	}
	return refusals
}
