package rescue

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/restore"
	"github.com/unmoor-dev/unmoor/wait"
)

// Retain backs the volume up, and in one write retains it and notes its claim on it. From then on its data is safe.
func (p Plan) Retain(ctx context.Context, c *cluster.Client, store *backup.Store) error {
	note, err := json.Marshal(p.journal)
	if err != nil {
		return err
	}
	edits := []data.Edit{p.volume.Retain(), data.Annotate(p.volume.Meta, object.RescueAnnotation, string(note))}
	if p.volume.Terminating() {
		edits = edits[:1]
	}
	if p.volume.Annotations[object.RescueAnnotation] == "" {
		if err := store.Save(ctx, c, backup.Contents{Label: "recover-" + p.Volume.String(), Items: backup.Items(backup.Edited, nil, *p.volume.Meta)}); err != nil {
			return err
		}
	}
	return cluster.UntilSettled(func() error {
		live, err := c.GetObject(ctx, p.Volume)
		if err != nil {
			return err
		}
		if now, err := data.NewVolume(live); err != nil || now.UID != p.volume.UID || now.Claim != p.Claim {
			return cmp.Or(err, fmt.Errorf("%s no longer belongs to %s", p.Volume, p.Claim))
		}
		var ops []cluster.Op
		for _, edit := range edits {
			ops = append(ops, edit.Ops(live)...)
		}
		if len(ops) > 0 {
			_, err = c.Patch(ctx, cluster.MetaOf(live), ops...)
		}
		return err
	})
}

// Finish follows [Plan.Retain]. It returns why the volume has no claim yet, if it has none.
func (p Plan) Finish(ctx context.Context, c *cluster.Client, progress restore.Progress) []finding.Finding {
	unfinished := finding.Finding{ID: Unfinished, Object: p.Claim, Summary: fmt.Sprintf("%s is retained, so its data is safe. It has no new claim yet", p.Volume)}
	if p.volume.Terminating() {
		unfinished.Summary = fmt.Sprintf("%s is retained, so its disk stays. The object is still being deleted, and is gone once its claim is", p.Volume)
		unfinished.Fix = "When it is gone, unmoor restore makes it again from the backup, and unmoor recover pv/NAME gives it its claim."
		return []finding.Finding{unfinished}
	}
	if p.old.UID != "" {
		if i := slices.IndexFunc(p.Notes, func(f finding.Finding) bool { return f.ID == inventory.ScalingDestroys || f.ID == data.AtRisk }); i >= 0 {
			progress.Step(fmt.Sprintf("%s is retained. Do NOT stop the Pods yet: first follow the note [%s] above.", p.Volume, p.Notes[i].ID))
			unfinished.Causes = p.Notes[i : i+1]
		} else {
			progress.Step(fmt.Sprintf("%s is retained, so its data is safe. Now stop the Pods that mount %s.", p.Volume, p.Claim))
		}
		progress.Step("When the Pods may stop, scale their workload down. If you only delete a StatefulSet's Pod, it gets a new, empty claim.")
		progress.Status("waiting until " + p.Claim.String() + " is gone")
		if _, err := c.Waiter().For(ctx, wait.Deleted, []wait.Object{cluster.Awaited(p.old)}); err != nil {
			unfinished.Evidence = []string{p.Claim.String() + " is still being deleted"}
			unfinished.Fix, unfinished.Command = "Stop the Pods that mount it, and run this again. To see which:", advice.Why(p.Claim)
			return []finding.Finding{unfinished}
		}
	}
	causes, err := p.bind(ctx, c, progress)
	if err == nil && len(causes) == 0 {
		return nil
	}
	if unfinished.Causes = causes; err != nil {
		unfinished.Evidence = []string{err.Error()}
	}
	if claim, err := c.GetObject(context.WithoutCancel(ctx), p.Claim); err == nil && !slices.Contains([]string{"", p.Volume.Name}, volumeName(claim)) {
		unfinished.Evidence, unfinished.Causes, unfinished.Fix = []string{p.Claim.String() + " has been made again, with another volume"}, nil, madeAgain
		unfinished.Caution = inventory.ScalingCaution
	}
	return []finding.Finding{unfinished}
}

// bind restores the claim from the journal. The volume is reserved first, so that a claim which a controller makes takes it too.
func (p Plan) bind(ctx context.Context, c *cluster.Client, progress restore.Progress) ([]finding.Finding, error) {
	if err := restore.ReserveVolume(ctx, c, *p.volume.Meta, p.Claim); err != nil {
		return nil, err
	}
	live, err := c.GetObject(ctx, p.Volume)
	if err != nil {
		return nil, err
	}
	unstructured.RemoveNestedField(live.Object, "metadata", "annotations", object.RescueAnnotation)
	live.SetManagedFields(nil)
	volume, err := backup.NewObject(live)
	if err != nil {
		return nil, err
	}
	volume.Change, volume.Policy = backup.Edited, p.journal.Policy
	plan, err := restore.Prepare(ctx, c, restore.Request{Backup: &backup.Backup{Objects: []*backup.Object{volume, &p.journal.Claim}}})
	if err != nil {
		return nil, err
	}
	if obstacles := slices.Concat(plan.Refusals, plan.Blocked); len(obstacles) > 0 {
		return obstacles, nil
	}
	result, err := restore.Run(ctx, c, plan, nil, progress)
	if err == nil && len(result.Failures) == 0 && !slices.Contains(result.Restored, p.Volume) {
		err = fmt.Errorf("%s is not bound to %s", p.Claim, p.Volume)
	}
	return result.Failures, err
}
