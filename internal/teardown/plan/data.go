package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// Findings about data in a plan.
const (
	// DataNeedsChoice refuses to delete data until the user has said whether to keep it.
	DataNeedsChoice finding.ID = "data-undecided"
	// DataCannotStay refuses a plan under which data that is to stay could be destroyed.
	DataCannotStay finding.ID = "data-cannot-stay"
	// DataLeaving notes data outside the plan that is being deleted already.
	DataLeaving finding.ID = "data-already-deleted"
	// ClaimShared refuses to delete a claim that a Pod or a workload outside the plan mounts.
	ClaimShared finding.ID = "claim-used-by-other"
	// VolumesRetained lists volumes that outlive their claims.
	VolumesRetained finding.ID = "volumes-retained"
)

func dataRefusals(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	items := c.Where(func(item *cascade.Item) bool {
		return item.Data && (c.Options.Data != cascade.ManifestData || !item.Applied())
	})
	if len(items) == 0 || c.Options.Data == cascade.DeleteData || c.Options.Data == cascade.KeepData {
		return nil
	}
	refusal := finding.Finding{ID: DataNeedsChoice, Flags: []string{"--delete-data", "--keep-data"}, Objects: cascade.Refs(items)}
	noun, held := "claim", []string{}
	for i, item := range items {
		if !item.Is(object.Claim) {
			noun = "data object"
		}
		if h := data.Of(s, item.Meta); !slices.Contains(held, h.Holds) {
			held = append(held, h.Holds)
		}
		if volume, _ := data.Backs(s, item.Meta); volume.Claim.Name != "" && c.At(volume.Claim) == nil {
			refusal.Objects = append(refusal.Objects, volume.Claim)
		}
		if i < 5 {
			refusal.Evidence = append(refusal.Evidence, describeData(s, item))
		}
	}
	slices.Sort(held) // "What is labelled as data" reads best at the end.
	refusal.Summary = fmt.Sprintf("%s would be deleted, and no backup holds %s", finding.Count(len(items), noun), strings.Join(held, " or "))
	return []finding.Finding{refusal}
}

func describeData(s *snapshot.Snapshot, item *cascade.Item) string {
	text := item.Ref.String()
	if item.Is(object.Claim) {
		if claim, _ := observe.Claim(s, item.Ref); claim != nil {
			text += fmt.Sprintf(" (%s)", claim.Spec.Resources.Requests.Storage())
		}
	}
	switch {
	case item.Via != object.Ref{}:
		text += " is deleted with " + item.Via.String()
	case item.Unit != nil:
		text += " is in " + item.Unit.ID.String()
	default:
		text += " is a target"
	}
	if evidence := data.Of(s, item.Meta).Evidence; evidence != "" {
		text += "; " + evidence
	}
	return text
}

// retainedVolumes lists the volumes that will be left without a claim.
func retainedVolumes(s *snapshot.Snapshot, c *cascade.Cascade, leaving []*object.Meta) []finding.Finding {
	var volumes []object.Ref
	for _, m := range leaving {
		if m.Is(object.Claim) {
			if volume, _ := data.VolumeOf(s, m.Ref); volume.Meta != nil {
				volumes = append(volumes, volume.Ref)
			}
		}
	}
	for _, claim := range c.OfKind(object.Claim) {
		volume, _ := data.VolumeOf(s, claim.Ref)
		if volume.Meta != nil && c.Item(volume.UID) == nil && (c.Options.Data == cascade.KeepData && claim.Data || volume.Policy == corev1.PersistentVolumeReclaimRetain) {
			volumes = append(volumes, volume.Ref)
		}
	}
	if len(volumes) == 0 {
		return nil
	}
	return []finding.Finding{{
		ID: VolumesRetained, Objects: volumes, Summary: "Volumes whose reclaim policy is Retain; they keep their contents, and lose their claims",
		Fix:     "unmoor restore binds them again, and so does unmoor recover pv/NAME",
		Caution: "Passwords for that data are deleted with the claims' namespace or release. Keep the backup, which has them.",
	}}
}

func leavingData(leaving []*object.Meta) []finding.Finding {
	if len(leaving) == 0 {
		return nil
	}
	note := finding.Finding{
		ID: DataLeaving, Summary: "Someone has deleted these data objects already, so they cannot stay",
		Caution: "What they hold stays only if this plan sets their opt-out, such as Retain on a volume, or if that is set already.",
	}
	for _, m := range leaving {
		note.Objects = append(note.Objects, m.Ref)
	}
	return []finding.Finding{note}
}

// claimsInUse is for claims that the user has not named. An uninstall Job does what its manager would, and so goes on.
func claimsInUse(s *snapshot.Snapshot, c *cascade.Cascade) (refusals []finding.Finding) {
	if c.Options.Data != cascade.DeleteData || c.Options.AllowsForeign(s.APIs, object.Claim) {
		return nil
	}
	for _, claim := range c.OfKind(object.Claim) {
		if claim.Reason == cascade.AsTarget && !c.Selection.Selects() || claim.Terminating() || c.Namespaces[claim.Namespace] != nil {
			continue
		}
		others := slices.DeleteFunc(slices.Concat(inventory.PodsUsing(s, claim.Ref), workloadsUsing(s, claim.Ref)), func(ref object.Ref) bool {
			user, err := s.Find(ref)
			return c.At(ref) != nil || err != nil || user.Terminating()
		})
		if len(others) > 0 {
			refusals = append(refusals, finding.Finding{
				ID: ClaimShared, Object: claim.Ref, Objects: others, Flags: []string{"--delete-foreign=persistentvolumeclaim"},
				Fix:     "Give --keep-data in place of --delete-data, or make those targets too",
				Summary: fmt.Sprintf("%s would be deleted, and Pods or workloads outside the target use it", claim.Ref),
			})
		}
	}
	return refusals
}

// workloadsUsing returns the workloads whose next Pods mount a claim, whether they have any now or not.
func workloadsUsing(s *snapshot.Snapshot, claim object.Ref) []object.Ref {
	type namespace string
	users := snapshot.Derive(s, namespace(claim.Namespace), func() map[string][]object.Ref {
		users := map[string][]object.Ref{}
		for _, kind := range []schema.GroupKind{object.Deployment, object.StatefulSet, object.DaemonSet, object.CronJob} {
			scope := snapshot.Scope{Kind: kind, Namespace: claim.Namespace}
			s.List(scope)
			templates, _ := observe.Templates(s, scope) // The Pods still tell of those that run.
			for uid, template := range templates {
				for _, name := range slices.Concat(template.Claims, template.SetClaims) {
					if m := s.ByUID(uid); m != nil && slices.Contains(template.Claims, name) {
						users[name] = append(users[name], m.Ref)
					} else if m != nil {
						users[name+"-"] = append(users[name+"-"], m.Ref)
					}
				}
			}
		}
		return users
	})
	found := users[claim.Name]
	if prefix := strings.TrimRight(claim.Name, "0123456789"); strings.HasSuffix(prefix, "-") {
		found = slices.Concat(found, users[prefix])
	}
	return slices.SortedFunc(slices.Values(found), object.Compare)
}
